"""Networks trained on the labels by the shared loop."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import optax
from jaxtyping import Array, Int, PRNGKeyArray

from robustgraph.graphs.graph import Edges, Graph, Labels
from robustgraph.graphs.sparse import Matrix
from robustgraph.models.layers import Params, input_dropout
from robustgraph.models.losses import cross_entropy
from robustgraph.models.method import Logits, compiled
from robustgraph.models.optimizers import AdamTrained, adam
from robustgraph.models.training import RUNNING, History, Parts, State, Validation, train_network
from robustgraph.settings import option
from robustgraph.sizes import Sizes

_INPUT_STREAM = 2**30


class Focus(NamedTuple):
    """The training or the validation nodes, and what it takes to compute their logits."""

    nodes: Int[Array, "chosen"]
    features: Any
    """What `prepare` is given."""
    operator: Any
    logits: Callable[[Params, Any, PRNGKeyArray | None], Logits]
    """Takes the parameters, the prepared features and the key of the dropout."""


class TrainingPass(NamedTuple):
    """What the network gives in one step of training."""

    logits: Logits
    """Those of the training nodes. The loop turns them into the loss, with the classes' weights."""
    penalty: Array | float = 0.0
    running: State = None
    """The next `params["running"]`, in a network that has such statistics."""


@dataclasses.dataclass(frozen=True)
class Supervised(AdamTrained):
    """Full-batch Adam on the training nodes' cross-entropy, keeping the best epoch on validation.

    A subclass writes `init` and `network`. It may write `operator` to digest the edges once, `training_pass`
    to add to the loss, `focus` to compute fewer rows, and `optimizer`.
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

    def training_pass(self, params: Params, prepared: Any, focus: Focus, key: PRNGKeyArray) -> TrainingPass:
        """Runs the network in one step of training. One with a penalty or running statistics overrides it."""
        return TrainingPass(focus.logits(params, prepared, key))

    def focus(self, nodes: Int[Array, "chosen"], features: Matrix, operator: Any) -> Focus:
        """Plans, once a fit, how to get the logits of `nodes` alone. A subclass may know a shortcut."""

        def logits(params: Params, prepared: Any, dropout_key: PRNGKeyArray | None) -> Logits:
            return self.network(params, prepared, operator, dropout_key)[nodes]

        return Focus(nodes, features, operator, logits)

    @property
    def dropped_input_share(self) -> float:
        """The share of the features that each step of training drops."""
        return 0.0

    def seconds(self, sizes: Sizes) -> float:
        return self.epochs * self.epoch_seconds * sizes.coras

    def forward_seconds(self, sizes: Sizes) -> float:
        return 0.6 * self.epoch_seconds * sizes.coras

    def optimizer(self) -> optax.GradientTransformation:
        return adam(self.learning_rate, self.weight_decay, eps_root=self.eps_root)

    def forward(self, params: Params, prepared: Any, adjacency: Edges, key: PRNGKeyArray | None) -> Logits:
        return self.network(params, prepared, self.operator(adjacency), None)

    def in_training(self, params: Params, features: Any, adjacency: Edges, key: PRNGKeyArray) -> Logits:
        return self.network(
            params, self.prepare(params, self._thinned(key, features)), self.operator(adjacency), key
        )

    def _thinned(self, key: PRNGKeyArray, features: Any) -> Any:
        if not self.dropped_input_share:
            return features
        return input_dropout(jax.random.fold_in(key, _INPUT_STREAM), features, self.dropped_input_share)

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
        parts: Parts = RUNNING,
    ) -> tuple[Params, History]:
        """Trains on a given operator, for a method that builds its own."""
        init_key, train_key = jax.random.split(key)
        training, validation = (
            self.focus(part.nodes, graph.inputs, operator) for part in (labels.train, labels.val)
        )

        def loss(params: Params, key: PRNGKeyArray) -> tuple[Array, State]:
            features = self._thinned(key, training.features)
            logits, penalty, running = self.training_pass(params, prepare(params, features), training, key)
            return cross_entropy(logits, labels.train.classes, labels.train.weights) + penalty, running

        def validation_logits(params: Params, _: State) -> Logits:
            return validation.logits(params, prepare(params, validation.features), None)

        return train_network(
            train_key,
            loss,
            self.init(init_key, graph, labels.num_classes),
            self.optimizer(),
            self.epochs,
            validation=Validation(validation_logits, labels.val, self.keep),
            patience=self.patience,
            parts=parts,
        )
