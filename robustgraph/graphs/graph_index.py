"""What makes one graph a collection of many: the graph that each node belongs to."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import jraph
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from robustgraph.errors import InputError
from robustgraph.graphs.sparse import as_indices


def checked_index(graph_index: Any, pairs: Any, num_nodes: int) -> np.ndarray:
    """Raises unless the graphs are numbered from 0, one after another, and no edge joins two of them."""
    index = np.asarray(graph_index)
    if index.shape != (num_nodes,) or index[0] != 0 or not np.isin(np.diff(index), (0, 1)).all():
        raise InputError("graph_index must give each node's graph, rising from 0 with no graph left empty.")
    ends = index[np.asarray(pairs, np.int64).reshape(-1, 2)]
    if (ends[:, 0] != ends[:, 1]).any():
        raise InputError("An edge joins two graphs of the collection. Each must stay within its graph.")
    return index.astype(np.int32)


class GraphIndex(struct.PyTreeNode):
    of_node: Int[Array, "nodes"]
    """Sorted. Nodes that only pad a batch have `num_graphs`."""
    num_graphs: int = struct.field(pytree_node=False)
    most_nodes: int = struct.field(pytree_node=False)
    """The size of the largest graph."""
    origin: Int[Array, "nodes"] | None = None
    """Where the graphs were copied out of another collection, each node's number in that."""

    @classmethod
    def create(cls, graph_index: Any, pairs: Any, num_nodes: int) -> Self:
        sizes = np.bincount(index := checked_index(graph_index, pairs, num_nodes))
        return cls(as_indices(index), len(sizes), int(sizes.max()))

    @property
    def real_nodes(self) -> Bool[Array, "nodes"]:
        return self.of_node < self.num_graphs

    @property
    def real_graphs(self) -> Bool[Array, "graphs"]:
        return jnp.bincount(self.of_node, length=self.num_graphs) > 0

    def pool(self, x: Float[Array, "nodes width"]) -> Float[Array, "graphs width"]:
        """Sums each graph's rows."""
        return jraph.segment_sum(x, self.of_node, self.num_graphs, indices_are_sorted=True)

    def mean_of_real(self, values: Float[Array, "graphs"]) -> Float[Array, ""]:
        return jnp.sum(values * self.real_graphs) / jnp.maximum(self.real_graphs.sum(), 1)


class Collection(NamedTuple):
    """One row a node, with the nodes' graphs."""

    rows: Any
    owners: GraphIndex
