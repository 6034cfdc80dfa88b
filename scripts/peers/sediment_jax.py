"""The conservative sediment step on a closed square of unit cells, in JAX."""

from functools import partial
from typing import Any

from peers.jax_setup import jax, jnp

DT = 0.05


def neighbors(f: Any) -> list[Any]:
    padded = jnp.pad(f, 1, "edge")
    return [padded[1:-1, :-2], padded[1:-1, 2:], padded[:-2, 1:-1], padded[2:, 1:-1]]


def step(state: Any, a: Any, b: Any) -> Any:
    h, s = state
    sand = mud = 0
    for other_h, other_s, other_a, other_b in zip(*map(neighbors, (h, s, a, b)), strict=True):
        rise = other_h - h
        moved = jnp.where(rise > 0, other_s, s) * rise
        sand, mud = sand + DT / 2 * (a + other_a) * moved, mud + DT / 2 * (b + other_b) * (rise - moved)
    return h + (sand + mud), (s + sand) / (1 + (sand + mud))


@partial(jax.jit, static_argnums=3)
def march(state: Any, a: Any, b: Any, steps: int) -> Any:
    """Two steps a trip, so that the loop's buffers need no copy."""

    def trip(_: int, now: Any) -> Any:
        return step(jax.lax.optimization_barrier(step(now, a, b)), a, b)

    return jax.lax.fori_loop(0, steps // 2, trip, state)


class Peer:
    name = "JAX"
    variants = (0,)

    def __init__(self, h: Any, s: Any) -> None:
        self.state = (jnp.asarray(h), jnp.asarray(s))
        self.diffusivities = (self.state[1], 1 - self.state[1])

    def advance(self, steps: int, variant: int) -> None:
        self.state = jax.block_until_ready(march(self.state, *self.diffusivities, steps))

    def values(self) -> Any:
        return jax.device_get(self.state[0])
