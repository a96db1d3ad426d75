"""What an attacker maximises. An objective is a loss on a victim, and maps (key, graph) to a scalar."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from robustgraph.errors import unknown_name
from robustgraph.graphs.graph import Graph, Labelled, Labels
from robustgraph.metrics.decisions import Accuracy, metric_of
from robustgraph.metrics.metric import Metric, NodeLoss, margin
from robustgraph.models.layers import Params
from robustgraph.models.method import Logits, Method
from robustgraph.threats.goals import Goal
from robustgraph.threats.method_victim import MethodVictim, abilities_of
from robustgraph.threats.retrained import Retrained
from robustgraph.threats.victim import Scores, Victim, check_mode


def _own(scores: Logits, classes: Array) -> Array:
    return jnp.sum(scores * jax.nn.one_hot(classes, scores.shape[-1], dtype=scores.dtype), axis=-1)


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
    """The mean loss of a victim on `targets`. Gradients come from its relaxed form, scores from itself.

    An attack replaces `goal` by that of its threat.
    """

    victim: Victim
    targets: Labelled
    loss: str = struct.field(pytree_node=False, default="tanh-margin")
    goal: Goal = struct.field(pytree_node=False, default_factory=Goal)

    def __post_init__(self) -> None:
        check_loss(self.loss)

    @property
    def metric(self) -> Metric:
        """What is attacked: the targets' own metric, or under a narrower goal the share that resist it."""
        return metric_of(self.targets) if self.goal == Goal() else Accuracy()

    def __call__(self, key: PRNGKeyArray, graph: Graph) -> Float[Array, ""]:
        graph = graph.replace(adjacency=graph.adjacency.with_fixed_padding())
        return self.of_scores(self.victim.relaxed().scores(graph, key))

    def of_scores(self, scores: Scores) -> Float[Array, ""]:
        """Returns the loss, given every node's scores."""
        return self.metric.attack_loss(LOSSES[self.loss], *self._at_targets(scores))

    def gradient(self, key: PRNGKeyArray, graph: Graph) -> tuple[Float[Array, ""], Float[Array, "edges"]]:
        """Returns the loss and its gradient in the edge weights, for a victim in JAX or on the host."""
        (loss, slopes), pairs = self.victim.gradient(graph, key, self.of_scores), graph.adjacency.pairs
        return loss, jnp.where(pairs[:, 0] == pairs[:, 1], 0, slopes)

    def harm(self, key: PRNGKeyArray, graph: Graph) -> tuple[Float[Array, ""], Float[Array, ""]]:
        """Returns the harm to the exact victim, such as its error rate, and a negated margin for ties."""
        logits, classes = self._at_targets(self.victim.scores(graph, key))
        closeness = self.metric.attack_loss(LOSSES["probability-margin"], logits, classes)
        return self.metric.harm(logits, classes), closeness

    def _at_targets(self, scores: Scores) -> tuple[Scores, Int[Array, "targets"]]:
        return self.goal.restated(jnp.asarray(scores)[self.targets.nodes], self.targets.classes)


def objective_for(victim: Victim, mode: str, targets: Labelled, loss: str = "tanh-margin") -> Objective:
    """Scores a graph by running any victim on it, and under poisoning by refitting the victim first."""
    check_mode(victim.name, victim.abilities, mode)
    return Objective(Retrained(victim) if mode == "poisoning" else victim, targets, loss)


def evasion(method: Method, params: Params, targets: Labelled, loss: str = "tanh-margin") -> Objective:
    """Scores a graph by running the trained method on it. A smoothed one gives its expectation."""
    return objective_for(MethodVictim(method, params), "evasion", targets, loss)


def poisoning(method: Method, labels: Labels, targets: Labelled, loss: str = "tanh-margin") -> Objective:
    """Scores a graph by retraining the method on it. The score's gradient is the meta-gradient."""
    return objective_for(MethodVictim(method, None, labels), "poisoning", targets, loss)


def check_loss(loss: str) -> None:
    if loss not in LOSSES:
        raise unknown_name("loss", loss, LOSSES)


def check_exposed(method: Method, evasive: bool) -> None:
    """Raises, before any training, if the method would only seem to resist this mode of attack."""
    check_mode(type(method).__name__, abilities_of(method), "evasion" if evasive else "poisoning")
