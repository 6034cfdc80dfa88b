"""JAX in double precision, leaving room on the GPU for halite."""

import os

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
import jax
import jax.numpy as jnp

jax.config.update("jax_enable_x64", True)
__all__ = ["jax", "jnp"]
