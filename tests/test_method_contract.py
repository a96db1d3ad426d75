"""What every registered method promises. A new one inherits these tests."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, assert_trees_close, quick, tiny_dataset

import robustgraph as rg
from launch import api, registry
from res_jax import Smoothed, certify
from res_jax.voting import count_votes
from robustgraph.coins import drop_edges
from robustgraph.layers import Params

DATASET = tiny_dataset()
GRAPH, LABELS, TEST = DATASET.graph(), DATASET.labels(), DATASET.test_labels()
ROOM = len(GRAPH.adjacency.pairs)

pytestmark = pytest.mark.parametrize("name", [*registry.METHODS, "smoothed-gcn"])


@functools.cache
def fitted(name) -> tuple[rg.Method, Params]:
    method = quick(registry.method(name))
    return method, method.fit(KEY, GRAPH, LABELS)[0]


def test_a_seed_repeats_and_another_differs(name):
    method, params = fitted(name)
    logits = method.apply(params, GRAPH)
    assert logits.shape == (36, 3)
    assert np.isfinite(logits).all()
    np.testing.assert_array_equal(method.apply(method.fit(KEY, GRAPH, LABELS)[0], GRAPH), logits)
    assert not np.array_equal(method.apply(method.fit(jax.random.key(1), GRAPH, LABELS)[0], GRAPH), logits)


def test_changing_the_test_labels_changes_no_prediction(name):
    classes = DATASET.classes.copy()
    classes[DATASET.split.test] = (classes[DATASET.split.test] + 1) % 3
    honest, misled = (
        api.train(data, fitted(name)[0]) for data in (DATASET, DATASET.replace(classes=classes))
    )
    assert honest.predictions.tolist() == misled.predictions.tolist()
    assert_trees_close(honest.model.params, misled.model.params, atol=0)


def test_weight_zero_is_an_absent_edge_wherever_it_stands(name):
    method, _ = fitted(name)
    rng = np.random.default_rng(0)
    kept = rng.random(DATASET.num_edges) < 0.6
    deleted = DATASET.replace(pairs=DATASET.pairs[kept]).graph(ROOM)
    # The same graph as zeroed edges and candidates, shuffled, with the ends swapped.
    absent = [(u, v) for u in range(36) for v in range(u) if [v, u] not in DATASET.pairs.tolist()]
    pairs = np.concatenate([DATASET.pairs[:, ::-1], rng.permutation(absent)[: ROOM - len(kept)]])
    weights, order = np.pad(kept, (0, ROOM - len(kept))), rng.permutation(ROOM)
    zeroed = GRAPH.replace(adjacency=rg.Edges.from_host(pairs[order], weights[order], 36))
    first, second = (method.apply(method.fit(KEY, graph, LABELS)[0], graph) for graph in (deleted, zeroed))
    np.testing.assert_allclose(first, second, atol=2e-3)


def test_fit_works_under_vmap(name):
    method, params = fitted(name)
    stacked = jax.jit(jax.vmap(lambda key: method.fit(key, GRAPH, LABELS)[0]))(
        jnp.stack([KEY, jax.random.key(1)])
    )
    assert_trees_close(jax.tree.map(lambda x: x[0], stacked), params, atol=5e-3)


def test_bind_equals_apply_on_dense_and_sparse_features(name):
    method, params = fitted(name)
    assert isinstance(GRAPH.features, rg.Sparse)
    bound = jax.jit(lambda features, edges: method.bind(params, features)(edges))
    np.testing.assert_allclose(
        bound(GRAPH.features.todense(), GRAPH.adjacency), method.apply(params, GRAPH), atol=1e-4
    )


@pytest.mark.parametrize("mode", ["evasion", "poisoning"])
def test_attackers_get_finite_gradients_in_the_edges(name, mode):
    method, params = fitted(name)
    if mode == "evasion" and method.traits.stores_graph:
        with pytest.raises(rg.InputError, match="keeps its training graph"):
            rg.evasion(method, params, TEST)
        return
    objective = rg.evasion(method, params, TEST) if mode == "evasion" else rg.poisoning(method, LABELS, TEST)
    gradient = jax.jit(jax.grad(lambda weights: objective(KEY, GRAPH.with_weights(weights))))(
        GRAPH.adjacency.weights
    )
    assert np.isfinite(gradient).all()
    assert bool(np.any(gradient[: DATASET.num_edges])) == method.traits.uses_edges


def test_it_can_be_certified_and_the_shortcuts_change_no_vote(name):
    method, params = fitted(name)
    base = method.base if isinstance(method, Smoothed) else method
    if method.traits.stores_graph:
        with pytest.raises(rg.InputError, match="outside the noise"):
            certify(KEY, Smoothed(base), params, GRAPH)
        return
    noisy = (drop_edges(jax.random.fold_in(KEY, sample), GRAPH.adjacency, 0.9) for sample in range(40))
    plain = sum(
        np.eye(3)[base.apply(params, GRAPH.replace(adjacency=edges)).argmax(axis=1)] for edges in noisy
    )
    np.testing.assert_array_equal(count_votes(base, params, GRAPH, KEY, 0.9, 40), plain)
    found = certify(KEY, Smoothed(base), params, GRAPH, samples=40, selection_samples=40)
    assert (found.insertion_radius >= 0).any()


def test_a_saved_model_predicts_the_same(name, tmp_path):
    trained = api.train(DATASET, fitted(name)[0], out=tmp_path)
    assert trained.model.method == name
    assert (
        api.predict(DATASET, model=tmp_path / "model.safetensors").predictions.tolist()
        == trained.predictions.tolist()
    )
    if fitted(name)[0].traits.stores_graph:
        with pytest.raises(rg.InputError, match="this is another"):
            api.predict(DATASET.replace(pairs=DATASET.pairs[1:]), model=trained.model)
