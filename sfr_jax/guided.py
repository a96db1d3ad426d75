"""Supervised networks whose operator depends on the features as well as on the edges."""

import abc
import dataclasses
from typing import Any

from jaxtyping import PRNGKeyArray

from robustgraph.graphs.graph import Edges, Graph, Labels
from robustgraph.graphs.sparse import Matrix
from robustgraph.models.layers import Params
from robustgraph.models.method import Logits, compiled
from robustgraph.models.supervised import Supervised
from robustgraph.models.training import History


@dataclasses.dataclass(frozen=True)
class Guided(Supervised):
    """Splits `prepare` into the part that learns and the part that a fit needs only once."""

    @abc.abstractmethod
    def guide(self, features: Matrix) -> Any:
        """Returns what the operator needs to know of the features."""

    @abc.abstractmethod
    def guided(self, guide: Any, adjacency: Edges) -> Any:
        """Returns the operator that `network` reads."""

    @abc.abstractmethod
    def project(self, params: Params, features: Matrix) -> Any:
        """Returns what `network` reads of the features."""

    def prepare(self, params: Params, features: Matrix) -> Any:
        return self.guide(features), self.project(params, features)

    def forward(self, params: Params, prepared: Any, adjacency: Edges, key: PRNGKeyArray | None) -> Logits:
        guide, projected = prepared
        return self.network(params, projected, self.guided(guide, adjacency), None)

    def in_training(self, params: Params, features: Any, adjacency: Edges, key: PRNGKeyArray) -> Logits:
        guide, projected = self.prepare(params, features)
        return self.network(params, projected, self.guided(guide, adjacency), key)

    @compiled
    def fit(self, key: PRNGKeyArray, graph: Graph, labels: Labels) -> tuple[Params, History]:
        operator = self.guided(self.guide(graph.features), graph.adjacency.indexed())
        return self.fit_on(key, graph, labels, operator, self.project)
