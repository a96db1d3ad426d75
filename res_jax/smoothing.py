"""Smoothing as a wrapper around any method, and RES, which also trains under the noise."""

import dataclasses
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from res_jax.encoder import Encoder, Noise, probe_memory, untouched
from res_jax.sampling import Buffers, share, surviving_edges
from res_jax.voting import default_batch_size, tally
from robustgraph.coins import drop_edges, survivors
from robustgraph.errors import InputError
from robustgraph.graph import Edges, Graph, Labels
from robustgraph.layers import Params
from robustgraph.method import Logits, Method, Traits, compiled
from robustgraph.settings import option
from robustgraph.sizes import Sizes


@dataclasses.dataclass(frozen=True)
class Smoothed(Method):
    """The majority vote of `base` over graphs that lose each edge with probability `beta`.

    `fit` trains `base` as usual, and the parameters are its own. The logits are the logarithms of the vote
    shares, plus half a vote to keep them finite. Without a key the samples are those of key 0.
    """

    base: Method
    beta: float = option(0.9, at_least=0, at_most=1)
    samples: int = option(50, at_least=1)
    relaxed_samples: int = option(8, at_least=1)
    """How many noisy graphs the relaxed form averages over, at each of an attacker's steps."""
    soft: bool = False
    """Average the class probabilities instead of counting votes. That is the relaxed form."""

    @property
    def traits(self) -> Traits:
        # Not local: the coins depend on the nodes' numbers.
        return self.base.traits._replace(local=False, random=True)

    @property
    def noise(self) -> Noise:
        return Noise(test=partial(drop_edges, beta=self.beta))

    def seconds(self, sizes: Sizes) -> float:
        return self.base.seconds(sizes)

    def memory(self, sizes: Sizes) -> int:
        return self.base.memory(sizes)

    def relaxed(self) -> Method:
        return dataclasses.replace(self, base=self.base.relaxed(), soft=True)

    def fit(self, key: PRNGKeyArray, graph: Graph, labels: Labels) -> tuple[Params, Any]:
        return self.base.fit(key, graph, labels)

    def prepare(self, params: Params, features: Any) -> Any:
        return self.base.prepare(params, features)

    def forward(self, params: Params, prepared: Any, adjacency: Edges, key: PRNGKeyArray | None) -> Logits:
        key = jax.random.key(0) if key is None else key
        buffers = Buffers.for_shapes(adjacency, self.beta)
        if self.soft:
            return self._expectation(params, prepared, adjacency, key, buffers.edges)
        numbers, batch_size = jnp.arange(self.samples), default_batch_size(buffers)
        shared = share(self.base, params, prepared, adjacency)
        votes, _ = tally(self.base, params, shared, adjacency, key, numbers, self.beta, buffers, batch_size)
        return jnp.log((votes + 0.5) / self.samples)

    def _expectation(
        self, params: Params, prepared: Any, adjacency: Edges, key: PRNGKeyArray, room: int
    ) -> Logits:
        @jax.checkpoint
        def log_probabilities(number: Array) -> Logits:
            # Edges of weight 0 are kept too: they are the attacker's candidates, and need their gradient.
            kept = survivors(jax.random.fold_in(key, number), adjacency.pairs, self.beta)
            return jax.nn.log_softmax(
                self.base.forward(params, prepared, surviving_edges(adjacency, kept, room), None)
            )

        sampled = jax.lax.map(log_probabilities, jnp.arange(self.relaxed_samples))
        return jax.nn.logsumexp(sampled, axis=0) - jnp.log(self.relaxed_samples)


@dataclasses.dataclass(frozen=True)
class RES(Smoothed):
    """Randomized Edgedrop Smoothing of an encoder (Lin et al., NeurIPS 2023).

    In training, the encoder's first view also loses each edge with probability `beta`. The probe is fitted
    once, on the embeddings of `probe_samples` noisy graphs, and then frozen. The authors' code refits it
    inside every sample, which lets edits at test time reach the classifier's training.
    """

    probe_samples: int = option(20, at_least=1)
    """Fewer are drawn where the training nodes alone give the probe 20,000 rows."""
    noisy_views: int = option(1, at_least=0, at_most=2)
    """How many of the two training views lose edges. Any but 1 is an ablation."""
    training_beta: float = option(-1.0, at_least=-1, at_most=1)
    """Their chance of losing each. A negative value stands for `beta`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.base, Encoder):
            raise InputError("RES trains a contrastive encoder. Wrap any other method in Smoothed.")

    @property
    def noise(self) -> Noise:
        drop = partial(drop_edges, beta=self.beta if self.training_beta < 0 else self.training_beta)
        first, second = (drop if view < self.noisy_views else untouched for view in range(2))
        return Noise(first, second, super().noise.test, self.probe_samples)

    def memory(self, sizes: Sizes) -> int:
        return super().memory(sizes) + probe_memory(sizes, self.probe_samples)

    @compiled
    def fit(self, key: PRNGKeyArray, graph: Graph, labels: Labels) -> tuple[Params, Any]:
        assert isinstance(self.base, Encoder)
        return self.base.fit_with_noise(key, graph, labels, self.noise)
