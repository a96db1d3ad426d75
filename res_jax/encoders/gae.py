"""The graph auto-encoder: embeddings whose inner products rebuild the edges."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from res_jax.augmentations import FeatureEncoder
from res_jax.encoder import NO_NOISE, Embeddings, Noise, StepLoss
from robustgraph.graphs.graph import Edges, Graph
from robustgraph.graphs.neighbours import NeighbourLists
from robustgraph.graphs.propagation import normalize
from robustgraph.graphs.sparse import Matrix
from robustgraph.models.layers import Params, dropout, graph_convolution, two_glorot_layers
from robustgraph.models.method import Traits
from robustgraph.settings import option
from robustgraph.sizes import Sizes


@dataclasses.dataclass(frozen=True)
class GAE(FeatureEncoder):
    """Kipf & Welling (2016), with a fresh sample of non-edges each epoch in place of all pairs.

    The loss is the mean of softplus(-z_u·z_v) over the edges plus that of softplus(z_u·z_v) over the sample.
    """

    learning_rate: float = option(0.01, above=0)
    weight_decay: float = option(0.0, at_least=0)
    hidden: int = option(256, at_least=1)
    width: int = option(128, at_least=1)
    dropout: float = option(0.5, at_least=0, below=1)

    @property
    def traits(self) -> Traits:
        return Traits(local=True, slow=True, hops=2)

    def memory(self, sizes: Sizes) -> int:
        return 48 * self.width * sizes.edges

    def init(self, key: PRNGKeyArray, graph: Graph) -> Params:
        return two_glorot_layers(key, graph.num_features, self.hidden, self.width)

    def project(self, encoder: Params, features: Matrix) -> Any:
        return self.times_weight(features, encoder["first"]["weight"])

    def encode(
        self, encoder: Params, projected: Any, adjacency: Edges, dropout_key: PRNGKeyArray | None = None
    ) -> Embeddings:
        operator = normalize(adjacency)
        hidden = jax.nn.relu(operator @ projected + encoder["first"]["bias"][None])
        return graph_convolution(encoder["second"], operator, dropout(dropout_key, hidden, self.dropout))

    def objective(self, graph: Graph, noise: Noise = NO_NOISE) -> StepLoss:
        adjacency, lists = graph.adjacency, NeighbourLists.of(graph.adjacency.undirected())

        def loss(encoder: Params, key: PRNGKeyArray) -> tuple[Array, None]:
            pairs_key, noise_key, dropout_key = jax.random.split(key, 3)
            seen = noise.first_view(noise_key, adjacency)
            z = self.encode(encoder, self.project(encoder, graph.features), seen, dropout_key)

            def mean(u: Array, v: Array, weights: Array, sign: int) -> Array:
                losses = jax.nn.softplus(sign * jnp.sum(z[u] * z[v], axis=1))
                return jnp.sum(weights * losses) / jnp.maximum(weights.sum(), 1)

            u, v = jax.random.randint(pairs_key, (2, 2 * len(adjacency.pairs)), 0, graph.num_nodes)
            present = mean(adjacency.pairs[:, 0], adjacency.pairs[:, 1], adjacency.weights, -1)
            return present + mean(u, v, (u != v) & ~lists.joined(u, v), 1), None

        return loss
