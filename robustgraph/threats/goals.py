"""Whom an attacker wants to hurt, and what counts as success."""

import dataclasses
from typing import Any, ClassVar

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from robustgraph.errors import InputError
from robustgraph.metrics.decisions import Recall
from robustgraph.metrics.metric import Metric, margin, namespace
from robustgraph.settings import Settings, option

Rows = Float[Array, "*nodes classes"]
Classes = Int[Array, "*nodes"]


@dataclasses.dataclass(frozen=True)
class Goal(Settings):
    """Any error at any target. Another goal overrides `concerns`, or `restated` and `is_met`."""

    def concerns(self, classes: Any) -> Bool[Array, "*nodes"]:
        """Marks the targets that the attacker cares about, by their classes."""
        return classes >= 0

    def restated(self, scores: Rows, classes: Classes) -> tuple[Rows, Classes]:
        """Returns scores and classes on which success is an error, so that every loss serves every goal."""
        return scores, classes

    def margin(self, scores: Rows, classes: Classes) -> Float[Array, "*nodes"]:
        """Returns how far each target is from success. It is below 0 where the attacker has won."""
        return margin(*self.restated(scores, classes))

    def is_met(self, predicted: Any, classes: Any) -> Any:
        """Marks the targets at which these answers are a success. An abstention, -1, is an error."""
        return predicted != classes

    def metric(self, usual: Metric) -> Metric:
        """Returns what an audit goes by in place of the `usual` metric, if the goal is a narrower one."""
        return usual if self == Goal() else Resistance(usual.positive, goal=self)

    def check(self, num_classes: int) -> None:
        """Raises if the goal has no meaning among so many classes."""

    def describe(self) -> str:
        """States the goal in words. The usual one goes without saying."""
        return ""

    def stated(self) -> str:
        """Returns the goal as a `Scenario` and a row have it, such as "hide:fraud"."""
        return self.describe()


@dataclasses.dataclass(frozen=True)
class Resistance(Metric):
    """The share of the nodes that a goal concerns at which it is not met. A node that is right resists."""

    reads_scores, averages_recalls = False, True

    goal: Goal = dataclasses.field(default_factory=Goal)

    def value(self, predicted: Any, scores: Any, classes: Any) -> Any:
        xp, concerned = namespace(classes), self.goal.concerns(classes)
        resisting = (concerned & ~self.goal.is_met(predicted, classes)).sum()
        return xp.where(concerned.any(), resisting / xp.maximum(concerned.sum(), 1), xp.nan)

    def class_weights(self, sizes: Array) -> Array:
        return self.goal.concerns(jnp.arange(len(sizes))).astype(sizes.dtype)


@dataclasses.dataclass(frozen=True)
class _AboutClass(Goal):
    kind: ClassVar[str]

    label: int = option(0, at_least=0)
    name: str | None = None
    """What the user calls the class."""

    @property
    def shown(self) -> str:
        return f"class {self.label}" if self.name is None else f"the class “{self.name}”"

    def stated(self) -> str:
        return f"{self.kind}:{self.label if self.name is None else self.name}"

    def check(self, num_classes: int) -> None:
        if self.label >= num_classes:
            raise InputError(f"`goal` names class {self.label}, but the classes are 0 to {num_classes - 1}.")


@dataclasses.dataclass(frozen=True)
class HideClass(_AboutClass):
    """Makes the targets of the class with the index `label` pass for any other."""

    kind = "hide"

    def concerns(self, classes: Classes) -> Bool[Array, "*nodes"]:
        return classes == self.label

    def metric(self, usual: Metric) -> Metric:
        return Recall(self.label)

    def describe(self) -> str:
        return f"hiding {self.shown}"


@dataclasses.dataclass(frozen=True)
class ReachClass(_AboutClass):
    """Makes the targets of all other classes pass for the one with the index `label`."""

    kind = "reach"

    def concerns(self, classes: Classes) -> Bool[Array, "*nodes"]:
        return classes != self.label

    def restated(self, scores: Rows, classes: Classes) -> tuple[Rows, Classes]:
        others = jnp.where(jnp.arange(scores.shape[-1]) == self.label, -jnp.inf, scores).max(axis=-1)
        return jnp.stack([others, scores[..., self.label]], axis=-1), jnp.zeros_like(classes)

    def is_met(self, predicted: Any, classes: Any) -> Any:
        return predicted == self.label

    def describe(self) -> str:
        return f"reaching {self.shown}"


GOALS = {goal.kind: goal for goal in (HideClass, ReachClass)}
"""The goals that a `Scenario` can name."""
