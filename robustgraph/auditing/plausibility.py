"""Stops a job whose model does not fit the clean graph, since no attack can lower what is wrong already."""

import numpy as np
import scipy  # its parts are slow to import, and load when they are first used

from robustgraph.adapters.outside.model import OutsideModel, dense_features
from robustgraph.auditing import fitting
from robustgraph.data.dataset import UNLABELLED, Dataset
from robustgraph.errors import InputError
from robustgraph.graphs.graph import Graph

_LEAST_LEAD = 0.05
_FEWEST = 20
"""With fewer labels, luck could stop an honest model."""


def _recalls(logits: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Returns, for each class that occurs, the share of its nodes that each column wins."""
    predicted = logits.argmax(axis=1)
    counts = np.stack(
        [np.bincount(predicted[classes == c], minlength=logits.shape[1]) for c in np.unique(classes)]
    )
    return counts / counts.sum(axis=1, keepdims=True)


def _balanced_accuracy(logits: np.ndarray, classes: np.ndarray) -> float:
    return float(_recalls(logits, classes)[:, np.unique(classes)].diagonal().mean())


def _mean_auc(logits: np.ndarray, classes: np.ndarray) -> float:
    ranks, areas = scipy.stats.rankdata(scipy.special.log_softmax(logits, axis=1), axis=0), []
    for number, size in zip(*np.unique(classes, return_counts=True), strict=True):
        areas.append((ranks[classes == number, number].mean() - (size + 1) / 2) / (len(classes) - size))
    return float(np.mean(areas))


def _lead(classes: np.ndarray) -> float:
    """Returns how far above chance a balanced accuracy has to be: two standard errors of guessing."""
    sizes = np.unique(classes, return_counts=True)[1]
    chance = 1 / len(sizes)
    return max(2 * float(np.sqrt(chance * (1 - chance) * np.sum(1 / sizes))) / len(sizes), _LEAST_LEAD)


def _labelled(dataset: Dataset) -> tuple[np.ndarray, np.ndarray] | None:
    items = np.flatnonzero(dataset.classes != UNLABELLED)
    enough = len(items) >= _FEWEST and len(np.unique(dataset.classes[items])) > 1
    return (items, dataset.classes[items]) if enough else None


def check_beats_chance(name: str, logits: np.ndarray, dataset: Dataset) -> None:
    """A model that never names a rare class may still rank it well, so both must be at chance."""
    if logits.shape != (wanted := (dataset.num_items, dataset.num_classes)):
        raise InputError(
            f"{name} returned scores of shape {logits.shape}, where {dataset.name} needs {wanted}."
        )
    if (labelled := _labelled(dataset)) is None:
        return
    logits, classes = logits[labelled[0]], labelled[1]
    recalls, found, lead = _recalls(logits, classes), _balanced_accuracy(logits, classes), _lead(classes)
    reordered = recalls[scipy.optimize.linear_sum_assignment(recalls, maximize=True)].mean()
    order = f"Column j of its scores must be the j-th of {', '.join(map(repr, dataset.class_names[:10]))}"
    if found <= 1 / len(recalls) + lead and _mean_auc(logits, classes) <= 0.5 + _LEAST_LEAD:
        raise InputError(
            f"{name} does no better than chance on the clean graph: its balanced accuracy is {found:.1%}. "
            f"Its feature columns or its classes are probably in another order. {order}, row i must be the "
            "node table's row i, and x holds the numeric columns in their order there, unscaled."
        )
    if reordered > found + 2 * lead:
        raise InputError(
            f"The classes of {name} are probably in another order: its balanced accuracy on the clean graph "
            f"is {found:.1%}, and {reordered:.1%} with its columns exchanged. {order}."
        )


def check_units(model: OutsideModel, dataset: Dataset, graph: Graph) -> None:
    """Raises if the model was trained on `dataset.features`, where those are scaled and its `x` is not."""
    inputs, labelled = model.inputs(graph), _labelled(dataset)
    if labelled is None or inputs.x.shape != dataset.features.shape:
        return
    if np.allclose(scaled := dense_features(dataset.features), inputs.x):
        return
    (items, classes), key = labelled, fitting.prediction_key(0)
    try:
        logits = [model.logits(inputs._replace(x=x), graph.num_items, key) for x in (inputs.x, scaled)]
    except InputError:  # so it was not made for scaled features, which can be negative
        return
    as_given, as_scaled = (_balanced_accuracy(each[items], classes) for each in logits)
    if as_scaled > as_given + _lead(classes):
        raise InputError(
            f"{model.name} seems to expect scaled features: its balanced accuracy is {as_scaled:.1%} on "
            f"those, and {as_given:.1%} on the unscaled ones that it is given. Scale them inside the model, "
            "or train it on robustgraph.unscaled(dataset)."
        )
