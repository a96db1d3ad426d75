"""Hands a metric to training, through the labels."""

import numpy as np

from robustgraph.graphs.graph import Labelled, Labels
from robustgraph.metrics.decisions import BalancedAccuracy
from robustgraph.metrics.metric import Metric, class_sizes


def can_validate(metric: Metric, classes: np.ndarray, num_classes: int) -> bool:
    """Says whether validation nodes of these classes can tell a good model from a constant one."""
    sizes = class_sizes(classes, num_classes)
    has_positive = not metric.needs_positive or sizes[metric.positive] > 0
    return bool(np.count_nonzero(sizes) > 1 and has_positive) if metric.balances else bool(len(classes))


def weighted(labels: Labels, metric: Metric) -> Labels:
    """Returns labels on which every class weighs the same, and epochs are judged by `metric`.

    Accuracy leaves them as they are. Not for use in `jit`.
    """
    if not metric.balances:
        return labels

    def balanced(part: Labelled) -> Labelled:
        weights = BalancedAccuracy().weights(part.classes, labels.num_classes)
        return metric.on(part).replace(weights=weights[part.classes])

    val = labels.val
    if not can_validate(metric, np.asarray(val.classes), labels.num_classes):
        val = Labelled(val.nodes[:0], val.classes[:0])
    return labels.replace(train=balanced(labels.train), val=balanced(val))
