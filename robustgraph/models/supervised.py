"""Networks trained on the labels by the shared loop."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import optax
from jaxtyping import Array, Int, PRNGKeyArray

from robustgraph.graphs.graph import Edges, Graph, Labelled, Labels
from robustgraph.graphs.sparse import Matrix
from robustgraph.models.layers import Params, with_running, without_running
from robustgraph.models.losses import cross_entropy
from robustgraph.models.method import Logits, Method, compiled
from robustgraph.models.training import History, State, Validation, adam, train
from robustgraph.settings import option
from robustgraph.sizes import Sizes

_INPUT_STREAM = 2**30


@dataclasses.dataclass(frozen=True)
class Supervised(Method):
    """Full-batch Adam on the training nodes' cross-entropy, keeping the best epoch on validation.

    A subclass writes `init` and `network`.
    """

    epoch_seconds: ClassVar[float] = 0.00125
    """What an epoch takes on Cora with two CPU cores."""

    epochs: int = option(200, at_least=0)
    learning_rate: float = option(0.01, above=0)
    weight_decay: float = option(5e-4, at_least=0)
    keep: str = option("either", choices=("either", "accuracy", "loss", "last"))
    """Which epoch to keep: see `Validation`."""
    patience: int = option(0, at_least=0)
    """Stop after this many epochs without a new record. 0 never stops early."""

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

    def features_at(self, nodes: Int[Array, "chosen"], features: Matrix) -> Any:
        """Returns the features that `network_at` gets, prepared. It runs once a fit, not once an epoch."""
        return features

    def operator_at(self, nodes: Int[Array, "chosen"], operator: Any) -> Any:
        """Returns the operator that `network_at` gets. It too runs once a fit."""
        return operator

    def corrupted(self, key: PRNGKeyArray, features: Matrix) -> Matrix:
        """Returns the features of one training step. A network with dropout on its input overrides it."""
        return features

    def loss(
        self, params: Params, prepared: Any, operator: Any, train: Labelled, key: PRNGKeyArray
    ) -> tuple[Array, State]:
        """Returns one step's loss, and the new `params["running"]` of a network that has such statistics."""
        logits = self.network_at(train.nodes, params, prepared, operator, key)
        return cross_entropy(logits, train.classes, train.weights), None

    def seconds(self, sizes: Sizes) -> float:
        return self.epochs * self.epoch_seconds * sizes.coras

    def forward_seconds(self, sizes: Sizes) -> float:
        return 0.6 * self.epoch_seconds * sizes.coras

    def optimizer(self) -> optax.GradientTransformation:
        return adam(self.learning_rate, self.weight_decay)

    def forward(self, params: Params, prepared: Any, adjacency: Edges, key: PRNGKeyArray | None) -> Logits:
        return self.network(params, prepared, self.operator(adjacency), None)

    @compiled
    def fit(self, key: PRNGKeyArray, graph: Graph, labels: Labels) -> tuple[Params, History]:
        return self.fit_on(key, graph, labels, self.operator(graph.adjacency.indexed()), self.prepare)

    def fit_on(
        self,
        key: PRNGKeyArray,
        graph: Graph,
        labels: Labels,
        operator: Any,
        prepare: Callable[[Params, Matrix], Any],
    ) -> tuple[Params, History]:
        """Trains on a given operator, for a method that builds its own."""
        init_key, train_key = jax.random.split(key)
        for_training = self.features_at(labels.train.nodes, graph.features)
        for_validation = self.features_at(labels.val.nodes, graph.features)
        training_operator = self.operator_at(labels.train.nodes, operator)
        validation_operator = self.operator_at(labels.val.nodes, operator)

        def loss(weights: Params, running: State, key: PRNGKeyArray) -> tuple[Array, State]:
            params = with_running(weights, running)
            features = self.corrupted(jax.random.fold_in(key, _INPUT_STREAM), for_training)
            return self.loss(params, prepare(params, features), training_operator, labels.train, key)

        def validation_logits(weights: Params, running: State) -> Logits:
            params = with_running(weights, running)
            prepared = prepare(params, for_validation)
            return self.network_at(labels.val.nodes, params, prepared, validation_operator, None)

        weights, running = without_running(self.init(init_key, graph, labels.num_classes))
        weights, running, history = train(
            train_key,
            loss,
            weights,
            self.optimizer(),
            self.epochs,
            state=running,
            validation=Validation(validation_logits, labels.val, self.keep),
            patience=self.patience,
        )
        return with_running(weights, running), history
