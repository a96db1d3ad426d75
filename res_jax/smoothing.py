"""Smoothing as a wrapper around any method, and RES, which also trains under the noise."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from res_jax.encoder import Noise, Probed, probe_memory, untouched
from res_jax.sampling import Buffers, base_logits, share, surviving_edges
from res_jax.voting import count_votes, default_batch_size, tally
from robustgraph.errors import InputError
from robustgraph.graphs.coins import drop_edges, survivors
from robustgraph.graphs.graph import Edges, Graph, Labels
from robustgraph.keys import fresh_key
from robustgraph.models.graph_classifier import GraphClassifier
from robustgraph.models.layers import Params
from robustgraph.models.method import Logits, Method, Traits, Votes, Wrapper, compiled
from robustgraph.precision import precise
from robustgraph.settings import option
from robustgraph.sizes import Sizes


@dataclasses.dataclass(frozen=True)
class Smoothed(Wrapper):
    """The majority vote of `base` over graphs that lose each edge with probability `beta`.

    `fit` trains `base` as usual, and the parameters are its own. The logits are the logarithms of the vote
    shares, plus half a vote to keep them finite. They never abstain, so deploy the model with `predict`.
    """

    beta: float = option(0.9, at_least=0, at_most=1)
    samples: int = option(50, at_least=1)
    relaxed_samples: int = option(8, at_least=1)
    """How many noisy graphs the relaxed form averages over, at each of an attacker's steps."""
    soft: bool = False
    """Average the class probabilities instead of counting votes. That is the relaxed form."""

    @property
    def traits(self) -> Traits:
        # Not local: the coins depend on the nodes' numbers.
        return self.base.traits._replace(local=False, random=True, smoothed=True, tallies=False)

    @property
    def noise(self) -> Noise:
        return Noise(test=partial(drop_edges, beta=self.beta))

    def forward_seconds(self, sizes: Sizes) -> float:
        return 0.4 * self.samples * self.base.forward_seconds(sizes)

    def relaxed(self) -> Method:
        return dataclasses.replace(self, base=self.base.relaxed(), soft=True)

    def averaged(self, samples: int) -> Method:
        return dataclasses.replace(self, soft=True, relaxed_samples=samples)

    def with_beta(self, beta: float) -> Self:
        return dataclasses.replace(self, beta=beta)

    def votes(self, key: PRNGKeyArray, params: Params, graph: Graph, samples: int) -> Votes:
        return count_votes(self.base, params, graph, key, self.beta, samples)

    @precise
    def prepare(self, params: Params, features: Any) -> Any:
        return self.base.prepared(params, features)

    def typical_logits(self, key: PRNGKeyArray, params: Params, graph: Graph, nodes: Array) -> Logits:
        prepared = self.prepare(params, graph.inputs)

        def sample(key: PRNGKeyArray) -> Logits:
            return base_logits(self.base, params, prepared, drop_edges(key, graph.adjacency, self.beta))[
                nodes
            ]

        return median_logits(sample, key, self.samples)

    def forward(self, params: Params, prepared: Any, adjacency: Edges, key: PRNGKeyArray | None) -> Logits:
        key = fresh_key() if key is None else key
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
            kept = survivors(jax.random.fold_in(key, number), adjacency, self.beta)
            noisy = surviving_edges(adjacency, kept, room)
            return jax.nn.log_softmax(base_logits(self.base, params, prepared, noisy))

        return log_mean(log_probabilities, self.relaxed_samples)


def log_mean(log_probabilities: Callable[[Array], Logits], samples: int) -> Logits:
    """Returns the logarithm of the mean probability over the numbered samples, one in memory at a time."""
    one = jax.eval_shape(log_probabilities, jnp.int32(0))
    nothing = jnp.full(one.shape, -jnp.inf, jnp.promote_types(one.dtype, jnp.float32))
    total = jax.lax.fori_loop(
        0, samples, lambda number, total: jnp.logaddexp(total, log_probabilities(number)), nothing
    )
    return total - jnp.log(samples)


def median_logits(sample: Callable[[PRNGKeyArray], Logits], key: PRNGKeyArray, samples: int) -> Logits:
    """With two classes, a bias turns the majority of the samples just when it turns their median."""
    logits = jax.lax.map(sample, jax.random.split(key, samples | 1))
    return jnp.median(jax.nn.log_softmax(logits), axis=0)


def as_smoothed(method: Method, beta: float | None = None) -> Smoothed:
    """Wraps a method in `Smoothed` unless it is one, and sets `beta` if that is given."""
    smoothed = method if isinstance(method, Smoothed) else Smoothed(method)
    return smoothed if beta is None else smoothed.with_beta(beta)


@dataclasses.dataclass(frozen=True)
class RES(Smoothed):
    """Randomized Edgedrop Smoothing of an encoder (Lin et al., NeurIPS 2023).

    In training, the encoder's first view also loses each edge with probability `beta`. The probe is fitted
    once, on the embeddings of `probe_samples` noisy graphs, and then frozen. The authors' code refits it
    inside every sample, which lets edits at test time reach the classifier's training.

    A supervised classifier of whole graphs has no views and no probe, so all its batches lose edges. That
    form is ours, and not the paper's.
    """

    probe_samples: int = option(20, at_least=1)
    """Fewer are drawn where the training nodes alone give the probe 20,000 rows."""
    noisy_views: int = option(1, at_least=0, at_most=2)
    """How many of the two training views lose edges. Any but 1 is an ablation."""
    training_beta: float = option(-1.0, at_least=-1, at_most=1)
    """Their chance of losing each. A negative value stands for `beta`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.base, Probed | GraphClassifier):
            raise InputError(
                "RES trains a contrastive encoder or a GraphClassifier. Wrap any other method in Smoothed."
            )

    @property
    def traits(self) -> Traits:
        return super().traits._replace(trains_with_noise=True)

    @property
    def _training_beta(self) -> float:
        return self.beta if self.training_beta < 0 else self.training_beta

    @property
    def noise(self) -> Noise:
        drop = partial(drop_edges, beta=self._training_beta)
        first, second = (drop if view < self.noisy_views else untouched for view in range(2))
        return Noise(first, second, super().noise.test, self.probe_samples)

    def memory(self, sizes: Sizes) -> int:
        return super().memory(sizes) + probe_memory(sizes, self.probe_samples)

    @compiled
    def fit(self, key: PRNGKeyArray, graph: Graph, labels: Labels) -> tuple[Params, Any]:
        if isinstance(self.base, GraphClassifier):
            return dataclasses.replace(self.base, edge_drop=self._training_beta).fit(key, graph, labels)
        assert isinstance(self.base, Probed)
        return self.base.fit_with_noise(key, graph, labels, self.noise)
