"""Seeds and keys for noise that an attacker must not be able to guess."""

import secrets

import jax
import numpy as np
from jax.experimental import io_callback
from jaxtyping import PRNGKeyArray

from robustgraph.settings import check_number

SEED_BITS = 53
"""The most that a double holds exactly, so that a seed survives any reader of JSON."""


def fresh_seed() -> int:
    """Draws a seed from the operating system. Record it to repeat the run, and turn it with `key_from`."""
    return secrets.randbits(SEED_BITS)


def key_from(seed: int) -> PRNGKeyArray:
    """Returns a key that holds every bit of `seed`. `jax.random.key` keeps only the lowest 32."""
    check_number("`seed`", seed, whole=True, at_least=0, below=2**64)
    if seed < 2**31:
        return jax.random.key(seed)
    words = jax.device_put(np.array(divmod(int(seed), 2**32), np.uint32))
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def fresh_key() -> PRNGKeyArray:
    """Draws a key from the operating system. A compiled program draws another each time that it runs."""
    words = io_callback(
        lambda: np.frombuffer(secrets.token_bytes(8), np.uint32), jax.ShapeDtypeStruct((2,), np.uint32)
    )
    return jax.random.wrap_key_data(words, impl="threefry2x32")
