"""RUNG: smooths an MLP's logits over the graph, and lets go of the edges whose ends stay far apart."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from robustgraph.graphs.graph import Edges, Graph
from robustgraph.graphs.sparse import Matrix
from robustgraph.models.layers import Params, dropout, linear, torch_layer
from robustgraph.models.method import Logits, Traits
from robustgraph.models.supervised import Supervised
from robustgraph.settings import option
from robustgraph.sizes import Sizes

_OFFSET = 0.01
_TINY = 1e-12
"""Keeps the slope of a distance finite where two rows are equal."""


@jax.custom_jvp
def _hidden_from_training(x: Array) -> Array:
    """Is `stop_gradient` for the innermost derivative only, so a meta-gradient still passes through it."""
    return x


_hidden_from_training.defjvp(lambda primals, tangents: (primals[0], jnp.zeros_like(tangents[0])))


@dataclasses.dataclass(frozen=True)
class RUNG(Supervised):
    """Robust unbiased aggregation (Hou, Feng, Derr & Liu, NeurIPS 2024).

    F starts as an MLP's logits F0, and d holds the degrees of A + I. Each hop sets
    F_i = (Σ_j W_ij Â_ij F_j + λ F0_i) / (Σ_j W_ij A_ij / d_i + λ), with W_ij = max(0, 1 / 2z - 1 / 2γ).
    As in the authors' code, z = √(|F_i / √d_i - F_j / √d_j| + 0.01), and training takes W for a constant.
    Their attack does so too. Ours get the full gradient.
    """

    epoch_seconds = 0.006

    epochs: int = option(300, at_least=0)
    keep: str = option("loss", choices=("either", "accuracy", "loss", "last"))
    """The authors' script keeps the last epoch at a rate of 0.05, which falls short of their figures."""
    patience: int = option(100, at_least=0)
    hidden: int = option(64, at_least=1)
    dropout: float = option(0.5, at_least=0, below=1)
    hops: int = option(10, at_least=0)
    gamma: float = option(6.0, above=0)
    """An edge is cut where z reaches it."""
    fidelity: float = option(1 / 9, above=0)
    """λ, which holds each node to its own logits."""
    second_root: bool = True
    detached: bool = False
    """Hides W from an attacker's gradient, as the authors' attack does. The model is the same."""

    @property
    def traits(self) -> Traits:
        return Traits(local=True, uses_edges=self.hops > 0, hops=self.hops)

    def forward_seconds(self, sizes: Sizes) -> float:
        return (0.0005 + 0.0003 * self.hops) * sizes.coras

    def memory(self, sizes: Sizes) -> int:
        return 4 * self.hops * (3 * sizes.classes * sizes.nodes + 4 * sizes.edges)

    def init(self, key: PRNGKeyArray, graph: Graph, num_classes: int) -> Params:
        first, second = jax.random.split(key)
        return {
            "first": torch_layer(first, graph.num_features, self.hidden),
            "second": torch_layer(second, self.hidden, num_classes),
        }

    def prepare(self, params: Params, features: Matrix) -> Float[Array, "nodes hidden"]:
        return jax.nn.relu(linear(params["first"], features))

    def network(
        self, params: Params, prepared: Any, operator: Edges, dropout_key: PRNGKeyArray | None
    ) -> Logits:
        start = linear(params["second"], dropout(dropout_key, prepared, self.dropout))
        scale, (sources, targets) = jax.lax.rsqrt(1 + operator.degrees())[:, None], operator.pairs.T

        @jax.checkpoint
        def trust(rows: Logits) -> Float[Array, "edges"]:
            gaps = jnp.sum((rows[sources] - rows[targets]) ** 2, axis=1)
            gaps = jnp.sqrt(gaps + _TINY) if self.second_root else gaps
            return jax.nn.relu(jax.lax.rsqrt(gaps + _OFFSET) - 1 / self.gamma) / 2

        def hop(logits: Logits, unused: None) -> tuple[Logits, None]:
            rows = scale * logits
            if dropout_key is not None:
                factors = _hidden_from_training(trust(rows))
            else:
                factors = trust(jax.lax.stop_gradient(rows) if self.detached else rows)
            heard = operator.times(factors).matrix() @ jnp.concat([rows, jnp.ones_like(scale)], axis=1)
            total = scale**2 * heard[:, -1:] + self.fidelity
            return (scale * heard[:, :-1] + self.fidelity * start) / total, None

        return jax.lax.scan(hop, start, length=self.hops)[0]
