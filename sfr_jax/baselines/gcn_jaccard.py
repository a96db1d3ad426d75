"""GCN-Jaccard: a GCN on the edges whose ends share enough features."""

import dataclasses
from typing import Any

import numpy as np
from jaxtyping import Array, PRNGKeyArray

from robustgraph.graphs.graph import Edges, Graph, Labels
from robustgraph.graphs.similarity import feature_sets, filter_remarks, jaccard, passes
from robustgraph.graphs.sparse import Matrix
from robustgraph.models.gcn import GCN
from robustgraph.models.layers import Params
from robustgraph.models.method import Logits, Method, Traits, compiled
from robustgraph.settings import option
from robustgraph.sizes import Sizes


@dataclasses.dataclass(frozen=True)
class GCNJaccard(Method):
    """Drops each edge with a Jaccard similarity below `threshold`, then runs a GCN (Wu et al., 2019).

    The filter runs again on whatever graph the model is given. It compares sets of non-zero features, so it
    removes nothing when features are dense, and everything when they are one-hot node ids.
    """

    network: GCN = GCN()
    threshold: float = option(0.01, at_least=0, at_most=1)
    softness: float = option(0.0, at_least=0)
    """Above 0, the step at the threshold becomes a sigmoid of this width. That is the relaxed form."""

    @property
    def traits(self) -> Traits:
        # The third hop's features decide which edges count towards the second hop's degrees.
        return Traits(local=True, needs_features=True, hops=3)

    def memory(self, sizes: Sizes) -> int:
        return sizes.features * (sizes.nodes // 2 + min(sizes.edges, 2**14) // 2) + 16 * sizes.edges

    def relaxed(self) -> Method:
        return dataclasses.replace(self, softness=self.softness or self.threshold / 10)

    def filtered(self, sets: Array, adjacency: Edges) -> Edges:
        return adjacency.times(passes(jaccard(sets, adjacency.pairs), self.threshold, self.softness))

    def remarks(self, features: Any, pairs: np.ndarray) -> list[str]:
        graph = Graph.create(features, pairs)
        kept = self.filtered(feature_sets(graph.features), graph.adjacency)
        return filter_remarks(graph.adjacency.weights, kept.weights)

    @compiled
    def fit(self, key: PRNGKeyArray, graph: Graph, labels: Labels) -> tuple[Params, Any]:
        adjacency = self.filtered(feature_sets(graph.features), graph.adjacency)
        return self.network.fit(key, graph.replace(adjacency=adjacency), labels)

    def prepare(self, params: Params, features: Matrix) -> Any:
        return feature_sets(features), self.network.prepare(params, features)

    def forward(self, params: Params, prepared: Any, adjacency: Edges, key: PRNGKeyArray | None) -> Logits:
        sets, projected = prepared
        return self.network.forward(params, projected, self.filtered(sets, adjacency), key)
