"""What the injection attacks share: the graph with slots for new nodes, and the rows that those may have."""

from typing import Self

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import scipy.sparse
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from robustgraph.graphs.graph import Graph
from robustgraph.graphs.sparse import Matrix, Sparse, as_indices, on_host
from robustgraph.threats.node_attack import Newcomers

Rows = Float[Array, "new features"]
Ends = Int[Array, "new slots"]
Presence = Float[Array, "new slots"]


class Grown(struct.PyTreeNode):
    """A graph and the valid rows of its new nodes. A slot of presence 0 changes no degree."""

    graph: Graph
    features: Matrix
    """The graph's, followed by a full row of stored entries for each new node."""
    low: Float[Array, "1 features"]
    high: Float[Array, "1 features"]
    two_valued: Bool[Array, "1 features"]
    optional: Bool[Array, "1 features"]
    marks: Int[Array, "marks"]
    """The entries that say whether the number before them is a gap."""
    stand_ins: Float[Array, "1 marks"]
    group: Int[Array, "features"]
    """The one-hot group of each entry, or `groups` if it has none."""
    groups: int = struct.field(pytree_node=False)
    most_filled: int | None = struct.field(pytree_node=False)

    @classmethod
    def create(cls, graph: Graph, allowed: Newcomers) -> Self:
        domain, real = allowed.domain, on_host(graph.features)
        new = np.ones((allowed.num_nodes, graph.num_features), np.float32)
        if isinstance(graph.features, Sparse):
            features = Sparse.from_scipy(scipy.sparse.vstack([real, scipy.sparse.csr_array(new)]))
        else:
            features = jax.device_put(np.vstack([real, new]))
        names = np.unique(domain.field[domain.one_hot])
        group = np.where(domain.one_hot, np.searchsorted(names, domain.field), len(names))
        most = domain.most_filled if domain.most_filled < domain.optional.sum() else None
        rows = (row[None] for row in (*domain.stored_range(), domain.two_valued, domain.optional))
        low, high, two_valued, optional = jax.device_put(tuple(rows))
        marks = np.flatnonzero(domain.is_mark)
        gaps = as_indices(marks), jax.device_put(domain.stand_ins()[:, marks - 1])
        return cls(
            graph, features, low, high, two_valued, optional, *gaps, as_indices(group), len(names), most
        )

    def with_nodes(self, rows: Rows, ends: Ends, presence: Presence) -> Graph:
        """Returns the graph in which new node i has the row i, and a link to each of `ends[i]`."""
        edges, count = self.graph.adjacency, self.graph.num_nodes
        if isinstance(self.features, Sparse):
            values = jnp.concat([self.features.values[: -rows.size], rows.ravel()])
            features = self.features.replace(values=values)
        else:
            features = jnp.concat([self.features[:count], rows])
        sources = jnp.broadcast_to(count + jnp.arange(len(rows), dtype=jnp.int32)[:, None], ends.shape)
        pairs = jnp.concat([edges.pairs, jnp.stack([sources.ravel(), ends.ravel()], axis=1)])
        weights = jnp.concat([edges.weights, edges.inserted_weight * presence.ravel()])
        kinds = edges.kinds_at(jnp.arange(len(pairs)))
        return Graph(features, edges.with_pairs(pairs, weights, count + len(rows), kinds))

    def valid(self, values: Rows, pull: Rows) -> Rows:
        """Rounds rows that lie within the range. Where entries compete for a place, `pull` decides."""
        ends = jnp.where(2 * values > self.low + self.high, self.high, self.low)
        rows, index = jnp.where(self.two_valued, ends, values), jnp.arange(values.shape[1])
        if self.groups:
            wish = jnp.where(self.high > 0, pull, -jnp.inf).T
            is_best = wish == jraph.segment_max(wish, self.group, self.groups + 1)[self.group]
            first = jraph.segment_min(
                jnp.where(is_best, index[:, None], len(index)), self.group, self.groups + 1
            )
            rows = jnp.where(
                self.group[None] < self.groups, self.high * (index[None] == first[self.group].T), rows
            )
        numbers = self.marks - 1
        empty = pull[:, self.marks] + pull[:, numbers] * (self.stand_ins - rows[:, numbers]) > 0
        rows = rows.at[:, numbers].set(jnp.where(empty, self.stand_ins, rows[:, numbers]))
        if self.most_filled is not None:
            worth = jnp.where(self.optional & (rows != self.low), pull * (rows - self.low), -jnp.inf)
            best = jax.lax.top_k(worth, self.most_filled)[1]
            kept = jnp.zeros(rows.shape, bool).at[jnp.arange(len(rows))[:, None], best].set(True)
            rows = jnp.where(self.optional & ~kept, self.low, rows)
        return rows.at[:, self.marks].set(jnp.where(empty & (rows[:, numbers] == self.stand_ins), 1.0, 0.0))


placed = jax.jit(Grown.with_nodes)
valid = jax.jit(Grown.valid)


def fitting(ends: np.ndarray, worth: np.ndarray, allowed: Newcomers) -> np.ndarray:
    """Marks the slots of positive `worth` that are kept, the best first, while both ends have room."""
    kept, room, left = np.zeros(ends.shape, bool), allowed.room.copy(), np.full(len(ends), allowed.degree)
    order = np.argsort(-worth, axis=None, kind="stable")[: np.count_nonzero(worth > 0)]
    for node, slot in zip(*np.unravel_index(order, ends.shape), strict=True):
        if left[node] and room[ends[node, slot]]:
            kept[node, slot] = True
            left[node] -= 1
            room[ends[node, slot]] -= 1
    return kept


def links(ends: Ends | np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Lists the kept slots as (new node, real node)."""
    return np.column_stack([np.nonzero(kept)[0], np.asarray(ends)[kept]])


def on_device(ends: np.ndarray, presence: np.ndarray) -> tuple[Ends, Presence]:
    return as_indices(ends), jax.device_put(presence.astype(np.float32))
