"""Supervised classifiers of whole graphs: the undefended victim, and the floor that ignores the edges."""

import dataclasses
from typing import Any

import jax
import optax
from jaxtyping import Array, PRNGKeyArray

from robustgraph.graphs.batches import batches
from robustgraph.graphs.graph import Edges, Graph, Labels
from robustgraph.models.layers import Params, linear, torch_layer
from robustgraph.models.message_passing import PooledNetwork
from robustgraph.models.method import Logits, Traits, compiled
from robustgraph.models.optimizers import AdamTrained, adam
from robustgraph.models.training import History, State, Validation, train_network
from robustgraph.settings import option


@dataclasses.dataclass(frozen=True)
class GraphClassifier(AdamTrained):
    """A pooled network with a linear layer, trained on minibatches. It keeps the best epoch on validation."""

    network: PooledNetwork = PooledNetwork(layer="gcn")
    epochs: int = option(50, at_least=0)
    learning_rate: float = option(0.01, above=0)
    weight_decay: float = option(5e-4, at_least=0)
    batch_size: int = option(128, at_least=1)
    keep: str = option("either", choices=("either", "accuracy", "loss", "last"))
    """Which epoch to keep: see `Validation`."""

    @property
    def traits(self) -> Traits:
        return Traits(task="graphs", uses_edges=self.network.layer != "none", slow=True)

    def prepare(self, params: Params, features: Any) -> Any:
        return self.network.project(params, features)

    def forward(self, params: Params, prepared: Any, adjacency: Edges, key: PRNGKeyArray | None) -> Logits:
        return linear(params["out"], self.network(params, prepared, adjacency)[0])

    @compiled
    def fit(self, key: PRNGKeyArray, graph: Graph, labels: Labels) -> tuple[Params, History]:
        network_key, out_key, train_key = jax.random.split(key, 3)
        draw = batches(graph, self.batch_size, labels.train.nodes)

        def loss(params: Params, key: PRNGKeyArray) -> tuple[Array, State]:
            batch, places = draw(key)
            projected = self.prepare(params, batch.inputs)
            rows, running = self.network(params, projected, batch.adjacency, training=True)
            losses = optax.softmax_cross_entropy_with_integer_labels(
                linear(params["out"], rows), labels.train.classes[places]
            )
            if labels.train.weights is not None:
                losses *= labels.train.weights[places]
            return projected.owners.mean_of_real(losses), running

        def validation_logits(params: Params, _: State) -> Logits:
            return self.forward(params, self.prepare(params, graph.inputs), graph.adjacency, None)[
                labels.val.nodes
            ]

        out = torch_layer(out_key, self.network.width, labels.num_classes)
        start = self.network.init(network_key, graph.num_features) | {"out": out}
        steps_an_epoch = -(-len(labels.train) // self.batch_size)
        validation = Validation(validation_logits, labels.val, self.keep, every=steps_an_epoch)
        optimizer = adam(self.learning_rate, self.weight_decay, batch_norm=True, eps_root=self.eps_root)
        steps = self.epochs * steps_an_epoch
        return train_network(train_key, loss, start, optimizer, steps, validation=validation)


@dataclasses.dataclass(frozen=True)
class GraphMLP(GraphClassifier):
    """Sees each graph as a bag of nodes."""

    network: PooledNetwork = PooledNetwork(layer="none")
