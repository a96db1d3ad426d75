"""Supervised classifiers of whole graphs: the undefended victim, and the floor that ignores the edges."""

import dataclasses
from typing import Any

import jax
import optax
from jaxtyping import Array, PRNGKeyArray

from robustgraph.graphs.batches import batches, for_each_graph
from robustgraph.graphs.coins import drop_edges
from robustgraph.graphs.graph import Edges, Graph, Labels
from robustgraph.models.layers import Params, linear, torch_layer
from robustgraph.models.message_passing import PooledNetwork, Pooling
from robustgraph.models.method import Logits, Traits, compiled
from robustgraph.models.optimizers import AdamTrained, adam
from robustgraph.models.training import History, State, Validation, train_network
from robustgraph.settings import option


@dataclasses.dataclass(frozen=True)
class GraphClassifier(AdamTrained):
    """A pooled network with a linear layer, trained on minibatches. It keeps the best epoch on validation."""

    network: Pooling = PooledNetwork(layer="gcn")
    epochs: int = option(50, at_least=0)
    learning_rate: float = option(0.01, above=0)
    weight_decay: float = option(5e-4, at_least=0)
    batch_size: int = option(128, at_least=1)
    keep: str = option("either", choices=("either", "accuracy", "loss", "last"))
    """Which epoch to keep: see `Validation`."""
    edge_drop: float = option(0.0, at_least=0, at_most=1)
    """Training and validation lose each edge with this chance, which prepares a model for smoothing."""
    oversample: bool = False
    """Where classes are weighted, a rare one's graphs are drawn more often, instead of counting for more."""
    cosine_decay: bool = False
    """Lowers the learning rate to 0 along half a cosine."""

    @property
    def traits(self) -> Traits:
        reads = {name: getattr(self.network, name) for name in ("uses_edges", "reads_edge_features")}
        return Traits(task="graphs", slow=True, **reads)

    def epochs_for(self, num_train: int) -> int:
        return self.epochs

    def prepare(self, params: Params, features: Any) -> Any:
        return self.network.project(params, features)

    def forward(self, params: Params, prepared: Any, adjacency: Edges, key: PRNGKeyArray | None) -> Logits:
        return linear(params["out"], self.network(params, prepared, adjacency)[0])

    @compiled
    def fit(self, key: PRNGKeyArray, graph: Graph, labels: Labels) -> tuple[Params, History]:
        network_key, out_key, train_key = jax.random.split(key, 3)
        odds, weights = (labels.train.weights, None) if self.oversample else (None, labels.train.weights)
        draw = batches(graph, self.batch_size, labels.train.nodes, odds)

        noisy = drop_edges(jax.random.fold_in(key, 1), graph.adjacency, self.edge_drop)
        fixed = jax.lax.stop_gradient(graph.replace(adjacency=noisy))
        on_validation = for_each_graph(fixed, labels.val.nodes)

        def loss(params: Params, key: PRNGKeyArray) -> tuple[Array, State]:
            batch, places = draw(key)
            projected = self.prepare(params, batch.inputs)
            edges = drop_edges(jax.random.fold_in(key, 1), batch.adjacency, self.edge_drop)
            rows, running = self.network(params, projected, edges, True, jax.random.fold_in(key, 2))
            losses = optax.softmax_cross_entropy_with_integer_labels(
                linear(params["out"], rows), labels.train.classes[places]
            )
            if weights is not None:
                losses *= weights[places]
            return projected.owners.mean_of_real(losses), running

        def validation_logits(params: Params, _: State) -> Logits:
            params = jax.lax.stop_gradient(params)
            return on_validation(
                lambda part: self.forward(params, self.prepare(params, part.inputs), part.adjacency, None)
            )

        out = torch_layer(out_key, self.network.width, labels.num_classes)
        start = self.network.init(network_key, graph.num_features, graph.adjacency.num_features) | {
            "out": out
        }
        steps_an_epoch = -(-len(labels.train) // self.batch_size)
        validation = Validation(validation_logits, labels.val, self.keep, every=steps_an_epoch)
        steps, rate = self.epochs_for(len(labels.train)) * steps_an_epoch, self.learning_rate
        rate = optax.cosine_decay_schedule(rate, max(steps, 1)) if self.cosine_decay else rate
        optimizer = adam(rate, self.weight_decay, batch_norm=True, eps_root=self.eps_root)
        return train_network(train_key, loss, start, optimizer, steps, validation=validation)


@dataclasses.dataclass(frozen=True)
class GraphMLP(GraphClassifier):
    """Sees each graph as a bag of nodes."""

    network: PooledNetwork = PooledNetwork(layer="none")
