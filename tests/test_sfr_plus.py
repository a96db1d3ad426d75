"""`sfr-plus` against a NumPy oracle, and on graphs whose edges help, mislead or say nothing."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, adjacency_matrix, quick, softmax, tiny_dataset

import robustgraph as rg
from robustgraph.data.published import load_published
from robustgraph.data.synthetic import synthetic_dataset
from sfr_jax import SFRPlus
from sfr_jax.consensus import consensus, homophily
from sfr_jax.directions import Directions
from sfr_jax.weighing import calibration

WHOLE, NO_EDGES = SFRPlus(), SFRPlus(strength=0, final_strength=0)


def oracle(own, matrix, strength, scepticism, rounds):
    beliefs, openness = own, strength * np.sqrt(1 - (own**2).sum(axis=1))
    for _ in range(rounds):
        unit = beliefs / np.linalg.norm(beliefs, axis=1, keepdims=True)
        weights = openness[:, None] * matrix * np.exp(scepticism * (unit @ unit.T - 1))
        for _ in range(2):
            beliefs = np.array(
                [
                    np.average([p, *beliefs], axis=0, weights=[1, *row])
                    for p, row in zip(own, weights, strict=True)
                ]
            )
    return beliefs, 1 - 1 / (1 + weights.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("dense", [False, True])
def test_consensus_and_its_gradient_match_the_oracle(dense):
    dataset, rng = tiny_dataset(), np.random.default_rng(0)
    own, weights = softmax(rng.normal(0, 2, (36, 3))), rng.random(dataset.num_edges)
    edges = rg.Edges.from_host(dataset.pairs, weights, 36, dense)

    def expected(weights):
        return oracle(own, adjacency_matrix(dataset.pairs, 36, weights), 1.5, 2.0, 3)

    def found(weights):
        return consensus(jnp.float32(own), Directions(edges.replace(weights=weights).matrix()), 1.5, 2.0, 3)

    for ours, theirs in zip(found(edges.weights), expected(weights), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
    direction = 1e-5 * rng.normal(size=len(weights))
    change = (expected(weights + direction)[0] - expected(weights - direction)[0])[:, 0].sum() / 2
    assert jax.grad(lambda w: found(w)[0][:, 0].sum())(edges.weights) @ direction == pytest.approx(
        change, rel=1e-2
    )


def test_a_certain_neighbour_cannot_turn_a_confident_node():
    own = jnp.array([[0.95, 0.05], [0.0, 1.0], [0.55, 0.45]])
    beliefs, _ = consensus(own, Directions(rg.Edges.from_pairs([(0, 1), (1, 2)], 3).matrix()), 2.5, 2.0, 4)
    assert beliefs.argmax(axis=1).tolist() == [0, 1, 1]


@pytest.mark.parametrize("within", [0.0, 1 / 3, 0.6, 0.9])
def test_homophily_recovers_a_planted_correlation_from_noisy_beliefs(within):
    rng, count = np.random.default_rng(0), 6000
    classes = np.arange(count) % 3
    beliefs = softmax(1.5 * (1.5 * np.eye(3)[classes] + rng.normal(size=(count, 3))))  # the true posterior
    first = rng.integers(count, size=30_000)
    shift = np.where(rng.random(len(first)) < within, 0, rng.integers(1, 3, len(first)))
    second = (first + shift + 3 * rng.integers(count // 3, size=len(first))) % count
    edges = rg.Edges.from_pairs(np.column_stack([first, second]), count)
    assert homophily(jnp.float32(beliefs), Directions(edges.matrix())) == pytest.approx(
        (3 * within - 1) / 2, abs=0.05
    )


def test_calibration_undoes_overconfidence():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (5000, 4))
    drawn = rg.Labelled.select((logits + rng.gumbel(size=logits.shape)).argmax(axis=1), np.arange(5000))
    assert calibration(jnp.float32(2 * logits), drawn) == pytest.approx(0.5, abs=0.04)
    assert calibration(jnp.float32(logits), rg.Labelled.select([0], [])) == 1


def test_it_uses_a_helpful_graph_and_ignores_a_shuffled_or_hostile_one():
    dataset, rng = synthetic_dataset(), np.random.default_rng(0)
    labels, test, count = dataset.labels(), dataset.test_labels(), dataset.num_nodes

    def outcome(pairs, method=WHOLE):
        graph = rg.Graph.create(dataset.features, pairs, capacity=dataset.num_edges)
        params, _ = method.fit(KEY, graph, labels)
        return float(params["trust"]), np.asarray(method.apply(params, graph).argmax(axis=1)[test.nodes])

    _, alone = outcome(dataset.pairs, NO_EDGES)
    trust, helped = outcome(dataset.pairs)
    assert trust > 0.5
    assert np.mean(helped == test.classes) > np.mean(alone == test.classes) + 0.05
    shuffled = rng.permutation(count)[dataset.pairs]
    for pairs in (shuffled, shuffled[np.diff(dataset.classes[shuffled]).ravel() != 0], np.empty((0, 2), int)):
        trust, found = outcome(pairs)
        assert trust == 0
        np.testing.assert_array_equal(found, alone)


@pytest.mark.exhaustive
def test_a_poisoner_has_a_gradient_where_the_graph_is_distrusted():
    dataset, method = tiny_dataset(), quick(SFRPlus())
    pairs = np.argwhere(dataset.classes[:, None] < dataset.classes)[::7]
    graph, labels = rg.Graph.create(dataset.features, pairs), dataset.labels()
    assert method.fit(KEY, graph, labels)[0]["trust"] == 0
    objective = rg.poisoning(method, labels, dataset.test_labels())
    gradient = jax.jit(jax.grad(lambda w: objective(KEY, graph.with_weights(w))))(graph.adjacency.weights)
    assert np.isfinite(gradient).all()
    assert np.any(gradient)


@pytest.mark.real_data
def test_it_keeps_over_81_percent_on_cora_under_mettack():
    dataset, flips = load_published(rg.load_dataset("cora"), "pro-gnn", "mettack", 0.2)
    graph, test = dataset.perturbed(flips).graph(), dataset.test_labels()
    logits = WHOLE.apply(WHOLE.fit(KEY, graph, dataset.labels())[0], graph)
    assert np.mean(logits.argmax(axis=1)[test.nodes] == test.classes) > 0.813
