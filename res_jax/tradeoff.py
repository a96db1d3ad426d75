"""Chooses the noise for a budget of edits on validation data, and compares it with having no edges."""

import numpy as np
from jaxtyping import PRNGKeyArray

from res_jax import bounds
from res_jax.certificates import Voter, check_certifiable
from res_jax.smoothing import Smoothed
from robustgraph import progress
from robustgraph.certifier import Edits, Tradeoff
from robustgraph.errors import InputError
from robustgraph.graphs.graph import Graph, Labelled
from robustgraph.metrics.certified import certified_metric, share
from robustgraph.metrics.decisions import metric_of
from robustgraph.models.layers import Params

_BETAS = (0.1, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999, 0.9999, 0.99999)
_TRIED = 6
_SAMPLES = 100


def usable_betas(edits: Edits, samples: int, alpha: float) -> list[float]:
    """Returns the lowest few β at which a unanimous vote would certify `edits`."""
    best = bounds.margin(samples, 0, samples, alpha)
    if not (usable := [beta for beta in _BETAS if bounds.survives(best, beta, *edits)]):
        raise InputError(
            f"No β can certify so many edits with {samples:,} samples. Take more, or fewer edits."
        )
    return usable[:_TRIED]


def choose_beta(
    key: PRNGKeyArray,
    method: Smoothed,
    params: Params,
    graph: Graph,
    validation: Labelled,
    edits: Edits,
    samples: int = 200,
    alpha: float = 0.001,
) -> Tradeoff:
    """Tries one trained model under several β. Certify with another key: these votes have been looked at.

    Each β gets at most 100 samples, whose shares stand in for those of `samples`.
    """
    check_certifiable(method, samples, alpha, edits=edits)
    return compare_betas(key, Voter.of_method(method, params, graph), validation, edits, samples, alpha)


def compare_betas(
    key: PRNGKeyArray, voter: Voter, validation: Labelled, edits: Edits, samples: int, alpha: float
) -> Tradeoff:
    """Does the work of `choose_beta` for any model that can vote."""
    if not len(validation):
        raise InputError("Choosing β needs validation nodes. Mark some labelled nodes as val, or give β.")
    nodes, classes, drawn = (
        np.asarray(validation.nodes),
        np.asarray(validation.classes),
        min(samples, _SAMPLES),
    )
    validation, certified = metric_of(validation).for_selection().on(validation), {}
    for beta in progress.track(usable_betas(edits, samples, alpha), "choosing β"):
        votes = voter.votes(key, beta, drawn, 0)[nodes]
        runner_up, top = np.sort(votes, axis=1)[:, -2:].T * samples // drawn
        holds = bounds.survives(bounds.margin(top, runner_up, samples, alpha), beta, *edits)
        certified[beta] = share(validation, holds & (votes.argmax(axis=1) == classes))
    return Tradeoff(
        certified, share(validation, voter.no_edges[nodes] == classes), certified_metric(validation).name
    )
