"""The six workloads of `halite bench equations`, in formulas that halite, Python and C all read alike."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

SPACING = 1.25
WEIGHTS = {2: (-2, 1), 8: (-205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560)}
STARTS = {2: "0.3 + 0.2*sin(x*y/64 + x)", 3: "0.3 + 0.2*sin(x*y/64 + z)"}
ARRAY = r"\b(?!laplacian)[a-z]\w*"
Arrays = dict[str, Any]
Step = Callable[[Arrays], Arrays]
# A pass over memory gives each of some arrays a formula, in which only arrays have a Laplacian.
Pass = dict[str, str]


@dataclass(frozen=True)
class Problem:
    name: str
    dimensions: int
    scheme: str
    dt: float
    sides: Pass
    derived: Pass = field(default_factory=dict)
    order: int = 2
    # The cells along each axis in 2D, and in 3D.
    cells: tuple[int, int] = (8192, 512)

    @property
    def shape(self) -> list[int]:
        return [self.cells[self.dimensions - 2]] * self.dimensions

    def case(self) -> str:
        is_wave, start = self.scheme == "leapfrog", STARTS[self.dimensions]
        lines = [f"model = 'equations'\ngrid = {{ shape = {self.shape}, spacing = {SPACING} }}\nrun.dt = {self.dt}"]
        lines.append(f"equations.coefficients.c = '{start}'" if is_wave else f"run.scheme = '{self.scheme}'")
        lines.append(f"equations.order = {self.order}")
        lines += [f"equations.derived.{name} = '{formula}'" for name, formula in self.derived.items()]
        for name, side in self.sides.items():
            lines.append(f"equations.fields.{name}.initial = '{start}'")
            lines.append(f"equations.fields.{name}.{'acceleration' if is_wave else 'rate'} = '{side}'")
        return "\n".join(lines)

    def start(self, library: Any) -> Arrays:
        x = (library.arange(self.shape[0], dtype=library.float64) + 0.5) * SPACING
        values = eval(STARTS[self.dimensions], {"x": x, "y": x[:, None], "z": x[:, None, None], "sin": library.sin})
        state = {name: values.copy() for name in self.sides}
        if self.scheme == "leapfrog":
            state["c"] = values.copy()
            old = {"old": f"u + {self.dt**2 / 2}*({self.sides['u']})"}
            state |= self.on_arrays(old, library.roll)(state)
        return state

    def passes(self) -> list[Pass]:
        if self.scheme == "leapfrog":
            return [{"u": f"2*u - old + {self.dt**2}*({self.sides['u']})"}]
        if self.scheme == "euler":
            step = {name: f"{name} + {self.dt}*({side})" for name, side in self.sides.items()}
            return [self.derived, step] if self.derived else [step]
        passes: list[Pass] = []
        fields = rf"\b({'|'.join(self.sides)})\b"
        for weight, ahead in ((1 / 6, 0.5), (1 / 3, 0.5), (1 / 3, 1), (1 / 6, 0)):
            stage: Pass = {}
            for name, side in self.sides.items():
                slope = re.sub(fields, r"trial_\1", side) if passes else side
                total = f"{f'sum_{name}' if passes else name} + {weight * self.dt}*({slope})"
                trial = f"{name} + {ahead * self.dt}*({slope})"
                stage |= {f"sum_{name}": total, f"trial_{name}": trial} if ahead else {name: total}
            passes.append(stage)
        return passes

    def on_arrays(self, formulas: Pass, roll: Callable[[Any, int, int], Any]) -> Step:
        """The pass as the function that a user of an array library would write."""
        center, *weights = WEIGHTS[self.order]

        def laplacian(f: Any) -> Any:
            total = self.dimensions * center * f
            for distance, weight in enumerate(weights, 1):
                ring = roll(f, distance, 0) + roll(f, -distance, 0)
                for axis in range(1, self.dimensions):
                    ring = ring + roll(f, distance, axis) + roll(f, -distance, axis)
                total = total + weight * ring
            return total * SPACING**-2

        entries = (f"{name!r}: " + re.sub(ARRAY, r"state['\g<0>']", formula) for name, formula in formulas.items())
        step: Step = eval(f"lambda state: {{{', '.join(entries)}}}", {"laplacian": laplacian})
        return step

    def compiled(self, compile_pass: Callable[[Step], Step], roll: Callable[[Any, int, int], Any]) -> list[Step]:
        """The step compiled pass by pass, and also whole if it has two. More would be recomputed too often."""
        passes = [self.on_arrays(formulas, roll) for formulas in self.passes()]
        steps = [chained([compile_pass(part) for part in passes])]
        return steps + [compile_pass(chained(passes))] * (len(passes) == 2)


def chained(passes: list[Step]) -> Step:
    """One whole step. Leapfrog's old field is renamed, and not copied."""

    def step(state: Arrays) -> Arrays:
        new = state
        for part in passes:
            new = new | part(new)
        return {name: state["u"] if name == "old" else new[name] for name in state}

    return step


GRAY_SCOTT = {"u": "0.16*laplacian(u) - u*v*v + 0.035*(1 - u)", "v": "0.08*laplacian(v) + u*v*v - 0.1*v"}
PROBLEMS = [
    Problem("Gray-Scott", 2, "euler", 0.5, GRAY_SCOTT),
    Problem("Gray-Scott, rk4", 2, "rk4", 1.0, GRAY_SCOTT),
    Problem("Swift-Hohenberg", 2, "euler", 0.04, {"u": "0.3*u - w - laplacian(w) - u*u*u"}, {"w": "u + laplacian(u)"}),
    Problem("Allen-Cahn", 3, "euler", 0.1, {"u": "0.9*laplacian(u) + u - u*u*u"}),
    Problem("Cahn-Hilliard", 3, "euler", 0.01, {"u": "laplacian(mu)"}, {"mu": "u*u*u - u - 0.9*laplacian(u)"}),
    Problem("wave of order 8", 3, "leapfrog", 0.2, {"u": "c*c*laplacian(u)"}, order=8),
]
