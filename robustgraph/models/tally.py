"""Logits that add up bounded votes from a node's neighbours, so that what an edit can do is known."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from robustgraph.graphs.graph import Edges
from robustgraph.graphs.sparse import transposed_product

Rows = Float[Array, "nodes classes"]


class Tally(NamedTuple):
    """The logits `own`, to which each arc adds a row at its ends. No part of it may depend on the edges.

    An undirected edge is an arc each way. An edit thus changes the logits of its two ends and nothing else.
    """

    own: Rows
    votes: Rows
    """What a node adds to each node that it points to."""
    replies: Rows | None = None
    """What it adds to each node that points to it, if anything."""
    full_weight: float | Float[Array, ""] = 1.0
    """A lighter edge counts in proportion. A heavier one counts no more, whatever an attacker picks."""

    def counted(self, adjacency: Edges) -> Edges:
        """Returns the edges with the share of a vote that each carries. A heavy one keeps its gradient."""
        shares = adjacency.weights / self.full_weight
        return adjacency.replace(weights=shares / jax.lax.stop_gradient(jnp.maximum(shares, 1)))

    def logits(self, adjacency: Edges) -> Rows:
        matrix = self.counted(adjacency).matrix()
        logits = self.own + matrix @ self.votes
        return logits if self.replies is None else logits + transposed_product(matrix, self.replies)
