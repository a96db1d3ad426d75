"""Meta-Ridge's stand-in against scikit-learn on a dense graph, and its poison against Mettack's."""

import jax
import numpy as np
import pytest
from helpers import tiny_dataset
from sklearn.linear_model import Ridge

import robustgraph as rg
from attacks.ridge import RefittedRidge
from launch import api


@pytest.mark.parametrize(("width", "directed"), [(4, False), (30, True)])
def test_the_stand_in_is_a_weighted_ridge_regression_on_two_hops(width, directed):
    rng, count = np.random.default_rng(0), 24
    pairs = np.argwhere(np.triu(rng.random((count, count)) < 0.2, 1))
    if directed:
        pairs = rng.permuted(pairs, axis=1)
    features, classes = rng.normal(size=(count, width)), np.arange(count) % 3
    labels = rg.Labels.create(classes, np.arange(12), np.arange(12, 18))
    weights = np.tile(np.float32([0.5, 1.5]), 6)
    labels = labels.replace(train=labels.train.replace(weights=weights))
    graph = rg.Graph.create(features, pairs, directed=directed)

    matrix = np.eye(count)
    matrix[pairs[:, 1], pairs[:, 0]] = 1
    matrix = matrix if directed else np.maximum(matrix, matrix.T)
    scale = matrix.sum(axis=1) ** -0.5
    rows = np.linalg.matrix_power(scale[:, None] * matrix * scale[None], 2) @ features
    centred = rows[:12] - np.average(rows[:12], axis=0, weights=weights)
    penalty = 0.6 * np.average((centred**2).sum(axis=1), weights=weights)
    expected = Ridge(penalty).fit(rows[:12], np.eye(3)[classes[:12]], weights).predict(rows)

    scores = RefittedRidge(labels, 0.6, 0.0, 512).scores(graph, jax.random.key(0))
    np.testing.assert_allclose(scores, 2 * expected, atol=1e-4)


@pytest.mark.parametrize("most_width", [512, 8])
def test_it_poisons_a_gcn_far_more_than_random_flips(most_width):
    dataset, victim = tiny_dataset(150, 400), rg.GCN(epochs=30)
    options = {"rate": 0.15, "scenario": api.Scenario(mode="poisoning")}
    settings = {"meta-ridge.steps": 20, "meta-ridge.block_size": 2000, "meta-ridge.most_width": most_width}
    poisoned = api.attack(dataset, "meta-ridge", victim, settings=settings, **options).rows[0]
    random = api.attack(dataset, "random", victim, **options).rows[0]
    assert poisoned["accuracy_mean"] < random["accuracy_mean"] - 0.1
