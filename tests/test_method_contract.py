"""What every registered method promises. A new one inherits these tests."""

import contextlib
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, assert_trees_close, quick, tiny_collection, tiny_dataset

import robustgraph as rg
from launch import api
from res_jax import Smoothed, certify
from res_jax.voting import count_votes
from robustgraph import progress, registry
from robustgraph.graphs.coins import drop_edges
from robustgraph.models.layers import Params

DATASETS = {"nodes": tiny_dataset(), "graphs": tiny_collection()}
NAMES = [f"{task}:{name}" for task in registry.TASKS for name in registry.entries(task)]

pytestmark = pytest.mark.parametrize("name", [*NAMES, "nodes:smoothed-gcn"])


class Fitted(NamedTuple):
    method: rg.Method
    params: Params
    dataset: rg.Dataset
    graph: rg.Graph
    labels: rg.Labels


@functools.cache
def fitted(name) -> Fitted:
    task, name = name.split(":")
    method, dataset = quick(registry.method(name, task)), DATASETS[task]
    graph, labels = dataset.graph(), dataset.labels()
    return Fitted(method, method.fit(KEY, graph, labels)[0], dataset, graph, labels)


@pytest.fixture(autouse=True)
def one_compiled_fit(monkeypatch):
    monkeypatch.setattr(progress, "reporting_epochs", contextlib.nullcontext)


@pytest.fixture
def recompiles_the_fit(name, request):
    """Doing that for every slow method would double the time of the tests."""
    if fitted(name).method.traits.slow and name != "nodes:res-grace" and not request.config.option.exhaustive:
        pytest.skip("needs --exhaustive")


def test_a_seed_repeats_and_another_differs(name):
    method, params, dataset, graph, labels = fitted(name)
    logits = method.apply(params, graph, KEY)
    assert logits.shape == (dataset.num_items, 3)
    assert np.isfinite(logits).all()
    np.testing.assert_array_equal(method.apply(method.fit(KEY, graph, labels)[0], graph, KEY), logits)
    assert not np.array_equal(
        method.apply(method.fit(jax.random.key(1), graph, labels)[0], graph, KEY), logits
    )


def test_changing_the_test_labels_changes_no_prediction(name):
    method, _, dataset, *_ = fitted(name)
    classes = dataset.classes.copy()
    classes[dataset.split.test] = (classes[dataset.split.test] + 1) % 3
    honest, misled = (api.train(data, method) for data in (dataset, dataset.replace(classes=classes)))
    assert honest.predictions.tolist() == misled.predictions.tolist()
    assert_trees_close(honest.model.params, misled.model.params, atol=0)


def test_weight_zero_is_an_absent_edge_wherever_it_stands(name):
    method, _, dataset, graph, labels = fitted(name)
    rng, room, count = np.random.default_rng(0), len(graph.adjacency.pairs), dataset.num_nodes
    kept = rng.random(dataset.num_edges) < 0.6
    deleted = dataset.replace(pairs=dataset.pairs[kept]).graph(room)
    # The same graph as zeroed edges and candidates, shuffled, with the ends swapped.
    part, edges = np.zeros(count) if dataset.task == "nodes" else dataset.graph_index, dataset.pairs.tolist()
    absent = [(u, v) for u in range(count) for v in range(u) if part[u] == part[v] and [v, u] not in edges]
    pairs = np.concatenate([dataset.pairs[:, ::-1], rng.permutation(absent)[: room - len(kept)]])
    weights, order = np.pad(kept, (0, room - len(kept))), rng.permutation(room)
    zeroed = graph.replace(adjacency=rg.Edges.from_host(pairs[order], weights[order], count))
    first, second = (
        method.apply(method.fit(KEY, graph, labels)[0], graph, KEY) for graph in (deleted, zeroed)
    )
    # This probe magnifies the rounding in its encoder's training a hundredfold.
    tolerance = 2e-2 if name == "graphs:bgrl" else 2e-3
    np.testing.assert_allclose(first, second, atol=tolerance * max(np.abs(first).max() / 2, 1))


