"""Each method's own mechanism, against an independent answer."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
import scipy.special
from helpers import KEY, adjacency_matrix, assert_trees_close, normalized, quick, tiny_dataset
from jax.test_util import check_grads

from res_jax import RES, Grace
from res_jax.probe import logistic_regression
from robustgraph import GCN, Edges, InputError, Labels
from robustgraph.graphs.similarity import feature_sets, jaccard
from robustgraph.models.losses import info_nce
from sfr_jax import MLP, SFR, GCNJaccard
from sfr_jax.augmentations import AUGMENTATIONS
from sfr_jax.inter_class import internaa

DATASET = tiny_dataset()
GRAPH, LABELS = DATASET.graph(96), DATASET.labels()
ATTACKED = DATASET.perturbed(DATASET.perturbation([(0, other) for other in range(1, 15)])).graph(96)
RNG = np.random.default_rng(0)


def test_no_edge_reaches_the_mlp_or_sfrs_first_stage():
    mlp, sfr = quick(MLP()), quick(SFR())
    first, second = (mlp.apply(mlp.fit(KEY, graph, LABELS)[0], graph) for graph in (GRAPH, ATTACKED))
    np.testing.assert_array_equal(first, second)
    (clean, clean_stages), (poisoned, poisoned_stages) = (
        sfr.fit(KEY, graph, LABELS) for graph in (GRAPH, ATTACKED)
    )
    np.testing.assert_array_equal(clean_stages.pretraining.loss, poisoned_stages.pretraining.loss)
    assert not np.allclose(clean["first"]["weight"], poisoned["first"]["weight"])


def test_sfr_keeps_its_first_best_fine_tuning_epoch():
    method = quick(SFR())
    params, stages = method.fit(KEY, GRAPH, LABELS)
    scores = np.asarray(stages.finetuning.val_accuracy)
    assert stages.finetuning.kept_epoch == scores.argmax() + 1
    predicted = method.apply(params, GRAPH).argmax(axis=1)[LABELS.val.nodes]
    assert np.mean(predicted == LABELS.val.classes) == pytest.approx(scores.max())


def test_internaa_averages_one_row_of_another_class_for_each_edge():
    classes, train = np.array([0, 0, 1, 1, 1, 2, 2, 0]), np.arange(7)
    labels = Labels.create(classes, train, [])
    edges = Edges.from_pairs([(0, 1), (0, 2), (0, 7), (2, 3), (4, 5)], 8)  # node 6 is isolated
    draws = jax.vmap(lambda key: internaa(key, edges, labels) @ jnp.eye(8))(jax.random.split(KEY, 3000))
    degrees = np.array([3, 1, 2, 1, 1, 1])
    counts = np.asarray(draws[:, :6]) * degrees[:, None]
    np.testing.assert_allclose(counts, counts.round(), atol=1e-5)
    np.testing.assert_allclose(draws.sum(axis=2), 1, atol=1e-5)
    np.testing.assert_array_equal(draws[0, 6:], np.eye(8)[6:])
    eligible = (classes[:6, None] != classes) & (np.arange(8) < 7)
    assert not counts[:, ~eligible].any()
    np.testing.assert_allclose(
        draws[:, :6].mean(axis=0), eligible / eligible.sum(axis=1, keepdims=True), atol=0.03
    )


def test_internaa_on_a_share_and_its_ablation_with_any_class():
    train = DATASET.split.train
    partly = np.asarray(internaa(KEY, GRAPH.adjacency, LABELS, share=1 / 3) @ jnp.eye(36))
    changed = np.flatnonzero((partly != np.eye(36)).any(axis=1))
    assert len(changed) == len(train) // 3 and np.isin(changed, train).all()
    draw = jax.vmap(lambda key: internaa(key, GRAPH.adjacency, LABELS, any_class=True) @ jnp.eye(36))
    means = np.asarray(jax.jit(draw)(jax.random.split(KEY, 2000))).mean(axis=0)
    np.testing.assert_allclose(means[np.ix_(train, train)], 1 / len(train), atol=0.03)


@pytest.mark.parametrize("augmentation", AUGMENTATIONS)
def test_sfrs_loss_contrasts_the_graph_with_the_view_built_in_full(augmentation):
    method = SFR(hidden=4, dropout=0.0, finetune_epochs=1, augmentation=augmentation, drop_rate=0.4)
    params = method.network.init(KEY, GRAPH, 3)
    share = 1.0 if augmentation in ("internaa", "random") else 0.4
    view = AUGMENTATIONS[augmentation](jax.random.split(KEY)[0], GRAPH, LABELS, share)
    x, a = DATASET.features.toarray(), adjacency_matrix(DATASET.pairs, 36)
    other_x = np.asarray(view.rows(x)) * (1 if view.columns is None else np.asarray(view.columns).T)
    other_a = adjacency_matrix(view.adjacency.present_pairs(), 36)
    assert (other_a <= a).all() and (other_a < a).any() == (augmentation in ("node-drop", "edge-removal"))
    assert (other_x != x).any() == (augmentation != "edge-removal")
    assert not other_a[~other_x.any(axis=1)].any() or augmentation == "feature-mask"

    def logits(x, a):
        hidden = np.maximum(normalized(a) @ x @ params["first"]["weight"] + params["first"]["bias"], 0)
        return (normalized(a) @ hidden @ params["second"]["weight"] + params["second"]["bias"])[
            DATASET.split.train
        ]

    likelihoods = scipy.special.log_softmax(logits(x, a), axis=1)[np.arange(9), LABELS.train.classes]
    expected = info_nce(logits(x, a), logits(other_x, other_a), 0.2) - likelihoods.mean()
    loss = jax.jit(method.finetune)(KEY, params, GRAPH, LABELS)[1].loss[0]
    assert float(loss) == pytest.approx(float(expected), rel=1e-4)


@pytest.mark.parametrize("same_view", [False, True])
def test_info_nce_equals_its_definition(same_view):
    first, second = RNG.normal(size=(2, 6, 4))

    def one_way(u, v):
        def s(a, b):
            return a @ b / np.linalg.norm(a) / np.linalg.norm(b) / 0.2

        negatives = [
            [s(u[i], w) for w in v] + [s(u[i], u[j]) for j in range(6) if same_view and j != i]
            for i in range(6)
        ]
        return np.mean([scipy.special.logsumexp(negatives[i]) - s(u[i], v[i]) for i in range(6)])

    expected = (one_way(first, second) + one_way(second, first)) / 2
    assert info_nce(first, second, 0.2, same_view) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("same_view", [False, True])
def test_info_nces_written_out_gradient_matches_finite_differences_to_second_order(same_view):
    with jax.enable_x64():
        loss = jax.jit(lambda first, second: info_nce(first, second, 0.4, same_view, jnp.arange(6) < 5))
        check_grads(loss, tuple(RNG.normal(size=(2, 6, 4))), order=2, modes=["rev"])


def test_graces_embeddings_equal_a_dense_encoder():
    method = quick(Grace())
    params, _ = method.fit(KEY, GRAPH, LABELS)
    a, hidden = normalized(adjacency_matrix(DATASET.pairs, 36)), DATASET.features.toarray()
    hidden /= hidden.sum(axis=1, keepdims=True)
    for layer in (params["encoder"]["first"], params["encoder"]["second"]):
        hidden = np.maximum(a @ hidden @ layer["weight"] + layer["bias"], 0)
    np.testing.assert_allclose(method.embed(params, GRAPH), hidden, atol=1e-5)


def test_res_differs_from_its_host_only_by_the_noise():
    host = quick(Grace())
    plain, silent, noisy = (
        method.fit(KEY, GRAPH, LABELS)[0]["encoder"]
        for method in (host, RES(host, beta=0.0), quick(RES(host)))
    )
    assert_trees_close(plain, silent, atol=1e-4)
    assert not np.allclose(plain["first"]["weight"], noisy["first"]["weight"], atol=1e-3)
    with pytest.raises(InputError, match="Smoothed"):
        RES(GCN())


@pytest.mark.parametrize("penalty", [1e-1, 1e-4])
def test_the_probe_reaches_the_optimum_that_scipy_finds(penalty):
    classes = RNG.integers(3, size=60)
    x = np.abs(RNG.normal(size=(60, 5)) + np.eye(5)[classes])
    x /= np.linalg.norm(x, axis=1, keepdims=True)

    def objective(flat):
        weight, bias = flat[:15].reshape(5, 3), flat[15:]
        log_p = scipy.special.log_softmax(x @ weight + bias, axis=1)
        return -log_p[np.arange(60), classes].mean() + penalty * np.sum(weight**2) / 2

    probe = logistic_regression(KEY, jnp.asarray(x), jnp.asarray(classes), 3, penalty)
    found = objective(np.concatenate([np.ravel(probe["weight"]), probe["bias"]]))
    assert found == pytest.approx(scipy.optimize.minimize(objective, np.zeros(18)).fun, abs=1e-4)


def test_jaccard_equals_python_sets_and_is_defined_on_empty_rows():
    features = DATASET.features.toarray() * RNG.normal(size=(36, 90))
    features[DATASET.pairs[0]] = 0
    sets = [set(np.flatnonzero(row)) for row in features]
    expected = [len(sets[u] & sets[v]) / max(len(sets[u] | sets[v]), 1) for u, v in DATASET.pairs]
    sparse = DATASET.replace(features=features).graph().features
    for stored in (sparse, sparse.todense()):
        np.testing.assert_allclose(
            jaccard(feature_sets(stored), jnp.asarray(DATASET.pairs)), expected, atol=1e-6
        )


def test_gcn_jaccard_is_a_gcn_on_the_filtered_graph_and_its_relaxed_form_is_close():
    method, x = quick(GCNJaccard()), DATASET.features.toarray()
    shares_a_word = (x[DATASET.pairs[:, 0]] * x[DATASET.pairs[:, 1]]).any(axis=1)
    assert 0 < shares_a_word.mean() < 1
    filtered = DATASET.replace(pairs=DATASET.pairs[shares_a_word]).graph(96)
    params, _ = method.fit(KEY, GRAPH, LABELS)
    expected = method.network.apply(method.network.fit(KEY, filtered, LABELS)[0], filtered)
    np.testing.assert_allclose(method.apply(params, GRAPH), expected, atol=1e-4)
    relaxed = method.relaxed().apply(params, GRAPH)
    assert 0 < np.abs(relaxed - method.apply(params, GRAPH)).max() < 1e-2


@pytest.mark.parametrize(
    "settings", [{"dropout": 1.0}, {"hidden": 2.5}, {"learning_rate": float("nan")}, {"keep": "best"}]
)
def test_a_bad_hyperparameter_is_refused_by_name(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        GCN(**settings)


def test_a_graph_share_mixes_the_identity_into_each_layer():
    params, x = SFR().network.init(KEY, GRAPH, 3), DATASET.features.toarray()
    a = 0.25 * normalized(adjacency_matrix(DATASET.pairs, 36)) + 0.75 * np.eye(36)
    hidden = np.maximum(a @ x @ params["first"]["weight"] + params["first"]["bias"], 0)
    expected = a @ hidden @ params["second"]["weight"] + params["second"]["bias"]
    np.testing.assert_allclose(SFR(graph_share=0.25).apply(params, GRAPH), expected, atol=1e-5)
