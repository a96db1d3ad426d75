"""The search in a collection, against brute force on a small NumPy model that reads the kinds of edges."""

import itertools

import numpy as np
import pytest
from graph_helpers import BONDED, INDEX, PLAIN, TEST, Model, clean_matrix, every_set, margins_of, scores_of
from helpers import KEY, quick
from scipy.sparse import csgraph
from sklearn.metrics import roc_auc_score

import robustgraph as rg
from attacks import Anneal
from robustgraph.metrics.ranking import RocAuc
from robustgraph.threats.connectivity import KeepConnected
from robustgraph.threats.constraints import MaxDegree
from robustgraph.threats.control import Controlled
from robustgraph.threats.goals import Goal, ReachClass
from robustgraph.threats.objectives import objective_for


def attacked(dataset, attack, budget, victim=None, metric=None, classes=None, hint=None, **threat):
    """By default every test graph counts as right on the clean collection."""
    everyone = np.zeros(dataset.num_items, int)
    everyone[TEST] = scores_of(dataset).argmax(axis=1) if classes is None else classes
    targets = rg.Labelled.select(everyone, TEST).replace(metric=metric)
    knowledge = rg.Knowledge(dataset.labels(), targets, objective_for(victim or Model(), "evasion", targets))
    if hint is not None:
        knowledge = knowledge._replace(hint=hint.pairs, hint_kinds=hint.kinds)
    return attack(KEY, dataset.graph(), knowledge, attack.threat(budget, **{"targeted": True} | threat))


def could_exist(clean, matrices):
    degrees = (matrices != 0).sum(axis=1)
    gained = ((matrices != 0) & (clean == 0)).any(axis=1)
    whole = [csgraph.connected_components(matrix != 0)[0] == 1 for matrix in matrices]
    return np.array(whole) & ((degrees <= 2) | ~gained).all(axis=1)


def by_the_first_node(clean, matrices):
    return (matrices == clean)[:, 1:, 1:].all(axis=(1, 2))


FIRST_NODES = tuple(np.flatnonzero(np.diff(INDEX, prepend=-1)).tolist())
LIMITS = {
    "free": ((), lambda clean, matrices: np.ones(len(matrices), bool)),
    "could exist": ((MaxDegree(2), KeepConnected()), could_exist),
    "controlled": ((Controlled(FIRST_NODES),), by_the_first_node),
}


@pytest.mark.parametrize(
    ("dataset", "limit", "apart"),
    [
        (PLAIN, "free", False),
        (BONDED, "free", True),
        (BONDED, "could exist", True),
        (PLAIN, "controlled", True),
    ],
    ids=["whole collection", "kinds", "could exist", "controlled"],
)
@pytest.mark.filterwarnings("ignore:.*no allowed pair")
def test_each_graph_gets_the_fewest_allowed_flips_that_turn_it(dataset, limit, apart):
    (constraints, allows), victim = LIMITS[limit], Model(graphs_apart=apart)
    found, info = attacked(dataset, Anneal(effort=0.4, fewest=True), 2, victim, constraints=constraints)
    classes, edited, fewest = scores_of(dataset).argmax(axis=1), dataset.perturbed(found), []
    for graph, own in zip(TEST, classes, strict=True):
        tried = {size: every_set(dataset, graph, size) for size in (1, 2)}
        turns = [
            n for n, (*sets, scores) in tried.items() if (allows(*sets) & (scores.argmax(1) != own)).any()
        ]
        fewest.append(min(turns, default=0))
        inside = np.ix_(graph == INDEX, graph == INDEX)
        assert allows(tried[1][0], clean_matrix(edited)[inside][None])
    np.testing.assert_allclose(margins_of(scores_of(edited), classes), info["margins"], atol=1e-4)
    spent = np.bincount(found.attacked_nodes, minlength=dataset.num_items)[TEST]
    assert (spent * (info["margins"] < 0)).tolist() == fewest and {1, 2} <= set(fewest)
    assert apart or set(victim.shown) == {dataset.num_items}
    assert dataset is PLAIN or found.kinds.any()


