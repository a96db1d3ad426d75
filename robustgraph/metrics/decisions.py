"""The metrics that read only the predicted classes. An abstention counts as a miss."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from robustgraph.graphs.graph import Labelled
from robustgraph.metrics.metric import Metric, class_sizes, namespace


def recalls(predicted: Any, classes: Any, num_classes: int) -> Any:
    """Returns the share of each class that is found, or NaN for a class without nodes."""
    xp, sizes = namespace(classes), class_sizes(classes, num_classes)
    found = class_sizes(xp.where(predicted == classes, classes, -1), num_classes)
    return xp.where(sizes > 0, found / xp.maximum(sizes, 1), xp.nan)


class Accuracy(Metric):
    """The share of the nodes that are right."""

    reads_scores, balances, averages_recalls = False, False, True

    def value(self, predicted: Any, scores: Any, classes: Any) -> Any:
        return (predicted == classes).mean()

    def class_weights(self, sizes: Array) -> Array:
        return jnp.ones_like(sizes)


class BalancedAccuracy(Metric):
    """The mean recall of the classes that occur."""

    reads_scores, averages_recalls = False, True

    def value(self, predicted: Any, scores: Any, classes: Any) -> Any:
        return namespace(classes).nanmean(recalls(predicted, classes, scores.shape[-1]))


class MacroF1(Metric):
    """The mean F1 of the classes that occur or are predicted."""

    reads_scores = False

    def value(self, predicted: Any, scores: Any, classes: Any) -> Any:
        xp, count = namespace(classes), scores.shape[-1]
        found = class_sizes(xp.where(predicted == classes, classes, -1), count)
        named = class_sizes(classes, count) + class_sizes(predicted, count)
        return (2 * found / xp.maximum(named, 1)).sum() / (named > 0).sum()

    def class_weights(self, sizes: Array) -> Array:
        """An error costs its own class recall, and costs the class that it lands in precision."""
        own = jnp.where(sizes > 0, 1 / jnp.maximum(sizes, 1), 0)
        return own + (own.sum() - own) / jnp.maximum(jnp.sum(sizes > 0) - 1, 1)


class Recall(Metric):
    """The share of the positive class that is found."""

    needs_positive, reads_scores, averages_recalls = True, False, True

    def value(self, predicted: Any, scores: Any, classes: Any) -> Any:
        return recalls(predicted, classes, scores.shape[-1])[self.positive]

    def class_weights(self, sizes: Array) -> Array:
        return jnp.zeros_like(sizes).at[self.positive].set(1)

    def for_selection(self) -> Metric:
        """Calling every node positive has a recall of 1, under any attack."""
        return BalancedAccuracy(self.positive)


def metric_of(nodes: Labelled) -> Metric:
    """Returns what the nodes are judged by, which is accuracy unless they say otherwise."""
    return nodes.metric or Accuracy()
