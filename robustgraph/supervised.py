"""Networks trained on the labels by the shared loop."""

import abc
import dataclasses
from typing import Any

import jax
from jaxtyping import Array, Int, PRNGKeyArray

from robustgraph.graph import Edges, Graph, Labelled, Labels
from robustgraph.layers import Params
from robustgraph.losses import cross_entropy
from robustgraph.method import Logits, Method, compiled
from robustgraph.settings import option
from robustgraph.training import History, State, Validation, adam, train


@dataclasses.dataclass(frozen=True)
class Supervised(Method):
    """Full-batch Adam on the training nodes' cross-entropy, keeping the best epoch on validation.

    A subclass writes `init` and `network`.
    """

    epochs: int = option(200, at_least=0)
    learning_rate: float = option(0.01, above=0)
    weight_decay: float = option(5e-4, at_least=0)
    keep: str = option("either", choices=("either", "accuracy", "loss", "last"))
    """Which epoch to keep: see `Validation`."""

    @abc.abstractmethod
    def init(self, key: PRNGKeyArray, graph: Graph, num_classes: int) -> Params:
        """Draws the starting parameters."""

    def operator(self, adjacency: Edges) -> Any:
        """Turns the edges into what `network` reads. It runs once a graph, not once an epoch."""
        return adjacency

    @abc.abstractmethod
    def network(
        self, params: Params, prepared: Any, operator: Any, dropout_key: PRNGKeyArray | None
    ) -> Logits:
        """Returns logits. `dropout_key` is None outside training."""

    def network_at(
        self,
        nodes: Int[Array, "chosen"],
        params: Params,
        prepared: Any,
        operator: Any,
        dropout_key: PRNGKeyArray | None,
    ) -> Logits:
        """Returns the logits of `nodes`, which is all that training reads. A subclass may have a shortcut."""
        return self.network(params, prepared, operator, dropout_key)[nodes]

    def forward(self, params: Params, prepared: Any, adjacency: Edges, key: PRNGKeyArray | None) -> Logits:
        return self.network(params, prepared, self.operator(adjacency), None)

    @compiled
    def fit(self, key: PRNGKeyArray, graph: Graph, labels: Labels) -> tuple[Params, History]:
        init_key, train_key = jax.random.split(key)
        operator = self.operator(graph.adjacency.indexed())

        def logits(params: Params, part: Labelled, dropout_key: PRNGKeyArray | None) -> Logits:
            prepared = self.prepare(params, graph.features)
            return self.network_at(part.nodes, params, prepared, operator, dropout_key)

        def loss(params: Params, state: State, key: PRNGKeyArray) -> tuple[Array, State]:
            return cross_entropy(logits(params, labels.train, key), labels.train.classes), state

        validation = Validation(lambda params, _: logits(params, labels.val, None), labels.val, self.keep)
        params = self.init(init_key, graph, labels.num_classes)
        optimizer = adam(self.learning_rate, self.weight_decay)
        params, _, history = train(train_key, loss, params, optimizer, self.epochs, validation=validation)
        return params, history
