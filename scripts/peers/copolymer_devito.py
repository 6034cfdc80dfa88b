"""The default copolymer step on a periodic cube, in Devito."""

from typing import Any

import numpy as np

from peers.devito_setup import THREADS, devito, ghosts

LINEAR, QUADRATIC, CUBIC, D, B = 0.14, 0.46, 0.38, 0.5, 0.01


def laplacian(f: Any) -> Any:
    """80 L is the tensor product of (1, 3, 1), less 3 for each face and 107 at the center."""
    product, faces = f, 0
    for axis in f.grid.dimensions:
        product = devito.Derivative(product, axis, deriv_order=2, fd_order=2, weights=[1, 3, 1])
        faces += f.subs(axis, axis - axis.spacing) + f.subs(axis, axis + axis.spacing)
    return 1 / 80 * product - 3 / 80 * faces - 107 / 80 * f


class Peer:
    name = "Devito"
    # The sides of a cache block.
    variants = ((8, 8), (8, 16), (16, 16), (32, 32), (64, 8))

    def __init__(self, start: Any) -> None:
        n = len(start)
        grid = devito.Grid((n + 2,) * 3, extent=(n + 1,) * 3, dtype=np.float64)
        psi, gamma = (
            devito.TimeFunction(name=name, grid=grid, space_order=2, save=devito.Buffer(1)) for name in ("psi", "gamma")
        )
        potential = psi * (LINEAR - psi * (QUADRATIC + CUBIC * psi)) + D * laplacian(psi)
        first = devito.Eq(gamma, potential, subdomain=grid.interior)
        second = devito.Eq(psi.forward, (1 - B) * psi - laplacian(gamma), subdomain=grid.interior)
        equations = [*ghosts(psi, True), first, *ghosts(gamma, True), second]
        self.operator = devito.Operator(equations, subs=grid.spacing_map, opt=("advanced", {"cire-mingain": 0}))
        self.psi = psi
        psi.data[0, 1:-1, 1:-1, 1:-1] = start

    def advance(self, steps: int, variant: tuple[int, int]) -> None:
        sizes = {p.name: variant["y" in p.name] for p in self.operator.parameters if p.name.endswith("blk0_size")}
        self.operator.apply(time_M=steps - 1, nthreads=THREADS, **sizes)

    def values(self) -> Any:
        return np.asarray(self.psi.data)[0, 1:-1, 1:-1, 1:-1]
