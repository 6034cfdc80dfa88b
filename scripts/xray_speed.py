#!/usr/bin/env python3
"""Times the X-ray model through `halite run`, storing no fields. Needs numpy and h5py.

cpu      1e9 sample-slices a second beside pyFFTW, which must agree with it. Needs pyfftw and numba.
cuda     the same beside cuFFT. Needs cupy.
havdal   the spheres of Havdal (2018) on a GPU, as CSV, with his grid of r + 1 samples and with r.
"""

import argparse
import importlib
import json
import math
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

REPEATS = 3
WAVELENGTH, SPACING, DELTA, BETA = 0.1569, 3.0, 8.9e-6, 7e-7
K = 2 * math.pi / WAVELENGTH
# Side, slices and precision.
WORKLOADS = {
    "cpu": [(2048, 30, "f64"), (1001, 120, "f64")],
    "cuda": [(4096, 2000, "f64"), (4096, 2000, "f32"), (2001, 1300, "f64")],
}
PEERS = {"cpu": "peers.xray_fftw", "cuda": "peers.xray_cufft"}
# Radii in nm, by the passes that each gets.
GROUPS = {5: [50, 100, 250, 500, 750, 1000], 3: [1500, 2000, 2500], 2: [3000, 5000], 1: [7500, 10_000, 12_000]}


@dataclass(frozen=True)
class Bench:
    program: str
    backend: str
    folder: Path

    def run(self, side: int, slices: int, radius: float, *options: str) -> Any:
        case = self.folder / "speed.toml"
        case.write_text(
            f'model = "xray"\ngrid = {{ shape = {[side, side, slices]}, spacing = {SPACING} }}\noutput.fields = []\n'
            f"xray.wavelength = {WAVELENGTH}\n"
            f"xray.object = [{{ sphere.radius = {radius}, delta = {DELTA}, beta = {BETA} }}]\n"
        )
        command = [self.program, "run", str(case), "--backend", self.backend, "--out", str(self.folder), "--overwrite"]
        subprocess.run([*command, "--checkpoint-every", "never", *options], check=True, capture_output=True)
        return json.loads((self.folder / "summary.json").read_text())


def compare(bench: Bench, side: int, slices: int, precision: str) -> None:
    """The sphere fills two thirds of the window's width, and every slice cuts it."""
    radius, options = side * SPACING / 3 + 0.1, ("--set", f"precision={precision}", "--set", "xray.splitting=lie")
    peer = importlib.import_module(PEERS[bench.backend])
    q = 2 * np.pi * np.fft.fftfreq(side, SPACING)
    x = (np.arange(side) + 0.5 - side / 2) * SPACING
    march = peer.prepare(x, np.exp(-0.5j * SPACING * q**2 / K), radius, -K * complex(BETA, DELTA))

    def borders(count: int) -> Any:
        return (np.arange(count + 1) - count / 2) * SPACING

    bench.run(side, 5, radius, *options, "--set", "output.fields=['exit_field']")
    expected = march(borders(5))
    with h5py.File(bench.folder / "fields.h5") as file:
        error = abs(file["exit_field"][:] - (expected.get() if hasattr(expected, "get") else expected)).max()
    if not error < (1e-10 if precision == "f64" else 1.5e-5):
        raise SystemExit(f"{side}^2 {precision}: halite and {peer.NAME} differ by {error}")

    def peer_rate() -> float:
        start, count = time.perf_counter(), min(slices, 200)
        march(borders(count))
        return side * side * count / (time.perf_counter() - start)

    runs = [(bench.run(side, slices, radius, *options), peer_rate()) for _ in range(REPEATS)]
    own = statistics.median(run["performance"]["updates_per_second"] for run, _ in runs) / 1e9
    theirs = statistics.median(rate for _, rate in runs) / 1e9
    print(f"{side}^2 {precision}: {own:.3g}; {peer.NAME} in f64 {theirs:.3g}; ratio {own / theirs:.2f}", flush=True)


def absorbed_by_straight_rays(radius: float) -> float:
    depth = 4 * K * BETA * radius
    return math.pi * radius**2 * (1 - 2 * (1 - (1 + depth) * math.exp(-depth)) / depth**2)


def time_spheres(bench: Bench, radii: range) -> None:
    print("radius,side,slices,passes,mean_seconds,deviation_seconds,updates_per_second")
    for passes, radius in ((passes, radius) for passes, group in GROUPS.items() for radius in group if radius in radii):
        for side in (radius + 1, radius):
            slices = radius * 7 // 10
            runs = [bench.run(side, slices, radius) for _ in range(passes)]
            if not math.isclose(runs[0]["results"]["absorbed_power"], absorbed_by_straight_rays(radius), rel_tol=0.01):
                raise SystemExit(f"r = {radius}: the absorbed power is wrong")
            seconds = [run["performance"]["solve_seconds"] for run in runs]
            mean, deviation = statistics.mean(seconds), statistics.pstdev(seconds)
            print(
                f"{radius},{side},{slices},{passes},{mean:.4g},{deviation:.2g},{side**2 * slices / mean:.3g}",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=[*WORKLOADS, "havdal"])
    parser.add_argument("--radii", type=int, nargs=2, default=[0, 12_000], metavar=("LEAST", "MOST"))
    parser.add_argument("--program", default=str(Path(__file__).parent.parent / "target/release/halite"))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(arguments.program, "cpu" if arguments.study == "cpu" else "cuda", Path(folder))
        if arguments.study == "havdal":
            time_spheres(bench, range(arguments.radii[0], arguments.radii[1] + 1))
        for workload in WORKLOADS.get(arguments.study, []):
            compare(bench, *workload)


if __name__ == "__main__":
    main()
