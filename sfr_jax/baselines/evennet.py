"""EvenNet: a polynomial filter that hears only the neighbours an even number of hops away."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from robustgraph.graphs.graph import Edges, Graph
from robustgraph.graphs.sparse import Matrix, scaled
from robustgraph.models.layers import Params, dropout, linear, torch_layer
from robustgraph.models.method import Logits, Traits
from robustgraph.models.optimizers import adam
from robustgraph.models.supervised import Supervised
from robustgraph.settings import option


@dataclasses.dataclass(frozen=True)
class EvenNet(Supervised):
    """logits = Σ_k w_k P^2k MLP(X), with P = D^-1/2 A D^-1/2 and learnt w (Lei et al., NeurIPS 2022).

    P has no self-loops, which would let the odd hops back in. A directed graph is made undirected.
    """

    epoch_seconds = 0.005

    keep: str = option("loss", choices=("either", "accuracy", "loss", "last"))
    patience: int = option(30, at_least=0)
    hidden: int = option(64, at_least=1)
    dropout: float = option(0.5, at_least=0, below=1)
    hops: int = option(10, at_least=0)
    """K, which gives K // 2 + 1 terms."""
    alpha: float = option(0.9, at_least=0, at_most=1)
    """The coefficients start at α (1 - α)^2k."""

    @property
    def traits(self) -> Traits:
        return Traits(local=True, uses_edges=self.hops > 1, hops=self.hops // 2 * 2)

    def init(self, key: PRNGKeyArray, graph: Graph, num_classes: int) -> Params:
        first, second = jax.random.split(key)
        return {
            "first": torch_layer(first, graph.num_features, self.hidden),
            "second": torch_layer(second, self.hidden, num_classes),
            "filter": self.alpha * (1 - self.alpha) ** jnp.arange(0, self.hops + 1, 2),
        }

    def optimizer(self) -> optax.GradientTransformation:
        decay = optax.add_decayed_weights(self.weight_decay, {"first": True, "second": True, "filter": False})
        return optax.chain(decay, adam(self.learning_rate, eps_root=self.eps_root))

    @property
    def dropped_input_share(self) -> float:
        return self.dropout

    def prepare(self, params: Params, features: Matrix) -> Float[Array, "nodes hidden"]:
        return jax.nn.relu(linear(params["first"], features))

    def operator(self, adjacency: Edges) -> Matrix:
        adjacency = adjacency.undirected()
        # The floor changes nothing for edges of weight 1, and keeps the gradient finite at an isolated node.
        degrees = adjacency.degrees()
        scale = jax.lax.rsqrt(jnp.where(degrees < 1, 1, degrees))
        return scaled(adjacency.matrix(), scale, scale)

    def network(
        self, params: Params, prepared: Any, operator: Any, dropout_key: PRNGKeyArray | None
    ) -> Logits:
        first, second = (None, None) if dropout_key is None else jax.random.split(dropout_key)
        scores = dropout(
            second, linear(params["second"], dropout(first, prepared, self.dropout)), self.dropout
        )

        def horner(total: Array, coefficient: Array) -> tuple[Array, None]:
            return coefficient * scores + operator @ (operator @ total), None

        return jax.lax.scan(horner, params["filter"][-1] * scores, params["filter"][:-1], reverse=True)[0]