def test_it_follows_the_arcs_or_adds_their_reverses_or_is_refused(name):
    """Either way the result is tied to that on an undirected graph, which the dense oracles test."""
    method, params, dataset, *_ = fitted(name)
    method, rng = method.unwrapped() if method.traits.smoothed else method, np.random.default_rng(0)
    if not method.traits.takes_direction:
        with pytest.raises(rg.InputError, match="not defined on edges with direction"):
            method.apply(params, dataset.replace(directed=True).graph(), KEY)
        return
    weights = rng.uniform(0.5, 3, dataset.num_edges)
    if not method.traits.takes_weights:
        with pytest.raises(rg.InputError, match="not defined on edges with weights"):
            api.train(dataset.replace(weights=weights), method)
        weights = np.ones_like(weights)
    plain, arcs = dataset.graph(), np.concatenate([dataset.pairs, dataset.pairs[:, ::-1]])
    padded = np.pad(weights, (0, len(plain.adjacency.pairs) - len(weights))).astype(np.float32)
    expected = method.apply(params, plain.with_weights(padded), KEY)

    def on_arcs(forth, back):
        edges = rg.Edges.from_host(arcs, np.concatenate([forth, back]), dataset.num_nodes, directed=True)
        return method.apply(params, plain.replace(adjacency=edges), KEY)

    one_way = on_arcs(weights, 0 * weights)
    if np.allclose(one_way, expected, atol=1e-3):
        np.testing.assert_allclose(on_arcs(weights / 4, 3 * weights / 4), expected, atol=1e-3)
        return
    np.testing.assert_allclose(on_arcs(weights, weights), expected, atol=1e-3)
    if method.traits.local and not isinstance(method, rg.DirGNN):
        deaf = np.setdiff1d(dataset.pairs[:, 0], dataset.pairs[:, 1])
        np.testing.assert_allclose(one_way[deaf], on_arcs(0 * weights, 0 * weights)[deaf], atol=1e-4)


def test_it_passes_the_check_of_users_models(name, recompiles_the_fit):
    method, params, _, graph, _ = fitted(name)
    rg.check_edge_weights(method.unwrapped(), params, graph)


def test_fit_works_under_vmap(name, recompiles_the_fit):
    method, params, _, graph, labels = fitted(name)
    keys = jnp.stack([KEY, jax.random.key(1)])
    stacked = jax.jit(jax.vmap(lambda key: method.fit(key, graph, labels)[0]))(keys)
    first = jax.tree.map(lambda x: np.asarray(x)[0], stacked)
    np.testing.assert_allclose(method.apply(first, graph, KEY), method.apply(params, graph, KEY), atol=1e-2)


def test_bind_equals_apply_on_dense_and_sparse_features(name):
    method, params, dataset, graph, _ = fitted(name)
    inputs = graph.features.todense() if dataset.task == "nodes" else graph.inputs
    bound = jax.jit(lambda inputs, edges: method.bind(params, inputs, KEY)(edges))
    np.testing.assert_allclose(bound(inputs, graph.adjacency), method.apply(params, graph, KEY), atol=1e-4)


@pytest.mark.parametrize("mode", ["evasion", "poisoning"])
def test_attackers_get_finite_gradients_in_the_edges(name, mode, request):
    method, params, dataset, graph, labels = fitted(name)
    test = dataset.test_labels()

    def aim():
        return rg.evasion(method, params, test) if mode == "evasion" else rg.poisoning(method, labels, test)

    if (mode == "evasion" and method.traits.stores_graph) or not method.traits.differentiable:
        with pytest.raises(rg.InputError, match=r"keeps its training graph|gradient"):
            aim()
    elif mode == "poisoning" and dataset.task == "graphs":
        with pytest.raises(rg.InputError, match=r"evasion"):
            api.attack(dataset, "prbcd", victim=method, scenario=api.Scenario(mode=mode))
    else:
        if mode == "poisoning":
            request.getfixturevalue("recompiles_the_fit")
        objective = aim()
        slopes = jax.jit(jax.grad(lambda weights: objective(KEY, graph.with_weights(weights))))
        gradient = slopes(graph.adjacency.weights)
        assert np.isfinite(gradient).all()
        assert bool(np.any(gradient[: dataset.num_edges])) == method.traits.uses_edges


def test_it_can_be_certified_and_the_shortcuts_change_no_vote(name):
    method, params, _, graph, _ = fitted(name)
    base = method.base if isinstance(method, Smoothed) else method
    if method.traits.stores_graph:
        with pytest.raises(rg.InputError, match="outside the noise"):
            certify(KEY, Smoothed(base), params, graph)
        return
    noisy = (drop_edges(jax.random.fold_in(KEY, sample), graph.adjacency, 0.9) for sample in range(40))
    plain = sum(
        np.eye(3)[base.apply(params, graph.replace(adjacency=edges), KEY).argmax(axis=1)] for edges in noisy
    )
    np.testing.assert_array_equal(count_votes(base, params, graph, KEY, 0.9, 40), plain)
    found = certify(KEY, Smoothed(base), params, graph, samples=40, selection_samples=40)
    assert (found.insertion_radius >= 0).any()


def test_a_saved_model_predicts_the_same(name, tmp_path):
    method, _, dataset, *_ = fitted(name)
    trained = api.train(dataset, method, out=tmp_path)
    assert trained.model.method == name.split(":")[1]
    noise = {"seed": 1, "samples": 9, "alpha": 0.5}
    again = api.predict(dataset, model=tmp_path / "model.safetensors", **noise)
    before = (
        api.predict(dataset, model=trained.model, method=method, **noise) if method.traits.random else trained
    )
    assert again.predictions.tolist() == before.predictions.tolist()
    if method.traits.stores_graph:
        with pytest.raises(rg.InputError, match="this is another"):
            api.predict(dataset.replace(pairs=dataset.pairs[1:]), model=trained.model)
