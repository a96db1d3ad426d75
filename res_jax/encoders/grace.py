"""GRACE: node embeddings that agree between two corrupted views of a graph."""

import dataclasses
from typing import Any

import jax
from jaxtyping import Array, PRNGKeyArray

from res_jax.augmentations import TwoViews, feature_mask
from res_jax.encoder import NO_NOISE, Embeddings, Noise, StepLoss
from robustgraph.graphs.graph import Edges, Graph
from robustgraph.graphs.propagation import Operator, last_two_hops, normalize, propagate
from robustgraph.graphs.sparse import Matrix
from robustgraph.models.layers import Params, dropout, glorot_layer, graph_convolution, linear, torch_layer
from robustgraph.models.losses import MIN_TEMPERATURE, info_nce, node_batch
from robustgraph.models.method import Traits
from robustgraph.settings import option
from robustgraph.sizes import Sizes


@dataclasses.dataclass(frozen=True)
class Grace(TwoViews):
    """Two GCN layers with ReLU, trained by InfoNCE behind a projection head (Zhu et al., 2020)."""

    learning_rate: float = option(1e-3, above=0)
    weight_decay: float = option(0.0, at_least=0)
    hidden: int = option(256, at_least=1)
    width: int = option(128, at_least=1)
    head: int = option(128, at_least=1)
    dropout: float = option(0.0, at_least=0, below=1)
    temperature: float = option(0.4, at_least=MIN_TEMPERATURE)
    contrastive_batch: int = option(768, at_least=2)
    """Each epoch contrasts this many nodes, drawn afresh. With all the nodes the loss is the paper's."""
    _: dataclasses.KW_ONLY
    slope: float = option(0.0, at_least=0, at_most=1)
    """The activation's slope below 0. On Citeseer the authors use a PReLU, which starts at 0.25."""

    @property
    def traits(self) -> Traits:
        return Traits(local=True, slow=True, hops=2)

    def memory(self, sizes: Sizes) -> int:
        return 32 * min(sizes.nodes, self.contrastive_batch) ** 2

    def init(self, key: PRNGKeyArray, graph: Graph) -> Params:
        keys = jax.random.split(key, 4)
        return {
            "first": glorot_layer(keys[0], graph.num_features, self.hidden),
            "second": glorot_layer(keys[1], self.hidden, self.width),
            "head_in": torch_layer(keys[2], self.width, self.head),
            "head_out": torch_layer(keys[3], self.head, self.width),
        }

    def project(self, encoder: Params, features: Matrix) -> Any:
        return self.times_weight(features, encoder["first"]["weight"])

    def encode(self, encoder: Params, projected: Any, adjacency: Edges) -> Embeddings:
        return self.layers(encoder, projected, normalize(adjacency), None)

    def layers(
        self,
        encoder: Params,
        projected: Array,
        operator: Operator,
        dropout_key: PRNGKeyArray | None,
        rows: Any = slice(None),
    ) -> Embeddings:
        first, second = last_two_hops(operator, rows)
        hidden = self.activation(propagate(first, projected) + encoder["first"]["bias"][None])
        hidden = dropout(dropout_key, hidden, self.dropout)
        return self.activation(graph_convolution(encoder["second"], second, hidden, rows))

    def activation(self, x: Array) -> Array:
        return jax.nn.leaky_relu(x, self.slope) if self.slope else jax.nn.relu(x)

    def through_head(self, encoder: Params, embeddings: Embeddings) -> Embeddings:
        return linear(encoder["head_out"], jax.nn.elu(linear(encoder["head_in"], embeddings)))

    def objective(self, graph: Graph, noise: Noise = NO_NOISE) -> StepLoss:
        def loss(encoder: Params, key: PRNGKeyArray) -> tuple[Array, None]:
            views_key, noise_key, rest_key = jax.random.split(key, 3)
            first, second = map(normalize, noise.views(noise_key, *self.views(views_key, graph.adjacency)))
            return self.contrast(
                encoder, rest_key, graph.features, first, second, self.contrastive_batch
            ), None

        return loss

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
            weight = encoder["first"]["weight"] * feature_mask(keys[0], features.shape[1], feature_drop)
            embeddings = self.layers(encoder, self.times_weight(features, weight), operator, keys[1], batch)
            return self.through_head(encoder, dropout(keys[2], embeddings, self.dropout))

        views = view(first, self.feature_drop_1, keys[:3]), view(second, self.feature_drop_2, keys[3:])
        return info_nce(*views, self.temperature, same_view_negatives=True)
