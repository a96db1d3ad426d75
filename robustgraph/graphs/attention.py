"""A softmax over each node's incoming arcs in which weight 0 is an absent arc, and the sum that it weighs."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from robustgraph.graphs.coins import arc_bits
from robustgraph.graphs.kernels import CsrIndex
from robustgraph.graphs.sparse import Sparse

_LARGEST_EXPONENT = 30.0


class ByHead(NamedTuple):
    """The pattern of a matrix with one row and one column for each (node, head)."""

    matrix: Sparse
    source: Int[Array, "entries*heads"]
    """Which (entry, head) each of its entries is."""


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
    by_head: ByHead, shares: Float[Array, "entries heads"], x: Float[Array, "nodes heads width"]
) -> Float[Array, "nodes heads width"]:
    """Returns Σ_j shares_ij x_j for each head, without storing a message an arc."""
    matrix, source = by_head
    values = shares.ravel().at[source].get(unique_indices=True, mode="promise_in_bounds")
    return (matrix.replace(values=values) @ x.reshape(-1, x.shape[2])).reshape(x.shape)


def for_each_head(arcs: Sparse, heads: int) -> ByHead:
    """Plans one product for all heads, which needs no transposed copy of the messages."""
    numbers, size = jnp.arange(heads, dtype=jnp.int32)[None], heads * arcs.shape[0]

    def widened(ends: Array) -> Array:
        return (heads * ends[:, None] + numbers).ravel()

    def sorting(starts: Array, owners: Array) -> tuple[Array, Array, Array]:
        """Returns the new row starts, each (entry, head)'s place when sorted by row, and the inverse."""
        new = heads * starts[:-1, None] + numbers * jnp.diff(starts)[:, None]
        places = (new[owners] + (jnp.arange(len(owners)) - starts[owners])[:, None]).ravel()
        inverse = jnp.zeros_like(places).at[places].set(jnp.arange(len(places)), unique_indices=True)
        return jnp.append(new.ravel(), len(places)), places, inverse

    rows, columns = widened(arcs.rows), widened(arcs.columns)
    empty = jnp.zeros(len(rows), arcs.values.dtype)
    if arcs.index is None or arcs.mesh is not None:
        return ByHead(Sparse(empty, rows, columns, (size, size), mesh=arcs.mesh), jnp.arange(len(rows)))
    starts, places, source = sorting(arcs.index.row_starts, arcs.rows)
    mirror = arcs.index.transposed_order
    transposed_starts, _, transposed_source = sorting(arcs.index.transposed_starts, arcs.columns[mirror])
    mirrored = widened(mirror)[transposed_source]
    index = CsrIndex(starts, transposed_starts, places[mirrored], rows[mirrored])
    return ByHead(Sparse(empty, rows[source], columns[source], (size, size), index), source)


def kept_arcs(key: PRNGKeyArray, arcs: Sparse, heads: int, rate: float) -> Bool[Array, "entries heads"]:
    """Tosses a coin for each arc and head. It belongs to the arc's ends, and not to its place in the list."""
    # The cipher costs more than the layer, so it runs once an arc, and a multiplicative hash parts the heads.
    bits = arc_bits(key, arcs.columns, arcs.rows)[:, None] + jax.random.bits(key, (1, heads), jnp.uint32)
    for factor in (0x85EBCA6B, 0xC2B2AE35):
        bits = (bits ^ (bits >> 16)) * jnp.uint32(factor)
    return bits >= jnp.uint32(int(rate * 2**32))
