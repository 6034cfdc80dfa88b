#!/usr/bin/env python3
"""Times the copolymer's analyses of one frame, in seconds, on lattices tiled from a melt of spheres.

A tiled lattice must have its tile's domain size, and its particles that many times over. Needs numpy and h5py.
"""

import math
import os

import h5py
import numpy as np
from runner import parser, print_head, print_row, require, scratch

TILE = 64
ENTRIES = 4
SIDES = {"cpu": [128, 256, 512], "cuda": [256, 512, 1024]}
GROUPS = {
    "spectrum": ["structure_factor", "domain_size"],
    "and projections": ["domain_size", "structure_factor_xy", "structure_factor_xz", "structure_factor_yz"],
    "functionals": ["euler_characteristic"],
    "tracks": ["particle_count", "particle_track"],
}
GROUPS["all"] = [name for names in GROUPS.values() for name in names] + ["free_energy", "shear_stress", "label"]


def main() -> None:
    command_line = parser(__doc__)
    command_line.add_argument("backend", choices=SIDES)
    command_line.add_argument("--sides", type=int, nargs="+")
    arguments = command_line.parse_args()
    # The steps wait for each whole analysis, so that it can be timed.
    os.environ["HALITE_BACKGROUND"] = "never"
    with scratch(arguments.program, arguments.backend) as runner:
        case = runner.call("example", "spheres")
        tile = runner.run(case, "output={}", "run.steps=8000")["results"]
        with h5py.File(runner.fields) as file:
            psi = file["psi"][-1].astype(np.float32)
        print_head("Lattice", "Particles", *GROUPS, "One step")
        for side in arguments.sides or SIDES[arguments.backend]:
            np.save(runner.folder / "start.npy", np.tile(psi, [side // TILE] * 3))
            keys = [f"grid.shape={[side] * 3}", "copolymer.initial={file='start.npy'}", f"run.steps={ENTRIES - 1}"]
            runs = [runner.run(case, *keys, f"output={{every=1, fields={names}}}") for names in GROUPS.values()]
            results, count = runs[-1]["results"], tile["particle_count"] * (side // TILE) ** 3
            require(results["particle_count"] == results["track_count"] == count, "the counts of particles")
            require(math.isclose(results["domain_size"], tile["domain_size"], rel_tol=1e-4), "the domain sizes")
            times = (f"{each['performance']['analysis_seconds'] / ENTRIES:.3f}" for each in runs)
            print_row(f"{side}^3", count, *times, f"{runs[0]['performance']['solve_seconds'] / (ENTRIES - 1):.4f}")


if __name__ == "__main__":
    main()
