"""The mechanisms of the attacks that do not use a meta-gradient, and their effect."""

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
from helpers import KEY, adjacency_matrix, normalized, quick, softmax, tiny_dataset

import robustgraph as rg
from attacks import PRBCD, Dice, Knowledge, Nettack, Random, Threat
from attacks.nettack import logits_after_flips
from launch import api
from res_jax import Smoothed
from robustgraph.metrics.envelope import envelope, rauc
from robustgraph.threats.candidates import sample_insertions
from robustgraph.threats.ledger import Ledger
from robustgraph.threats.objectives import LOSSES
from robustgraph.threats.projection import project

DATASET = tiny_dataset()
GRAPH, LABELS, TEST = DATASET.graph(), DATASET.labels(), DATASET.test_labels()


def brute_force_logits(matrix, y, u):
    rows = []
    for v in range(len(y)):
        flipped = matrix.copy()
        flipped[u, v] = flipped[v, u] = (1 - matrix[u, v]) * (u != v)
        rows.append((normalized(flipped) @ normalized(flipped) @ y)[u])
    return np.array(rows)


@pytest.mark.parametrize("target", [0, 17, 35, 36])  # a hub, two others, and an isolated node
def test_nettacks_scores_equal_brute_force(target):
    y, others = np.random.default_rng(0).normal(size=(37, 3)), np.arange(37) != target
    expected = brute_force_logits(adjacency_matrix(DATASET.pairs, 37), y, target)
    np.testing.assert_allclose(
        logits_after_flips(DATASET.pairs, y, target)[others], expected[others], atol=1e-12
    )


def test_nettack_takes_the_flip_with_the_lowest_margin():
    attack, target, y = Nettack(degree_test=False), 0, np.random.default_rng(1).normal(size=(36, 3))
    ledger = Ledger(GRAPH, Threat(1))
    attack.run(
        KEY, GRAPH, Knowledge(LABELS, rg.Labelled.select(DATASET.classes, [target]), surrogate=y), ledger
    )
    logits = brute_force_logits(adjacency_matrix(DATASET.pairs, 36), y, target)[1:]
    assert ledger.flips.tolist() == [[0, 1 + np.argmin(logits[:, 0] - logits[:, 1:].max(axis=1))]]


@pytest.mark.parametrize("budget", [1, 4, 30])
def test_the_projection_equals_a_quadratic_program(budget):
    x = np.random.default_rng(budget).normal(0.4, 0.8, 20)
    limit = scipy.optimize.LinearConstraint(np.ones(20), ub=budget)
    nearest = scipy.optimize.minimize(
        lambda p: np.sum((p - x) ** 2), np.zeros(20), bounds=[(0, 1)] * 20, constraints=limit
    )
    found = project(jnp.asarray(x), budget)
    assert found.sum() <= budget
    np.testing.assert_allclose(found, nearest.x, atol=3e-3)


def test_the_losses_have_their_definitions():
    logits = np.array([[2.0, 1.0, 0.0], [0.0, 0.5, 3.0]])
    p = softmax(logits)
    expected = {
        "tanh-margin": np.tanh([-1, 3]),
        "probability-margin": [p[0, 1] - p[0, 0], p[1, 2] - p[1, 0]],
        "probability": -p[:, 0],
        "cross-entropy": -np.log(p[:, 0]),
        "masked-cross-entropy": [-np.log(p[0, 0]), 0],
        "carlini-wagner": [-1, 0],
        "margin": [-1, 3],
    }
    for name, loss in LOSSES.items():
        np.testing.assert_allclose(loss(jnp.asarray(logits), jnp.zeros(2, int)), expected[name], atol=1e-6)


def test_dice_deletes_within_classes_and_inserts_between_them():
    perturbation, info = Dice()(KEY, GRAPH, Knowledge(LABELS, TEST), Threat(20))
    ends = DATASET.classes[perturbation.pairs]
    assert (perturbation.added.sum(), info["random_flips"]) == (12, 0)
    np.testing.assert_array_equal(perturbation.added, ends[:, 0] != ends[:, 1])


