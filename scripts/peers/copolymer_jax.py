"""The default copolymer step on a periodic cube, in JAX."""

from functools import partial
from typing import Any

from peers.jax_setup import jax, jnp

LINEAR, QUADRATIC, CUBIC, D, B = 0.14, 0.46, 0.38, 0.5, 0.01


def pair(f: Any, axis: int) -> Any:
    return jnp.roll(f, 1, axis) + jnp.roll(f, -1, axis)


def laplacian(f: Any) -> Any:
    side = pair(f, 2)
    cross, diagonal = side + pair(f, 1), pair(side, 1)
    return (6 * cross + 3 * diagonal + pair(6 * f + 3 * cross + diagonal, 0)) * (1 / 80) - f


def step(psi: Any) -> Any:
    # Without the barriers XLA recomputes the potential for every neighbor.
    gamma = jax.lax.optimization_barrier(psi * (LINEAR - psi * (QUADRATIC + CUBIC * psi)) + D * laplacian(psi))
    return (1 - B) * psi - laplacian(gamma)


@partial(jax.jit, static_argnums=1)
def march(psi: Any, steps: int) -> Any:
    """Two steps a trip, so that the loop's buffer needs no copy."""
    return jax.lax.fori_loop(0, steps // 2, lambda _, now: step(jax.lax.optimization_barrier(step(now))), psi)


class Peer:
    name = "JAX"
    variants = (0,)

    def __init__(self, psi: Any) -> None:
        self.psi = jnp.asarray(psi)

    def advance(self, steps: int, variant: int) -> None:
        self.psi = jax.block_until_ready(march(self.psi, steps))

    def values(self) -> Any:
        return jax.device_get(self.psi)
