"""FLIP, the RES paper's ablation: the noise toggles every pair of nodes instead of dropping edges."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from res_jax.encoder import Noise, probe_memory
from res_jax.encoders.grace import Grace
from res_jax.smoothing import median_logits
from robustgraph.graphs.graph import Edges, Graph, Labels
from robustgraph.graphs.sparse import dense
from robustgraph.keys import fresh_key
from robustgraph.models.layers import Params
from robustgraph.models.method import Logits, Method, Traits, Votes, Wrapper, compiled
from robustgraph.precision import precise
from robustgraph.settings import option
from robustgraph.sizes import Sizes


class _FullAdjacency(NamedTuple):
    """As much of `Edges` as a GCN reads."""

    entries: Float[Array, "nodes nodes"]
    directed: bool = False
    weighted: bool = False

    def matrix(self, self_weight: float = 0.0) -> Array:
        return self.entries + self_weight * jnp.eye(len(self.entries))


@dataclasses.dataclass(frozen=True)
class Flip(Wrapper):
    """RES with each pair toggled with probability `beta`. Samples are dense, and it has no certificate."""

    base: Grace = Grace()
    beta: float = option(0.1, at_least=0, at_most=1)
    samples: int = option(50, at_least=1)
    probe_samples: int = option(20, at_least=1)
    soft: bool = False
    """Average the class probabilities instead of counting votes. That is the relaxed form."""

    @property
    def traits(self) -> Traits:
        return self.base.traits._replace(
            local=False,
            random=True,
            tallies=False,
            trains_with_noise=True,
            hops=None,  # its noise joins any two nodes
            takes_direction=False,
            takes_weights=False,
        )

    def seconds(self, sizes: Sizes) -> float:
        return self.base.seconds(sizes) + self.base.epochs * 4e-8 * sizes.nodes**2

    def forward_seconds(self, sizes: Sizes) -> float:
        return self.samples * (self.base.forward_seconds(sizes) + 2e-8 * sizes.nodes**2)

    def memory(self, sizes: Sizes) -> int:
        votes = 4 * self.samples * sizes.nodes * sizes.classes
        return self.base.memory(sizes) + 44 * sizes.nodes**2 + votes + probe_memory(sizes, self.probe_samples)

    def relaxed(self) -> Method:
        return dataclasses.replace(self, base=self.base.relaxed(), soft=True, samples=min(self.samples, 8))

    def averaged(self, samples: int) -> Method:
        return dataclasses.replace(self, soft=True, samples=samples)

    def toggled(self, key: PRNGKeyArray, adjacency: Edges) -> Any:
        entries = dense(adjacency.matrix())
        coins = jnp.triu(jax.random.bernoulli(key, self.beta, entries.shape), 1)
        return _FullAdjacency(jnp.where(coins | coins.T, 1 - entries, entries))

    @compiled
    def fit(self, key: PRNGKeyArray, graph: Graph, labels: Labels) -> tuple[Params, Any]:
        noise = Noise(first_view=self.toggled, test=self.toggled, probe_samples=self.probe_samples)
        return self.base.fit_with_noise(key, graph, labels, noise)

    def forward(self, params: Params, prepared: Any, adjacency: Edges, key: PRNGKeyArray | None) -> Logits:
        total = self._total(params, prepared, adjacency, fresh_key() if key is None else key)
        return jnp.log((total + 0.5) / self.samples)

    def typical_logits(self, key: PRNGKeyArray, params: Params, graph: Graph, nodes: Array) -> Logits:
        prepared = self.prepare(params, graph.inputs)

        def sample(key: PRNGKeyArray) -> Logits:
            return self.base.forward(params, prepared, self.toggled(key, graph.adjacency), None)[nodes]

        return median_logits(sample, key, self.samples)

    def votes(self, key: PRNGKeyArray, params: Params, graph: Graph, samples: int) -> Votes:
        counting = dataclasses.replace(self, soft=False, samples=samples)
        return np.asarray(counting._total_on(params, graph, key), np.int64)

    @compiled
    @precise
    def _total_on(self, params: Params, graph: Graph, key: PRNGKeyArray) -> Logits:
        return self._total(params, self.prepare(params, graph.inputs), graph.adjacency, key)

    def _total(self, params: Params, prepared: Any, adjacency: Edges, key: PRNGKeyArray) -> Logits:
        @jax.checkpoint
        def vote(key: PRNGKeyArray) -> Logits:
            logits = self.base.forward(params, prepared, self.toggled(key, adjacency), None)
            if self.soft:
                return jax.nn.softmax(logits)
            return jax.nn.one_hot(logits.argmax(axis=1), logits.shape[1])

        return jax.lax.map(vote, jax.random.split(key, self.samples)).sum(axis=0)
