"""Users' equations in JAX, with neighbors from rolls or from a padded copy."""

from typing import Any

from peers.equations import WEIGHTS, Arrays, Problem, Step
from peers.jax_setup import jax, jnp

NAME = "JAX"


def taken(array: Any) -> Any:
    # A copy, since CuPy's memory cannot go into JAX's graphs.
    return jax.block_until_ready(1.0 * jnp.from_dlpack(array))


def wait(state: Arrays) -> None:
    jax.block_until_ready(state)


def variants(problem: Problem) -> list[Step]:
    reach = len(WEIGHTS[problem.order]) - 1

    def sliced(f: Any, shift: int, axis: int) -> Any:
        starts = [reach - shift * (along == axis) for along in range(f.ndim)]
        box = tuple(slice(start, start + cells) for start, cells in zip(starts, f.shape, strict=True))
        return jnp.pad(f, reach, mode="wrap")[box]

    return problem.compiled(jax.jit, jnp.roll) + problem.compiled(jax.jit, sliced)
