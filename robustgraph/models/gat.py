"""The graph attention network: each node learns how much to hear of each neighbour."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from robustgraph.graphs.attention import ByHead, attend, for_each_head, kept_arcs, weighted_softmax
from robustgraph.graphs.graph import Edges, Graph
from robustgraph.graphs.layouts import DenseLayout
from robustgraph.graphs.sparse import Matrix, Sparse
from robustgraph.models.layers import Params, glorot_layer
from robustgraph.models.method import Logits, Traits
from robustgraph.models.supervised import Supervised
from robustgraph.settings import option
from robustgraph.sizes import Sizes


@dataclasses.dataclass(frozen=True)
class GAT(Supervised):
    """h_i' = Σ_j α_ij W h_j + b, with α_ij ∝ w_ij exp LeakyReLU(aᵀW h_i + cᵀW h_j) (Veličković et al., 2018).

    Each node has one loop of weight 1. The first layer joins its heads and ends in ELU, and the second has
    one head. On unweighted edges a layer is PyTorch Geometric's `GATConv`. Dropout acts on each layer's input
    and on α.
    """

    epoch_seconds = 0.011

    learning_rate: float = option(0.005, above=0)
    hidden: int = option(8, at_least=1)
    """The width of each head."""
    heads: int = option(8, at_least=1)
    dropout: float = option(0.6, at_least=0, below=1)

    @property
    def traits(self) -> Traits:
        return Traits(local=True, hops=2)

    def memory(self, sizes: Sizes) -> int:
        return self.heads * (72 * (2 * sizes.edges + sizes.nodes) + 32 * self.hidden * sizes.nodes)

    def init(self, key: PRNGKeyArray, graph: Graph, num_classes: int) -> Params:
        def layer(key: PRNGKeyArray, fan_in: int, heads: int, width: int) -> Params:
            (first, second), bound = jax.random.split(key), math.sqrt(6 / (heads + width))
            receiver, sender = jax.random.uniform(second, (2, heads, width), minval=-bound, maxval=bound)
            return glorot_layer(first, fan_in, heads * width) | {"receiver": receiver, "sender": sender}

        first, second = jax.random.split(key)
        return {
            "first": layer(first, graph.num_features, self.heads, self.hidden),
            "second": layer(second, self.heads * self.hidden, 1, num_classes),
        }

    @property
    def dropped_input_share(self) -> float:
        return self.dropout

    def prepare(self, params: Params, features: Matrix) -> Float[Array, "nodes width"]:
        return features @ _with_scores(params["first"])

    def operator(self, adjacency: Edges) -> Any:
        """Returns A + I as a list of entries, each of which gets a score, and each layer's plan for it."""
        listed = adjacency.replace(layout=None) if isinstance(adjacency.layout, DenseLayout) else adjacency
        arcs = listed.matrix(1.0)
        assert isinstance(arcs, Sparse)
        return arcs, for_each_head(arcs, self.heads), ByHead(arcs, jnp.arange(len(arcs.values)))

    def network(
        self, params: Params, prepared: Any, operator: Any, dropout_key: PRNGKeyArray | None
    ) -> Logits:
        first, between, second = (None,) * 3 if dropout_key is None else jax.random.split(dropout_key, 3)
        arcs, every_head, one_head = operator
        hidden = _elu(self._layer(params["first"], prepared, arcs, every_head, first))
        projected = _dropout(between, hidden, self.dropout) @ _with_scores(params["second"])
        return self._layer(params["second"], projected, arcs, one_head, second)

    def _layer(
        self,
        layer: Params,
        projected: Float[Array, "nodes width"],
        arcs: Sparse,
        by_head: ByHead,
        key: PRNGKeyArray | None,
    ) -> Float[Array, "nodes width"]:
        heads, width = layer["sender"].shape
        hearing, sending, projected = jnp.split(projected, [heads, 2 * heads], axis=1)
        shares = weighted_softmax(arcs, jax.nn.leaky_relu(hearing[arcs.rows] + sending[arcs.columns], 0.2))
        if key is not None and self.dropout:
            shares = jnp.where(kept_arcs(key, arcs, heads, self.dropout), shares / (1 - self.dropout), 0)
        sums = attend(by_head, shares, projected.reshape(-1, heads, width))
        return sums.reshape(projected.shape) + layer["bias"][None]


def _with_scores(layer: Params) -> Float[Array, "fan_in width"]:
    """Returns [W a, W c, W], so that one product gives the messages and both halves of the scores."""
    by_head = layer["weight"].reshape(-1, *layer["sender"].shape)
    halves = (jnp.sum(by_head * layer[end][None], axis=2) for end in ("receiver", "sender"))
    return jnp.hstack([*halves, layer["weight"]])


def _dropout(key: PRNGKeyArray | None, x: Float[Array, "nodes width"], rate: float) -> Array:
    """Is `layers.dropout` with each word's halves far apart in the row, which the CPU can vectorise."""
    if key is None or rate == 0:
        return x
    words = jax.random.bits(key, (len(x), -(-x.shape[1] // 2)), jnp.uint32)
    kept = jnp.hstack([half >= round(rate * 2**16) for half in (words & 0xFFFF, words >> 16)])
    return x * (kept[:, : x.shape[1]] * (1 / (1 - rate)))


@jax.custom_jvp
def _elu(x: Array) -> Array:
    """On a CPU, `jax.nn.elu` and its derivative cost as much as the attention."""
    return jnp.where(x > 0, x, jnp.exp(jnp.minimum(x, 0)) - 1)


_elu.defjvps(lambda tangent, y, x: tangent * jnp.where(y > 0, 1, y + 1))
