"""EvenNet: a polynomial filter that hears only the neighbours an even number of hops away."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from robustgraph.graphs.graph import Edges, Graph
from robustgraph.graphs.sparse import Matrix, scaled
from robustgraph.models.gprgnn import GPRGNN
from robustgraph.models.layers import Params
from robustgraph.models.method import Logits, Traits
from robustgraph.settings import option


@dataclasses.dataclass(frozen=True)
class EvenNet(GPRGNN):
    """logits = Σ_k w_k P^2k MLP(X), with P = D^-1/2 A D^-1/2 and learnt w (Lei et al., NeurIPS 2022).

    P has no self-loops, which would let the odd hops back in. A directed graph is made undirected.
    """

    epoch_seconds = 0.005

    epochs: int = option(200, at_least=0)
    keep: str = option("loss", choices=("either", "accuracy", "loss", "last"))
    patience: int = option(30, at_least=0)
    hops: int = option(10, at_least=0)
    """K, which gives K // 2 + 1 terms."""
    alpha: float = option(0.9, at_least=0, at_most=1)
    """The coefficients start at α (1 - α)^2k."""

    @property
    def traits(self) -> Traits:
        return Traits(local=True, uses_edges=self.hops > 1, hops=self.hops // 2 * 2)

    def init(self, key: PRNGKeyArray, graph: Graph, num_classes: int) -> Params:
        even = self.alpha * (1 - self.alpha) ** jnp.arange(0, self.hops + 1, 2)
        return super().init(key, graph, num_classes) | {"filter": even}

    def operator(self, adjacency: Edges) -> Matrix:
        adjacency = adjacency.undirected()
        # The floor changes nothing for edges of weight 1, and keeps the gradient finite at an isolated node.
        degrees = adjacency.degrees()
        scale = jax.lax.rsqrt(jnp.where(degrees < 1, 1, degrees))
        return scaled(adjacency.matrix(), scale, scale)

    def spread(self, operator: Any, scores: Logits) -> Logits:
        return operator @ (operator @ scores)
