#!/usr/bin/env python3
"""Times rivers on a real terrain beside Landlab, at several accuracies, as a Markdown table.

Both solve the same equations on one thread. An error is the relative L1 difference of the deposit from that of the same
program with far shorter steps. The terrain must have no holes, and its cells are taken as square.
Needs numpy, h5py and landlab, which brings richdem.
"""

import math
import resource
import time
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from peers.sediment_landlab import Landscape, deposit
from runner import Runner, parser, print_head, print_row, require, scratch

CASE = """model = "sediment"
grid.spacing = {0.spacing}
run.end_time = {0.end_time}
output.fields = ["deposit_thickness"]
[sediment]
elevation.file = "terrain.npy"
sand_diffusivity = {0.diffusivity}
mud_diffusivity = {0.diffusivity}
river_sand_coefficient = {0.river_coefficient}
river_mud_coefficient = {0.river_coefficient}
rain = {0.rain}
transition_depth = {0.lake_fade}
outlets = "edge"
"""
# The programs route water across lakes differently, so their deposits differ by up to this.
AGREEMENT = 0.1


def read_terrain(runner: Runner, path: Path) -> tuple[Any, float]:
    keys = "sediment = { elevation.file = '', sand_diffusivity = 0, mud_diffusivity = 0 }"
    runner.run(f"model = 'sediment'\nrun.end_time = 0\n{keys}", f"sediment.elevation.file={path.resolve()}")
    with h5py.File(runner.fields) as file:
        return file["elevation"][0], 2 * math.sqrt(file["x"][0] * file["y"][0])


def run_halite(runner: Runner, land: Landscape, tolerance: float) -> tuple[int, float, Any]:
    start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    summary = runner.run(CASE.format(land), f"run.tolerance={tolerance}", options=("--threads", "1"))
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start
    with h5py.File(runner.fields) as file:
        return summary["results"]["steps"], seconds, file["deposit_thickness"][-1]


def run_landlab(elevation: Any, land: Landscape, steps: int) -> tuple[int, float, Any]:
    start = time.process_time()
    result = deposit(elevation, land, steps)
    return steps, time.process_time() - start, result


def difference(found: Any, truth: Any) -> float:
    return float(abs(found - truth).sum() / abs(truth).sum())


def main() -> None:
    command_line = parser(__doc__)
    command_line.add_argument("terrain", type=Path)
    command_line.add_argument("--side", type=int, default=150, help="the cells along each side of the middle part")
    command_line.add_argument("--end-time", type=float, default=1e5, help="years")
    command_line.add_argument(
        "--tolerances", type=float, nargs="+", default=[0.5, 0.1, 0.02], help="the last is the truth"
    )
    command_line.add_argument(
        "--steps", type=int, nargs="+", default=[25, 100, 400], help="Landlab's; the last is the truth"
    )
    arguments = command_line.parse_args()
    with scratch(arguments.program, "cpu") as runner:
        elevation, spacing = read_terrain(runner, arguments.terrain)
        south, west = (max(cells - arguments.side, 0) // 2 for cells in elevation.shape)
        elevation = elevation[south : south + arguments.side, west : west + arguments.side].copy()
        np.save(runner.folder / "terrain.npy", elevation)
        land = Landscape(spacing, arguments.end_time, diffusivity=0.1, river_coefficient=1e-3, rain=0.5, lake_fade=10)
        runs = {
            "halite": [run_halite(runner, land, tolerance) for tolerance in arguments.tolerances],
            "Landlab": [run_landlab(elevation, land, steps) for steps in arguments.steps],
        }
    print_head("Program", "Steps", "Error", "CPU seconds")
    for name, (*trials, (_, _, truth)) in runs.items():
        for steps, seconds, result in trials:
            print_row(name, steps, f"{difference(result, truth):.2%}", f"{seconds:.2f}")
    apart = difference(runs["Landlab"][-1][2], runs["halite"][-1][2])
    print(f"\nWith their shortest steps, the programs are {apart:.2%} apart.")
    require(apart < AGREEMENT, "halite and Landlab")


if __name__ == "__main__":
    main()
