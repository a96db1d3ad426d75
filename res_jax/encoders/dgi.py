"""Deep Graph Infomax: embeddings that tell a graph's nodes from those of a graph with shuffled features."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from res_jax.augmentations import FeatureEncoder
from res_jax.encoder import NO_NOISE, Embeddings, Noise, StepLoss
from robustgraph.graphs.graph import Edges, Graph
from robustgraph.graphs.propagation import normalize
from robustgraph.graphs.sparse import Matrix
from robustgraph.models.layers import Params, glorot_layer, graph_convolution, linear, prelu, torch_layer
from robustgraph.models.method import Traits
from robustgraph.settings import option


@dataclasses.dataclass(frozen=True)
class DGI(FeatureEncoder):
    """Veličković et al. (ICLR 2019): one GCN layer with PReLU.

    With the summary g = W sigmoid(mean z) + b, the loss is mean softplus(-z·g) + mean softplus(z⁻·g). Under
    RES only the summary comes from the graph that lost its edges.
    """

    epoch_seconds = 0.033

    epochs: int = option(300, at_least=0)
    learning_rate: float = option(1e-3, above=0)
    weight_decay: float = option(0.0, at_least=0)
    hidden: int = option(512, at_least=1)
    layers: int = option(1, at_least=1)
    activation: str = option("prelu", choices=("prelu", "relu"))

    @property
    def traits(self) -> Traits:
        return Traits(local=True, slow=True, hops=self.layers)

    def init(self, key: PRNGKeyArray, graph: Graph) -> Params:
        summary_key, *keys = jax.random.split(key, self.layers + 1)
        fan_ins = [graph.num_features] + [self.hidden] * (self.layers - 1)
        return {
            "layers": [glorot_layer(key, n, self.hidden) for key, n in zip(keys, fan_ins, strict=True)],
            "slope": jnp.float32(0.25),
            "summary": torch_layer(summary_key, self.hidden, self.hidden),
        }

    def project(self, encoder: Params, features: Matrix) -> Any:
        return self.times_weight(features, encoder["layers"][0]["weight"])

    def encode(self, encoder: Params, projected: Any, adjacency: Edges) -> Embeddings:
        slope = encoder["slope"] * (self.activation == "prelu")
        operator, (first, *others) = normalize(adjacency), encoder["layers"]
        hidden = prelu(slope, operator @ projected + first["bias"][None])
        for layer in others:
            hidden = prelu(slope, graph_convolution(layer, operator, hidden))
        return hidden

    def objective(self, graph: Graph, noise: Noise = NO_NOISE) -> StepLoss:
        def loss(encoder: Params, key: PRNGKeyArray) -> tuple[Array, None]:
            noise_key, shuffle_key = jax.random.split(key)
            summarised, scored = noise.views(noise_key, graph.adjacency, graph.adjacency)
            projected = self.project(encoder, graph.features)
            shuffled = projected[jax.random.permutation(shuffle_key, graph.num_nodes)]
            true, false = (self.encode(encoder, rows, scored) for rows in (projected, shuffled))
            source = true if summarised is scored else self.encode(encoder, projected, summarised)
            summary = linear(encoder["summary"], jax.nn.sigmoid(source.mean(axis=0)))
            return jnp.mean(jax.nn.softplus(-(true @ summary)) + jax.nn.softplus(false @ summary)), None

        return loss
