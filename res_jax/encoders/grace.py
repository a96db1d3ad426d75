"""GRACE: node embeddings that agree between two corrupted views of a graph."""

import dataclasses

import jax
from jaxtyping import Array, Float, PRNGKeyArray

from res_jax.encoder import Embeddings, Encoder, Noise, no_noise
from robustgraph.coins import drop_edges
from robustgraph.graph import Edges, Graph
from robustgraph.layers import Params, dropout, glorot_layer, graph_convolution, linear, uniform_layer
from robustgraph.losses import MIN_TEMPERATURE, info_nce, node_batch
from robustgraph.method import Traits
from robustgraph.propagation import Operator, normalize, propagate
from robustgraph.settings import option
from robustgraph.sparse import Matrix, row_norms


@dataclasses.dataclass(frozen=True)
class Grace(Encoder):
    """Two GCN layers with ReLU, trained by InfoNCE behind a projection head (Zhu et al., 2020).

    Features are row-normalised. Each view drops edges and zeroes whole feature columns. We toss one coin an
    undirected edge where the authors' code tosses one an arc, so our views stay symmetric.
    """

    hidden: int = option(256, at_least=1)
    width: int = option(128, at_least=1)
    head: int = option(128, at_least=1)
    dropout: float = option(0.0, at_least=0, below=1)
    temperature: float = option(0.4, at_least=MIN_TEMPERATURE)
    edge_drop_1: float = option(0.2, at_least=0, at_most=1)
    edge_drop_2: float = option(0.4, at_least=0, at_most=1)
    feature_drop_1: float = option(0.3, at_least=0, at_most=1)
    feature_drop_2: float = option(0.4, at_least=0, at_most=1)
    contrastive_batch: int = option(768, at_least=2)
    """Each epoch contrasts this many nodes, drawn afresh. With all the nodes the loss is the paper's."""

    @property
    def traits(self) -> Traits:
        return Traits(local=True, slow=True)

    def init(self, key: PRNGKeyArray, graph: Graph) -> Params:
        keys = jax.random.split(key, 4)
        return {
            "first": glorot_layer(keys[0], graph.num_features, self.hidden),
            "second": glorot_layer(keys[1], self.hidden, self.width),
            "head_in": uniform_layer(keys[2], self.width, self.head, self.width**-0.5),
            "head_out": uniform_layer(keys[3], self.head, self.width, self.head**-0.5),
        }

    def project(
        self, encoder: Params, features: Matrix, kept: Float[Array, "features 1"] | float = 1.0
    ) -> Float[Array, "nodes hidden"]:
        # Zeroing a column of X is zeroing a row of W1, which is far smaller.
        return features @ (encoder["first"]["weight"] * kept) / row_norms(features)[:, None]

    def encode(self, encoder: Params, projected: Array, adjacency: Edges) -> Embeddings:
        return self._layers(encoder, projected, normalize(adjacency), None)

    def _layers(
        self, encoder: Params, projected: Array, operator: Operator, dropout_key: PRNGKeyArray | None
    ) -> Embeddings:
        hidden = jax.nn.relu(propagate(operator, projected) + encoder["first"]["bias"])
        hidden = dropout(dropout_key, hidden, self.dropout)
        return jax.nn.relu(graph_convolution(encoder["second"], operator, hidden))

    def loss(self, encoder: Params, key: PRNGKeyArray, graph: Graph, noise: Noise = no_noise) -> Array:
        views_key, noise_key, rest_key = jax.random.split(key, 3)
        first, second = self.views(views_key, graph.adjacency)
        operators = normalize(noise(noise_key, first)), normalize(second)
        return self.contrast(encoder, rest_key, graph.features, *operators, self.contrastive_batch)

    def views(self, key: PRNGKeyArray, adjacency: Edges) -> tuple[Edges, Edges]:
        first, second = jax.random.split(key)
        return drop_edges(first, adjacency, self.edge_drop_1), drop_edges(second, adjacency, self.edge_drop_2)

    def contrast(
        self,
        encoder: Params,
        key: PRNGKeyArray,
        features: Matrix,
        first: Operator,
        second: Operator,
        nodes: int,
    ) -> Array:
        """Returns the loss on at most `nodes` nodes, for two views whose edges are chosen and normalised."""
        batch_key, *keys = jax.random.split(key, 7)
        batch = node_batch(batch_key, features.shape[0], nodes)

        def view(operator: Operator, feature_drop: float, keys: list[PRNGKeyArray]) -> Array:
            kept = jax.random.bernoulli(keys[0], 1 - feature_drop, (features.shape[1], 1))
            embeddings = self._layers(encoder, self.project(encoder, features, kept), operator, keys[1])
            hidden = jax.nn.elu(linear(encoder["head_in"], dropout(keys[2], embeddings[batch], self.dropout)))
            return linear(encoder["head_out"], hidden)

        views = view(first, self.feature_drop_1, keys[:3]), view(second, self.feature_drop_2, keys[3:])
        return info_nce(*views, self.temperature, same_view_negatives=True)
