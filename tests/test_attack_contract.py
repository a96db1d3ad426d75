"""What every registered attack promises. A new one inherits these tests."""

import functools
import warnings

import jax
import numpy as np
import pytest
from helpers import KEY, pair_set, quick, softmax, tiny_dataset

import robustgraph as rg
from attacks import Knowledge, ShortBudgetWarning, budget_for
from robustgraph import registry
from robustgraph.graphs.pairs import degrees

DATASET = tiny_dataset(24)
GRAPH, LABELS = DATASET.graph(96), DATASET.labels()
VICTIM, EDGES = quick(rg.GCN()), pair_set(DATASET.pairs)
every_attack = pytest.mark.parametrize("name", registry.entries("attack"))


@functools.cache
def victim_params():
    return VICTIM.fit(KEY, GRAPH, LABELS)[0]


def run(name, budget, key=KEY, targets=None, **limits):
    attack = quick(registry.attack(name))
    if hasattr(attack, "degree_test"):  # on so few nodes it would forbid nearly every flip
        attack = type(attack)(**vars(attack) | {"degree_test": False})
    threat = attack.threat(budget, **limits)
    if targets is None:
        targets = DATASET.split.test[-1:] if threat.targeted else DATASET.split.test
    targets = rg.Labelled.select(DATASET.classes, targets)
    if threat.mode == "evasion":
        objective = rg.evasion(VICTIM, victim_params(), targets)
    else:
        objective = rg.poisoning(VICTIM, LABELS, targets)
    return attack(key, GRAPH, Knowledge(LABELS, targets, objective), threat)


@every_attack
def test_the_budget_is_accounted_for_and_spent_on_distinct_unordered_pairs(name):
    with warnings.catch_warnings(action="error", category=ShortBudgetWarning):
        perturbation, info = run(name, 7)
    flips = pair_set(perturbation.pairs)
    assert (len(perturbation), len(flips), info["shortfall"]) == (7 - info["spared"], 7 - info["spared"], 0)
    assert len(flips)
    assert all(isinstance(note, str) for note in info["notes"])
    assert all(len(pair) == 2 for pair in flips)
    assert perturbation.added.tolist() == [
        frozenset(pair) not in EDGES for pair in perturbation.pairs.tolist()
    ]
    assert pair_set(perturbation.apply(GRAPH, LABELS).adjacency.present_pairs()) ^ EDGES == flips


def margin_after(perturbation, targets):
    """The victim's mean probability margin on the targets, each on its own graph if it has one."""
    margins = []
    for node in targets:
        own = perturbation if perturbation.attacked_nodes is None else perturbation.for_target(node)
        chances = softmax(np.asarray(VICTIM.apply(victim_params(), own.apply(GRAPH))))[node]
        margins.append(chances[DATASET.classes[node]] - np.delete(chances, DATASET.classes[node]).max())
    return np.mean(margins)


@every_attack
def test_it_does_harm_and_with_the_test_labels_more_than_chance(name):
    attack, targets = registry.attack(name), DATASET.split.test
    targeted = attack.scopes[0] == "targeted"
    budget, clean = 2 if targeted else 14, margin_after(DATASET.perturbation(()), targets)

    def harm(name, seed):
        found = run(name, budget, jax.random.key(seed), targets, targeted=targeted)[0]
        return clean - margin_after(found, targets)

    own, chance = (np.mean([harm(each, seed) for seed in range(3)]) for each in (name, "random"))
    assert own > 0.1 * clean > 0
    if attack.knows_test_labels:
        assert own > (1.5 if attack.victim_loss else 1) * chance


@every_attack
def test_a_seed_repeats(name):
    np.testing.assert_array_equal(run(name, 7)[0].pairs, run(name, 7)[0].pairs)


@every_attack
def test_a_budget_of_zero_changes_nothing(name):
    perturbation, info = run(name, 0)
    assert (len(perturbation), info["shortfall"]) == (0, 0)
    assert pair_set(DATASET.perturbed(perturbation).pairs) == EDGES


@every_attack
@pytest.mark.parametrize("changes", ["add", "remove"])
@pytest.mark.filterwarnings("ignore::attacks.ShortBudgetWarning")
def test_the_threat_is_kept(name, changes):
    protected = (0, 1, 2)
    perturbation, _ = run(name, 7, changes=changes, protected=protected, node_budget=2)
    assert len(perturbation)
    assert (perturbation.added == (changes == "add")).all()
    touches = degrees(perturbation.pairs, 24)
    assert touches.max() <= 2
    assert not touches[list(protected)].any()


