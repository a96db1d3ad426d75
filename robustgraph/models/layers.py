"""Layers as pure functions of plain parameter dictionaries."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from robustgraph.graphs.graph import Edges
from robustgraph.graphs.propagation import Operator, propagate
from robustgraph.graphs.sparse import Matrix, Sparse, entrywise

Params = Any
"""A pytree of arrays."""
_ALL = slice(None)
_PROPAGATION_COST = 64
"""Propagating one number takes about as long as this many multiplications in a dense product."""


def uniform_layer(key: PRNGKeyArray, fan_in: int, fan_out: int, bound: float) -> Params:
    """Draws weights and biases from U(±bound)."""
    # One flat draw compiles several times faster than two shaped ones.
    drawn = jax.random.uniform(key, ((fan_in + 1) * fan_out,), minval=-bound, maxval=bound)
    return {"weight": drawn[fan_out:].reshape(fan_in, fan_out), "bias": drawn[:fan_out]}


def glorot_layer(key: PRNGKeyArray, fan_in: int, fan_out: int) -> Params:
    """Draws Glorot-uniform weights, with zero biases."""
    layer = uniform_layer(key, fan_in, fan_out, math.sqrt(6 / (fan_in + fan_out)))
    return layer | {"bias": jnp.zeros_like(layer["bias"])}


def two_glorot_layers(key: PRNGKeyArray, fan_in: int, hidden: int, fan_out: int) -> Params:
    first, second = jax.random.split(key)
    return {"first": glorot_layer(first, fan_in, hidden), "second": glorot_layer(second, hidden, fan_out)}


def torch_layer(key: PRNGKeyArray, fan_in: int, fan_out: int) -> Params:
    """Draws weights and biases as PyTorch's linear layer does."""
    return uniform_layer(key, fan_in, fan_out, fan_in**-0.5)


def linear(layer: Params, x: Matrix) -> Float[Array, "nodes width"]:
    product = x @ layer["weight"]
    return product + jax.lax.broadcast_to_rank(layer["bias"], product.ndim)


def graph_convolution(
    layer: Params, adjacency: Edges | Operator, x: Matrix, rows: Int[Array, "rows"] | slice = _ALL
) -> Float[Array, "rows width"]:
    """Returns some `rows` of Â x W + b (Kipf & Welling, 2017), differentiable in the edge weights.

    The two products are taken in the cheaper order.
    """
    (fan_in, fan_out), share = layer["weight"].shape, 1 if isinstance(rows, slice) else len(rows) / x.shape[0]
    if isinstance(x, Sparse) or _PROPAGATION_COST * (fan_in - fan_out) >= (1 - share) * fan_in * fan_out:
        return propagate(adjacency, x @ layer["weight"])[rows] + layer["bias"][None]
    return linear(layer, propagate(adjacency, x)[rows])


def dropout(key: PRNGKeyArray | None, x: Float[Array, "*shape"], rate: float) -> Float[Array, "*shape"]:
    """Zeroes entries with probability `rate` and rescales the rest. Without a key it does nothing.

    On a CPU the generator can cost more than the layer, so each random word serves 32 entries at the usual
    rate of one half, and two entries otherwise. Rates are thus rounded to a multiple of 2^-16.
    """
    if key is None or rate == 0:
        return x
    bits = 1 if rate == 0.5 else 16
    words = jax.random.bits(key, (-(-x.size * bits // 32),), jnp.uint32)
    draws = (words[:, None] >> jnp.arange(0, 32, bits, dtype=jnp.uint32)[None]) & (2**bits - 1)
    keep = draws.ravel()[: x.size].reshape(x.shape) >= round(rate * 2**bits)
    return jnp.where(keep, x / (1 - rate), 0)


def input_dropout(key: PRNGKeyArray, features: Matrix, rate: float) -> Matrix:
    """Dropout on dense or sparse features."""
    return entrywise(lambda values: dropout(key, values, rate), features)


def prelu(slope: Array, x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    return jnp.where(x > 0, x, jax.lax.broadcast_to_rank(slope, x.ndim) * x)


def batch_norm_layer(width: int) -> tuple[Params, Params]:
    """Returns a batch norm's parameters, and its running statistics."""
    ones, zeros = jnp.ones(width), jnp.zeros(width)
    return {"scale": ones, "bias": zeros}, {"mean": zeros, "variance": ones}


def batch_norm(
    layer: Params,
    running: Params,
    x: Float[Array, "rows width"],
    training: bool,
    real: Bool[Array, "rows"] | None = None,
) -> tuple[Float[Array, "rows width"], Params]:
    """Returns the normalised rows and the new running statistics. Rows that are not `real` are padding.

    Outside training only the running statistics are read, so no row affects another.
    """
    mean, variance = running["mean"], running["variance"]
    if training:
        shares = jnp.full(len(x), 1 / len(x), x.dtype) if real is None else real / jnp.maximum(real.sum(), 1)
        mean = jnp.matmul(shares, x, precision="highest")
        variance = jnp.matmul(shares, (x - mean[None]) ** 2, precision="highest")
        running = optax.incremental_update({"mean": mean, "variance": variance}, running, 0.1)
    scale = layer["scale"] * jax.lax.rsqrt(variance + 1e-5)
    return (x - mean[None]) * scale[None] + layer["bias"][None], running


def unit_rows(x: Float[Array, "rows width"]) -> Float[Array, "rows width"]:
    """Scales rows to length 1. A row of zeros stays zero and has a finite gradient."""
    return x * jax.lax.rsqrt(jnp.sum(x * x, axis=-1, keepdims=True) + 1e-16)
