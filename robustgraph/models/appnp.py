"""APPNP: an MLP's logits, spread over the graph by personalised PageRank."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from robustgraph.graphs.graph import Edges, Graph
from robustgraph.graphs.propagation import normalize
from robustgraph.graphs.sparse import Matrix
from robustgraph.models.layers import Params, dropout, linear, torch_layer
from robustgraph.models.method import Logits, Traits
from robustgraph.models.supervised import Supervised
from robustgraph.settings import option
from robustgraph.sizes import Sizes


@dataclasses.dataclass(frozen=True)
class APPNP(Supervised):
    """logits = Σ_k γ_k Â^k MLP(X), with γ_k = α (1 - α)^k and γ_K = (1 - α)^K (Gasteiger et al., 2019).

    That is K steps of personalised PageRank. Dropout acts on the features, the hidden layer and the MLP's
    output, as in the code of Chien et al. (2021), and never on the edges.
    """

    epoch_seconds = 0.002  # a third of the true figure, since patience usually ends a fit that early

    epochs: int = option(1000, at_least=0)
    patience: int = option(100, at_least=0)
    hidden: int = option(64, at_least=1)
    dropout: float = option(0.5, at_least=0, below=1)
    hops: int = option(10, at_least=0)
    """K."""
    alpha: float = option(0.1, at_least=0, at_most=1)
    """The chance of returning to the start at each step."""

    @property
    def traits(self) -> Traits:
        return Traits(local=True, uses_edges=self.hops > 0 and self.alpha < 1, hops=self.hops)

    def forward_seconds(self, sizes: Sizes) -> float:
        return (0.0005 + 0.00015 * self.hops) * sizes.coras

    def memory(self, sizes: Sizes) -> int:
        return 8 * self.hops * sizes.classes * sizes.nodes

    def coefficients(self, params: Params) -> Float[Array, "hops+1"]:
        """Returns γ."""
        staying = [(1 - self.alpha) ** k for k in range(self.hops + 1)]
        return jnp.array([self.alpha * share for share in staying[:-1]] + staying[-1:], jnp.float32)

    def init(self, key: PRNGKeyArray, graph: Graph, num_classes: int) -> Params:
        first, second = jax.random.split(key)
        return {
            "first": torch_layer(first, graph.num_features, self.hidden),
            "second": torch_layer(second, self.hidden, num_classes),
        }

    @property
    def dropped_input_share(self) -> float:
        return self.dropout

    def prepare(self, params: Params, features: Matrix) -> Float[Array, "nodes hidden"]:
        return jax.nn.relu(linear(params["first"], features))

    def operator(self, adjacency: Edges) -> Matrix:
        return normalize(adjacency)

    def spread(self, operator: Any, scores: Logits) -> Logits:
        """Takes the scores from one term of the polynomial to the next."""
        return operator @ scores

    def network(
        self, params: Params, prepared: Any, operator: Any, dropout_key: PRNGKeyArray | None
    ) -> Logits:
        first, second = (None, None) if dropout_key is None else jax.random.split(dropout_key)
        scores = linear(params["second"], dropout(first, prepared, self.dropout))
        scores, coefficients = dropout(second, scores, self.dropout), self.coefficients(params)

        def horner(total: Array, coefficient: Array) -> tuple[Array, None]:
            return coefficient * scores + self.spread(operator, total), None

        return jax.lax.scan(horner, coefficients[-1] * scores, coefficients[:-1], reverse=True)[0]
