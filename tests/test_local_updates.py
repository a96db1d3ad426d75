"""Local updates against the model itself, run on the edited graph."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import res_jax
import robustgraph as rg
import sfr_jax
from robustgraph.models.local_updates import Around

# Two stars, one with a tail, and a path. A flip between them closes no short cycle.
PAIRS = np.array([[0, 1], [0, 2], [0, 3], [3, 4], [5, 6], [5, 7], [8, 9], [9, 10]])
WEIGHTS = np.linspace(0.5, 2, len(PAIRS)).astype(np.float32)
NODES = 12


def model(method):
    features = np.random.default_rng(0).normal(size=(NODES, 5))
    graph = rg.Graph.create(features, PAIRS)
    params = rg.GCN().init(jax.random.key(0), graph, 3)
    prepared = rg.GCN().prepare(params, graph.features)

    def logits(pairs, weights):
        edges = rg.Edges(jnp.asarray(pairs), jnp.asarray(weights), NODES)
        return np.asarray(method.forward(params, prepared, edges, None))

    return method.local_updates(params, prepared), logits


def around(nodes, without=(-1, -1)):
    table, weights = np.zeros((len(nodes), 3), int), np.zeros((len(nodes), 3), np.float32)
    for row, node in enumerate(nodes):
        edges = np.flatnonzero((node == PAIRS).any(axis=1) & (without != PAIRS).any(axis=1))
        table[row, : len(edges)], weights[row, : len(edges)] = PAIRS[edges].sum(1) - node, WEIGHTS[edges]
    return Around(table, weights)


@pytest.mark.parametrize("method", [rg.GCN(), rg.GCN(relu=False), sfr_jax.SFR(), rg.Wrapper(rg.GCN())])
def test_the_hook_is_the_method_itself(method):
    network, logits = model(method)
    np.testing.assert_allclose(network.on(PAIRS, WEIGHTS).logits, logits(PAIRS, WEIGHTS), atol=1e-5)


@pytest.mark.parametrize("pair", [(0, 5), (4, 11), (1, 9), (0, 3), (8, 9)])
def test_an_update_is_exact_where_it_closes_no_cycle(pair):
    network, logits = model(rg.GCN())
    deleted = (pair == PAIRS).all(axis=1)
    change = -WEIGHTS[deleted].sum() if deleted.any() else np.float32(0.7)
    edited = np.vstack([PAIRS, pair]), np.append(WEIGHTS * ~deleted, max(change, 0))
    moved, near = logits(*edited) - logits(PAIRS, WEIGHTS), around(pair, without=pair)
    state, batched = network.on(PAIRS, WEIGHTS), jax.tree.map(lambda x: x[None], near)
    found = network.after(state, np.array([pair]), np.array([change]), batched)
    np.testing.assert_allclose(found.own[0], moved[list(pair)], atol=1e-5)
    np.testing.assert_allclose(
        found.near[0][near.weights > 0], moved[near.nodes[near.weights > 0]], atol=1e-5
    )


def test_all_pairs_by_one_product_are_exact_for_a_linear_network():
    network, logits = model(rg.GCN(relu=False))
    nodes, along = np.array([0, 5]), np.array([1, -1, 0], np.float32)
    near = around(nodes)
    linear = network.linearised(network.on(PAIRS, WEIGHTS), nodes, jnp.float32(0.7), near)
    moved = (logits(np.vstack([PAIRS, nodes]), np.append(WEIGHTS, 0.7)) - logits(PAIRS, WEIGHTS)) @ along
    own = linear.alone.own[0] @ along + linear.own(np.tile(along, (2, 1, 1)))[0, 0] @ linear.voice[1]
    others = linear.alone.near[0] @ along + linear.near(np.tile(along, (2, 3, 1)))[0] @ linear.voice[1]
    np.testing.assert_allclose([own, *others], moved[[0, *near.nodes[0]]], atol=1e-5)


@dataclasses.dataclass(frozen=True)
class Doubled(rg.GCN):
    def operator(self, adjacency):
        return super().operator(adjacency.times(2))


@pytest.mark.parametrize(
    "method",
    [Doubled(), sfr_jax.MLP(), sfr_jax.GCNSVD(), sfr_jax.SFR(graph_share=0.5), res_jax.Smoothed(rg.GCN())],
)
def test_a_method_that_is_not_that_network_offers_no_updates(method):
    assert model(method)[0] is None
