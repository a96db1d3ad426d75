"""BGRL: a network learns to predict its own moving average across two views, with no negatives."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, PRNGKeyArray

from res_jax.augmentations import TwoViews, feature_mask
from res_jax.encoder import NO_NOISE, Embeddings, Noise, StepLoss
from robustgraph.graphs.graph import Edges, Graph
from robustgraph.models.layers import (
    Params,
    batch_norm,
    batch_norm_layer,
    dropout,
    linear,
    prelu,
    torch_layer,
    unit_rows,
)
from robustgraph.models.message_passing import LAYERS, message_layer, operator_of, pass_messages
from robustgraph.models.method import Traits
from robustgraph.models.optimizers import adam
from robustgraph.models.training import State
from robustgraph.settings import option
from robustgraph.sizes import Sizes

Real = Bool[Array, "nodes"] | None


def _finishing(width: int) -> Params:
    return {"norm": batch_norm_layer(width)[0], "slope": jnp.float32(0.25)}


def _block(key: PRNGKeyArray, fan_in: int, width: int) -> Params:
    return torch_layer(key, fan_in, width) | _finishing(width)


@dataclasses.dataclass(frozen=True)
class BGRL(TwoViews):
    """Bootstrapped graph latents (Thakoor et al., ICLR 2022): the mean of 2 - 2 cos(prediction, target).

    The layout "original" follows each of two layers with batch norm and PReLU, and predicts through one
    hidden layer. "res" is that of RES's code: batch norm only after the last layer, then a projector and a
    predictor of one block each. Unlike that code, we maximise the cosine and embed the unaltered graph.
    """

    epoch_seconds = 0.15

    epochs: int = option(100, at_least=0)
    learning_rate: float = option(5e-3, above=0)
    edge_drop_1: float = option(0.5, at_least=0, at_most=1)
    edge_drop_2: float = option(0.5, at_least=0, at_most=1)
    feature_drop_1: float = option(0.5, at_least=0, at_most=1)
    feature_drop_2: float = option(0.5, at_least=0, at_most=1)
    layer: str = option("gcn", choices=LAYERS[:2])
    layout: str = option("original", choices=("original", "res"))
    hidden: int = option(256, at_least=1)
    width: int = option(128, at_least=1)
    head: int = option(256, at_least=1)
    dropout: float = option(0.0, at_least=0, below=1)
    decay: float = option(0.9, at_least=0, at_most=1)
    """The share of itself that the target keeps at each step. The paper's 0.99 needs far more epochs."""

    @property
    def traits(self) -> Traits:
        return Traits(local=True, slow=True, hops=2)

    def memory(self, sizes: Sizes) -> int:
        return 4 * self.hidden * (8 * sizes.nodes + 4 * sizes.features) + 60 * sizes.edges

    def init(self, key: PRNGKeyArray, graph: Graph) -> Params:
        keys, sizes = jax.random.split(key, 4), ((graph.num_features, self.hidden), (self.hidden, self.width))
        layers = [
            message_layer(self.layer, key, *size) | _finishing(size[1])
            for key, size in zip(keys, sizes, strict=False)
        ]
        if self.layout == "res":
            online = {"layers": layers, "projector": _block(keys[2], self.width, self.width)}
            predictor = {"block": _block(keys[3], self.width, self.width)}
        else:
            online = {"layers": layers}
            predictor = {
                "block": _block(keys[2], self.width, self.head),
                "out": torch_layer(keys[3], self.head, self.width),
            }
        statistics = [batch_norm_layer(width)[1] for _, width in sizes]
        return {"online": online, "predictor": predictor, "running": {"norms": statistics, "target": online}}

    def optimizer(self) -> optax.GradientTransformation:
        return adam(self.learning_rate, self.weight_decay, batch_norm=True, eps_root=self.eps_root)

    def project(self, encoder: Params, features: Any) -> Any:
        return self.times_weight(features, encoder["online"]["layers"][0]["weight"])

    def encode(self, encoder: Params, projected: Any, adjacency: Edges) -> Embeddings:
        operator = operator_of(self.layer, adjacency)
        return self.layers(encoder["online"], encoder["running"]["norms"], projected, operator)[0]

    def layers(
        self,
        network: Params,
        statistics: State,
        hidden: Array,
        operator: Any,
        key: PRNGKeyArray | None = None,
        real: Real = None,
    ) -> tuple[Embeddings, State]:
        """Returns node embeddings and the new statistics. With a key it runs in training mode."""
        updated = []
        for number, (layer, running) in enumerate(zip(network["layers"], statistics, strict=True)):
            hidden = pass_messages(layer, operator, hidden @ layer["weight"] if number else hidden)
            if self.layout == "original":
                hidden, running = batch_norm(layer["norm"], running, hidden, key is not None, real)
            own_key = None if key is None else jax.random.fold_in(key, number)
            hidden = dropout(own_key, prelu(layer["slope"], hidden), self.dropout)
            if self.layout == "res" and number:
                hidden, running = batch_norm(layer["norm"], running, hidden, key is not None, real)
            updated.append(running)
        return hidden, updated

    def through(self, block: Params, key: PRNGKeyArray, x: Embeddings, real: Real) -> Embeddings:
        """Linear, batch norm, PReLU and dropout. Only training runs a block, so it keeps no statistics."""
        x = linear(block, x)
        x, _ = batch_norm(block["norm"], batch_norm_layer(x.shape[1])[1], x, True, real)
        return dropout(key, prelu(block["slope"], x), self.dropout)

    def bootstrap(
        self, encoder: Params, key: PRNGKeyArray, graph: Graph, noise: Noise
    ) -> tuple[list[tuple[Embeddings, Embeddings]], State]:
        """Returns each view's predictions with the other view's targets, and the new running part."""
        online, predictor, statistics = encoder["online"], encoder["predictor"], encoder["running"]["norms"]
        target = optax.incremental_update(online, encoder["running"]["target"], 1 - self.decay)
        real = None if graph.graph_index is None else graph.graph_index.real_nodes

        def run(network: Params, kept: Array, operator: Any, key: PRNGKeyArray) -> tuple[Embeddings, State]:
            layers_key, block_key = jax.random.split(key)
            projected = self.times_weight(graph.features, network["layers"][0]["weight"] * kept)
            z, updated = self.layers(network, statistics, projected, operator, layers_key, real)
            return self.through(
                network["projector"], block_key, z, real
            ) if self.layout == "res" else z, updated

        views_key, noise_key, *view_keys = jax.random.split(key, 4)
        views, predictions, targets = noise.views(noise_key, *self.views(views_key, graph.adjacency)), [], []
        for edges, rate, key in zip(
            views, (self.feature_drop_1, self.feature_drop_2), view_keys, strict=True
        ):
            keys = jax.random.split(key, 4)
            kept, operator = feature_mask(keys[0], graph.num_features, rate), operator_of(self.layer, edges)
            targets.append(jax.lax.stop_gradient(run(target, kept, operator, keys[1])[0]))
            z, statistics = run(online, kept, operator, keys[2])
            z = self.through(predictor["block"], keys[3], z, real)
            predictions.append(linear(predictor["out"], z) if "out" in predictor else z)
        return list(zip(predictions, targets[::-1], strict=True)), {"norms": statistics, "target": target}

    def objective(self, graph: Graph, noise: Noise = NO_NOISE) -> StepLoss:
        def loss(encoder: Params, key: PRNGKeyArray) -> tuple[Array, State]:
            sides, running = self.bootstrap(encoder, key, graph, noise)
            cosines = [jnp.sum(unit_rows(ours) * unit_rows(theirs), axis=1) for ours, theirs in sides]
            return 2 - jnp.mean(cosines[0] + cosines[1]), running

        return loss
