"""Layers as pure functions of plain parameter dictionaries."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from robustgraph.graph import Edges
from robustgraph.propagation import Operator, propagate
from robustgraph.sparse import Matrix

Params = Any
"""A pytree of arrays."""


def uniform_layer(key: PRNGKeyArray, fan_in: int, fan_out: int, bound: float) -> Params:
    """Draws weights and biases from U(±bound)."""
    # One flat draw compiles several times faster than two shaped ones.
    drawn = jax.random.uniform(key, ((fan_in + 1) * fan_out,), minval=-bound, maxval=bound)
    return {"weight": drawn[fan_out:].reshape(fan_in, fan_out), "bias": drawn[:fan_out]}


def glorot_layer(key: PRNGKeyArray, fan_in: int, fan_out: int) -> Params:
    """Draws Glorot-uniform weights, with zero biases."""
    layer = uniform_layer(key, fan_in, fan_out, math.sqrt(6 / (fan_in + fan_out)))
    return layer | {"bias": jnp.zeros_like(layer["bias"])}


def linear(layer: Params, x: Matrix) -> Float[Array, "nodes width"]:
    return x @ layer["weight"] + layer["bias"]


def graph_convolution(layer: Params, adjacency: Edges | Operator, x: Matrix) -> Float[Array, "nodes width"]:
    """Returns Â x W + b (Kipf & Welling, 2017), differentiable in the edge weights."""
    return propagate(adjacency, x @ layer["weight"]) + layer["bias"]


def dropout(key: PRNGKeyArray | None, x: Float[Array, "*shape"], rate: float) -> Float[Array, "*shape"]:
    """Zeroes entries with probability `rate` and rescales the rest. Without a key it does nothing.

    On a CPU the generator can cost more than the layer, so each random word serves 32 entries at the usual
    rate of one half, and two entries otherwise. Rates are thus rounded to a multiple of 2^-16.
    """
    if key is None or rate == 0:
        return x
    bits = 1 if rate == 0.5 else 16
    words = jax.random.bits(key, (-(-x.size * bits // 32),), jnp.uint32)
    draws = (words[:, None] >> jnp.arange(0, 32, bits, dtype=jnp.uint32)) & (2**bits - 1)
    keep = draws.ravel()[: x.size].reshape(x.shape) >= round(rate * 2**bits)
    return jnp.where(keep, x / (1 - rate), 0)


def unit_rows(x: Float[Array, "rows width"]) -> Float[Array, "rows width"]:
    """Scales rows to length 1. A row of zeros stays zero and has a finite gradient."""
    return x * jax.lax.rsqrt(jnp.sum(x * x, axis=-1, keepdims=True) + 1e-16)
