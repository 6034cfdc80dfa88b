"""Devito on all cores, and the ghost cells that its peers share."""

import os
from typing import Any

os.environ.update(DEVITO_LANGUAGE="openmp", DEVITO_LOGGING="ERROR")
import devito

__all__ = ["devito", "ghosts"]
THREADS = len(os.sched_getaffinity(0))


def ghosts(f: Any, is_periodic: bool, depth: int = 1) -> list[Any]:
    """Equations that fill the outermost layers of the grid, one axis after the other."""
    return [
        devito.Eq(f.indexify().subs(axis, ghost), f.indexify().subs(axis, source))
        for axis, n in zip(f.grid.dimensions, f.grid.shape, strict=True)
        for ghost in (*range(depth), *range(n - depth, n))
        for source in [depth + (ghost - depth) % (n - 2 * depth) if is_periodic else min(max(ghost, 1), n - 2)]
    ]
