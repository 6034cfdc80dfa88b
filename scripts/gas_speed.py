#!/usr/bin/env python3
"""Times the gas model, in 1e9 updates a second. Each figure is the median of three runs of `halite run`.

cpu    source iteration beside Numba, which must agree with it. Needs numba.
cuda   source iteration and the accelerated solver, which must give the CPU backend's flow rate.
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

REPEATS = 3
DELTA = 10.0
# Cells along a side, speeds, angles and the solver.
GPU_WORKLOADS = [(256, 128, 128, "source"), (256, 128, 128, "accelerated"), (576, 64, 64, "accelerated")]


@dataclass(frozen=True)
class Bench:
    program: str
    folder: Path

    def run(self, backend: str, side: int, speeds: int, angles: int, solver: str) -> Any:
        case = self.folder / "speed.toml"
        case.write_text(
            f'model = "gas"\ngrid.shape = [{side}, {side}]\nrun.solver = "{solver}"\noutput.fields = []\n'
            f"gas = {{ delta = {DELTA}, speeds = {speeds}, angles = {angles} }}\n"
        )
        command = [self.program, "run", str(case), "--backend", backend, "--out", str(self.folder), "--overwrite"]
        subprocess.run([*command, "--checkpoint-every", "never"], check=True, capture_output=True)
        return json.loads((self.folder / "summary.json").read_text())


def median(runs: list[Any], name: str) -> float:
    return float(statistics.median(run["performance"][name] for run in runs))


def time_cpu(bench: Bench) -> None:
    peer, runs, peer_rates = importlib.import_module("peers.gas_numba").Peer(128, 32, 128, DELTA), [], []
    peer.flow_rate(1)
    for _ in range(REPEATS):
        runs.append(bench.run("cpu", 128, 32, 128, "source"))
        sweeps, start = runs[-1]["results"]["iterations"][0], time.perf_counter()
        if not math.isclose(peer.flow_rate(sweeps), runs[-1]["results"]["flow_rate"][0], rel_tol=1e-10):
            raise SystemExit("halite and Numba disagree")
        peer_rates.append(sweeps * peer.updates / (time.perf_counter() - start))
    own, theirs = median(runs, "updates_per_second") / 1e9, statistics.median(peer_rates) / 1e9
    print(f"128^2 cells, 32 speeds, 128 angles: {own:.3g}; Numba {theirs:.3g}; ratio {own / theirs:.2f}")


def time_gpu(bench: Bench) -> None:
    for side, speeds, angles, solver in GPU_WORKLOADS:
        runs = [bench.run("cuda", side, speeds, angles, solver) for _ in range(REPEATS)]
        expected = bench.run("cpu", side, speeds, angles, "accelerated")["results"]["flow_rate"][0]
        if not math.isclose(runs[0]["results"]["flow_rate"][0], expected, rel_tol=1e-6):
            raise SystemExit(f"{side}^2, {solver}: the backends disagree")
        sweeps, kernels = runs[-1]["results"]["iterations"][0], runs[-1]["performance"]["kernel_seconds"]
        print(
            f"{side}^2 cells, {speeds} speeds, {angles} angles, {solver}:",
            f"{median(runs, 'updates_per_second') / 1e9:.0f};",
            f"{sweeps} sweeps in {median(runs, 'solve_seconds'):.4f} s; microseconds in each:",
            ", ".join(f"{name} {1e6 * seconds / sweeps:.0f}" for name, seconds in kernels.items()),
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("backend", choices=["cpu", "cuda"])
    parser.add_argument("--program", default=str(Path(__file__).parent.parent / "target/release/halite"))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        (time_cpu if arguments.backend == "cpu" else time_gpu)(Bench(arguments.program, Path(folder)))


if __name__ == "__main__":
    main()
