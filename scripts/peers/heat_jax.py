"""Jacobi sweeps over the free nodes of a heated unit square with a cold edge, in JAX."""

from collections.abc import Callable
from typing import Any

from peers.jax_setup import jax, jnp


def prepare(side: int, sweeps: int) -> Callable[[], Any]:
    def sweep(t: Any) -> Any:
        p = jnp.pad(t, 1)
        return (p[1:-1, :-2] + p[1:-1, 2:] + p[:-2, 1:-1] + p[2:, 1:-1] + 1 / side**2) / 4

    @jax.jit
    def march(t: Any) -> Any:
        """Two sweeps a trip, so that the loop's buffer needs no copy."""
        return jax.lax.fori_loop(0, sweeps // 2, lambda _, now: sweep(jax.lax.optimization_barrier(sweep(now))), t)

    cold = jnp.zeros((side - 1, side - 1))
    return lambda: jax.block_until_ready(march(cold))
