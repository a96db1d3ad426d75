"""Attacks, flips and certificates on a directed, weighted graph, against dense NumPy and brute force."""

import functools
import itertools

import jax
import numpy as np
import pytest
from helpers import KEY, arc_matrix, directed_dataset, normalized, quick, subset_probabilities, subsets

import robustgraph as rg
from attacks.relaxation import Block
from launch import api
from res_jax import Smoothed, certify
from res_jax.enumeration import known_probabilities
from res_jax.voting import count_votes
from robustgraph import registry
from robustgraph.graphs.coins import survivors
from robustgraph.graphs.sparse import dense
from robustgraph.threats.candidates import count_allowed, sample_insertions

DATA = directed_dataset().replace(inserted_weight=2.5)
GRAPH, LABELS, METHOD = DATA.graph(), DATA.labels(), rg.GCN(epochs=12, hidden=8)


@functools.cache
def params():
    return METHOD.fit(KEY, GRAPH, LABELS)[0]


def gcn_logits(matrix, features=DATA.features):
    first, second = (jax.device_get(params()[layer]) for layer in ("first", "second"))
    hidden = np.maximum(normalized(matrix) @ (features @ first["weight"]) + first["bias"], 0)
    return normalized(matrix) @ hidden @ second["weight"] + second["bias"]


def after(flips, extent=1.0):
    matrix, entries = arc_matrix(DATA), (flips[:, 1], flips[:, 0])
    matrix[entries] += extent * np.where(matrix[entries] == 0, 2.5, -matrix[entries])
    return matrix


@pytest.mark.parametrize(
    "name", [name for name in registry.entries("attack") if registry.attack(name).edits == "edges"]
)
def test_an_attack_flips_whole_arcs_or_is_refused(name):
    attack, test = quick(registry.attack(name)), DATA.test_labels()
    if reason := attack.edge_refusal(True, True):
        with pytest.raises(rg.InputError, match="not defined on edges with direction"):
            api.attack(DATA, attack)
        with pytest.raises(rg.CannotAttackError, match=reason[:30]):
            attack(KEY, GRAPH, rg.Knowledge(LABELS, test), attack.threat(8))
        return
    threat = attack.threat(8, node_budget=2)
    aim = (
        rg.evasion(METHOD, params(), test) if threat.mode == "evasion" else rg.poisoning(METHOD, LABELS, test)
    )
    found, info = attack(KEY, GRAPH, rg.Knowledge(LABELS, test, aim), threat)
    assert len(set(map(tuple, found.pairs.tolist()))) == 8 - info["spared"] - info["shortfall"] > 0
    assert np.bincount(found.pairs.ravel()).max() <= 2
    np.testing.assert_array_equal(found.added, arc_matrix(DATA)[found.pairs[:, 1], found.pairs[:, 0]] == 0)
    np.testing.assert_array_equal(arc_matrix(DATA.perturbed(found)), after(found.pairs))
    np.testing.assert_allclose(
        METHOD.apply(params(), found.apply(GRAPH)), gcn_logits(after(found.pairs)), atol=1e-4
    )


def test_every_arc_is_a_candidate_and_its_presence_multiplies_its_weight():
    ledger, rng, count = rg.Ledger(GRAPH, rg.Threat(10**6)), np.random.default_rng(0), 36 * 35
    assert ledger.budget == count_allowed(ledger) == count
    absent = sample_insertions(rng, ledger, count)
    assert len(absent) == count - DATA.num_edges
    near = sample_insertions(rng, ledger, 12, np.array([20]))
    assert (near == 20).any(axis=1).all() and (near == 20).any(axis=0).all()
    for block in (Block.complete(GRAPH, ledger), Block.sampled(GRAPH, ledger, ledger.clean, absent, count)):
        extent = rng.random(count, np.float32)
        np.testing.assert_allclose(
            dense(block.flipped(extent).adjacency.matrix()), after(block.pairs, extent), atol=1e-5
        )


def test_flips_keep_their_direction_in_a_file(tmp_path):
    source, target = next(arc for arc in DATA.pairs if not arc_matrix(DATA)[arc[0], arc[1]])
    rg.write_flips(tmp_path / "flips.csv", DATA, DATA.perturbation([[target, source], [source, target]]))
    again = rg.read_flips(tmp_path / "flips.csv", DATA)
    assert (again.pairs.tolist(), again.added.tolist()) == (
        [[target, source], [source, target]],
        [True, False],
    )
    with pytest.raises(rg.InputError, match="another graph"):
        rg.read_flips(tmp_path / "flips.csv", DATA.replace(directed=False))
    one_way = DATA.replace(pairs=[[0, 1]], weights=None)
    with pytest.raises(rg.InputError, match="another graph"):
        one_way.replace(directed=False).perturbed(one_way.perturbation([[1, 0]]))


def test_votes_on_weighted_arcs_match_a_dense_model():
    expected = np.zeros((36, 3), int)
    for sample in range(60):
        kept = np.asarray(survivors(jax.random.fold_in(KEY, sample), GRAPH.adjacency, 0.9))[: DATA.num_edges]
        expected[np.arange(36), gcn_logits(after(DATA.pairs[~kept])).argmax(axis=1)] += 1
    np.testing.assert_array_equal(count_votes(METHOD, params(), GRAPH, KEY, 0.9, 60), expected)


def test_certificates_on_weighted_arcs_survive_every_attack():
    arcs, beta = np.array(list(itertools.permutations(range(3), 2))), 0.85
    present, weights = np.array([1, 0, 1, 0, 0, 1], bool), np.array([9, 30, 0.5, 30, 30, 4])
    features = DATA.features[[np.argmax(DATA.classes == label) for label in range(3)]]
    graph = rg.Graph.create(features, arcs[present], weights=weights[present], directed=True)
    matrices = np.zeros((64, 3, 3))
    matrices[:, arcs[:, 1], arcs[:, 0]] = subsets(6) * weights
    classes = np.eye(3)[[gcn_logits(matrix, features).argmax(axis=1) for matrix in matrices]]

    def chances(edges):
        return np.tensordot(subset_probabilities(edges, beta), classes, 1)

    assert chances(present).max(axis=1).min() < 1
    np.testing.assert_allclose(
        known_probabilities(METHOD, params(), graph, beta, 3), chances(present), atol=1e-9
    )
    found = certify(KEY, Smoothed(METHOD, beta=beta), params(), graph, samples=2000)
    assert found.insertion_radius.max() >= 2
    for edges in subsets(6):
        covered = found.insertion_radius >= (edges != present).sum()
        np.testing.assert_array_equal(chances(edges).argmax(axis=1)[covered], found.prediction[covered])


def test_dir_gnn_matches_its_equation():
    method = rg.DirGNN(epochs=5, hidden=4, layers=2, alpha=0.7, learning_rate=0.05)
    fitted = jax.device_get(method.fit(KEY, GRAPH, LABELS)[0])
    a, states = arc_matrix(DATA).T, [DATA.features]
    s = a / np.sqrt(np.maximum(a.sum(axis=1), 1)[:, None] * np.maximum(a.sum(axis=0), 1))
    for layer in fitted["layers"]:
        (w1, w2), (b1, b2), h = np.hsplit(layer["weight"], 2), np.split(layer["bias"], 2), states[-1]
        states.append(np.maximum(0.7 * (s @ (h @ w1) + b1) + 0.3 * (s.T @ (h @ w2) + b2), 0))
    expected = np.max(states[1:], axis=0) @ fitted["head"]["weight"] + fitted["head"]["bias"]
    np.testing.assert_allclose(method.apply(fitted, GRAPH), expected, atol=1e-5)
