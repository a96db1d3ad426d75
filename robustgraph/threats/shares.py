"""Divides a budget among the graphs of a collection, whose flips never join two of them."""

from typing import Any, NamedTuple

import numpy as np

from robustgraph.graphs import pairs as pair_sets
from robustgraph.graphs.graph_index import GraphIndex


class Shares(NamedTuple):
    graph_of: np.ndarray
    """Each node's graph."""
    left: np.ndarray
    """The flips that each graph may still take."""

    @classmethod
    def split(cls, budget: int, index: GraphIndex, edges: np.ndarray, targets: Any) -> "Shares":
        """Gives each target its part by its edges, rounded up or down so that the parts add up."""
        graph_of = np.asarray(index.of_node)
        weights = pair_sets.at_each_item(edges, index.num_graphs, graph_of)
        weights *= np.isin(np.arange(index.num_graphs), np.asarray(targets))
        parts = np.diff(np.cumsum(weights) * budget // max(weights.sum(), 1), prepend=0)
        sizes = np.bincount(graph_of)
        return cls(graph_of, np.minimum(parts, sizes * (sizes - 1) // 2))

    def spend(self, node: int) -> slice:
        """Charges one flip to the node's graph. Returns that graph's nodes if it was the last one."""
        graph = self.graph_of[node]
        self.left[graph] -= 1
        return slice(0) if self.left[graph] else slice(*self.graph_of.searchsorted([graph, graph + 1]))

    def pairs_among(self, rng: np.random.Generator, nodes: np.ndarray, count: int) -> np.ndarray:
        """Draws `count` uniform pairs of the sorted `nodes` within graphs, or lists all if fewer."""
        graphs = self.graph_of[nodes]
        later = graphs.searchsorted(graphs, "right") - np.arange(len(nodes)) - 1
        ends = np.cumsum(later)
        numbers = np.arange(ends[-1]) if ends[-1] <= count else rng.integers(ends[-1], size=count)
        firsts = ends.searchsorted(numbers, "right")
        return np.column_stack([nodes[firsts], nodes[firsts + ends[firsts] - numbers]])
