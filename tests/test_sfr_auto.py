"""The parts of `sfr-auto` against NumPy oracles, and the whole on graphs that defeat `sfr-plus`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from helpers import KEY, softmax

import robustgraph as rg
from robustgraph.data.published import load_published
from robustgraph.data.synthetic import synthetic_dataset
from robustgraph.graphs.sparse import Sparse
from sfr_jax import SFRAuto, SFRPlus
from sfr_jax.around import around, fit_around, projected
from sfr_jax.directions import Directions, tempered, typical_weight
from sfr_jax.links import fit_links, linked
from sfr_jax.perceptron import Perceptron
from sfr_jax.topics import fit_topics
from sfr_jax.weighing import weigh

RING = synthetic_dataset(300, 3, 30, 12, homophily=0.1, words=6, on_topic=0.3, rivals=1, directed=True)
"""Nine arcs in ten lead from a class into the next."""
EDGES = RING.graph().adjacency
MATRIX = scipy.sparse.coo_array((np.ones(RING.num_edges), RING.pairs.T[::-1]), (300, 300)).toarray()
FEATURES = RING.features.toarray()


def both_ways(edges):
    return Directions(edges.matrix(), both=True)


def test_topics_span_the_leading_eigenvectors():
    found = jax.jit(lambda edges: fit_topics(KEY, jnp.asarray(FEATURES), both_ways(edges), 8))(EDGES)
    rarity = 1 + np.log(301 / (1 + FEATURES.sum(axis=0)))
    looped = MATRIX + MATRIX.T + np.eye(300)
    scale = looped.sum(axis=1) ** -0.5
    smooth = scale[:, None] * looped * scale @ ((FEATURES - FEATURES.mean(axis=0)) * rarity)
    leading = np.linalg.eigh(smooth.T @ smooth)[1][:, -2:]
    basis = np.asarray(found["weight"]) / rarity[:, None]
    np.testing.assert_allclose(basis.T @ basis, np.eye(8), atol=0.01)
    np.testing.assert_allclose(np.linalg.norm(basis.T @ leading, axis=0), 1, atol=0.03)


def test_links_recover_a_planted_ring_and_follow_their_equation():
    own = softmax(np.eye(3)[RING.classes] + np.random.default_rng(0).normal(size=(300, 3)))

    @jax.jit
    def run(edges):
        params = fit_links(jnp.float32(own), both_ways(edges), RING.labels().train, 3)
        return params, linked(params, jnp.float32(own), both_ways(edges))

    params, logits = jax.tree.map(np.asarray, run(EDGES))
    affinity, beliefs = params["affinity"], own
    assert affinity.argmax(axis=0).tolist() == [1, 2, 0]
    for into, out_of in params["means"]:
        expected = np.log(own + 1e-6) + MATRIX @ np.log(beliefs @ affinity.T / (affinity @ into))
        expected += MATRIX.T @ np.log(beliefs @ affinity / (out_of @ affinity))
        beliefs = (beliefs + softmax(expected)) / 2
    np.testing.assert_allclose(logits, expected, atol=1e-3)
    assert np.mean(own.argmax(axis=1) == RING.classes) < 0.7
    assert np.mean(logits.argmax(axis=1) == RING.classes) > 0.95


def test_the_neighbours_features_are_read_alike_from_sparse_and_dense():
    network = Perceptron(4, 0.0, 0.02, 3, 1e-8)

    @jax.jit
    def run(features, edges):
        params = fit_around(KEY, network, 1e-3, features, both_ways(edges), RING.labels().train, 3)
        return params, around(params, network, projected(params, features), both_ways(edges))

    params, logits = jax.tree.map(np.asarray, run(Sparse.from_scipy(RING.features), EDGES))
    sums = [m @ FEATURES / np.sqrt(np.maximum(m.sum(axis=1, keepdims=True), 1)) for m in (MATRIX, MATRIX.T)]
    hidden = np.maximum(np.hstack(sums) @ params["first"]["weight"] + params["first"]["bias"], 0)
    np.testing.assert_allclose(
        logits, hidden @ params["second"]["weight"] + params["second"]["bias"], atol=1e-4
    )
    np.testing.assert_allclose(run(jnp.asarray(FEATURES), EDGES)[1], logits, atol=1e-3)


def test_other_experts_get_weight_only_where_they_clearly_win():
    rng, classes = np.random.default_rng(0), np.arange(600) % 3
    nodes, weighed = rg.Labelled.select(classes, np.arange(600)), jax.jit(weigh, static_argnums=2)

    def weights(*signals):
        logits = np.array(signals)[:, None, None] * np.eye(3)[classes] + rng.normal(size=(3, 600, 3))
        return np.asarray(weighed(jnp.float32(logits), nodes, 0.02)[0])

    assert weights(1.5, 0.1, 0).nonzero()[0].tolist() == [0]
    # Independent evidence is best weighed by its signal.
    np.testing.assert_allclose(weights(0.5, 1.5, 0), [0.5, 1.5, 0], atol=0.25)
    assert 20 * weights(20, 0, 0)[0] < 10, "a perfect score must not saturate an attacker's loss"


def test_the_unit_of_the_weights_does_not_matter():
    weights = np.random.default_rng(0).lognormal(size=len(EDGES.weights)) * np.asarray(EDGES.weights)
    read = jax.jit(lambda edges: tempered(edges, typical_weight(edges)).weights)
    small, large = (read(EDGES.replace(weights=jnp.float32(unit * weights))) for unit in (1e-3, 1e4))
    np.testing.assert_allclose(small, large, rtol=1e-3)
    assert np.median(small[: RING.num_edges]) == pytest.approx(1, abs=0.1)


def accuracy(method, dataset):
    graph, test = dataset.graph(), dataset.test_labels()
    logits = method.apply(method.fit(KEY, graph, dataset.labels())[0], graph)
    return np.mean(logits.argmax(axis=1)[test.nodes] == test.classes)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "settings", [{"homophily": 0.1, "rivals": 1}, {"homophily": 0.7, "on_topic": 0.05}], ids=["ring", "noise"]
)
def test_it_far_outdoes_its_core_where_like_does_not_link_to_like_or_features_are_noise(settings):
    dataset = synthetic_dataset(800, mean_degree=14, **{"on_topic": 0.25} | settings)
    assert accuracy(SFRAuto(), dataset) > max(accuracy(SFRPlus(), dataset) + 0.1, 0.9)


@pytest.mark.exhaustive
def test_a_poisoner_has_a_gradient_through_experts_that_were_shut_out():
    dataset = synthetic_dataset(200)
    method, graph = SFRAuto(pretrain_epochs=12, self_training_epochs=4, caution=0.2), dataset.graph()

    @jax.jit
    def others(weights):
        return (
            method.relaxed().fit(KEY, graph.with_weights(weights), dataset.labels())[0]["weights"][1:].sum()
        )

    gradient = jax.grad(others)(graph.adjacency.weights)
    assert np.isfinite(gradient).all()
    assert np.any(gradient)


@pytest.mark.real_data
@pytest.mark.exhaustive
def test_it_keeps_over_81_percent_on_cora_under_mettack():
    dataset, flips = load_published(rg.load_dataset("cora"), "pro-gnn", "mettack", 0.2)
    assert accuracy(SFRAuto(), dataset.perturbed(flips)) > 0.813
