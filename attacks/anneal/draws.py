"""Random numbers from a hash. They compile many times faster than JAX's own, and a search needs no better."""

import math
import zlib
from collections.abc import Sequence
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt32

_LEAST = 1e-30


def mixed(x: UInt32[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    """The finaliser of MurmurHash3, in which every bit of the input moves every bit of the output."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
    return x ^ (x >> 16)


class Draws(NamedTuple):
    """A stream. Each use names itself, and equal names give equal numbers."""

    seed: UInt32[Array, ""]

    def at(self, number: Int[Array, ""]) -> Self:
        return type(self)(mixed(self.seed + mixed(number.astype(jnp.uint32) + 1)))

    def uniform(self, name: str, *shape: int) -> Float[Array, "*shape"]:
        """Draws from the open interval (0, 1)."""
        places = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)
        bits = mixed(places * np.uint32(0x9E3779B9) + mixed(self.seed ^ np.uint32(zlib.crc32(name.encode()))))
        return ((bits >> 9).astype(jnp.float32) + 0.5) * 2.0**-23

    def gumbel(self, name: str, *shape: int) -> Float[Array, "*shape"]:
        return -jnp.log(-jnp.log(self.uniform(name, *shape)))

    def below(self, name: str, limits: Int[Array, "*shape"]) -> Int[Array, "*shape"]:
        """Draws a whole number under each limit, or 0 where that is 0."""
        drawn = (self.uniform(name, *limits.shape) * limits).astype(jnp.int32)
        return jnp.minimum(drawn, jnp.maximum(limits - 1, 0))

    def weighted(self, name: str, weights: Float[Array, "rows items"], counts: Sequence[int]) -> list[Array]:
        """Draws so many items by each row's weights: in order, and one from each equal share of them."""
        rows, items = np.repeat(np.arange(len(counts)), counts), weights.shape[1]
        shares = (weights + _LEAST) / jnp.sum(weights + _LEAST, axis=1, keepdims=True)
        steps = np.concatenate([np.arange(count) for count in counts]) + self.uniform(name, len(rows))
        places = jnp.searchsorted(jnp.cumsum(shares.ravel()), rows + steps / np.repeat(counts, counts))
        drawn = jnp.clip(places - rows * items, 0, items - 1).astype(jnp.int32)
        return jnp.split(drawn, np.cumsum(counts)[:-1])
