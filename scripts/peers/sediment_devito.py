"""The conservative sediment step on a closed square of unit cells, in Devito."""

import itertools
from typing import Any

import numpy as np

from peers.devito_setup import THREADS, devito, ghosts

DT = 0.05
# The padding keeps rows out of each other's cache sets.
HALO = (1, 3, 131)


class Peer:
    name = "Devito"
    variants = (0,)

    def __init__(self, elevation: Any, fraction: Any) -> None:
        grid = devito.Grid((len(elevation) + 2,) * 2, dtype=np.float64)
        h, s = (devito.TimeFunction(name=name, grid=grid, space_order=HALO) for name in "hs")
        a, b = (devito.Function(name=name, grid=grid, space_order=HALO) for name in "ab")
        fields = (elevation, fraction, fraction, 1 - fraction)
        h.data[0], s.data[0], a.data[:], b.data[:] = (np.pad(field, 1, "edge") for field in fields)
        sand = mud = 0
        for axis, side in itertools.product(grid.dimensions, (-1, 1)):
            other_h, other_s, other_a, other_b = (f.subs(axis, axis + side * axis.spacing) for f in (h, s, a, b))
            moved = devito.Max(other_h - h, 0) * other_s + devito.Min(other_h - h, 0) * s
            sand, mud = sand + (a + other_a) * moved, mud + (b + other_b) * (other_h - h - moved)
        ds, dm = (devito.types.Symbol(name=name, dtype=np.float64) for name in ("ds", "dm"))
        step = [
            (ds, DT / 2 * sand),
            (dm, DT / 2 * mud),
            (h.forward, h + ds + dm),
            (s.forward, (s + ds) / (1 + ds + dm)),
        ]
        axes = (h.time_dim, *grid.interior.dimensions)
        equations = [devito.Eq(*sides, subdomain=grid.interior, implicit_dims=axes) for sides in step]
        self.h, self.operator = h, devito.Operator(ghosts(h, False) + equations, opt="advanced")

    def advance(self, steps: int, variant: int) -> None:
        self.operator.apply(time_M=steps - 1, nthreads=THREADS)

    def values(self) -> Any:
        return np.asarray(self.h.data)[0, 1:-1, 1:-1]
