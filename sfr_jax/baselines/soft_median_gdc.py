"""Soft Median GDC: a message counts for less the farther it lies from the median."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from sfr_jax.diffusion import RobustDiffusion


def weighted_median(
    messages: Float[Array, "nodes k width"], weights: Float[Array, "nodes k"]
) -> Float[Array, "nodes width"]:
    """Returns, in each dimension, the lowest message at which the cumulative weight reaches half the total.

    It is found one bit at a time, which on a CPU is many times faster than sorting. The gradient flows
    through the chosen message.
    """
    values, weights = jax.lax.stop_gradient((messages, weights))
    bits = jax.lax.bitcast_convert_type(values.astype(jnp.float32), jnp.int32)
    keys = bits ^ ((bits >> 31) & 0x7FFFFFFF)  # integers in the order of the floats
    half = (0.5 - 1e-6) * weights.sum(axis=1, keepdims=True)  # an exact half must not depend on rounding

    def settle(bit: Array, found: Array) -> Array:
        raised = found + (jnp.int32(1) << (31 - bit).astype(jnp.int32))
        below = sum(jnp.where(keys[:, j] < raised, weights[:, j, None], 0) for j in range(keys.shape[1]))
        return jnp.where(below < half, raised, found)

    found = jax.lax.fori_loop(0, 32, settle, jnp.full_like(keys[:, 0], -(2**31)))
    chosen = ((keys == found[:, None]) & (weights[..., None] > 0)).argmax(axis=1)
    return jnp.take_along_axis(messages, chosen[:, None], axis=1)[:, 0]


@dataclasses.dataclass(frozen=True)
class SoftMedianGDC(RobustDiffusion):
    """The distance of message j is ‖y_j - median‖ / √width (Geisler et al., NeurIPS 2021)."""

    def distances(
        self, messages: Float[Array, "nodes k width"], weights: Float[Array, "nodes k"]
    ) -> Float[Array, "nodes k"]:
        offsets = messages - weighted_median(messages, weights)[:, None]
        return jnp.sqrt(jnp.mean(offsets**2, axis=2) + 1e-12)
