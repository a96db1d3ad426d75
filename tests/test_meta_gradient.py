"""The low-rank gradients against plain dense autodiff and finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.sparse
from helpers import KEY, adjacency_matrix, normalized, quick, tiny_dataset

from attacks import CLGA, ApproximateMettack, GraD, Knowledge, Mettack, Threat, degree_test
from attacks.meta_gradient import Descent, Weights, meta_gradient
from attacks.mettack import Goal
from attacks.pair_search import allowed_flips, best_flips
from res_jax import Grace
from robustgraph import GCN, poisoning
from robustgraph.threats.ledger import Ledger

N = 24
UPPER = np.triu_indices(N, 1)
ALL_PAIRS = jnp.asarray(np.column_stack(UPPER))


def nll(logits, classes):
    return -jnp.mean(jax.nn.log_softmax(logits)[np.arange(len(classes)), classes])


def dense_logits(matrix, dataset, weights):
    a = normalized(matrix, jnp)
    return a @ a @ scipy.sparse.csr_array(dataset.features).toarray() @ weights.first @ weights.second


def dense_training(matrix, dataset, start, steps):
    train = dataset.split.train

    def step(carry, _):
        weights, velocity = carry
        gradient = jax.grad(lambda w: nll(dense_logits(matrix, dataset, w)[train], dataset.classes[train]))(
            weights
        )
        velocity = jax.tree.map(lambda v, g: 0.9 * v + g, velocity, gradient)
        return (jax.tree.map(lambda w, v: w - 0.1 * v, weights, velocity), velocity), None

    (weights, _), _ = jax.lax.scan(step, (start, jax.tree.map(jnp.zeros_like, start)), length=steps)
    return dense_logits(matrix, dataset, weights)


def by_pair(gradient):
    return np.asarray(gradient + gradient.T)[UPPER]


# Six training nodes: sparse features and the Gram form, then dense features and the other form.
@pytest.mark.parametrize("num_features", [90, 2])
def test_the_meta_gradient_equals_dense_autodiff_and_finite_differences(num_features):
    dataset = tiny_dataset(N)
    if num_features == 2:
        dataset = dataset.replace(features=np.random.default_rng(0).normal(size=(N, 2)).astype(np.float32))
    test, matrix = dataset.split.test, adjacency_matrix(dataset.pairs, N)
    with jax.enable_x64():
        start = Weights.draw(KEY, num_features, 5, 3)
        graph = jax.tree.map(lambda x: x.astype(float) if x.dtype == np.float32 else x, dataset.graph())

        def outer(logits):
            return nll(logits[test], dataset.classes[test])

        value, gradient, _ = jax.jit(
            lambda graph: meta_gradient(graph, dataset.labels().train, start, Descent(40), outer)
        )(graph)
        found = np.asarray(gradient.at(ALL_PAIRS))
        dense_loss = jax.jit(lambda matrix: outer(dense_training(matrix, dataset, start, 40)))
        assert float(value) == pytest.approx(float(dense_loss(matrix)), rel=1e-9)
        np.testing.assert_allclose(found, by_pair(jax.grad(dense_loss)(matrix)), atol=1e-9)
        np.testing.assert_allclose(np.asarray(gradient.tile(0, 0, N))[UPPER], found, atol=1e-12)
        for index in range(0, len(found), 13):
            nudge = adjacency_matrix([UPPER[0][index], UPPER[1][index]], N, 1e-5)
            slope = (dense_loss(matrix + nudge) - dense_loss(matrix - nudge)) / 2e-5
            assert found[index] == pytest.approx(float(slope), abs=1e-6)


DATASET = tiny_dataset(N)
GRAPH, LABELS, MATRIX = DATASET.graph(), DATASET.labels(), adjacency_matrix(DATASET.pairs, N)
GOAL = Goal(jnp.asarray(DATASET.classes), jnp.full(N, 1 / N))


def test_thin_factors_give_the_same_gradient_or_say_that_they_cannot():
    dataset = tiny_dataset(520, 130)
    graph, labels = dataset.graph(), dataset.labels()
    goal, attack = Goal(jnp.asarray(dataset.classes), jnp.full(520, 1 / 520)), Mettack(steps=30)
    assert attack.may_narrow(len(labels.train), 130, 3)
    thin, whole = (
        attack.narrow_gradient(KEY, graph, labels, goal),
        attack.gradient(KEY, graph, labels, goal)[1],
    )
    assert thin.exact and thin.pairs.left.shape[1] < whole.left.shape[1]
    table = np.asarray(whole.tile(0, 0, 520))
    np.testing.assert_allclose(thin.pairs.tile(0, 0, 520), table, atol=1e-5 * np.abs(table).max())
    # Large features make the training jump about, so that its steps span many directions.
    rough = graph.replace(features=graph.features.replace(values=30 * graph.features.values))
    failed = attack.narrow_gradient(KEY, rough, labels, goal)
    assert np.isfinite(failed.pairs.offset).all() and not failed.exact


def test_grad_maximises_minus_the_probability_of_the_class():
    def loss(matrix):
        logits = dense_training(matrix, DATASET, Weights.draw(KEY, 90, 16, 3), 20)
        return -jnp.mean(jax.nn.softmax(logits)[np.arange(N), DATASET.classes])

    found = GraD(steps=20).gradient(KEY, GRAPH, LABELS, GOAL)[1].at(ALL_PAIRS)
    np.testing.assert_allclose(found, by_pair(jax.jit(jax.grad(loss))(MATRIX)), atol=1e-5)


@pytest.mark.parametrize(
    ("share", "on_train", "elsewhere"), [(0.0, 0, 1 / 18), (1.0, 1 / 6, 0), (0.5, 1 / 12, 1 / 36)]
)
def test_meta_self_and_meta_train_weigh_the_nodes_as_in_the_paper(share, on_train, elsewhere):
    knowledge = Knowledge(LABELS, DATASET.test_labels(), surrogate=np.zeros(N, int))
    goal, in_train = (
        Mettack(train_share=share).goal(knowledge, targeted=False),
        np.isin(range(N), DATASET.split.train),
    )
    np.testing.assert_allclose(goal.weights, np.where(in_train, on_train, elsewhere), atol=1e-7)
    np.testing.assert_array_equal(goal.classes[in_train], DATASET.classes[in_train])


def test_the_approximate_attack_sums_direct_gradients_along_adam():
    weights, optimizer, total = Weights.draw(KEY, 90, 16, 3), optax.adam(0.01), 0
    state, train = optimizer.init(weights), DATASET.split.train
    direct = jax.jit(jax.grad(lambda m, w: nll(dense_logits(m, DATASET, w), DATASET.classes)))
    inner = jax.jit(jax.grad(lambda w: nll(dense_logits(MATRIX, DATASET, w)[train], DATASET.classes[train])))
    for _ in range(4):
        total += direct(MATRIX, weights)
        updates, state = optimizer.update(inner(weights), state)
        weights = optax.apply_updates(weights, updates)
    found = ApproximateMettack(steps=4).gradient(KEY, GRAPH, LABELS, GOAL)[1].at(ALL_PAIRS)
    np.testing.assert_allclose(found, by_pair(total), atol=1e-4)


def test_clgas_gradient_is_the_sum_of_both_views_dense_gradients():
    encoder = quick(Grace())
    params = encoder.init(KEY, GRAPH)
    views_key, loss_key = jax.random.split(KEY)
    views = [adjacency_matrix(view.present_pairs(), N) for view in encoder.views(views_key, GRAPH.adjacency)]

    def loss(views):
        return encoder.contrast(params, loss_key, GRAPH.features, *(normalized(v, jnp) for v in views), N)

    expected = by_pair(sum(jax.jit(jax.grad(loss))(views)))
    found = CLGA(encoder).gradient(KEY, GRAPH, params).at(ALL_PAIRS)
    np.testing.assert_allclose(found, expected, atol=1e-3 * np.abs(expected).max())


def test_the_gradient_through_a_victims_training_matches_finite_differences():
    with jax.enable_x64():
        graph = jax.tree.map(lambda x: x.astype(float) if x.dtype == np.float32 else x, GRAPH)
        objective = poisoning(GCN(epochs=10, keep="last"), LABELS, DATASET.test_labels())
        outcome = jax.jit(lambda weights: objective(KEY, graph.with_weights(weights)))
        weights = graph.adjacency.weights
        direction = np.random.default_rng(0).normal(size=len(weights))
        slope = (outcome(weights + 1e-7 * direction) - outcome(weights - 1e-7 * direction)) / 2e-7
        assert float(jax.grad(outcome)(weights) @ direction) == pytest.approx(float(slope), rel=1e-4)


def naive_ratio(clean, attacked):
    def log_likelihood(degrees):
        kept = degrees[degrees >= 2]
        alpha = 1 + len(kept) / np.sum(np.log(kept / 1.5))
        return np.sum(np.log(alpha) + alpha * np.log(2) - (alpha + 1) * np.log(kept))

    return 2 * (
        log_likelihood(clean) + log_likelihood(attacked) - log_likelihood(np.concatenate([clean, attacked]))
    )


@pytest.mark.parametrize("test_degrees", [False, True])
@pytest.mark.parametrize(("tile_size", "only_best"), [(7, False), (512, False), (4, True)])
def test_the_tiled_search_finds_the_flip_that_brute_force_finds(tile_size, only_best, test_degrees):
    ledger = Ledger(GRAPH, Threat(12), keep_connected=True)
    gradient = Mettack(steps=20).gradient(KEY, GRAPH, LABELS, GOAL)[1]
    table, refused = np.asarray(gradient.tile(0, 0, N)), 0
    current, bounds = MATRIX.copy(), np.asarray(gradient.bounds())
    assert (table <= bounds[:, None] + bounds).all()
    assert (bounds[:, None] + bounds < table.max()).any()
    for _ in range(12):
        options = {}
        for u, v in zip(*UPPER, strict=True):
            change, degrees = 1 - 2 * current[u, v], current.sum(axis=1)
            after = degrees + change * np.isin(range(N), (u, v))
            ratio = naive_ratio(MATRIX.sum(axis=1), after)
            assert degree_test.likelihood_ratio(
                MATRIX.sum(axis=1), degrees, degrees[u], degrees[v], change
            ) == pytest.approx(ratio, abs=1e-9)
            refused += ratio >= 0.004
            if (
                current[u, v] == MATRIX[u, v]
                and after[[u, v]].min() > 0
                and not (test_degrees and ratio >= 0.004)
            ):
                options[u, v] = change * table[u, v]
        scores, pairs = best_flips(gradient, allowed_flips(ledger, test_degrees), tile_size, None, only_best)
        u, v = best = tuple(pairs[scores.argmax()].tolist())
        assert best == max(options, key=options.get)
        assert ledger.take(np.array([best])) == 1
        current[u, v] = current[v, u] = 1 - current[u, v]
    assert refused