def test_candidates_are_uniform_over_the_absent_pairs():
    ledger, rng = Ledger(GRAPH, Threat(5)), np.random.default_rng(0)
    counts = sum(adjacency_matrix(sample_insertions(rng, ledger, 50), 36) for _ in range(2000))
    absent = (adjacency_matrix(DATASET.pairs, 36) + np.eye(36)) == 0
    assert not counts[~absent].any()
    assert counts[absent].std() < 1.1 * np.sqrt(counts[absent].mean())


@pytest.mark.parametrize("attack", [Random(), PRBCD(steps=2, roundings=1, block_size=2000)])
def test_pairs_do_not_overflow_past_65536_nodes(attack):
    count, victim = 100_000, rg.GCN(hidden=2)
    classes, high = np.arange(count) % 2, np.arange(count - 400, count)
    graph = rg.Graph.create(np.eye(2)[classes], np.column_stack([high[:-2], high[2:]]))
    labels, targets = rg.Labels.create(classes, [0, 1], []), rg.Labelled.select(classes, high)
    knowledge = Knowledge(labels, targets, rg.evasion(victim, victim.init(KEY, graph, 2), targets))
    perturbation, _ = attack(KEY, graph, knowledge, Threat(50, protected=range(70_000)))
    assert len(np.unique(perturbation.pairs, axis=0)) == 50
    assert 70_000 <= perturbation.pairs.min() < perturbation.pairs.max() < count


def test_a_smoothed_victim_is_attacked_through_its_expectation():
    gcn = quick(rg.GCN())
    params, _ = gcn.fit(KEY, GRAPH, LABELS)
    graph = DATASET.replace(pairs=[(0, 1)]).graph()
    expected = sum(
        chance * softmax(np.asarray(gcn.apply(params, g)))
        for chance, g in [(0.3, graph), (0.7, graph.without_edges())]
    )
    found = np.exp(Smoothed(gcn, beta=0.7, relaxed_samples=3000).relaxed().apply(params, graph, KEY))
    gap = np.abs(softmax(np.asarray(gcn.apply(params, graph))) - expected).max()
    np.testing.assert_allclose(found, expected, atol=gap / 20)


@pytest.mark.parametrize(
    ("attack", "settings"),
    [
        ("mettack", {}),
        ("grad", {}),
        ("pgd", {"pgd.steps": 30}),
        ("prbcd", {"prbcd.steps": 30, "prbcd.block_size": 2000}),
        ("grbcd", {"grbcd.block_size": 2000}),
        pytest.param(
            "meta-pgd", {"meta-pgd.steps": 20, "meta-pgd.block_size": 2000}, marks=pytest.mark.exhaustive
        ),
    ],
)
def test_a_gradient_attack_hurts_far_more_than_random_flips(attack, settings):
    dataset, victim = tiny_dataset(150, 400), rg.GCN(epochs=30)
    aimed = api.attack(dataset, attack, victim, rate=0.15, settings=settings).rows[0]
    options = {"rate": 0.15, "scenario": api.Scenario(mode=aimed["mode"])}
    chance = [api.attack(dataset, "random", victim, seed=seed, **options).rows[0] for seed in range(3)]
    drops = [row["clean_accuracy"] - row["accuracy_mean"] for row in (aimed, *chance)]
    assert drops[0] > np.mean(drops[1:]) + 0.08


def test_the_envelope_never_rises_and_names_its_attack():
    found = envelope(
        [{"a": 0.8, "b": 0.8}, {"a": 0.6, "b": 0.7}, {"a": 0.65, "b": 0.62}, {"a": 0.6, "b": 0.5}]
    )
    assert [tuple(worst) for worst in found] == [(0.8, "a", 0), (0.6, "a", 1), (0.6, "a", 1), (0.5, "b", 3)]


def test_rauc_equals_a_fine_numerical_integral():
    rates, accuracies, fine = (
        [0, 0.025, 0.05, 0.1, 0.15],
        [0.84, 0.77, 0.71, 0.6, 0.5],
        np.linspace(0, 0.15, 100_001),
    )
    expected = np.maximum(np.interp(fine, rates, accuracies) - 0.65, 0).mean() / 0.35
    assert rauc(rates, accuracies, 0.65) == pytest.approx(expected, abs=1e-5)
    assert (rauc([0, 1], [1, 1], 0.65), rauc([0, 1], [0.6, 0.5], 0.65), rauc([0], [0.8], 0.65)) == (
        1,
        0,
        None,
    )
