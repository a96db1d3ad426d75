"""FLIP, the RES paper's ablation: the noise toggles every pair of nodes instead of dropping edges."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from res_jax.encoder import Noise, probe_memory
from res_jax.encoders.grace import Grace
from robustgraph.graph import Edges, Graph, Labels
from robustgraph.layers import Params
from robustgraph.method import Logits, Method, Traits, compiled
from robustgraph.settings import option
from robustgraph.sizes import Sizes
from robustgraph.sparse import dense


class _FullAdjacency(NamedTuple):
    """As much of `Edges` as a GCN reads."""

    entries: Float[Array, "nodes nodes"]

    def matrix(self, self_weight: float = 0.0) -> Array:
        return self.entries + self_weight * jnp.eye(len(self.entries))


@dataclasses.dataclass(frozen=True)
class Flip(Method):
    """RES with each pair toggled with probability `beta`. Samples are dense, and it has no certificate."""

    base: Grace = Grace()
    beta: float = option(0.1, at_least=0, at_most=1)
    samples: int = option(50, at_least=1)
    probe_samples: int = option(20, at_least=1)
    soft: bool = False
    """Average the class probabilities instead of counting votes. That is the relaxed form."""

    @property
    def traits(self) -> Traits:
        return Traits(random=True, slow=True)

    def seconds(self, sizes: Sizes) -> float:
        return self.base.seconds(sizes) + self.base.epochs * 4e-8 * sizes.nodes**2

    def memory(self, sizes: Sizes) -> int:
        votes = 4 * self.samples * sizes.nodes * sizes.classes
        return 44 * sizes.nodes**2 + votes + probe_memory(sizes, self.probe_samples)

    def relaxed(self) -> Method:
        return dataclasses.replace(self, soft=True, samples=min(self.samples, 8))

    def toggled(self, key: PRNGKeyArray, adjacency: Edges) -> Any:
        entries = dense(adjacency.matrix())
        coins = jnp.triu(jax.random.bernoulli(key, self.beta, entries.shape), 1)
        return _FullAdjacency(jnp.where(coins | coins.T, 1 - entries, entries))

    @compiled
    def fit(self, key: PRNGKeyArray, graph: Graph, labels: Labels) -> tuple[Params, Any]:
        noise = Noise(first_view=self.toggled, test=self.toggled, probe_samples=self.probe_samples)
        return self.base.fit_with_noise(key, graph, labels, noise)

    def prepare(self, params: Params, features: Any) -> Any:
        return self.base.prepare(params, features)

    def forward(self, params: Params, prepared: Any, adjacency: Edges, key: PRNGKeyArray | None) -> Logits:
        @jax.checkpoint
        def vote(key: PRNGKeyArray) -> Logits:
            logits = self.base.forward(params, prepared, self.toggled(key, adjacency), None)
            return (
                jax.nn.softmax(logits)
                if self.soft
                else jax.nn.one_hot(logits.argmax(axis=1), logits.shape[1])
            )

        votes = jax.lax.map(vote, jax.random.split(jax.random.key(0) if key is None else key, self.samples))
        return jnp.log((votes.sum(axis=0) + 0.5) / self.samples)
