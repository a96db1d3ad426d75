"""Certifies a trained model's smoothed predictions against edits at test time."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from res_jax import bounds
from res_jax.smoothing import Smoothed
from res_jax.voting import count_votes
from robustgraph.errors import InputError
from robustgraph.graph import Graph, Labelled
from robustgraph.layers import Params
from robustgraph.method import Method
from robustgraph.settings import check_number

MAX_SAMPLES = 10**9


class Certificates(NamedTuple):
    """One entry a node, in NumPy arrays. Each certificate is wrong with probability at most `alpha`."""

    prediction: np.ndarray
    votes_top: np.ndarray
    votes_runner_up: np.ndarray
    insertion_radius: np.ndarray
    """The prediction survives this many edits of any kind, anywhere in the graph. -1 abstains."""
    deletion_radius: np.ndarray
    no_edge_prediction: np.ndarray
    """The control: the same model's class with no edges at all, which no edit can change."""
    samples: int
    beta: float
    alpha: float

    def accuracy(self, test: Labelled, radius: int, deletions: bool = False) -> float:
        """Returns the share of `test` that is both correct and certified at `radius`."""
        nodes = np.asarray(test.nodes)
        reach = (self.deletion_radius if deletions else self.insertion_radius)[nodes]
        return float(np.mean((self.prediction[nodes] == np.asarray(test.classes)) & (reach >= radius)))


def check_certifiable(method: Method | None, samples: int, alpha: float) -> None:
    """Raises if `certify` would refuse, so that a caller can ask before it trains."""
    check_number("samples", samples, whole=True, at_least=1, at_most=MAX_SAMPLES)
    check_number("alpha", alpha, above=0, below=1)
    if method is not None and method.traits.stores_graph:
        raise InputError(
            f"{type(method).__name__} keeps the training graph in its parameters, outside the noise, so a "
            "certificate for it would say nothing about edits."
        )


def certify(
    key: PRNGKeyArray,
    method: Smoothed,
    params: Params,
    graph: Graph,
    samples: int = 200,
    alpha: float = 0.001,
    selection_samples: int = 100,
    batch_size: int | None = None,
) -> Certificates:
    """Chooses each node's class on one set of noisy graphs, and bounds its lead on a fresh set.

    A certificate is about the smoothed classifier with these parameters. It covers edges inserted or deleted
    after training, but neither poisoning nor changed features. Running it again until a node passes voids it.
    Not for use in `jit`.
    """
    if not isinstance(method, Smoothed):
        raise InputError("Only a smoothed method can be certified. Wrap it: Smoothed(method, beta=0.9).")
    check_certifiable(method, samples, alpha)
    check_number("selection_samples", selection_samples, whole=True, at_least=1)
    if not np.isin(np.asarray(graph.adjacency.weights), (0, 1)).all():
        raise InputError("Certificates count whole edges, so every edge weight must be 0 or 1.")

    selection_key, count_key = jax.random.split(key)
    base, beta = method.base, method.beta
    chosen = count_votes(base, params, graph, selection_key, beta, selection_samples, batch_size).argmax(
        axis=1
    )
    votes = count_votes(base, params, graph, count_key, beta, samples, batch_size)
    is_chosen = np.arange(votes.shape[1]) == chosen[:, None]
    top, runner_up = votes[is_chosen], np.where(is_chosen, 0, votes).max(axis=1)
    lower, upper = bounds.confidence_bounds(top, runner_up, samples, alpha)
    no_edges = np.asarray(base.apply(params, graph.without_edges())).argmax(axis=1)
    return Certificates(
        chosen, top, runner_up, *bounds.radii(lower - upper, beta), no_edges, samples, beta, alpha
    )
