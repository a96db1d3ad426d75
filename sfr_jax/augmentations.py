"""The second view of SFR-GNN's contrastive term: InterNAA, or one of the paper's ablations in its place."""

from collections.abc import Callable
from typing import NamedTuple

import jax
from jaxtyping import Array, Float, PRNGKeyArray

from robustgraph.graphs.coins import drop_edges
from robustgraph.graphs.graph import Edges, Graph, Labels
from robustgraph.graphs.sparse import Matrix
from sfr_jax.inter_class import internaa

Rows = Float[Array, "nodes width"]


class View(NamedTuple):
    """A changed graph, with the features R X diag(columns). They are applied to X W1, and never built."""

    adjacency: Edges
    rows: Callable[[Rows], Rows] = lambda rows: rows
    columns: Float[Array, "features 1"] | None = None

    def of(self, graph: Graph) -> Graph:
        """Returns the changed graph, for a network that does nothing with its features but multiply them."""
        return graph.replace(features=_Changed(graph.features, self), adjacency=self.adjacency)


class _Changed(NamedTuple):
    features: Matrix
    view: View

    def __matmul__(self, weight: Float[Array, "features width"]) -> Rows:
        columns = self.view.columns
        return self.view.rows(self.features @ (weight if columns is None else columns * weight))


def _inter_class(key: PRNGKeyArray, graph: Graph, labels: Labels, share: float) -> View:
    return View(graph.adjacency, internaa(key, graph.adjacency, labels, share).__matmul__)


def _random_rows(key: PRNGKeyArray, graph: Graph, labels: Labels, share: float) -> View:
    return View(graph.adjacency, internaa(key, graph.adjacency, labels, share, any_class=True).__matmul__)


def _node_drop(key: PRNGKeyArray, graph: Graph, labels: Labels, share: float) -> View:
    kept = ~jax.random.bernoulli(key, share, (graph.num_nodes,))
    return View(graph.adjacency.times(kept[graph.adjacency.pairs].all(axis=1)), lambda x: kept[:, None] * x)


def _edge_removal(key: PRNGKeyArray, graph: Graph, labels: Labels, share: float) -> View:
    return View(drop_edges(key, graph.adjacency, share))


def _feature_mask(key: PRNGKeyArray, graph: Graph, labels: Labels, share: float) -> View:
    return View(graph.adjacency, columns=~jax.random.bernoulli(key, share, (graph.num_features, 1)))


ON_TRAINING_ROWS = {"internaa": _inter_class, "random": _random_rows}
"""These replace a share of the training nodes' rows."""
AUGMENTATIONS = ON_TRAINING_ROWS | {
    "node-drop": _node_drop,
    "edge-removal": _edge_removal,
    "feature-mask": _feature_mask,
}
