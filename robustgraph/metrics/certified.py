"""Judges certificates by a metric. A node counts only if it is both right and certified."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np

from robustgraph.graphs.graph import Labelled
from robustgraph.metrics.decisions import BalancedAccuracy, metric_of
from robustgraph.metrics.metric import Metric


def certified_metric(nodes: Labelled) -> Metric:
    """Returns the nodes' metric if certificates can bound it, and otherwise balanced accuracy."""
    metric = metric_of(nodes)
    return metric if metric.averages_recalls else BalancedAccuracy(metric.positive)


def share(nodes: Labelled, counts: np.ndarray) -> float:
    """Returns the `certified_metric` of a model that is right at just those nodes where `counts` holds."""
    metric, classes = certified_metric(nodes), np.asarray(nodes.classes)
    if not metric.balances:
        return float(np.mean(counts))
    scores = np.broadcast_to(np.nan, (len(classes), max(classes.max(), metric.positive or 0) + 1))
    return float(metric.value(np.where(counts, classes, -1), scores, classes))


def by_class(nodes: Labelled) -> dict[int, Labelled]:
    """Returns the nodes of each class that occurs."""
    indices, classes = np.asarray(nodes.nodes), np.asarray(nodes.classes)
    parts = {int(number): classes == number for number in np.unique(classes)}
    return {number: Labelled(indices[part], classes[part]) for number, part in parts.items()}  # pyright: ignore[reportArgumentType]


def floor(nodes: Labelled, proved_accuracy: Callable[[Labelled], float]) -> float:
    """Returns a floor under the `certified_metric`, given one under the accuracy of any nodes.

    The attacker is granted the whole budget against each class anew.
    """
    metric = certified_metric(nodes)
    if not metric.balances:
        return proved_accuracy(nodes)
    parts = by_class(nodes)
    sizes = np.bincount(np.asarray(nodes.classes), minlength=(metric.positive or 0) + 1)
    weights = (sizes * np.asarray(metric.class_weights(jnp.asarray(sizes, jnp.float32))))[list(parts)]
    return float(np.average([proved_accuracy(part) for part in parts.values()], weights=weights))
