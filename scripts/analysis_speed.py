#!/usr/bin/env python3
"""Times the copolymer's analyses of one frame, in seconds, on lattices tiled from a melt of spheres.

A tiled lattice must have its tile's domain size, and its particles that many times over. Needs numpy and h5py.
"""

import argparse
import json
import math
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import h5py
import numpy as np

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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend", choices=SIDES)
    parser.add_argument("--sides", type=int, nargs="+")
    parser.add_argument("--program", default="target/release/halite")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, program = Path(name), arguments.program
        (folder / "case.toml").write_bytes(subprocess.check_output([program, "example", "spheres"]))

        def run(*keys: str) -> dict[str, Any]:
            line = [program, "run", str(folder / "case.toml"), "--out", str(folder / "out"), "--overwrite", "-qq"]
            line += ["--backend", arguments.backend, "--checkpoint-every", "never"]
            subprocess.run(line + [word for key in keys for word in ("--set", key)], check=True, stdout=subprocess.PIPE)
            summary: dict[str, Any] = json.loads((folder / "out/summary.json").read_text())
            return summary

        tile = run("output={}", "run.steps=8000")["results"]
        with h5py.File(folder / "out/fields.h5") as file:
            psi = file["psi"][-1].astype(np.float32)
        print(f"| Lattice | Particles | {' | '.join(GROUPS)} | One step |")
        for side in arguments.sides or SIDES[arguments.backend]:
            np.save(folder / "start.npy", np.tile(psi, [side // TILE] * 3))
            keys = [f"grid.shape={[side] * 3}", "copolymer.initial={file='start.npy'}", f"run.steps={ENTRIES - 1}"]
            runs = [run(*keys, f"output={{every=1, fields={names}}}") for names in GROUPS.values()]
            results, count = runs[-1]["results"], tile["particle_count"] * (side // TILE) ** 3
            assert results["particle_count"] == results["track_count"] == count, results
            assert math.isclose(results["domain_size"], tile["domain_size"], rel_tol=1e-4), results
            times = " | ".join(f"{each['performance']['analysis_seconds'] / ENTRIES:.3f}" for each in runs)
            print(
                f"| {side}^3 | {count} | {times} | {runs[0]['performance']['solve_seconds'] / (ENTRIES - 1):.4f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
