"""GINE, a network that reads the edges' features, for nodes and for whole graphs."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from robustgraph.graphs.graph import Edges, Graph
from robustgraph.graphs.graph_index import Collection
from robustgraph.graphs.sparse import Matrix
from robustgraph.models.graph_classifier import GraphClassifier
from robustgraph.models.layers import (
    Params,
    batch_norm,
    batch_norm_layer,
    dropout,
    linear,
    torch_layer,
    uniform_layer,
)
from robustgraph.models.message_passing import Pooling
from robustgraph.models.method import Logits, Traits
from robustgraph.models.optimizers import adam
from robustgraph.models.supervised import Focus, Supervised, TrainingPass
from robustgraph.settings import option
from robustgraph.sizes import Sizes

Rows = Float[Array, "nodes width"]
_USUAL_EPOCHS, _USUAL_BATCHES = 50, 5000


def gine_convolution(layer: Params, adjacency: Edges, x: Rows) -> Rows:
    """Returns MLP(x_v + Σ w_uv ReLU(x_u + W e_uv + b)) (Hu et al., 2020), with ε = 0.

    With all weights w at 1 it is PyG's `GINEConv`. A weight multiplies the whole message, so an edge of
    weight 0 is absent whatever its features are.
    """
    senders, receivers, weights = adjacency.arcs()
    messages = jax.nn.relu(x[senders] + adjacency.arc_features(functools.partial(linear, layer["edge"])))
    heard = x + jraph.segment_sum(weights[:, None] * messages, receivers, len(x))
    return linear(layer["second"], jax.nn.relu(linear(layer["first"], heard)))


def _init(key: PRNGKeyArray, num_features: int, width: int, hidden: int, layers: int) -> Params:
    def layer(key: PRNGKeyArray) -> Params:
        keys = jax.random.split(key, 3)
        return {
            "edge": uniform_layer(keys[0], width, hidden, max(width, 1) ** -0.5),
            "first": torch_layer(keys[1], hidden, hidden),
            "second": torch_layer(keys[2], hidden, hidden),
        }

    (input_key, *keys), (norm, running) = jax.random.split(key, layers + 1), batch_norm_layer(hidden)
    return {
        "input": torch_layer(input_key, num_features, hidden),
        "layers": [*map(layer, keys)],
        "norms": [norm] * layers,
        "running": [running] * layers,
    }


def _embedded(
    params: Params,
    hidden: Rows,
    adjacency: Edges,
    training: bool,
    key: PRNGKeyArray | None,
    rate: float,
    real: Bool[Array, "nodes"] | None = None,
) -> tuple[Rows, Params]:
    """Returns the last layer's rows and the new running statistics.

    As in OGB's baseline, each layer ends in batch norm and dropout, with a ReLU between two layers.
    """
    statistics = []
    for number, layer in enumerate(params["layers"]):
        hidden = gine_convolution(layer, adjacency, jax.nn.relu(hidden) if number else hidden)
        norm = params["norms"][number], params["running"][number]
        hidden, running = batch_norm(*norm, hidden, training, real)
        hidden = dropout(None if key is None else jax.random.fold_in(key, number), hidden, rate)
        statistics.append(running)
    return hidden, statistics


def _forward_seconds(sizes: Sizes, hidden: int, layers: int) -> float:
    arcs = sizes.edges * (1 if sizes.directed else 2)
    return layers * hidden * (2e-9 * arcs + (4e-9 + 1e-10 * hidden) * sizes.nodes)


@dataclasses.dataclass(frozen=True)
class GINE(Supervised):
    """A linear layer, GINE layers and a linear head. Without edge features it is a GIN."""

    epoch_seconds = 0.008

    hidden: int = option(32, at_least=1)
    layers: int = option(2, at_least=1)
    dropout: float = option(0.5, at_least=0, below=1)

    @property
    def traits(self) -> Traits:
        return Traits(local=True, hops=self.layers, reads_edge_features=True)

    def memory(self, sizes: Sizes) -> int:
        return 24 * self.layers * self.hidden * (sizes.nodes + sizes.edges)

    def forward_seconds(self, sizes: Sizes) -> float:
        return _forward_seconds(sizes, self.hidden, self.layers)

    def optimizer(self) -> Any:
        return adam(self.learning_rate, self.weight_decay, batch_norm=True, eps_root=self.eps_root)

    def init(self, key: PRNGKeyArray, graph: Graph, num_classes: int) -> Params:
        key, head_key = jax.random.split(key)
        head = torch_layer(head_key, self.hidden, num_classes)
        return _init(key, graph.num_features, graph.adjacency.num_features, self.hidden, self.layers) | {
            "head": head
        }

    def prepare(self, params: Params, features: Matrix) -> Rows:
        return linear(params["input"], features)

    def network(
        self, params: Params, prepared: Any, operator: Any, dropout_key: PRNGKeyArray | None
    ) -> Logits:
        rows, _ = _embedded(params, prepared, operator, False, dropout_key, self.dropout)
        return linear(params["head"], rows)

    def training_pass(self, params: Params, prepared: Any, focus: Focus, key: PRNGKeyArray) -> TrainingPass:
        rows, running = _embedded(params, prepared, focus.operator, True, key, self.dropout)
        return TrainingPass(linear(params["head"], rows[focus.nodes]), running=running)


@dataclasses.dataclass(frozen=True)
class PooledGINE(Pooling):
    """A graph's row is the sum, or the mean, of its nodes' rows in the last layer."""

    reads_edge_features = True

    hidden: int = option(64, at_least=1)
    layers: int = option(2, at_least=1)
    dropout: float = option(0.5, at_least=0, below=1)
    pooling: str = option("sum", choices=("mean", "sum"))

    @property
    def width(self) -> int:
        return self.hidden

    def init(self, key: PRNGKeyArray, num_features: int, num_edge_features: int = 0) -> Params:
        return _init(key, num_features, num_edge_features, self.hidden, self.layers)

    def project(self, params: Params, inputs: Any) -> Collection:
        return inputs._replace(rows=linear(params["input"], inputs.rows))

    def __call__(
        self,
        params: Params,
        projected: Collection,
        adjacency: Edges,
        training: bool = False,
        key: PRNGKeyArray | None = None,
    ) -> tuple[Float[Array, "graphs width"], Params]:
        index = projected.owners
        rows, running = _embedded(
            params, projected.rows, adjacency, training, key, self.dropout, index.real_nodes
        )
        sizes = index.pool(jnp.ones((len(rows), 1), rows.dtype)) if self.pooling == "mean" else 1
        return index.pool(rows) / jnp.maximum(sizes, 1), running


@dataclasses.dataclass(frozen=True)
class GraphGINE(GraphClassifier):
    """Classifies whole graphs by the features of their nodes and of their edges."""

    network: PooledGINE = PooledGINE()
    epochs: int = option(-1, at_least=-1)
    """-1 stands for 50, or for as many as 5,000 batches make if that is fewer."""
    learning_rate: float = option(0.003, above=0)
    weight_decay: float = option(0.0, at_least=0)
    batch_size: int = option(64, at_least=1)
    keep: str = option("accuracy", choices=("either", "accuracy", "loss", "last"))
    oversample: bool = True
    cosine_decay: bool = True

    def epochs_for(self, num_train: int) -> int:
        usual = min(max(_USUAL_BATCHES * self.batch_size // max(num_train, 1), 1), _USUAL_EPOCHS)
        return usual if self.epochs < 0 else self.epochs

    def memory(self, sizes: Sizes) -> int:
        return 12 * self.network.hidden * (sizes.nodes + sizes.edges)

    def seconds(self, sizes: Sizes) -> float:
        return 3 * self.epochs_for(sizes.train) * self.forward_seconds(sizes)

    def forward_seconds(self, sizes: Sizes) -> float:
        return _forward_seconds(sizes, self.network.hidden, self.network.layers)
