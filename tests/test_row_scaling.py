"""Rows are scaled to sum to 1 only where that loses nothing but the length of a document."""

import jax
import numpy as np
import pytest
import scipy.sparse
from helpers import KEY, quick, tiny_dataset

from res_jax import as_smoothed, certify
from robustgraph import Graph, Sparse, hyperparameters, registry
from robustgraph.models.word_counts import is_bag_of_words

RNG = np.random.default_rng(0)
WEIGHTS = RNG.random((40, 500)) * (RNG.random((40, 500)) < 0.1)
FEATURES = {
    "flags": (WEIGHTS > 0, True),
    "ids": (np.eye(40), True),
    "word weights": (WEIGHTS, True),
    "word counts": (np.ceil(5 * WEIGHTS), True),
    "one column": (RNG.random((40, 1)), False),
    "one column, mostly 0": (WEIGHTS[:1, :100].T, False),
    "an amount in one of many columns": (np.eye(40, 200) * RNG.random((40, 1)), False),
    "many measurements": (RNG.random((40, 200)), False),
    "signed": (WEIGHTS * RNG.choice([-1, 1], WEIGHTS.shape), False),
}


@pytest.mark.parametrize("name", FEATURES)
def test_words_are_told_from_measurements_in_any_form(name):
    matrix, expected = np.float32(FEATURES[name][0]), FEATURES[name][1]
    sparse = scipy.sparse.csr_matrix(matrix)
    for form in (matrix, jax.device_put(matrix), sparse, Sparse.from_scipy(sparse)):
        assert is_bag_of_words(form) is expected


@pytest.mark.parametrize("name", registry.entries("nodes"))
def test_words_change_no_method(name):
    assert registry.method(name).adapted_to(WEIGHTS) == registry.method(name)


@pytest.mark.parametrize("name", ["res-grace", "bgrl", "dgi", "gae", "gcl-jaccard", "flip-grace", "gadc"])
def test_an_adapted_method_tells_two_values_of_one_column_apart(name):
    graph = Graph.create(np.float32([[0.3], [0.8]]), [(0, 1)])
    method = quick(registry.method(name))
    plain = method.unwrapped()
    params = plain.network.init(KEY, graph, 2) if name == "gadc" else {"encoder": plain.init(KEY, graph)}
    before, after = (
        jax.tree.leaves(form.prepare(params, graph.features))[-1]
        for form in (method, method.adapted_to(graph.features))
    )
    np.testing.assert_allclose(before[0], before[1], rtol=1e-5)
    np.testing.assert_allclose(after, before * graph.features, rtol=1e-5)


def test_a_table_of_one_column_is_learnt_and_certified():
    dataset = tiny_dataset(90)
    classes = np.minimum(dataset.classes, 1)
    score = (0.3 + 0.5 * classes + np.random.default_rng(0).normal(0, 0.03, 90)).astype(np.float32)
    within = dataset.pairs[classes[dataset.pairs[:, 0]] == classes[dataset.pairs[:, 1]]]
    dataset = dataset.replace(features=score[:, None], classes=classes, pairs=within, columns=())
    small = hyperparameters.updated(
        registry.method("res-grace"), {"epochs": 40, "hidden": 16, "width": 16, "head": 16}
    )
    method, graph = small.adapted_to(dataset.features), dataset.graph()
    params, _ = method.fit(KEY, graph, dataset.labels())
    assert certify(KEY, as_smoothed(method), params, graph).accuracy(dataset.test_labels()) > 0.95


def test_gadc_diffuses_a_measurement_alike_at_a_hub_and_at_a_leaf():
    graph = Graph.create(np.full((9, 1), 0.3, np.float32), [(0, leaf) for leaf in range(1, 9)])
    method = registry.method("gadc").adapted_to(graph.features)
    diffused = method.diffused(graph.features, np.ones((9, 1), np.float32), graph.adjacency)
    np.testing.assert_allclose(diffused, 0.3 * (1 - 0.5**7), rtol=1e-5)
