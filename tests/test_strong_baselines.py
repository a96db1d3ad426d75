"""RUNG against a dense formula, and adversarial training with the attack inside it."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, adjacency_matrix, arc_matrix, directed_dataset, quick, tiny_dataset

import robustgraph as rg
from robustgraph import registry
from robustgraph.auditing import choices
from robustgraph.graphs.sparse import dense
from robustgraph.threats.local_attack import LocalAttack, fresh_pairs
from sfr_jax import RUNG, Adversarial

DATASET = tiny_dataset()
GRAPH, LABELS = DATASET.graph(), DATASET.labels()


def dense_rung(method, params, features, matrix, xp=np, frozen=lambda x: x):
    first, second = params["first"], params["second"]
    start = xp.maximum(features @ first["weight"] + first["bias"], 0) @ second["weight"] + second["bias"]
    degrees, logits = 1 + matrix.sum(axis=1, keepdims=True), start
    for _ in range(method.hops):
        rows = frozen(logits / xp.sqrt(degrees))
        gaps = xp.sqrt(((rows[:, None] - rows[None]) ** 2).sum(axis=2) + 1e-12)
        z = xp.sqrt((gaps if method.second_root else gaps**2) + 0.01)
        kept = xp.maximum(1 / (2 * z) - 1 / (2 * method.gamma), 0) * matrix
        heard = kept / xp.sqrt(degrees * degrees.T) @ logits + method.fidelity * start
        logits = heard / (kept.sum(axis=1, keepdims=True) / degrees + method.fidelity)
    return logits


def large_params(method, graph):
    """Large enough that γ cuts some edges."""
    return jax.tree.map(lambda x: 4 * np.asarray(x), method.init(KEY, graph, 3))


@pytest.mark.parametrize("second_root", [True, False])
def test_rung_matches_its_dense_formula_on_weighted_arcs(second_root):
    dataset, method = directed_dataset(), RUNG(hidden=8, hops=3, gamma=1.2, second_root=second_root)
    graph = dataset.graph()
    params, features = large_params(method, graph), np.asarray(dense(graph.features))
    expected = dense_rung(method, params, features, arc_matrix(dataset))
    np.testing.assert_allclose(method.apply(params, graph), expected, atol=1e-3)


@pytest.mark.parametrize("detached", [True, False])
def test_an_attacker_gets_all_of_rungs_gradient_unless_it_is_detached(detached):
    method = RUNG(hidden=8, hops=2, detached=detached)
    params, (first, second), count = large_params(method, GRAPH), DATASET.pairs.T, DATASET.num_nodes

    def oracle(weights):
        half = jnp.zeros((count, count)).at[first, second].set(weights)
        frozen = jax.lax.stop_gradient if detached else lambda x: x
        return dense_rung(method, params, dense(GRAPH.features), half + half.T, jnp, frozen)[:, 0].sum()

    ours = jax.jit(jax.grad(lambda weights: method.apply(params, GRAPH.with_weights(weights))[:, 0].sum()))
    expected = jax.jit(jax.grad(oracle))(jnp.ones(len(first)))
    np.testing.assert_allclose(ours(GRAPH.adjacency.weights)[: len(first)], expected, atol=2e-3)


@pytest.mark.parametrize("dataset", [DATASET, directed_dataset()], ids=["undirected", "directed"])
def test_fresh_pairs_are_distinct_and_know_which_are_edges(dataset):
    pairs, absent = map(
        np.asarray, jax.jit(fresh_pairs, static_argnums=2)(KEY, dataset.graph().adjacency, 99)
    )
    name = tuple if dataset.directed else frozenset
    drawn, edges = [name(pair) for pair in pairs.tolist()], {name(pair) for pair in dataset.pairs.tolist()}
    assert len(set(drawn)) == len(drawn) > 0.45 * dataset.num_nodes**2
    assert absent.tolist() == [pair not in edges for pair in drawn]


def test_the_local_attack_hurts_and_keeps_its_budgets():
    count, attack = DATASET.num_nodes, LocalAttack(rate=0.3, least_flips=0)
    present, signs = np.arange(count) >= 4, jnp.where(DATASET.classes == 0, 1.0, -1.0)[:, None]

    def loss(edges):
        return -jnp.sum(signs * (edges.matrix() @ signs))

    edges = jax.jit(lambda: attack(KEY, loss, GRAPH.adjacency, jnp.ones(count, bool), present))()
    clean, attacked = (
        adjacency_matrix(DATASET.pairs, count),
        adjacency_matrix(edges.pairs, count, edges.weights),
    )
    flips = np.abs(attacked - clean).sum(axis=1)
    assert set(np.unique(attacked)) == {0, 1}
    assert 0 < flips.sum() / 2 <= round(0.3 * DATASET.num_edges)
    assert (flips <= clean.sum(axis=1) // 2 * present).all()
    assert loss(edges) == loss(GRAPH.adjacency) + 2 * flips.sum() / 2


@pytest.mark.parametrize(
    ("name", "reason"),
    [("pro-gnn", "keeps its training graph"), ("res-grace", "Smooth last"), ("smoothed-gcn", "Smooth last")],
)
def test_what_cannot_be_trained_under_attack_is_refused(name, reason):
    with pytest.raises(rg.InputError, match=reason):
        registry.method(f"adversarial-{name}")


def test_an_object_is_named_by_its_prefixes():
    method = registry.method("smoothed-adversarial-gcn")
    assert choices.method(method, "nodes") == ("smoothed-adversarial-gcn", method)


def test_adversarial_training_learns_to_resist_its_attack():
    base = rg.GCN(hidden=8, dropout=0, epochs=30)
    method = Adversarial(
        base, attack=LocalAttack(attack_steps=1), epochs=30, warm_epochs=0, self_training=False
    )
    params, history = method.fit(KEY, GRAPH, LABELS)
    assert history.loss[-5:].mean() < history.loss[:5].mean() - 0.05
    assert history.kept_epoch == 1 + np.nanargmin(history.val_loss)
    assert np.isfinite(method.apply(params, GRAPH)).all()


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.exhaustive] * (name != "sfr-plus"))
        for name in registry.entries("nodes")
    ],
)
def test_every_method_that_is_not_refused_can_be_trained_under_attack(name):
    base = quick(registry.method(name))
    if base.traits.stores_graph or base.traits.smoothed:
        pytest.skip("it is refused")
    method = dataclasses.replace(quick(Adversarial(base)), base=base)
    shapes = jax.eval_shape(lambda: (method.fit(KEY, GRAPH, LABELS)[0], base.fit(KEY, GRAPH, LABELS)[0]))
    assert jax.tree.map(jnp.shape, shapes[0]) == jax.tree.map(jnp.shape, shapes[1])
