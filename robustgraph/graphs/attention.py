"""A softmax over each node's incoming arcs in which weight 0 is an absent arc, and the sum that it weighs."""

import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from robustgraph.graphs.coins import arc_bits
from robustgraph.graphs.sparse import Sparse

_LARGEST_EXPONENT = 30.0


def weighted_softmax(arcs: Sparse, scores: Float[Array, "entries heads"]) -> Float[Array, "entries heads"]:
    """Returns w_ij exp(e_ij) / Σ_k w_ik exp(e_ik). Each row of `arcs` needs a weight above 0, such as a loop.

    The weight multiplies, since adding log w has no gradient at 0. An absent arc plays no part in the shift
    that keeps the sums in range, or its score could make the others underflow. Its own exponent is capped.
    """
    count, in_order = arcs.shape[0], arcs.index is not None and arcs.mesh is None
    logarithms = jnp.where(arcs.values > 0, jnp.log(jax.lax.stop_gradient(arcs.values)), -jnp.inf)
    shifts = jraph.segment_max(
        jax.lax.stop_gradient(scores) + logarithms[:, None], arcs.rows, count, in_order
    )
    terms = arcs.values[:, None] * jnp.exp(jnp.minimum(scores - shifts[arcs.rows], _LARGEST_EXPONENT))
    return terms * (1 / jraph.segment_sum(terms, arcs.rows, count, in_order))[arcs.rows]


def attend(
    arcs: Sparse, shares: Float[Array, "entries heads"], x: Float[Array, "nodes heads width"]
) -> Float[Array, "nodes heads width"]:
    """Returns Σ_j shares_ij x_j for each head, without storing a message an arc."""
    heads = shares.T, x.swapaxes(0, 1)
    return jax.lax.map(lambda head: arcs.replace(values=head[0]) @ head[1], heads).swapaxes(0, 1)


def kept_arcs(key: PRNGKeyArray, arcs: Sparse, heads: int, rate: float) -> Bool[Array, "entries heads"]:
    """Tosses a coin for each arc and head. It belongs to the arc's ends, and not to its place in the list."""
    # The cipher costs more than the layer, so it runs once an arc, and a multiplicative hash parts the heads.
    bits = arc_bits(key, arcs.columns, arcs.rows)[:, None] + jax.random.bits(key, (1, heads), jnp.uint32)
    for factor in (0x85EBCA6B, 0xC2B2AE35):
        bits = (bits ^ (bits >> 16)) * jnp.uint32(factor)
    return bits >= jnp.uint32(int(rate * 2**32))
