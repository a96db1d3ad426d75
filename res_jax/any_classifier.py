"""Votes and certificates for any function from edges to logits, under the caller's `jit` and `vmap`.

The coins and the rule are those of `certify`, which is faster for a `Method` and also tests the model.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from res_jax import bounds
from robustgraph.certifier import UNBOUNDED
from robustgraph.errors import InputError
from robustgraph.graphs.coins import survivors
from robustgraph.graphs.graph import Edges
from robustgraph.models.abstention import ABSTAIN
from robustgraph.models.method import Logits, check_sampling
from robustgraph.precision import precise
from robustgraph.settings import check_number

_ONE = 2**30
"""Probabilities are counted in units of 1 / _ONE, since a device may lack float64."""
_LARGEST_RADIUS = 2**20
_MOST_SAMPLES = 10**7


class CertifiedRadii(NamedTuple):
    """One entry a node. Each is wrong with probability at most `alpha`."""

    prediction: Int[Array, "nodes"]
    insertion_radius: Int[Array, "nodes"]
    """The prediction survives this many edits of any kind, anywhere in the graph. -1 abstains."""
    deletion_radius: Int[Array, "nodes"]


def vote_counts(
    key: PRNGKeyArray, classify: Callable[[Edges], Logits], edges: Edges, beta: float, samples: int
) -> Int[Array, "nodes classes"]:
    """Counts each class's wins over `samples` graphs that lose each edge with probability `beta`.

    A dropped edge loses its ends and its kind too, so even a model that ignores weights cannot see it.
    `classify` must know the graph from its argument alone, and draw no noise of its own.
    """
    check_number("beta", beta, at_least=0, at_most=1)
    check_sampling(samples)

    def logits(sample: Array) -> Logits:
        kept = survivors(jax.random.fold_in(key, sample), edges, beta) & (edges.weights != 0)
        pairs, kinds = jnp.where(kept[:, None], edges.pairs, 0), edges.kinds and edges.kinds.of_edge * kept
        noisy = edges.with_pairs(pairs, jnp.where(kept, edges.weights, 0), kinds=kinds)
        return precise(classify)(noisy)

    shape = getattr(jax.eval_shape(logits, 0), "shape", ())
    if len(shape) != 2 or shape[1] < 2:
        raise InputError(f"`classify` must return logits of the shape (nodes, classes); got {shape}.")

    def add(sample: Array, votes: Array) -> Array:
        return votes + jax.nn.one_hot(logits(sample).argmax(axis=1), shape[1], dtype=jnp.int32)

    return jax.lax.fori_loop(0, samples, add, jnp.zeros(shape, jnp.int32))


def radii_from_counts(
    prediction: Int[Array, "nodes"],
    counts: Int[Array, "nodes classes"],
    beta: float,
    samples: int,
    alpha: float = 0.001,
) -> CertifiedRadii:
    """Turns votes into radii by the tight rule. A node whose counts do not add up to `samples` abstains.

    `prediction` must have been chosen without these counts, as by an earlier vote under another key. The
    bounds are tabulated on the host in float64, and rounded against the certificate.
    """
    check_number("beta", beta, at_least=0, at_most=1)
    check_number("samples", samples, whole=True, at_least=1, at_most=_MOST_SAMPLES)
    check_sampling(samples, alpha)
    prediction, counts = jnp.asarray(prediction), jnp.asarray(counts)
    if not jnp.issubdtype(counts.dtype, jnp.integer) or counts.shape[:-1] != prediction.shape:
        raise InputError(
            f"`counts` must be whole numbers, one row for each `prediction`; got {counts.dtype} of the shape "
            f"{counts.shape} beside {prediction.shape}."
        )
    is_chosen = jax.nn.one_hot(prediction, counts.shape[-1], dtype=bool)
    top, runner_up = (jnp.where(mask, counts, 0).max(axis=-1) for mask in (is_chosen, ~is_chosen))
    lower, upper = map(jnp.asarray, _bound_tables(samples, alpha))
    margin = lower[top] - jnp.minimum(_ONE - lower[top], upper[runner_up])
    margin = jnp.where((counts.sum(axis=-1) == samples) & (counts >= 0).all(axis=-1), margin, 0)
    if beta in (0, 1):
        radius = jnp.where(margin > 0, UNBOUNDED if beta else 0, ABSTAIN)
        return CertifiedRadii(prediction, radius, radius)
    return CertifiedRadii(prediction, *(jnp.searchsorted(x, margin) - 1 for x in _thresholds(beta)))


def certify_function(
    key: PRNGKeyArray,
    classify: Callable[[Edges], Logits],
    edges: Edges,
    beta: float = 0.9,
    samples: int = 200,
    alpha: float = 0.001,
    selection_samples: int = 100,
) -> CertifiedRadii:
    """Chooses each node's class by one `vote_counts`, and gives it `radii_from_counts` of a fresh one.

    The certificate is about the majority vote of `classify`, not about `classify` itself. Taking the best of
    several keys voids it.
    """
    selection_key, count_key = jax.random.split(key)
    prediction = vote_counts(selection_key, classify, edges, beta, selection_samples).argmax(axis=1)
    counts = vote_counts(count_key, classify, edges, beta, samples)
    return radii_from_counts(prediction, counts, beta, samples, alpha)


@functools.lru_cache(maxsize=8)
def _bound_tables(samples: int, alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns the lower bound for each count of the top class, and the upper for each of the runner-up."""
    counts = np.arange(samples + 1)
    lower = np.floor(bounds.confidence_bounds(counts, 0, samples, alpha)[0] * _ONE).astype(np.int32)
    return lower, _ONE - lower[::-1]  # the beta distribution is symmetric


def _thresholds(beta: float) -> list[np.ndarray]:
    """Returns the margin to exceed for each radius from 0 on, for insertions and for deletions."""
    rate = -math.log(beta)
    insertions, deletions = (
        np.arange(min(math.ceil(math.log(reach) / rate), _LARGEST_RADIUS + 1)) for reach in (2, _ONE)
    )
    margins = np.expm1(rate * insertions), -np.expm1(-rate * deletions)
    return [np.ceil(margin * _ONE).astype(np.int32) for margin in margins]
