"""Attacks see only a Victim and a Goal."""

import jax
import numpy as np
import pytest
from helpers import KEY, pair_set, quick

import robustgraph as rg
from attacks import PRBCD, Knowledge
from robustgraph.testing.attack_fixtures import BlackBox, small_problem

ATTACK = quick(PRBCD())


class HostWithGradient(BlackBox):
    abilities = rg.Abilities(gradient=True)

    def gradient(self, graph, key, loss):
        scores, pull_back = jax.vjp(
            lambda w: self._hidden.scores(graph.with_weights(w), key), graph.adjacency.weights
        )
        value, slopes = jax.value_and_grad(loss)(np.asarray(scores))
        return float(value), np.asarray(pull_back(slopes)[0], np.float64)


def test_a_victim_on_the_host_gets_the_same_flips_as_in_jax():
    problem = small_problem()
    victims = problem.victim, HostWithGradient(problem.victim)
    inside, outside = (pair_set(problem.run(ATTACK, 7, victim=victim)[0].pairs) for victim in victims)
    assert inside == outside != set()


def test_a_prepared_victim_scores_other_edges_alike_under_jit():
    problem = small_problem()
    edges = problem.graph.adjacency
    graph = problem.graph.replace(adjacency=edges.with_pairs(edges.pairs, edges.weights.at[:9].set(0)))
    found = jax.jit(lambda victim: victim.scores(graph, KEY))(problem.victim.prepared(problem.graph))
    np.testing.assert_allclose(found, problem.victim.method.apply(problem.victim.params, graph), atol=1e-5)


def test_a_method_says_what_it_offers():
    victim = small_problem().victim
    assert victim.abilities == rg.Abilities(on_host=False, gradient=True, refits=True, hops=2)
    targets = small_problem().dataset.test_labels()
    assert rg.objective_for(victim, "poisoning", targets).victim.abilities.random
    with pytest.raises(rg.InputError, match="cannot be poisoned"):
        rg.objective_for(victim.replace(labels=None), "poisoning", targets)


def test_only_an_attack_that_needs_a_gradient_refuses_a_method_without_one():
    class Stepped(rg.GCN):
        traits = rg.Traits(differentiable=False)

    problem, targets = small_problem(), small_problem().dataset.test_labels()
    objective = rg.evasion(Stepped(hidden=8), problem.victim.params, targets)
    assert 0 <= objective.harm(KEY, problem.graph)[0] < 1
    with pytest.raises(rg.CannotAttackError, match="Stepped has no gradient"):
        ATTACK(KEY, problem.graph, Knowledge(problem.labels, targets, objective), ATTACK.threat(3))


def test_a_goals_margin_is_negative_on_success():
    scores, classes = np.float32([[3, 1, 0], [0, 2, 1], [0, 1, 5], [1, 4, 2]]), np.array([0, 0, 0, 2])
    assert jax.jit(rg.Goal().margin)(scores, classes).tolist() == [2, -2, -5, -2]
    assert jax.jit(rg.ReachClass(2).margin)(scores, classes).tolist()[:3] == [3, 1, -4]
    assert rg.ReachClass(2).concerns(classes).tolist() == [True, True, True, False]
    assert rg.HideClass(2).concerns(classes).tolist() == [False, False, False, True]


def test_an_attack_pursues_the_threats_goal():
    problem = small_problem()
    truth = problem.dataset.classes[problem.test]

    def predicted(goal):
        found, _ = problem.run(ATTACK, 14, goal=goal)
        return np.asarray(problem.victim.scores(found.apply(problem.graph), KEY)).argmax(axis=1)[problem.test]

    usual = predicted(rg.Goal())
    assert (predicted(rg.ReachClass(1)) == 1)[truth != 1].sum() > (usual == 1)[truth != 1].sum()
    assert (predicted(rg.HideClass(1)) != 1)[truth == 1].sum() > (usual != 1)[truth == 1].sum()


def test_a_goal_without_meaning_is_refused():
    problem = small_problem()
    with pytest.raises(rg.InputError, match="classes are 0 to 2"):
        problem.run(ATTACK, 3, goal=rg.ReachClass(3))
    with pytest.raises(rg.InputError, match="concerns none of the targets"):
        own = int(problem.dataset.classes[problem.test[0]])
        problem.run(ATTACK, 3, targets=problem.test[:1], goal=rg.ReachClass(own))
    with pytest.raises(rg.InputError, match="must be a Goal"):
        rg.Threat(1, goal="hide:1")
