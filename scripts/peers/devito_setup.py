"""Devito on all cores, and the ghost cells that its peers share."""

import os
from typing import Any

os.environ.update(DEVITO_LANGUAGE="openmp", DEVITO_LOGGING="ERROR")
import devito

__all__ = ["devito", "ghosts"]
THREADS = len(os.sched_getaffinity(0))


def ghosts(f: Any, is_periodic: bool) -> list[Any]:
    """Equations that fill the outermost layer of the grid, one axis after the other."""
    return [
        devito.Eq(f.indexify().subs(axis, ghost), f.indexify().subs(axis, source))
        for axis, n in zip(f.grid.dimensions, f.grid.shape, strict=True)
        for ghost, source in zip((0, n - 1), (n - 2, 1) if is_periodic else (1, n - 2), strict=True)
    ]
