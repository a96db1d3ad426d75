"""The interface of a figure by which models are selected, attacked and judged."""

import abc
import dataclasses
import re
from collections.abc import Callable
from typing import Any, ClassVar, final

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

from robustgraph.graphs.graph import Labelled

Scores = Float[Array, "nodes classes"]
Classes = Int[Array, "nodes"]
NodeLoss = Callable[[Scores, Classes], Float[Array, "nodes"]]


def namespace(array: Any) -> Any:
    """Returns NumPy or `jax.numpy`, so that one formula is exact on the host and also works under `jit`."""
    return array.__array_namespace__()


def class_sizes(classes: Any, num_classes: int) -> Any:
    """Counts each class. A negative class, such as an abstention, counts for none."""
    known = namespace(classes).where(classes < 0, num_classes, classes)
    if isinstance(known, np.ndarray):
        return np.bincount(known, minlength=num_classes + 1)[:num_classes]
    return jnp.bincount(known, length=num_classes + 1)[:num_classes]


def margin(scores: Scores, classes: Classes) -> Float[Array, "nodes"]:
    """Returns each node's score for its class minus its best other score."""
    own = jax.nn.one_hot(classes, scores.shape[-1], dtype=bool)
    return jnp.where(own, scores, 0).sum(axis=-1) - jnp.where(own, -jnp.inf, scores).max(axis=-1)


class Surrogate(struct.PyTreeNode):
    """A smooth stand-in for the harm done to a metric, which is a sum over nodes.

    Attributes:
      weights: what an error in each class costs. They average 1 over the scored nodes.
      rivals: frozen margins of the nodes that each class is ranked against. A node is right against a rival
        if their margins add up to more than 0. A metric of decisions has one rival, of margin 0.
    """

    weights: Float[Array, "classes"]
    rivals: Float[Array, "classes rivals"]

    def __call__(
        self, margins: Float[Array, "*any"], classes: Int[Array, "*any"], temperature: Any
    ) -> Float[Array, "*any"]:
        """Returns each node's harm, from `Metric.margins`: its weight if it is clearly wrong, 0 if right."""
        wrong = jax.nn.sigmoid(-(margins[..., None] + self.rivals[classes]) / temperature)
        return self.weights[classes] * wrong.mean(axis=-1)


@dataclasses.dataclass(frozen=True)
class Metric(abc.ABC):
    """An exact value with its direction, and a smooth surrogate for attackers.

    A subclass writes `value`. The rest has defaults, which suit a figure that cares for all classes alike.

    Attributes:
      positive: the index of the class that is to be found, if there is one.
      name: what rows and flags call it. By default the class's name, as in "balanced-accuracy".
    """

    registered_as: ClassVar[str] = "metric"
    higher_is_better: ClassVar[bool] = True
    """A perfect model scores 1 if so, and otherwise 0."""
    needs_positive: ClassVar[bool] = False
    reads_scores: ClassVar[bool] = True
    """Without it `value` may read only the shape of `scores`, which spares a smoothed model a second pass."""
    balances: ClassVar[bool] = True
    """Training weights the classes for it, and with two classes picks the threshold on validation data."""
    averages_recalls: ClassVar[bool] = False
    """It is a weighted share of the nodes that are right, so that the certified ones bound it from below."""

    positive: int | None = None
    name: str = ""

    def __post_init__(self) -> None:
        if not self.name:
            words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", type(self).__name__.strip("_"))
            object.__setattr__(self, "name", words.lower())

    @abc.abstractmethod
    def value(self, predicted: Any, scores: Any, classes: Any) -> Any:
        """Returns the exact figure, or NaN if these nodes do not define it. It must work under `jit`.

        Args:
          predicted: each node's predicted class, or -1 where the model abstains.
          scores: the logarithms of each node's class probabilities.
          classes: each node's true class.
        """

    def class_weights(self, sizes: Float[Array, "classes"]) -> Float[Array, "classes"]:
        """Returns what one error in each class costs, up to a factor, from the classes' sizes."""
        return 1 / jnp.maximum(sizes, 1)

    def margins(self, logits: Scores, classes: Classes) -> Float[Array, "nodes"]:
        """Returns how far each node is from being wrong."""
        return margin(logits, classes)

    def rivals(self, logits: Scores, classes: Classes) -> Float[Array, "classes rivals"] | None:
        """Returns `Surrogate.rivals` for a metric that ranks nodes against each other."""
        return None

    def for_selection(self) -> "Metric":
        """Returns what epochs and settings are chosen by. One that a constant maximises names another."""
        return self

    def for_decisions(self) -> "Metric":
        """Returns what the threshold is chosen by. A metric that no threshold changes names another."""
        return self.for_selection()

    @property
    @final
    def column(self) -> str:
        """The stem of its fields in a row, such as `roc_auc` in `roc_auc_mean`."""
        return self.name.replace("-", "_")

    @final
    def merit(self, value: Any) -> Any:
        """Turns a value so that higher is better and 1 is perfect. Applied twice, it gives the value back."""
        return value if self.higher_is_better else 1 - value

    @final
    def of_logits(self, logits: Scores, classes: Classes) -> Float[Array, ""]:
        """Returns the exact value of a model that takes each row's largest logit."""
        return self.value(jnp.argmax(logits, axis=-1), jax.nn.log_softmax(logits), classes)

    @final
    def harm(self, logits: Scores, classes: Classes) -> Float[Array, ""]:
        """Returns the exact shortfall from a perfect value: for accuracy, the error rate.

        Where the nodes do not define the metric, as one target does not define an AUC, it is that rate too.
        """
        shortfall = 1 - self.merit(self.of_logits(logits, classes))
        return jnp.where(jnp.isnan(shortfall), 1 - jnp.mean(logits.argmax(axis=-1) == classes), shortfall)

    @final
    def weights(self, classes: Classes, num_classes: int) -> Float[Array, "classes"]:
        """Returns `class_weights`, scaled to average 1 over these nodes. If none counts, all count alike."""
        sizes = class_sizes(jnp.asarray(classes), num_classes).astype(jnp.float32)
        weights = self.class_weights(sizes)
        total = jnp.sum(weights * sizes)
        return jnp.where(total > 0, weights * (sizes.sum() / total), 1)

    @final
    def surrogate(self, logits: Scores, classes: Classes) -> Surrogate:
        """Returns the surrogate around the scored nodes' present logits, which it holds frozen."""
        count, rivals = logits.shape[-1], self.rivals(jax.lax.stop_gradient(logits), classes)
        return Surrogate(self.weights(classes, count), jnp.zeros((count, 1)) if rivals is None else rivals)

    @final
    def attack_loss(self, loss: NodeLoss, logits: Scores, classes: Classes) -> Float[Array, ""]:
        """Returns the mean of a gradient attack's `loss` over the nodes, as this metric weighs them."""
        weights = self.weights(classes, logits.shape[-1])[classes]
        if (rivals := self.rivals(jax.lax.stop_gradient(logits), classes)) is None:
            return jnp.mean(weights * loss(logits, classes))
        # Each duel is a problem of two classes, in which the first should win.
        duels = (self.margins(logits, classes)[:, None] + rivals[classes]).ravel()
        losses = loss(jnp.stack([duels, jnp.zeros_like(duels)], axis=1), jnp.zeros(len(duels), jnp.int32))
        return jnp.mean(weights[:, None] * losses.reshape(len(classes), -1))

    @final
    def on(self, nodes: Labelled) -> Labelled:
        """Returns the nodes as judged by this metric. Attacks and validation read it from there."""
        return nodes.replace(metric=self)
