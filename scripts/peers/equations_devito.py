"""Users' equations in Devito, with a loop nest for each pass."""

import re
from typing import Any

import numpy as np

from peers.devito_setup import THREADS, devito, ghosts
from peers.equations import SPACING, Arrays, Problem


class Peer:
    name = "Devito"

    def __init__(self, problem: Problem, start: Arrays) -> None:
        reach, self.step = problem.order // 2, 0
        # The sides of a cache block. Devito blocks only loops of three axes.
        self.variants = (8, 16, 32) if problem.dimensions == 3 else (0,)
        shape = tuple(cells + 2 * reach for cells in start["u"].shape)
        self.inside = (slice(reach, -reach),) * len(shape)
        grid = devito.Grid(shape, extent=tuple(SPACING * (cells - 1) for cells in shape), dtype=np.float64)
        interior = Interior(reach, grid)

        def function(name: str, times: int) -> Any:
            keys = {"name": name, "grid": grid, "space_order": problem.order}
            return devito.TimeFunction(save=devito.Buffer(times), **keys) if times else devito.Function(**keys)

        arrays = {name: function(name, 0 if name == "c" else 2 + ("old" in start)) for name in start if name != "old"}
        for name, array in arrays.items():
            (array.data if name == "c" else array.data[0])[self.inside] = start[name]
        self.u = arrays["u"]
        if "old" in start:
            self.u.data[2][self.inside] = start["old"]
            arrays["old"] = self.u.backward
        equations, passes = [], problem.passes()
        for number, formulas in enumerate(passes):
            for name in sorted(set(re.findall(r"laplacian\((\w+)\)", " ".join(formulas.values())))):
                equations += ghosts(arrays[name], True, reach)
            scope = arrays | {"laplacian": lambda f: f.laplace}
            for name, formula in formulas.items():
                if formulas is passes[-1]:
                    target = arrays[name].forward
                else:
                    is_sum = name.startswith("sum_") and name in arrays
                    target = arrays[name] = arrays[name] if is_sum else function(f"{name}{number}", 1)
                equations.append(devito.Eq(target, eval(formula, scope), subdomain=interior))
        self.operator = devito.Operator(equations, subs=grid.spacing_map)

    def advance(self, steps: int, variant: int) -> None:
        sizes = {p.name: variant for p in self.operator.parameters if p.name.endswith("blk0_size")}
        self.operator.apply(time_m=self.step, time_M=self.step + steps - 1, nthreads=THREADS, **sizes)
        self.step += steps

    def values(self) -> Any:
        return np.asarray(self.u.data)[self.step % len(self.u.data)][self.inside]


class Interior(devito.SubDomain):
    name = "inside"

    def __init__(self, reach: int, grid: Any) -> None:
        self.reach = reach
        super().__init__(grid=grid)

    def define(self, dimensions: Any) -> Any:
        return dict.fromkeys(dimensions, ("middle", self.reach, self.reach))
