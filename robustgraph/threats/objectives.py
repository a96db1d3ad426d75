"""What an attacker maximises. An objective maps (key, graph) to a scalar, and hides the victim behind it."""

import abc
from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from robustgraph.errors import InputError, unknown_name
from robustgraph.graphs.graph import Graph, Labelled, Labels
from robustgraph.models.layers import Params
from robustgraph.models.method import Logits, Method
from robustgraph.models.training import relaxed_adam

NodeLoss = Callable[[Logits, Int[Array, "nodes"]], Float[Array, "nodes"]]


def _own(scores: Logits, classes: Array) -> Array:
    return jnp.sum(scores * jax.nn.one_hot(classes, scores.shape[-1], dtype=scores.dtype), axis=-1)


def margin(scores: Logits, classes: Int[Array, "nodes"]) -> Float[Array, "nodes"]:
    """Returns each node's score for its class minus its best other score."""
    others = jnp.where(classes[:, None] == jnp.arange(scores.shape[-1]), -jnp.inf, scores)
    return _own(scores, classes) - others.max(axis=-1)


def _cross_entropy(logits: Logits, classes: Array) -> Array:
    return -_own(jax.nn.log_softmax(logits), classes)


LOSSES: dict[str, NodeLoss] = {
    "tanh-margin": lambda logits, classes: jnp.tanh(-margin(logits, classes)),
    "probability-margin": lambda logits, classes: -margin(jax.nn.softmax(logits), classes),
    "probability": lambda logits, classes: -_own(jax.nn.softmax(logits), classes),
    "cross-entropy": _cross_entropy,
    "masked-cross-entropy": lambda logits, classes: (
        _cross_entropy(logits, classes) * (margin(logits, classes) > 0)
    ),
    "carlini-wagner": lambda logits, classes: -jax.nn.relu(margin(logits, classes)),
    "margin": lambda logits, classes: -margin(logits, classes),
}
"""Losses a node, all to be maximised (Geisler et al., 2021). Plain cross-entropy keeps spending the budget
on nodes that are already wrong, which the saturating ones avoid."""


class Objective(struct.PyTreeNode):
    """The mean loss of a victim on `targets`. Gradients come from its relaxed form, scores from itself."""

    targets: Labelled
    method: Method = struct.field(pytree_node=False)
    loss: str = struct.field(pytree_node=False)

    @abc.abstractmethod
    def logits(self, method: Method, key: PRNGKeyArray, graph: Graph) -> Logits:
        """Returns every node's logits under one form of the victim."""

    def __call__(self, key: PRNGKeyArray, graph: Graph) -> Float[Array, ""]:
        logits = self.logits(self.method.relaxed(), key, graph)[self.targets.nodes]
        return jnp.mean(LOSSES[self.loss](logits, self.targets.classes))

    @property
    def is_random(self) -> bool:
        """Whether the exact victim's answers depend on the key."""
        return self.method.traits.random

    def harm(self, key: PRNGKeyArray, graph: Graph) -> tuple[Float[Array, ""], Float[Array, ""]]:
        """Returns the exact victim's error rate, and to break ties its mean negated margin."""
        logits, classes = self.logits(self.method, key, graph)[self.targets.nodes], self.targets.classes
        # Counting the right ones makes the rate exactly 1 when there are none.
        error = 1 - jnp.mean(logits.argmax(axis=1) == classes)
        return error, jnp.mean(LOSSES["probability-margin"](logits, classes))


class Evasion(Objective):
    params: Params

    def logits(self, method: Method, key: PRNGKeyArray, graph: Graph) -> Logits:
        return method.apply(self.params, graph, key)


class Poisoning(Objective):
    labels: Labels

    @property
    def is_random(self) -> bool:
        return True

    def __call__(self, key: PRNGKeyArray, graph: Graph) -> Float[Array, ""]:
        with relaxed_adam():
            return super().__call__(key, graph)

    def logits(self, method: Method, key: PRNGKeyArray, graph: Graph) -> Logits:
        fit_key, apply_key = jax.random.split(key)
        return method.apply(method.fit(fit_key, graph, self.labels)[0], graph, apply_key)


def evasion(method: Method, params: Params, targets: Labelled, loss: str = "tanh-margin") -> Evasion:
    """Scores a graph by running the trained victim on it. A smoothed victim gives its expectation."""
    check_attackable(method, loss, evasive=True)
    return Evasion(targets, method, loss, params)


def poisoning(method: Method, labels: Labels, targets: Labelled, loss: str = "tanh-margin") -> Poisoning:
    """Scores a graph by retraining the victim on it. The score's gradient is the meta-gradient."""
    check_attackable(method, loss, evasive=False)
    return Poisoning(targets, method, loss, labels)


def check_attackable(method: Method, loss: str, evasive: bool) -> None:
    """Raises unless gradients of this loss can reach the method's edges."""
    if loss not in LOSSES:
        raise unknown_name("loss", loss, LOSSES)
    check_exposed(method, evasive)
    if not method.traits.differentiable:
        raise InputError(
            f"{type(method).__name__} has no gradient in the edges. Use an attack that needs none."
        )


def check_exposed(method: Method, evasive: bool) -> None:
    """Raises if the method would only seem to resist this mode of attack."""
    name = type(method).__name__
    if not evasive and not method.traits.retrains:
        raise InputError("A model that is already trained cannot be poisoned. Attack it by evasion.")
    if evasive and method.traits.stores_graph:
        raise InputError(f"{name} keeps its training graph, so it only looks immune to evasion. Poison it.")
