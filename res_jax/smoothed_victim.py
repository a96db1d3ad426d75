"""Smoothing for a victim that is no `Method`, such as a PyTorch module: a loop that really drops the edges.

It tosses the very coins of `res_jax.voting`, so one model gets the same votes in JAX and outside it.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any, Self

import jax
import numpy as np
import scipy.special
from jaxtyping import PRNGKeyArray

from robustgraph import progress
from robustgraph.graphs.coins import survivors
from robustgraph.graphs.graph import Graph
from robustgraph.models.abstention import majority
from robustgraph.models.method import Votes
from robustgraph.settings import check_number
from robustgraph.sizes import Sizes
from robustgraph.threats.victim import Abilities, ScoreLoss, Victim

_WORTH_A_BAR = 100


@jax.jit(static_argnames="beta")
def _sample(key: PRNGKeyArray, number: int, adjacency: Any, beta: float) -> tuple[jax.Array, PRNGKeyArray]:
    """Returns which edges survive, and a key of its own for a model that is random itself."""
    own = jax.random.fold_in(key, number)
    return survivors(own, adjacency, beta), jax.random.fold_in(own, 2**30)


@dataclasses.dataclass(frozen=True, eq=False)
class SmoothedVictim(Victim):
    """The majority vote of `base` over graphs that lose each edge with probability `beta`.

    Its fields and its scores are those of `Smoothed`.
    """

    base: Victim
    beta: float = 0.9
    samples: int = 50
    relaxed_samples: int = 8

    def __post_init__(self) -> None:
        check_number("beta", self.beta, at_least=0, at_most=1)

    @property
    def name(self) -> str:
        return self.base.name

    @property
    def abilities(self) -> Abilities:
        base = self.base.abilities
        most = base.most_queries and base.most_queries // (2 * self.samples)  # half is left for certificates
        return base._replace(on_host=True, random=True, smoothed=True, most_queries=most)

    def with_beta(self, beta: float) -> Self:
        return dataclasses.replace(self, beta=beta)

    def unsmoothed(self) -> Victim:
        return self.base

    def rationed(self, runs: int) -> Self:
        return dataclasses.replace(self, base=self.base.rationed(runs))

    def prepared(self, graph: Graph) -> Self:
        return dataclasses.replace(self, base=self.base.prepared(graph))

    def refit(self, key: PRNGKeyArray, graph: Graph) -> Self:
        return dataclasses.replace(self, base=self.base.refit(key, graph))

    def seconds(self, sizes: Sizes) -> float:
        return self.samples * self.base.seconds(sizes)

    def votes(self, graph: Graph, key: PRNGKeyArray, samples: int, first: int = 0) -> Votes:
        """Counts each class's wins over `samples` noisy graphs, numbered from `first`."""
        total: Any = 0
        for logits in self._noisy_scores(graph, key, range(first, first + samples)):
            total += logits.argmax(axis=1)[:, None] == np.arange(logits.shape[1])
        return total

    def scores(self, graph: Graph, key: PRNGKeyArray) -> Any:
        return np.log((self.votes(graph, key, self.samples) + 0.5) / self.samples, dtype=np.float32)

    def predict(self, graph: Graph, key: PRNGKeyArray, samples: int, alpha: float) -> np.ndarray:
        return majority(self.votes(graph, key, samples), alpha)

    def log_probabilities(self, graph: Graph, key: PRNGKeyArray, samples: int) -> np.ndarray:
        total: Any = -np.inf
        for logits in self._noisy_scores(graph, key, range(samples)):
            total = np.logaddexp(total, scipy.special.log_softmax(logits, axis=1))
        return (total - np.log(samples)).astype(np.float32)

    def gradient(self, graph: Graph, key: PRNGKeyArray, loss: ScoreLoss) -> tuple[Any, Any]:
        """Returns the mean over a few noisy graphs. Each lists only the pairs that survive."""
        adjacency = graph.adjacency
        pairs, weights = np.asarray(adjacency.pairs), np.asarray(adjacency.weights)
        value, slopes = 0.0, np.zeros(len(pairs), np.float32)
        for number in range(self.relaxed_samples):
            kept, own_key = _sample(key, number, adjacency, self.beta)
            kept = np.asarray(kept)
            left: Any = pairs * kept[:, None], weights * kept  # a dropped pair becomes padding
            noisy = adjacency.with_pairs(*left, kinds=adjacency.kinds and adjacency.kinds.of_edge)
            found = self.base.gradient(graph.replace(adjacency=noisy), own_key, loss)
            value, slopes = value + found[0], slopes + np.asarray(found[1]) * kept
        return value / self.relaxed_samples, slopes / self.relaxed_samples

    def _noisy_scores(self, graph: Graph, key: PRNGKeyArray, numbers: range) -> Iterator[np.ndarray]:
        weights = np.asarray(graph.adjacency.weights)
        for number in progress.track(numbers, "voting") if len(numbers) >= _WORTH_A_BAR else numbers:
            kept, own_key = _sample(key, number, graph.adjacency, self.beta)
            yield np.asarray(self.base.scores(graph.with_weights(weights * kept), own_key))