def test_a_ranking_metric_pushes_each_graph_as_far_as_it_goes():
    def odds(scores):
        return scores[..., 0] - np.logaddexp(scores[..., 1], scores[..., 2])

    rare = odds(scores_of(PLAIN)) == odds(scores_of(PLAIN)).max()
    found, _ = attacked(PLAIN, Anneal(effort=0.2), 1, metric=RocAuc(0), classes=np.where(rare, 0, 1))
    each = [np.append(*(odds(every_set(PLAIN, graph, size)[2]) for size in (0, 1))) for graph in TEST]
    worst = [own.min() if is_rare else own.max() for own, is_rare in zip(each, rare, strict=True)]
    np.testing.assert_allclose(odds(scores_of(PLAIN.perturbed(found))), worst, atol=1e-4)
    assert roc_auc_score(rare, worst) < 1


@pytest.mark.parametrize("goal", [Goal(), ReachClass(2)])
def test_a_shared_budget_turns_every_graph_that_its_share_can(goal):
    classes, budget = scores_of(PLAIN).argmax(axis=1), len(TEST)
    found, _ = attacked(PLAIN, Anneal(effort=0.4), budget, targeted=False, goal=goal)
    concerned = TEST[goal.concerns(classes)]
    edges = np.bincount(INDEX[PLAIN.pairs[:, 0]])[concerned]
    shares = dict(zip(concerned, np.diff(np.cumsum(edges) * budget // edges.sum(), prepend=0), strict=True))
    met = goal.is_met(scores_of(PLAIN.perturbed(found)).argmax(axis=1), classes)[goal.concerns(classes)]
    possible = [
        any(goal.is_met(every_set(PLAIN, graph, n + 1)[2].argmax(1), own).any() for n in range(shares[graph]))
        for graph, own in zip(concerned, classes[goal.concerns(classes)], strict=True)
    ]
    assert met.tolist() == possible and met.any()


@pytest.mark.parametrize("random", [False, True])
def test_few_queries_are_counted_and_each_serves_every_open_graph(random):
    victim = Model(random=random, most_queries=32)
    found, info = attacked(PLAIN, Anneal(), 2, victim)
    assert info["queries"] == len(victim.shown) <= 32 and min(victim.shown[:3]) >= len(TEST)
    assert (scores_of(PLAIN.perturbed(found)).argmax(axis=1) != scores_of(PLAIN).argmax(axis=1)).any()


def test_it_keeps_what_its_hint_achieves_with_the_kinds_of_its_edges():
    hint, best = attacked(BONDED, Anneal(effort=0.4), 2)
    _, info = attacked(BONDED, Anneal(effort=1e-4), 2, hint=hint)
    assert hint.kinds.any() and (info["margins"] <= best["margins"] + 1e-5).all()


def test_against_a_model_in_jax_each_graph_gets_its_best_flip():
    method, graph, test = quick(rg.GraphClassifier()), PLAIN.graph(), PLAIN.test_labels()
    params, attack = method.fit(KEY, graph, PLAIN.labels())[0], Anneal(effort=0.05)
    knowledge = rg.Knowledge(PLAIN.labels(), test, rg.evasion(method, params, test))
    found, info = attack(KEY, graph, knowledge, attack.threat(1, targeted=True))

    def margins(flips):
        edited = graph.replace(adjacency=graph.adjacency.flipped(np.array(flips, int).reshape(-1, 2), 128))
        return margins_of(np.asarray(method.apply(params, edited))[TEST], PLAIN.classes[TEST])

    each = [list(itertools.combinations(np.flatnonzero(own == INDEX), 2)) for own in TEST]
    tried = [margins([own[k % len(own)] for own in each]) for k in range(max(map(len, each)))]
    lowest = np.min([margins([]), *tried], axis=0)
    np.testing.assert_allclose(margins(found.pairs), info["margins"], atol=1e-4)
    np.testing.assert_allclose(np.maximum(info["margins"], 0), np.maximum(lowest, 0), atol=1e-4)
    assert len(found)
