"""Users' equations in py-pde, which compiles their text with Numba. It has Euler's steps, of second order in space."""

import re
from typing import Any

import pde

from peers.equations import SPACING, Arrays, Problem


class Peer:
    name = "py-pde"
    variants = (0,)

    def __init__(self, problem: Problem, start: Arrays) -> None:
        shape, self.dt = start["u"].shape, problem.dt
        grid = pde.CartesianGrid([(0, SPACING * cells) for cells in shape], shape, periodic=True)
        self.state = pde.FieldCollection([pde.ScalarField(grid, start[name]) for name in problem.sides])

        def text(formula: str) -> str:
            for name, definition in problem.derived.items():
                formula = re.sub(rf"\b{name}\b", f"({definition})", formula)
            return formula.replace("laplacian", "laplace")

        equations = pde.PDE({name: text(side) for name, side in problem.sides.items()})
        self.stepper = pde.EulerSolver(equations, backend="numba").make_stepper(self.state, self.dt)

    def advance(self, steps: int, _variant: int) -> None:
        self.stepper(self.state, 0, steps * self.dt)

    def values(self) -> Any:
        return self.state[0].data