@every_attack
def test_too_large_a_budget_takes_every_allowed_pair_that_harms_and_says_so(name):
    target = int(DATASET.split.test[-1])
    free = {23, target, 5, 9, 14}
    with warnings.catch_warnings(record=True, action="always") as warned:
        perturbation, info = run(name, 11, changes="add", protected=tuple(set(range(24)) - free))
    allowed = {frozenset((u, v)) for u in free for v in free if u != v} - EDGES
    if perturbation.attacked_nodes is not None:
        allowed = {pair for pair in allowed if target in pair}
    assert any(23 in pair for pair in allowed)
    assert len(perturbation) + info["shortfall"] + info["spared"] == 11
    assert any("of 11 flips" in note for note in info["notes"])
    if info["spared"]:
        assert pair_set(perturbation.pairs) <= allowed
    else:
        assert pair_set(perturbation.pairs) == allowed
        assert [warning.category for warning in warned] == [ShortBudgetWarning]


@every_attack
@pytest.mark.parametrize("limits", [{"node_budget": 0}, {"protected": (0, *range(2, 24))}])
def test_a_threat_that_allows_no_flip_gives_no_figure(name, limits):
    with pytest.raises(rg.CannotAttackError, match="`protected`"):
        run(name, 7, **limits)


@pytest.mark.parametrize(
    "name", [name for name in registry.entries("attack") if registry.attack(name).direct]
)
def test_a_direct_attack_refuses_a_protected_target(name):
    targets = DATASET.split.test[:2]
    with pytest.raises(rg.CannotAttackError, match=r"protected target.*prbcd"):
        run(name, 2, targets=targets, targeted=True, protected=targets[:1])


@every_attack
def test_each_target_is_attacked_from_the_clean_graph(name):
    targets = DATASET.split.test[:2]
    if "targeted" not in registry.attack(name).scopes:
        with pytest.raises(rg.InputError, match="no targeted form"):
            run(name, 2, targeted=True)
        return
    both, alone = (run(name, 2, targets=nodes, targeted=True)[0] for nodes in (targets, targets[1:]))
    assert np.unique(both.attacked_nodes).tolist() == sorted(targets)
    assert np.bincount(both.attacked_nodes).max() == 2
    np.testing.assert_array_equal(both.for_target(targets[1]).pairs, alone.pairs)
    with pytest.raises(rg.InputError, match="one at a time"):
        both.apply(GRAPH)


@pytest.mark.parametrize(
    "name", [name for name in registry.entries("attack") if registry.attack(name).greedy]
)
def test_a_greedy_attacks_first_flips_are_its_answer_for_a_smaller_budget(name):
    np.testing.assert_array_equal(run(name, 7)[0].first(3).pairs, run(name, 3)[0].pairs)


@pytest.mark.parametrize(
    "name", [name for name in registry.entries("attack") if registry.attack(name).keeps_connected]
)
def test_the_singleton_rule_leaves_every_node_an_edge(name):
    with warnings.catch_warnings(action="ignore", category=ShortBudgetWarning):
        perturbation, info = run(name, 46, changes="remove")
    assert not info["barred_by_threat"]
    assert info["barred_by_singleton_rule"] or perturbation.attacked_nodes is not None
    assert len(perturbation)
    assert degrees(DATASET.perturbed(perturbation).pairs, 24).min() >= 1


def test_another_seed_gives_other_random_flips():
    assert pair_set(run("random", 7)[0].pairs) != pair_set(run("random", 7, jax.random.key(1))[0].pairs)


def test_flips_are_refused_on_another_graph_or_split():
    perturbation, _ = run("random", 3)
    with pytest.raises(rg.InputError, match="another graph"):
        DATASET.perturbed(perturbation).perturbed(perturbation)
    train, val, test = DATASET.split
    with pytest.raises(rg.InputError, match="other training nodes"):
        DATASET.replace(split=rg.Split(val, train, test)).perturbed(perturbation)


def test_a_budget_counts_each_undirected_edge_once_and_rounds_down():
    assert [budget_for(0.05, 5069), budget_for(0.29, 100), budget_for(1, 7)] == [253, 29, 7]
