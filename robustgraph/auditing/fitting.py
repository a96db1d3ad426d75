"""Fits and runs a method. Training, prediction, attacks and certificates have separate streams of a seed."""

import contextlib
from collections.abc import Sequence

import jax
import numpy as np

from robustgraph import progress
from robustgraph.adapters import check_edge_weights
from robustgraph.auditing.named import Named
from robustgraph.data.dataset import Dataset
from robustgraph.errors import InputError
from robustgraph.graphs.graph import Graph, Labels
from robustgraph.keys import key_from
from robustgraph.metrics.training import can_validate
from robustgraph.models.layers import Params
from robustgraph.models.method import Method
from robustgraph.models.seeds import fit_seeds
from robustgraph.notes import Note
from robustgraph.settings import is_built_in
from robustgraph.threats.victim import Victim

_LARGE = 100_000
"""From this many edges on, any fit is long enough to report its epochs."""
_LARGE_FOR_AN_ACCELERATOR = 5_000_000
"""There each report stalls the device, which on a smaller graph costs more than the epoch."""
_RANKING_SAMPLES = 50
_PREDICTION, _ATTACK, _CERTIFICATE, _CHOICE = 1, 2, 3, 4


class DivergedError(InputError):
    def __init__(self) -> None:
        super().__init__("Training diverged. Lower the learning rate, or scale the features down.")


def attack_key(seed: int) -> jax.Array:
    """An attack's own draws repeat neither the noise on which a victim is scored, nor its training."""
    return _stream(seed, _ATTACK)


def prediction_key(seed: int) -> jax.Array:
    return _stream(seed, _PREDICTION)


def certificate_key(seed: int) -> jax.Array:
    return _stream(seed, _CERTIFICATE)


def choice_key(seed: int) -> jax.Array:
    """Whatever is chosen before a certificate, such as β, must not have seen its noise."""
    return _stream(seed, _CHOICE)


def _stream(seed: int, stream: int) -> jax.Array:
    # Far from the small numbers that `jax.random.split` folds into a training key.
    return jax.random.fold_in(key_from(seed), 2**30 + stream)


def fit(
    method: Method, seeds: list[int], graph: Graph, labels: Labels, alone: bool = False, checked: bool = False
) -> list[Params]:
    """Trains from each seed. A long fit reports its epochs, as does any slow one that has no outer loop.

    A user's model is tested for its use of edge weights unless it is `checked` already. That test compiles
    anew for every number of edges.
    """
    edges = len(graph.adjacency.pairs)
    if jax.default_backend() == "cpu":
        long = edges > _LARGE or (method.traits.slow and (alone or edges > _LARGE / 50))
    else:
        long = edges > _LARGE_FOR_AN_ACCELERATOR
    with progress.reporting_epochs() if long else contextlib.nullcontext():
        fitted = fit_seeds(method, seeds, graph, labels)
    check_finite(fitted)
    if not checked:
        check_own_model(method, fitted[0], graph)
    return fitted


def check_finite(params: Params) -> None:
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(params)):
        raise DivergedError


def check_own_model(method: Method, params: Params, graph: Graph) -> None:
    """Tests a user's model itself: a vote over it would hide any fault that changes no class."""
    method = method.unwrapped()
    if not is_built_in(method):
        check_edge_weights(method, params, graph)


def classes(victim: Victim, graph: Graph, seed: int) -> np.ndarray:
    return np.asarray(victim.scores(graph, prediction_key(seed))).argmax(axis=1)


def scores(victim: Victim, graph: Graph, seed: int, samples: int = _RANKING_SAMPLES) -> np.ndarray:
    """Returns log-probabilities. A smoothed model averages them, since a rare class may win no vote."""
    return victim.log_probabilities(graph, prediction_key(seed), samples)


def training_notes(dataset: Dataset, methods: Sequence[Named[Method]]) -> list[Note]:
    """Says what the methods miss on this graph."""
    if not methods:
        return []
    names, notes = ", ".join(method.name for method in methods if method.value.traits.needs_features), []
    if names and not dataset.has_features:
        notes.append(
            Note.warning(
                "no-features", f"the nodes have no features, so these methods lose their point: {names}."
            )
        )
    if dataset.edge_columns and not any(method.value.traits.reads_edge_features for method in methods):
        text = f"The edges' features play no part in {', '.join(method.name for method in methods)}"
        notes.append(Note("edge-features-unread", f"{text}. The method gine reads them."))
    for method in methods:
        remarks = method.value.remarks(dataset.features, dataset.pairs)
        notes += [
            Note.warning("idle-defence", f"{method.name} may not work as meant. {remark}")
            for remark in remarks
        ]
    if not len(dataset.split.val):
        notes.append(
            Note.warning(
                "no-validation", f"there are no validation {dataset.task}, so training keeps its last epoch."
            )
        )
    return notes + _validation_notes(dataset)


def _validation_notes(dataset: Dataset) -> list[Note]:
    metric, val = dataset.metric, dataset.classes[dataset.split.val]
    if metric is None or not len(val) or can_validate(metric, val, dataset.num_classes):
        return []
    text = (
        f"the validation {dataset.task} lack a class that {metric.name} needs, so training keeps its last "
        "epoch and picks no threshold. Mark some of each class as val."
    )
    return [Note.warning("class-not-validated", text)]
