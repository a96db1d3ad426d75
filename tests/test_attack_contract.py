"""Every registered attack keeps the contract, and the contract catches those that do not."""

import dataclasses

import jax
import numpy as np
import pytest
from helpers import pair_set, quick

import robustgraph as rg
from attacks import Random, budget_for
from robustgraph import registry
from robustgraph.testing.attack_fixtures import small_problem


@pytest.mark.parametrize("name", registry.entries("attack"))
def test_a_registered_attack_keeps_the_contract(name):
    attack = quick(registry.attack(name))
    if hasattr(attack, "degree_test"):  # on so few nodes it would forbid nearly every flip
        attack = dataclasses.replace(attack, degree_test=False)
    rg.testing.check_attack(attack)


@dataclasses.dataclass(frozen=True)
class BestOfSome(rg.Attack):
    """A user's attack, from public names alone."""

    modes, scopes, knows_test_labels, victim_loss = ("evasion",), ("global",), True, "margin"

    tries: int = rg.option(8, at_least=1)

    def generator(self, key):
        return np.random.default_rng(np.asarray(jax.random.bits(key, (2,))))

    def worth(self, key, knowledge, trial):
        scores = np.asarray(knowledge.victim.scores(trial.graph(), key))[knowledge.targets.nodes]
        return -scores[np.arange(len(scores)), knowledge.targets.classes].sum()

    def run(self, key, graph, knowledge, ledger):
        rng, pairs = self.generator(key), np.column_stack(np.triu_indices(graph.num_nodes, 1))
        while ledger.remaining and len(allowed := rng.permutation(pairs[ledger.allows(pairs)])):
            trials = [ledger.fork() for _ in allowed[: self.tries]]
            for trial, pair in zip(trials, allowed, strict=False):
                trial.take(pair[None])
            ledger.take(max(trials, key=lambda trial: self.worth(key, knowledge, trial)).flips)
        return {}


class Unseeded(Random):
    def run(self, key, graph, knowledge, ledger):
        return super().run(jax.random.key(rg.fresh_seed() % 2**31), graph, knowledge, ledger)


class Idle(Random):
    def run(self, key, graph, knowledge, ledger):
        ledger.take(np.column_stack(np.triu_indices(graph.num_nodes, 1)), 1)
        return {}


class FalselyGreedy(Random):
    greedy = True

    def run(self, key, graph, knowledge, ledger):
        return super().run(jax.random.fold_in(key, ledger.budget), graph, knowledge, ledger)


class Helpful(Random):
    knows_test_labels = True

    def run(self, key, graph, knowledge, ledger):
        nodes, classes = np.asarray(knowledge.targets.nodes), np.asarray(knowledge.targets.classes)
        alike = nodes[np.argwhere(classes[:, None] == classes)]
        ledger.take(alike[~ledger.is_clean_edge(alike)], 12)
        return super().run(key, graph, knowledge, ledger)


class SecretlyNeedsGradient(Random):
    modes, victim_loss = ("evasion",), "margin"

    def run(self, key, graph, knowledge, ledger):
        jax.jit(knowledge.objective.gradient)(key, graph)
        return super().run(key, graph, knowledge, ledger)


def test_a_users_attack_needs_only_public_names():
    rg.testing.check_attack(BestOfSome())


@pytest.mark.parametrize(
    ("attack", "complaint"),
    [
        (Unseeded(), "same key"),
        (Idle(), "made 1 of 7 flips"),
        (FalselyGreedy(), "`greedy`"),
        (Helpful(), "a tenth of a GCN's margin"),
        (SecretlyNeedsGradient(), "`needs_gradient`"),
    ],
)
def test_a_broken_promise_is_named(attack, complaint):
    with pytest.raises(AssertionError, match=complaint):
        rg.testing.check_attack(attack)


def test_another_seed_gives_other_random_flips():
    first, second = (pair_set(small_problem().run(Random(), 7, seed)[0].pairs) for seed in range(2))
    assert first != second


def test_flips_are_refused_on_another_graph_or_split():
    dataset, (perturbation, _) = small_problem().dataset, small_problem().run(Random(), 3)
    with pytest.raises(rg.InputError, match="another graph"):
        dataset.perturbed(perturbation).perturbed(perturbation)
    train, val, test = dataset.split
    with pytest.raises(rg.InputError, match="other training nodes"):
        dataset.replace(split=rg.Split(val, train, test)).perturbed(perturbation)


def test_a_budget_counts_each_undirected_edge_once_and_rounds_down():
    assert [budget_for(0.05, 5069), budget_for(0.29, 100), budget_for(1, 7)] == [253, 29, 7]
