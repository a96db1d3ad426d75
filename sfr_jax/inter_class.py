"""InterNAA, SFR-GNN's inter-class node attribute augmentation."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from robustgraph.graphs.coins import arc_bits
from robustgraph.graphs.graph import Edges, Labels
from robustgraph.graphs.sparse import Matrix, Sparse, dense


class InterClassMean(struct.PyTreeNode):
    """The linear map R for which R X is the paper's X_inter.

    Since R (X W1) = (R X) W1, it is applied to the narrow product and X_inter is never built.
    """

    train: Int[Array, "train"]
    draws: Sparse
    """Row v holds the share of each training node in v's new row."""
    own_share: Float[Array, "nodes"]

    def __matmul__(self, x: Matrix) -> Float[Array, "nodes width"]:
        x = dense(x)
        return self.own_share[:, None] * x + self.draws @ x[self.train]


def internaa(
    key: PRNGKeyArray, adjacency: Edges, labels: Labels, share: float = 1.0, any_class: bool = False
) -> InterClassMean:
    """Replaces each training node's row by the mean of degree(v) training rows of other classes.

    The result is a linear map: `internaa(key, edges, labels) @ features` is the paper's X_inter.

    Draws are with replacement. Other rows stay, as does the row of an isolated training node. Every arc makes
    one draw, which counts by the arc's weight: an edge of weight 0 has no effect, and the map is continuous
    in an attacker's fractional edges. Only a random `share` of the training nodes is replaced. With
    `any_class` the draws come from all training rows, which is the paper's ablation "Ran".
    """
    order = jnp.argsort(labels.train.classes, stable=True)
    train, classes = labels.train.nodes[order], labels.train.classes[order]
    # The rows that each class skips.
    sizes = jnp.bincount(classes, length=labels.num_classes) * (not any_class)
    starts = jnp.cumsum(sizes) - sizes
    class_of = jnp.full(adjacency.num_nodes, -1).at[train].set(classes)

    senders, receivers, weights = adjacency.arcs()
    own = class_of[receivers]
    others = len(train) - sizes[own]
    rank = (arc_bits(key, senders, receivers) % jnp.maximum(others, 1).astype(jnp.uint32)).astype(jnp.int32)
    drawn = jnp.where(rank < starts[own], rank, rank + sizes[own]) % len(train)

    draws_rows = (class_of >= 0) & (sizes[class_of] < len(train))
    if share < 1:
        spared = jax.random.permutation(jax.random.fold_in(key, 1), train)[round(share * len(train)) :]
        draws_rows = draws_rows.at[spared].set(False)
    degrees = jnp.where(draws_rows, adjacency.degrees(), 0)
    shares = jnp.where(draws_rows[receivers], weights / jnp.maximum(degrees, 1)[receivers], 0)
    draws = Sparse(shares, receivers, drawn, (adjacency.num_nodes, len(train)))
    return InterClassMean(train, draws, 1 - jnp.minimum(degrees, 1))
