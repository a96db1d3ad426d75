"""No attack breaks a limit, as networkx judges it. --exhaustive runs every attack under every combination."""

import collections
import dataclasses
import functools
import itertools

import jax
import numpy as np
import pytest
from helpers import directed_dataset, quick, tiny_collection, tiny_dataset
from threat_oracle import Limits

import attacks
import robustgraph as rg
from robustgraph import registry
from robustgraph.errors import CannotAttackError
from robustgraph.graphs.pairs import degrees

pytestmark = pytest.mark.filterwarnings("ignore::robustgraph.threats.attack.ShortBudgetWarning")

BUDGET = 12
GRAPHS = {"undirected": tiny_dataset(24), "directed": directed_dataset(24), "collection": tiny_collection()}
CHOICES = [
    ((), ("controlled",), ("controlled", "own_budget")),
    ((), ("add",), ("remove",)),
    *(((), (name,)) for name in ("max_degree", "connected", "node_budget", "degree_share", "protected")),
]
COMBINATIONS = [sum(parts, ()) for parts in itertools.product(*CHOICES)]
JOINT = ("controlled", "own_budget", "max_degree", "connected")
EVERYTHING = (*JOINT, "node_budget", "degree_share", "protected")
QUICK = {
    ("random", "undirected"): COMBINATIONS[::5],
    ("random", "directed"): COMBINATIONS[::23],
    ("random", "collection"): COMBINATIONS[::47],
    ("anneal", "directed"): [JOINT],
}


def applies(name, form):
    attack, dataset = registry.attack(name), GRAPHS[form]
    return dataset.task in attack.tasks and not attack.edge_refusal(dataset.directed, dataset.weighted)


def pytest_generate_tests(metafunc):
    if "combinations" not in metafunc.fixturenames:
        return
    cases = QUICK
    if metafunc.config.getoption("--exhaustive"):
        pairs = ((name, form) for form in GRAPHS for name in registry.entries("attack"))
        cases = {pair: COMBINATIONS for pair in pairs if applies(*pair)}
    metafunc.parametrize(
        ("name", "form", "combinations"),
        [pytest.param(*pair, chosen, id="-".join(pair)) for pair, chosen in cases.items()],
    )


def drawn(dataset, names, seed):
    """Returns the named limits, tight enough for each to bind."""
    rng, count = np.random.default_rng(seed), dataset.num_nodes
    values = {
        "controlled": tuple(rng.choice(count, count // 3, replace=False).tolist()),
        "own_budget": 1,
        "max_degree": tuple((degrees(dataset.pairs, count) + rng.integers(-1, 3, count)).clip(0).tolist()),
        "connected": True,
        "node_budget": 2,
        "degree_share": 0.6,
        "protected": tuple(rng.choice(count, count // 6, replace=False).tolist()),
    }
    changes = next((name for name in names if name not in values), "both")
    return Limits(**{name: values[name] for name in names if name in values}, changes=changes)


@functools.cache
def trained(form):
    dataset = GRAPHS[form]
    graph, method = dataset.graph(192), quick(registry.method("gcn", dataset.task))
    return graph, rg.MethodVictim(method, None, dataset.labels()).refit(jax.random.key(0), graph)


def run(attack, form, limits, seed, budget=BUDGET, base=None):
    dataset, (graph, victim) = GRAPHS[form], trained(form)
    more = {"mode": "evasion"} if "evasion" in attack.modes else {}
    more |= {"injected_degree": 4} if attack.edits == "nodes" else {}
    threat = limits.threat(budget, attack, **more)
    targets = rg.Labelled.select(dataset.classes, dataset.split.test[: 2 if threat.targeted else None])
    knowledge = rg.Knowledge(
        dataset.labels(), targets, rg.objective_for(victim, threat.mode, targets), base=base
    )
    return attack(jax.random.key(seed), graph, knowledge, threat)[0]


def broken(limits, dataset, found):
    if found.attacked_nodes is not None:
        parts = [found.for_target(node).pairs for node in np.unique(found.attacked_nodes)]
        return [name for pairs in parts for name in limits.broken(dataset, pairs)]
    edited = () if found.feature_edits is None else found.feature_edits.nodes
    return limits.broken(dataset, found.pairs, edited, () if found.injected is None else found.injected.pairs)


def built(name):
    attack = quick(registry.attack(name))
    return dataclasses.replace(attack, degree_test=False) if hasattr(attack, "degree_test") else attack


def test_an_attack_keeps_every_combination_of_limits(name, form, combinations):
    attack, dataset, acted = built(name), GRAPHS[form], 0
    for seed, names in enumerate(combinations):
        limits = drawn(dataset, names, seed)
        try:
            found = run(attack, form, limits, seed)
        except CannotAttackError:
            continue
        assert not broken(limits, dataset, found), names
        assert found.attacked_nodes is not None or found.spent.of(attack.edits) <= BUDGET
        acted += bool(len(found))
    assert acted >= 0.6 * len(combinations)


@pytest.mark.parametrize("form", ["undirected", "directed"])
def test_each_limit_is_broken_by_an_attack_that_is_not_told_of_it(form):
    seen, limits = collections.Counter(), drawn(GRAPHS[form], (*EVERYTHING, "add"), 0)
    for seed, changes in enumerate(["add", "remove"] * 4):
        seen.update(broken(limits, GRAPHS[form], run(built("random"), form, Limits(changes=changes), seed)))
    assert set(seen) == {*EVERYTHING, "changes"}


class Vouching(rg.Victim):
    """Flags the first ten nodes, but for those that link to one particular node."""

    def scores(self, graph, key):
        pairs, _ = graph.adjacency.present()
        flagged = (np.arange(24) < 10) & ~np.isin(np.arange(24), pairs[pairs[:, 1] == 17, 0])
        return np.column_stack([~flagged, flagged]).astype(np.float32)


def test_the_search_sends_many_controlled_nodes_to_one_partner():
    dataset, (graph, _) = GRAPHS["directed"], trained("directed")
    targets = rg.Labelled.select(np.ones(24, int), np.arange(10))
    knowledge = rg.Knowledge(dataset.labels(), targets, rg.objective_for(Vouching(), "evasion", targets))
    attack, limits = attacks.Anneal(queries=80), Limits(tuple(range(10)), own_budget=1)
    found, info = attack(jax.random.key(0), graph, knowledge, limits.threat(10, attack))
    assert not Vouching().scores(found.apply(graph), None)[:, 1].any() and info["queries"] <= 80


def test_flips_feature_edits_and_new_nodes_share_the_limits():
    dataset, found = GRAPHS["undirected"], None
    limits = dataclasses.replace(drawn(dataset, EVERYTHING, 3), own_budget=2)
    for name, budget in (("random", 4), ("feature", 30), ("inject", 4)):
        found = run(built(name), "undirected", limits, 0, budget, found)
        assert not broken(limits, dataset, found)
    assert found.spent.flips and found.spent.feature_edits and found.spent.injected_nodes
