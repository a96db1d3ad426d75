"""The small network without edges, of which `sfr-auto` trains several."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from robustgraph.graphs.graph import Labelled
from robustgraph.graphs.sparse import Matrix
from robustgraph.models.layers import Params, dropout, linear, two_glorot_layers
from robustgraph.models.losses import cross_entropy
from robustgraph.models.method import Logits
from robustgraph.models.optimizers import adam
from robustgraph.models.training import History, train
from sfr_jax.baselines.mlp import rows_of

Decay = float | Float[Array, ""]


class Beside(NamedTuple):
    """Two matrices side by side, of which the first may be sparse."""

    left: Any
    right: Float[Array, "nodes width"]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.right), self.left.shape[1] + self.right.shape[1]

    def __matmul__(self, x: Array) -> Array:
        width = self.right.shape[1]
        return self.left @ x[:-width] + self.right @ x[-width:]


def only(inputs: Matrix | Beside, nodes: Int[Array, "chosen"]) -> Any:
    """Returns some rows, as something with a `shape` and a product."""
    if isinstance(inputs, Beside):
        return Beside(rows_of(inputs.left, nodes), inputs.right[nodes])
    return rows_of(inputs, nodes)


@dataclasses.dataclass(frozen=True)
class Perceptron:
    """Two layers, trained by Adam to the last epoch. Unlike an `MLP`, it takes a traced decay."""

    hidden: int
    dropout: float
    learning_rate: float
    epochs: int
    eps_root: float

    def logits(self, params: Params, inputs: Any, key: PRNGKeyArray | None = None) -> Logits:
        return self.after_first(params, linear(params["first"], inputs), key)

    def after_first(self, params: Params, hidden: Array, key: PRNGKeyArray | None = None) -> Logits:
        return linear(params["second"], dropout(key, jax.nn.relu(hidden), self.dropout))

    def fit(
        self, key: PRNGKeyArray, rows: Any, labelled: Labelled, num_classes: int, decay: Decay
    ) -> tuple[Params, History]:
        """Trains from scratch. `rows` are those of the labelled nodes alone."""
        init_key, train_key = jax.random.split(key)
        params = two_glorot_layers(init_key, rows.shape[1], self.hidden, num_classes)

        def loss(logits: Logits) -> Array:
            return cross_entropy(logits, labelled.classes, labelled.weights)

        return self.trained(train_key, params, rows, loss, decay)

    def trained(
        self,
        key: PRNGKeyArray,
        params: Params,
        inputs: Any,
        loss: Callable[[Logits], Array],
        decay: Decay,
        name: str = "training",
    ) -> tuple[Params, History]:
        """Trains on from `params`."""
        params, _, history = train(
            key,
            lambda params, state, key: (loss(self.logits(params, inputs, key)), state),
            params,
            adam(self.learning_rate, decay, eps_root=self.eps_root),  # pyright: ignore[reportArgumentType]
            self.epochs,
            name=name,
        )
        return params, history
