#!/usr/bin/env python3
"""Times the heat model. Each figure is the median of three runs of `halite run` that store no fields.

cpu      multigrid beside hypre, which must agree with it. Needs mpicc, mpirun and libhypre-dev.
cuda     multigrid and Jacobi, which must agree with the CPU backend.
kernels  the named Jacobi kernels on a GPU, one run each; they must agree with `auto`.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
REPEATS = 3
FIN = (ROOT / "inputs/heat/fin.toml").read_text()
HEATED = """model = "heat"
grid.size = 1
heat.material = [{ conductivity = 1, source = 1 }]
heat.boundary = [{ temperature = 0 }]
"""


@dataclass(frozen=True)
class Bench:
    program: str
    folder: Path

    def run(self, case: str, shape: list[int], backend: str, **run_keys: object) -> Any:
        (self.folder / "speed.toml").write_text(case)
        command = [self.program, "run", str(self.folder / "speed.toml"), "--backend", backend, "-q", "--overwrite"]
        command += ["--out", str(self.folder), "--checkpoint-every", "never", "--set", f"grid.shape={shape}"]
        command += ["--set", "output.fields=[]", *(f"--set=run.{key}={value}" for key, value in run_keys.items())]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return json.loads((self.folder / "summary.json").read_text())

    def sweep(self, case: str, shape: list[int], backend: str, count: int, **run_keys: object) -> Any:
        return self.run(case, shape, backend, solver="jacobi", stop="none", max_iterations=count, **run_keys)


def require(holds: bool, what: str) -> None:
    if not holds:
        raise SystemExit(f"{what} disagree")


def rate(runs: list[Any]) -> float:
    return float(statistics.median(run["performance"]["updates_per_second"] for run in runs))


def time_cpu(bench: Bench) -> None:
    peer, source = str(bench.folder / "heat_hypre"), str(ROOT / "scripts/peers/heat_hypre.c")
    subprocess.run(["mpicc", "-O2", "-I/usr/include/hypre", source, "-lHYPRE", "-lm", "-o", peer], check=True)
    for name, case, shape in [("cube", HEATED, [128] * 3), ("fin", FIN, [2000, 800])]:
        launch = ["mpirun", "--use-hwthread-cpus", "-n", str(len(os.sched_getaffinity(0))), peer, name]
        unknowns, largest, _, *seconds = map(float, subprocess.check_output([*launch, *map(str, shape)]).split())
        runs = [bench.run(case, shape, "cpu") for _ in range(REPEATS)]
        require(math.isclose(runs[0]["results"]["temperature_max"], largest, rel_tol=1e-6), "halite and hypre")
        ours, theirs = rate(runs) / 1e6, unknowns / statistics.median(seconds) / 1e6
        print(f"{name} {shape}: {ours:.2f}e6 unknowns/s, hypre {theirs:.2f}e6, ratio {ours / theirs:.2f}", flush=True)


def time_cuda(bench: Bench) -> None:
    varying = HEATED.replace("conductivity = 1", 'conductivity = "1 + 1e4*(sin(1e6*x*y*z + 3e4*x) > 0)"')
    for name, case, shape in [("uniform", HEATED, [256] * 3), ("random cells", varying, [256] * 3)]:
        runs = [bench.run(case, shape, "cuda") for _ in range(REPEATS)]
        largest = [run["results"]["temperature_max"] for run in (runs[0], bench.run(case, shape, "cpu"))]
        require(math.isclose(*largest, rel_tol=1e-6), "the backends")
        iterations, each = runs[0]["results"]["iterations"], runs[0]["performance"]["sweep_seconds"]["min"]
        print(f"multigrid, {name} {shape}: {rate(runs) / 1e6:.1f}e6 unknowns/s, {iterations} x {each * 1e3:.1f} ms")
    for shape, count in [([8192] * 2, 6000), ([256] * 3, 9000)]:
        checksums = {bench.sweep(HEATED, shape, backend, 9)["results"]["checksum"] for backend in ("cpu", "cuda")}
        require(len(checksums) == 1, "the backends")
        runs = [bench.sweep(HEATED, shape, "cuda", count) for _ in range(REPEATS)]
        print(f"Jacobi {shape}: {rate(runs) / 1e9:.1f}e9 updates/s", flush=True)


def time_kernels(bench: Bench) -> None:
    stencils = [(kernel, 16, block) for kernel in ("plain", "strided") for block in (128, 256, 1024)]
    tiles = [(16, 256), (16, 64), (32, 256), (64, 512)]
    stencils += [(kernel, tile, block) for kernel in ("shared", "regrouped") for tile, block in tiles]
    dense = [(kernel, 16, block) for kernel in ("dense", "dense_split", "dense_tiled") for block in (64, 512, 1024)]
    studies = [
        (HEATED, [513] * 2, 15_914, stencils),
        (HEATED, [8193] * 2, 1000, stencils),
        (FIN, [350, 140], 50, dense),
    ]
    for case, shape, count, kernels in studies:
        expected = None
        for kernel, tile, block in [("auto", 16, 256), *kernels]:
            run = bench.sweep(case, shape, "cuda", count, kernel=kernel, tile=tile, block=block)
            mean, figures = run["results"]["temperature_mean"], run["performance"]
            expected = expected or mean
            require(math.isclose(mean, expected, rel_tol=1e-12 if kernels is dense else 0), f"{kernel} and auto")
            print(
                f"{shape} {kernel:12} tile {tile:2} block {block:4}: {figures['solve_seconds'] / count * 1e6:8.1f} us"
                f" a sweep, {figures['regroup_seconds'] / count * 1e6:6.1f} of them regrouping",
                flush=True,
            )


def main() -> None:
    parts = {"cpu": time_cpu, "cuda": time_cuda, "kernels": time_kernels}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=list(parts))
    parser.add_argument("--program", default=str(ROOT / "target/release/halite"))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        parts[arguments.part](Bench(arguments.program, Path(folder)))


if __name__ == "__main__":
    main()
