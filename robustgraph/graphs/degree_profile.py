"""What the edges alone say of each node: its degrees, and those of its neighbours."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from robustgraph.graphs.graph import Edges
from robustgraph.graphs.sparse import Matrix, entrywise, row_sums, transposed_product

PROFILE_WIDTH = 10
_LEAST_VARIANCE = 0.01
"""Keeps the slope of a deviation finite where all neighbours are alike."""


def degree_profile(adjacency: Edges, relaxed: bool = False) -> Float[Array, "nodes 10"]:
    """Returns five statistics of the arcs into each node, and then the same of the arcs out of it.

    With l(x) = log(1 + x), they are l of the arcs' number, l of their total weight, and over the nodes at
    their other ends the mean l(in-degree), the mean l(out-degree), and the deviation of those two's mean.
    That is the local degree profile of Cai and Wang (2018), without its minimum and maximum, which a faint
    edge would move as far as a whole one. An edge counts as 1, or as its weight if that is less.

    Nothing is fitted, and a row depends only on the edges with an end at the node or at a neighbour. If
    `relaxed`, a heavy edge's count has the slope that it has on average between absent and whole.
    """
    weights = adjacency.matrix()

    def counted(values: Array) -> Array:
        counts = jnp.where(values > 1, 1, values)
        if not (relaxed and adjacency.weighted):
            return counts
        fixed = jax.lax.stop_gradient(values)
        whole = jnp.maximum(fixed, max(adjacency.inserted_weight, 1))
        return jax.lax.stop_gradient(counts) + (values - fixed) / whole

    counts = entrywise(counted, weights)
    incoming = row_sums(counts)
    outgoing = _column_sums(counts) if adjacency.directed else incoming
    logs = jnp.log1p(jnp.stack([incoming, outgoing], axis=1))
    heard = jnp.column_stack([logs, logs.mean(axis=1) ** 2])
    into = _one_way(incoming, row_sums(weights), counts @ heard)
    if not adjacency.directed:
        return jnp.tile(into, (1, 2))
    return jnp.hstack([into, _one_way(outgoing, _column_sums(weights), transposed_product(counts, heard))])


def _column_sums(matrix: Matrix) -> Float[Array, "nodes"]:
    return transposed_product(matrix, jnp.ones((matrix.shape[0], 1)))[:, 0]


def _one_way(
    count: Float[Array, "nodes"], weight: Float[Array, "nodes"], sums: Float[Array, "nodes 3"]
) -> Float[Array, "nodes 5"]:
    means = sums / jnp.where(count < 1, 1, count)[:, None]
    variance = means[:, 2] - means[:, :2].mean(axis=1) ** 2
    deviation = jnp.sqrt(variance + _LEAST_VARIANCE) - _LEAST_VARIANCE**0.5
    return jnp.column_stack([jnp.log1p(count), jnp.log1p(weight), means[:, :2], deviation])
