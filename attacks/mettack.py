"""Mettack: poisoning by the meta-gradient of a linear surrogate."""

import dataclasses
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from attacks.greedy import flip_greedily
from attacks.meta_gradient import Descent, MetaGradient, Weights, likely_rank, meta_gradient
from attacks.pair_gradient import PairGradient
from robustgraph.graphs.graph import Graph, Labels
from robustgraph.metrics.decisions import metric_of
from robustgraph.models.method import Logits, compiled
from robustgraph.settings import option
from robustgraph.sizes import Sizes
from robustgraph.threats import goals
from robustgraph.threats.attack import Attack, Info, Knowledge
from robustgraph.threats.ledger import Ledger
from robustgraph.threats.objectives import LOSSES
from robustgraph.threats.surrogate import pseudo_labels


class Goal(struct.PyTreeNode):
    """The outer loss: each node's class as the attacker believes it, and its weight in the mean."""

    classes: Int[Array, "nodes"]
    weights: Float[Array, "nodes"]
    aim: goals.Goal = struct.field(pytree_node=False, default_factory=goals.Goal)


@dataclasses.dataclass(frozen=True)
class Mettack(Attack):
    """Meta-Self of Zügner & Günnemann (ICLR 2019), with the defaults behind the published Pro-GNN graphs.

    For each flip it trains a fresh linear GCN, differentiates the loss on the unlabelled nodes through that
    training, and flips the allowed pair that raises the loss fastest. It never sees the victim.
    """

    keeps_connected = True
    takes_goal = True
    greedy = True
    takes_weights = False

    train_share: float = option(0.0, at_least=0, at_most=1)
    """λ, the weight of the training nodes' loss: 0 is Meta-Self, 1 is Meta-Train."""
    loss: str = option("cross-entropy", choices=tuple(LOSSES))
    hidden: int = option(16, at_least=1)
    steps: int = option(100, at_least=1)
    learning_rate: float = option(0.1, above=0)
    momentum: float = option(0.9, at_least=0, below=1)
    degree_test: bool = False
    """Allow only flips that keep the degree distribution plausible."""

    def memory(self, sizes: Sizes) -> int:
        rank = min(sizes.train, sizes.features)
        factors = sizes.nodes * (13 * rank + 16 * sizes.classes)
        rows = 4 * sizes.train * (sizes.features + rank)
        unrolled = self.steps * (
            sizes.classes * (9 * sizes.train + 2 * sizes.classes) + self.hidden * sizes.train
        )
        return 4 * (factors + rows + unrolled) + super().memory(sizes)

    def seconds(self, sizes: Sizes, budget: int) -> float:
        rank = min(sizes.train, sizes.features)
        products = 2e-9 * rank * (6 * sizes.nodes + sizes.edges)
        if self.may_narrow(sizes.train, sizes.features, sizes.classes):
            rank = likely_rank(sizes.classes)
        training = 3e-10 * self.steps * sizes.train * sizes.classes * min(sizes.train, 2 * sizes.features)
        search = 2.5e-11 * sizes.nodes**2 * (rank + 2 * sizes.classes)
        return budget * (0.005 + training + products + search)

    def flips_a_round(self, nodes: int) -> int:
        return 1

    def study(self, key: PRNGKeyArray, graph: Graph, labels: Labels) -> Int[Array, "nodes"]:
        return pseudo_labels(key, graph, labels)

    def run(self, key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, ledger: Ledger) -> Info:
        goal, losses = self.goal(knowledge, ledger.threat.targeted, ledger.threat.goal), []
        narrow = self.may_narrow(
            len(knowledge.labels.train), graph.num_features, knowledge.labels.num_classes
        )

        def gradient(round_number: int, graph: Graph) -> PairGradient:
            nonlocal narrow
            problem = jax.random.fold_in(key, round_number), graph, knowledge.labels, goal
            tried = self.narrow_gradient(*problem) if narrow else None
            # Where it fails once it would fail often, and each failure costs a training.
            narrow = tried is not None and bool(tried.exact)
            loss, found = (tried.loss, tried.pairs) if tried and narrow else self.gradient(*problem)
            losses.append(loss)
            return found

        at_once = self.flips_a_round(graph.num_nodes)
        counts = flip_greedily(ledger, gradient, type(self).__name__, at_once, self.degree_test)
        return {"loss": np.array(losses)} | counts

    def goal(self, knowledge: Knowledge, targeted: bool, aim: goals.Goal = goals.Goal()) -> Goal:  # noqa: B008
        """A global attack hurts the validation nodes too, under pseudo-labels, as the paper's does."""
        labels, targets = knowledge.labels, knowledge.targets
        classes = np.array(knowledge.surrogate, np.int32)
        weights = np.zeros(len(classes), np.float32)
        if not targeted:
            weights[np.asarray(labels.val.nodes)] = 1
        for part in (labels.train, targets):
            classes[np.asarray(part.nodes)] = part.classes
        weights[np.asarray(targets.nodes)] = 1
        concerned = np.asarray(aim.concerns(jnp.asarray(classes)))
        weights *= concerned
        hurt = jnp.asarray(classes[weights > 0])
        weights *= np.asarray(metric_of(targets).weights(hurt, labels.num_classes))[classes]
        weights *= (1 - self.train_share) / weights.sum()
        weights[np.asarray(labels.train.nodes)] += self.train_share / len(labels.train)
        return Goal(jnp.asarray(classes), jnp.asarray(weights * concerned), aim)

    def outer_loss(self, goal: Goal, logits: Logits) -> Float[Array, ""]:
        return jnp.sum(goal.weights * LOSSES[self.loss](*goal.aim.restated(logits, goal.classes)))

    @compiled
    def gradient(
        self, key: PRNGKeyArray, graph: Graph, labels: Labels, goal: Goal
    ) -> tuple[Float[Array, ""], PairGradient]:
        """Returns the outer loss of a freshly trained surrogate, and its meta-gradient."""
        found = self._meta_gradient(key, graph, labels, goal, narrow=False)
        return found.loss, found.pairs

    def may_narrow(self, num_train: int, num_features: int, num_classes: int) -> bool:
        """Whether `narrow_gradient` would save enough to be worth compiling."""
        return 4 * likely_rank(num_classes) <= min(num_train, num_features)

    @compiled
    def narrow_gradient(self, key: PRNGKeyArray, graph: Graph, labels: Labels, goal: Goal) -> MetaGradient:
        """Returns `gradient` in far thinner factors, and whether they are enough to hold it."""
        return self._meta_gradient(key, graph, labels, goal, narrow=True)

    def _meta_gradient(
        self, key: PRNGKeyArray, graph: Graph, labels: Labels, goal: Goal, narrow: bool
    ) -> MetaGradient:
        start = Weights.draw(key, graph.num_features, self.hidden, labels.num_classes)
        descent = Descent(self.steps, self.learning_rate, self.momentum)
        return meta_gradient(graph, labels.train, start, descent, partial(self.outer_loss, goal), narrow)
