"""A duct's BGK source iteration in Numba. It marches one quadrant in strips of four columns, and stores no more."""

from typing import Any

import numba
import numpy as np


@numba.njit(fastmath=True, error_model="numpy")
def march(source: Any, table: Any, moment: Any) -> None:
    side, count = source.shape[0], table.shape[1]
    column, row = np.zeros((side, count)), np.empty((5, count))
    for i in range(0, side, 4):
        row[:] = 0
        for j in range(side):
            s0, s1, s2, s3 = source[j, i], source[j, i + 1], source[j, i + 2], source[j, i + 3]
            u0 = u1 = u2 = u3 = 0.0
            edge = column[j]
            for k in range(count):
                diagonal, west, south, weight = table[0, k], table[1, k], table[2, k], table[3, k]
                y0 = s0 + diagonal * row[4, k] + south * row[0, k] + west * edge[k]
                y1 = s1 + diagonal * row[0, k] + south * row[1, k] + west * y0
                y2 = s2 + diagonal * row[1, k] + south * row[2, k] + west * y1
                y3 = s3 + diagonal * row[2, k] + south * row[3, k] + west * y2
                row[0, k], row[1, k], row[2, k], row[3, k], row[4, k], edge[k] = y0, y1, y2, y3, edge[k], y3
                u0, u1, u2, u3 = u0 + weight * y0, u1 + weight * y1, u2 + weight * y2, u3 + weight * y3
            for offset, value in enumerate((u0, u1, u2, u3)):
                moment[j + 1, i + offset + 1] = value


@numba.njit(parallel=True)
def march_all(source: Any, tables: Any, moments: Any) -> None:
    for part in numba.prange(len(tables)):
        march(source, tables[part], moments[part])


class Peer:
    def __init__(self, side: int, speeds: int, angles: int, delta: float) -> None:
        nodes, weights = np.polynomial.legendre.leggauss(speeds)
        c, theta = (1 + nodes) / (1 - nodes), 2 * np.pi * (np.arange(angles // 4) + 0.5) / angles
        c, w = c[c < 7], (weights * c * np.exp(-c * c) / (1 - nodes) ** 2)[c < 7]
        a, f = (np.outer(along(theta), c).ravel() * side / 2 for along in (np.cos, np.sin))
        w, d, threads = np.tile(w / (angles * w.sum()), theta.size), delta / 4, numba.get_num_threads()
        table = np.pad(
            np.stack([a + f - d, a - f - d, f - a - d, w]) / (a + f + d), ((0, 0), (0, -w.size % (8 * threads)))
        )
        self.tables = table.reshape(4, threads, -1).swapaxes(0, 1).copy()
        self.moments = np.zeros((threads, side + 1, side + 1))
        self.delta, self.updates = delta, side * side * w.size

    def flow_rate(self, sweeps: int) -> float:
        means = np.zeros_like(self.moments[0, 1:, 1:])
        for _ in range(sweeps):
            march_all(self.delta * means + 0.5, self.tables, self.moments)
            u = self.moments.sum(0)
            u = u + u[::-1]
            u = u[1:] + u[:-1]
            u = u + u[:, ::-1]
            means = (u[:, 1:] + u[:, :-1]) / 4
        return float(2 * means.mean())
