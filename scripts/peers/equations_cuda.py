"""Users' equations as plain CUDA: a kernel for each pass, and a thread for each cell, which loads all that it needs."""

import re
from typing import Any

import cupy

from peers.equations import ARRAY, SPACING, WEIGHTS, Arrays, Pass, Problem, Step, chained

NAME = "plain CUDA"
THREADS = 256
SOURCE = """
constexpr int SIDE = %(side)d, DIMENSIONS = %(dimensions)d, REACH = %(reach)d;
__device__ int wrap(int i) { return i < 0 ? i + SIDE : i >= SIDE ? i - SIDE : i; }
__device__ double laplacian(const double* f, int x, int y, int z) {
    const double weights[] = {%(weights)s};
    const auto at = [&](int i, int j, int k) { return f[(k * SIDE + j) * SIDE + i]; };
    double total = DIMENSIONS * weights[0] * at(x, y, z);
    for (int m = 1; m <= REACH; m++) {
        double ring = at(wrap(x - m), y, z) + at(wrap(x + m), y, z) + at(x, wrap(y - m), z) + at(x, wrap(y + m), z);
        if (DIMENSIONS == 3) ring += at(x, y, wrap(z - m)) + at(x, y, wrap(z + m));
        total += weights[m] * ring;
    }
    return total * %(scale)r;
}
extern "C" __global__ void step(%(parameters)s) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y, z = blockIdx.z;
    const int cell = (z * SIDE + y) * SIDE + x;
    %(statements)s
}
"""


def taken(array: Any) -> Any:
    return array


def wait(_: Arrays) -> None:
    cupy.cuda.runtime.deviceSynchronize()


def in_c(formula: str) -> str:
    cells = re.sub(ARRAY, r"\g<0>[cell]", formula)
    return re.sub(r"laplacian\((\w+)\[cell\]\)", r"laplacian(\1, x, y, z)", cells)


def launcher(problem: Problem, formulas: Pass, width: int) -> Step:
    inputs = sorted({name for formula in formulas.values() for name in re.findall(ARRAY, formula)})
    parameters = [f"const double* __restrict__ {name}" for name in inputs]
    parameters += [f"double* __restrict__ new_{name}" for name in formulas]
    side, weights = problem.shape[0], WEIGHTS[problem.order]
    source = SOURCE % {
        "side": side,
        "dimensions": problem.dimensions,
        "reach": len(weights) - 1,
        "weights": ", ".join(map(str, weights)),
        "scale": SPACING**-2,
        "parameters": ", ".join(parameters),
        "statements": "".join(f"new_{name}[cell] = {in_c(formula)};" for name, formula in formulas.items()),
    }
    kernel, height = cupy.RawKernel(source, "step", options=("--std=c++17",)), THREADS // width
    blocks = (side // width, side // height, side if problem.dimensions == 3 else 1)

    def launch(state: Arrays) -> Arrays:
        new = {name: cupy.empty(problem.shape) for name in formulas}
        kernel(blocks, (width, height), (*(state[name] for name in inputs), *new.values()))
        return new

    return launch


def variants(problem: Problem) -> list[Step]:
    return [chained([launcher(problem, part, width) for part in problem.passes()]) for width in (32, 64, 128, 256)]
