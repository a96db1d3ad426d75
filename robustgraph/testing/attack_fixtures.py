"""The small graph, victims and limits on which an attack's contract is checked."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from robustgraph.graphs.graph import Graph, Labelled
from robustgraph.models.gcn import GCN
from robustgraph.testing.samples import tiny_dataset
from robustgraph.threats.attack import Attack, Info, Knowledge
from robustgraph.threats.candidates import host_generator, pairs_at, spend_the_rest
from robustgraph.threats.constraints import CleanGraph, Constraint
from robustgraph.threats.ledger import Ledger
from robustgraph.threats.method_victim import MethodVictim
from robustgraph.threats.objectives import objective_for
from robustgraph.threats.perturbation import Perturbation
from robustgraph.threats.rules import Rule
from robustgraph.threats.victim import Abilities, Scores, Victim

NODES = 24


class BlackBox(Victim):
    """Hides a victim behind NumPy, so that tracing it fails, as it would for a model outside JAX."""

    def __init__(self, hidden: Victim) -> None:
        self._hidden = hidden

    @property
    def abilities(self) -> Abilities:
        return Abilities(refits=True)

    def scores(self, graph: Graph, key: PRNGKeyArray) -> Scores:
        scores: Any = np.asarray(self._hidden.scores(graph, key))
        return scores

    def refit(self, key: PRNGKeyArray, graph: Graph) -> Victim:
        return BlackBox(self._hidden.refit(key, graph))


class _OddSum(Rule):
    def allows(self, pairs: Any, deletes: Any) -> Any:
        return pairs.sum(axis=-1) % 2 == 1


class OddPairs(Constraint):
    """A limit that no mask on the nodes can express, and that no attack was written for."""

    def compile(self, clean: CleanGraph) -> Rule:
        return _OddSum()

    def describe(self) -> str:
        return "only pairs of an odd and an even node"


@dataclasses.dataclass(frozen=True)
class Chance(Attack):
    """Inserts at random: what an attack that knows the test labels has to beat."""

    def run(self, key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, ledger: Ledger) -> Info:
        rng = host_generator(key)
        if ledger.threat.targeted:
            ledger.take(rng.permutation(pairs_at(int(knowledge.targets.nodes[0]), graph.num_nodes)))
        spend_the_rest(rng, ledger)
        return {}


class SmallProblem:
    """A graph of 24 nodes in three classes, and a GCN that was trained on it."""

    def __init__(self) -> None:
        self.dataset = tiny_dataset(NODES)
        self.graph, self.labels, self.test = (
            self.dataset.graph(96),
            self.dataset.labels(),
            self.dataset.split.test,
        )
        untrained = MethodVictim(GCN(epochs=12, hidden=8), None, self.labels)
        self.victim: Victim = untrained.refit(jax.random.key(0), self.graph)

    def run(
        self,
        attack: Attack,
        budget: int,
        seed: int = 0,
        targets: np.ndarray | None = None,
        victim: Victim | None = None,
        **limits: Any,
    ) -> tuple[Perturbation, Info]:
        """Runs the attack in its usual mode and scope, under no constraint but `limits`."""
        threat = attack.threat(budget, **{"degree_share": None} | limits)
        if targets is None:
            targets = self.test[-1:] if threat.targeted else self.test
        chosen = Labelled.select(self.dataset.classes, targets)
        objective = objective_for(victim or self.victim, threat.mode, chosen)
        return attack(jax.random.key(seed), self.graph, Knowledge(self.labels, chosen, objective), threat)

    def margin_after(self, found: Perturbation) -> float:
        """Returns the mean probability margin of the test nodes, each on its own graph if it has one."""
        parts = [(found, self.test)]
        if found.attacked_nodes is not None:
            parts = [(found.for_target(node), np.array([node])) for node in self.test]
        margins = []
        for part, nodes in parts:
            chances = np.asarray(
                jax.nn.softmax(self.victim.scores(part.apply(self.graph), jax.random.key(0)))
            )
            own = np.eye(3, dtype=bool)[self.dataset.classes[nodes]]
            margins += list(chances[nodes][own] - np.where(own, 0, chances[nodes]).max(axis=1))
        return float(np.mean(margins))


small_problem = functools.cache(SmallProblem)
