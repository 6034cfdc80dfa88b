"""The default copolymer step on a periodic cube, fused by hand in Numba."""

from typing import Any

import numba
import numpy as np

LINEAR, QUADRATIC, CUBIC, D, B = 0.14, 0.46, 0.38, 0.5, 0.01
STRIP_HEIGHTS = (64, 32, 16, 4)


@numba.njit(fastmath=True, error_model="numpy", nogil=True)
def cross_sections(f: Any, z: int, y: int, lent: Any, own: Any) -> None:
    """Sums over the y-z plane along one row, such that 80 L = lent[i - 1] + own[i] + lent[i + 1]."""
    nz, ny, nx = f.shape
    below, z, above, south, y, north = (z - 1) % nz, z % nz, (z + 1) % nz, (y - 1) % ny, y % ny, (y + 1) % ny
    for i in range(nx):
        sides = (f[z, south, i] + f[z, north, i]) + (f[below, y, i] + f[above, y, i])
        corners = (f[below, south, i] + f[below, north, i]) + (f[above, south, i] + f[above, north, i])
        lent[i], own[i] = 6 * f[z, y, i] + 3 * sides + corners, 6 * sides + 3 * corners - 80 * f[z, y, i]


@numba.njit(fastmath=True, error_model="numpy", nogil=True)
def step_strip(psi: Any, out: Any, first: int, rows: int) -> None:
    """Both Laplacians in one march along z, with the potential in cache."""
    n = psi.shape[0]
    gamma, lent, own = np.zeros((3, rows + 2, n + 2)), np.zeros(n + 4), np.zeros(n + 4)
    for z in range(-1, n + 1):
        for j in range(rows + 2):
            cross_sections(psi, z, first + j - 1, lent, own)
            row, to = psi[z % n, (first + j - 1) % n], gamma[z % 3, j]
            for i in range(n + 2):
                p = row[i + 1]
                to[i] = p * (LINEAR - p * (QUADRATIC + CUBIC * p)) + D / 80 * (lent[i] + own[i + 1] + lent[i + 2])
        for j in range(rows if z > 0 else 0):
            cross_sections(gamma, z - 1, j + 1, lent, own)
            row, to = psi[z - 1, first + j], out[z - 1, first + j]
            for i in range(n):
                to[i + 2] = (1 - B) * row[i + 2] - 1 / 80 * (lent[i] + own[i + 1] + lent[i + 2])
            to[0], to[1], to[n + 2], to[n + 3] = to[n], to[n + 1], to[2], to[3]


@numba.njit(fastmath=True, error_model="numpy", parallel=True)
def step(psi: Any, out: Any, rows: int) -> None:
    for strip in numba.prange(psi.shape[1] // rows):
        step_strip(psi, out, strip * rows, rows)


class Peer:
    name = "Numba, fused by hand"
    variants = STRIP_HEIGHTS

    def __init__(self, psi: Any) -> None:
        self.psi = np.pad(psi, ((0, 0), (0, 0), (2, 2)), "wrap")
        self.spare = self.psi.copy()

    def advance(self, steps: int, variant: int) -> None:
        for _ in range(steps):
            step(self.psi, self.spare, variant)
            self.psi, self.spare = self.spare, self.psi

    def values(self) -> Any:
        return self.psi[..., 2:-2]
