#!/usr/bin/env python3
"""Repeats the runs of Soltani (2016), and prints the tables of docs/copolymer.md.

It takes a minute or two on a GPU. Needs numpy and h5py.
"""

from pathlib import Path
from typing import Any, TypeAlias

import h5py
import numpy as np
from numpy.typing import NDArray
from runner import Runner, parser, scratch

RATES = [0, 0.0001, 0.0003, 0.0005, 0.001, 0.005, 0.008]
LAYERS = [8, 17]
SHOWN_STEPS = [100_000, 300_000, 500_000, 900_000, 1_300_000]
Floats: TypeAlias = NDArray[np.float64]


def run(runner: Runner, example: str, *keys: str) -> Any:
    return runner.run(runner.call("example", example), *keys)


def particles(path: Path) -> dict[str, Floats]:
    with h5py.File(path) as file:
        free = file["particle_track"][:] > 0
        return {name: file[f"particle_{name}"][:][free] for name in ["time", "track", "size", "center", "unwrapped"]}


def layer(runner: Runner, index: int) -> dict[str, Floats]:
    runner.call("track", "run", "-q", "--out", "tracks", "--overwrite", "--no-labels", "--slice", f"y={index}")
    return particles(runner.folder / "tracks/fields.h5")


def span(values: list[float], digits: int) -> str:
    low, high = (f"{value:.{digits}f}" for value in (min(values), max(values)))
    return low if low == high else f"{low} to {high}"


def morphology(runner: Runner, seeds: range) -> None:
    columns = {"particle_count": 0, "mixed_count": 0, "percolating_fraction": 2, "volume_fraction": 3, "domain_size": 2}
    print(f"| Rate | {' | '.join(columns)} |")
    for rate in RATES:
        example, flow = ("sheared-spheres", [f"copolymer.shear_rate={rate}"]) if rate else ("spheres", [])
        runs = [run(runner, example, "output={}", f"run.seed={seed}", *flow)["results"] for seed in seeds]
        print(
            f"| {rate} | {' | '.join(span([run[name] for run in runs], digits) for name, digits in columns.items())} |"
        )


def film(runner: Runner, seeds: range) -> None:
    print("| Layer | Particles | Median size | Cells per frame |")
    found: dict[int, list[list[float]]] = {index: [] for index in LAYERS}
    for seed in seeds:
        run(runner, "sheared-film", f"run.seed={seed}")
        for index in LAYERS:
            rows = layer(runner, index)
            before, last = (rows["time"] == time for time in np.unique(rows["time"])[-2:])
            _, old, new = np.intersect1d(rows["track"][before], rows["track"][last], return_indices=True)
            drift = (rows["unwrapped"][last][new] - rows["unwrapped"][before][old])[:, 0].mean()
            found[index].append([last.sum(), np.median(rows["size"][last]), drift])
    for index, values in found.items():
        count, size, drift = (list(column) for column in zip(*values, strict=True))
        print(f"| {index} | {span(count, 0)} | {span(size, 0)} | {span(drift, 2)} |")


def order(runner: Runner, seeds: range) -> None:
    """Gives each layer's defects and hexagonal order."""
    print(f"| Seed | Layer | {' | '.join(map(str, SHOWN_STEPS))} | Particles | Seconds |")
    for seed in seeds:
        seconds = run(runner, "hexagonal-film", f"run.seed={seed}")["performance"]["total_seconds"]
        for index in LAYERS:
            layer(runner, index)
            with h5py.File(runner.folder / "tracks/fields.h5") as file:
                entries = np.searchsorted(file["series_time"][:], SHOWN_STEPS)
                cells = " | ".join(f"{file['defect_count'][n]}; {file['hexagonal_order'][n]:.2f}" for n in entries)
                print(f"| {seed} | {index} | {cells} | {file['particle_count'][-1]} | {seconds:.1f} |")


def main() -> None:
    parts = {"morphology": morphology, "film": film, "order": order}
    command_line = parser(__doc__)
    command_line.add_argument("--only", choices=parts)
    command_line.add_argument("--seeds", type=int, default=4)
    arguments = command_line.parse_args()
    with scratch(arguments.program) as runner:
        for name in [arguments.only] if arguments.only else parts:
            parts[name](runner, range(1, arguments.seeds + 1))


if __name__ == "__main__":
    main()
