"""GraphSAGE: each node's own state beside the mean of its neighbours' states."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from robustgraph.graphs.graph import Edges, Graph
from robustgraph.graphs.sparse import Matrix, row_sums, scaled
from robustgraph.models.layers import Params, dropout, torch_layer
from robustgraph.models.method import Logits, Traits
from robustgraph.models.supervised import Supervised
from robustgraph.settings import option
from robustgraph.sizes import Sizes


@dataclasses.dataclass(frozen=True)
class GraphSAGE(Supervised):
    """Two layers of h_i' = W1 h_i + W2 Σ_j w_ij h_j / max(Σ_j w_ij, 1) + b (Hamilton et al., 2017).

    It reads whole neighbourhoods, and on unweighted edges it is PyTorch Geometric's `SAGEConv`. Without the
    floor, an isolated node's first arc would count in full at any weight, and have no gradient.
    """

    epoch_seconds = 0.0015

    hidden: int = option(16, at_least=1)
    dropout: float = option(0.5, at_least=0, below=1)
    least_degree: float = option(1.0, above=0)
    """The floor. Where edges weigh less than 1, the lightest one's weight gives every node its true mean."""

    @property
    def traits(self) -> Traits:
        return Traits(local=True, hops=2)

    def memory(self, sizes: Sizes) -> int:
        return 16 * (self.hidden + sizes.classes) * sizes.nodes

    def init(self, key: PRNGKeyArray, graph: Graph, num_classes: int) -> Params:
        def layer(key: PRNGKeyArray, fan_in: int, fan_out: int) -> Params:
            both = torch_layer(key, fan_in, 2 * fan_out)  # W1 and W2 lie side by side
            return both | {"bias": both["bias"][:fan_out]}

        first, second = jax.random.split(key)
        return {
            "first": layer(first, graph.num_features, self.hidden),
            "second": layer(second, self.hidden, num_classes),
        }

    def prepare(self, params: Params, features: Matrix) -> Float[Array, "nodes width"]:
        return features @ params["first"]["weight"]

    def operator(self, adjacency: Edges) -> Matrix:
        matrix = adjacency.matrix()
        degrees = jnp.maximum(row_sums(matrix), self.least_degree)
        return scaled(matrix, 1 / degrees, jnp.ones_like(degrees))

    def network(
        self, params: Params, prepared: Any, operator: Any, dropout_key: PRNGKeyArray | None
    ) -> Logits:
        def finish(layer: Params, projected: Array) -> Array:
            own, sent = jnp.split(projected, 2, axis=1)
            return own + operator @ sent + layer["bias"][None]

        hidden = dropout(dropout_key, jax.nn.relu(finish(params["first"], prepared)), self.dropout)
        return finish(params["second"], hidden @ params["second"]["weight"])
