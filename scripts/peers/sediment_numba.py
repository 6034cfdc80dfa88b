"""The conservative sediment step on a closed square of unit cells, in Numba."""

from typing import Any

import numba
import numpy as np


@numba.njit(fastmath=True, error_model="numpy", nogil=True)
def step_row(h: Any, s: Any, a: Any, b: Any, new_h: Any, new_s: Any, j: int, n: int, dt: float) -> None:
    """Rows carry a ghost at each end, level with the edge so that nothing crosses it."""
    south, north = max(j - 1, 0), min(j + 1, n - 1)
    for i in range(n):
        sand, mud, level, own = 0.0, 0.0, h[j, i + 1], s[j, i + 1]
        for y, x in ((j, i), (j, i + 2), (south, i + 1), (north, i + 1)):
            rise, other = h[y, x] - level, s[y, x]
            moved = (other if rise > 0 else own) * rise
            sand += (a[j, i + 1] + a[y, x]) * moved
            mud += (b[j, i + 1] + b[y, x]) * (rise - moved)
        sand, mud = sand * (dt / 2), mud * (dt / 2)
        new_h[i + 1], new_s[i + 1] = level + (sand + mud), (own + sand) / (1 + (sand + mud))
    new_h[0], new_h[n + 1] = new_h[1], new_h[n]


@numba.njit(fastmath=True, error_model="numpy", parallel=True)
def step(state: Any, out: Any, k: Any, n: int, dt: float) -> None:
    for j in numba.prange(n):
        step_row(state[0], state[1], k[0], k[1], out[0, j], out[1, j], np.int64(j), n, dt)  # type: ignore[arg-type, unused-ignore]


class Peer:
    name = "Numba"
    variants = (0,)

    def __init__(self, h: Any, s: Any) -> None:
        self.n = len(h)
        # The padding keeps rows out of each other's cache sets.
        fields = np.pad(np.stack([h, s, s, 1 - s, h, s]), ((0, 0), (0, 1), (1, 39)), "edge")
        self.state, self.diffusivities, self.spare = np.split(fields, 3)

    def advance(self, steps: int, variant: int) -> None:
        for _ in range(steps):
            step(self.state, self.spare, self.diffusivities, self.n, 0.05)
            self.state, self.spare = self.spare, self.state

    def values(self) -> Any:
        return self.state[0, : self.n, 1 : self.n + 1]
