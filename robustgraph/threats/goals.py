"""Whom an attacker wants to hurt, and what counts as success."""

import dataclasses

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from robustgraph.errors import InputError
from robustgraph.metrics.metric import margin
from robustgraph.settings import Settings, option

Rows = Float[Array, "*nodes classes"]
Classes = Int[Array, "*nodes"]


@dataclasses.dataclass(frozen=True)
class Goal(Settings):
    """Any error at any target. Another goal overrides `concerns`, `restated` or both, which are pure."""

    def concerns(self, classes: Classes) -> Bool[Array, "*nodes"]:
        """Marks the targets that the attacker cares about, by their classes."""
        return classes >= 0

    def restated(self, scores: Rows, classes: Classes) -> tuple[Rows, Classes]:
        """Returns scores and classes on which success is an error, so that every loss serves every goal."""
        return scores, classes

    def margin(self, scores: Rows, classes: Classes) -> Float[Array, "*nodes"]:
        """Returns how far each target is from success. It is below 0 where the attacker has won."""
        return margin(*self.restated(scores, classes))

    def check(self, num_classes: int) -> None:
        """Raises if the goal has no meaning among so many classes."""

    def describe(self) -> str:
        """States the goal in words. The usual one goes without saying."""
        return ""


@dataclasses.dataclass(frozen=True)
class _AboutClass(Goal):
    label: int = option(0, at_least=0)

    def check(self, num_classes: int) -> None:
        if self.label >= num_classes:
            raise InputError(f"`goal` names class {self.label}, but the classes are 0 to {num_classes - 1}.")


@dataclasses.dataclass(frozen=True)
class HideClass(_AboutClass):
    """Makes the targets of the class with the index `label` pass for any other."""

    def concerns(self, classes: Classes) -> Bool[Array, "*nodes"]:
        return classes == self.label

    def describe(self) -> str:
        return f"hiding class {self.label}"


@dataclasses.dataclass(frozen=True)
class ReachClass(_AboutClass):
    """Makes the targets of all other classes pass for the one with the index `label`."""

    def concerns(self, classes: Classes) -> Bool[Array, "*nodes"]:
        return classes != self.label

    def restated(self, scores: Rows, classes: Classes) -> tuple[Rows, Classes]:
        others = jnp.where(jnp.arange(scores.shape[-1]) == self.label, -jnp.inf, scores).max(axis=-1)
        return jnp.stack([others, scores[..., self.label]], axis=-1), jnp.zeros_like(classes)

    def describe(self) -> str:
        return f"reaching class {self.label}"
