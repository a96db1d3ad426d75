"""Each encoder's loss against dense NumPy. The first view loses every edge, so that the two differ."""

import dataclasses
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import KEY, adjacency_matrix, normalized, tiny_collection, tiny_dataset
from scipy.special import expit, logsumexp

import res_jax
from res_jax.encoder import Noise
from res_jax.encoders.node2vec import on_touched_rows
from robustgraph import Edges, Graph
from robustgraph.graphs.neighbours import NeighbourLists
from robustgraph.models.message_passing import PooledNetwork

RNG = np.random.default_rng(0)
DATASET, COLLECTION = tiny_dataset(), tiny_collection()
GRAPH, A, RAW = DATASET.graph(), adjacency_matrix(DATASET.pairs, 36), DATASET.features.toarray()
X = RAW / RAW.sum(axis=1, keepdims=True)
GRAPHS, BLOCKS = COLLECTION.graph(), adjacency_matrix(COLLECTION.pairs, COLLECTION.num_nodes)
POOL = np.eye(18)[COLLECTION.graph_index].T
EDGELESS = Noise(first_view=lambda key, edges: edges.times(jnp.zeros(len(edges.pairs))))
PLAIN = dict.fromkeys(("edge_drop_1", "edge_drop_2", "feature_drop_1", "feature_drop_2"), 0.0)
SMALL = PLAIN | {"hidden": 6, "width": 5, "head": 4}


def drawn(method, graph):
    """Parameters of the right shapes, with no zero bias or unit scale to hide a fault."""
    shapes, rng = jax.eval_shape(method.init, KEY, graph), np.random.default_rng(0)
    return jax.tree.map(lambda leaf: rng.normal(0.1, 0.5, leaf.shape).astype(np.float32), shapes)


def loss_of(method, params, graph, noise=EDGELESS, key=KEY):
    return jax.jit(lambda params, key: method.objective(graph, noise)(params, key))(params, key)


def relu(x):
    return np.maximum(x, 0)


def softplus(x):
    return np.logaddexp(0, x)


def linear(layer, x):
    return x @ layer["weight"] + layer["bias"]


def unit(x):
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def prelu(layer, x):
    return np.where(x > 0, x, layer["slope"] * x)


def standardised(norm, x):
    return (x - x.mean(axis=0)) / np.sqrt(x.var(axis=0) + 1e-5) * norm["scale"] + norm["bias"]


def message(layer, matrix, x):
    if "second" in layer:
        return linear(layer["second"], relu(linear(layer, x + matrix @ x)))
    return linear(layer, normalized(matrix) @ x)


def contrast(first, second, temperature, same_view):
    def one_way(u, v):
        within = np.where(np.eye(len(u)) + (not same_view), -np.inf, u @ u.T)
        scores = np.hstack([u @ v.T, within]) / temperature
        return np.mean(logsumexp(scores, axis=1) - np.diag(scores))

    return (one_way(unit(first), unit(second)) + one_way(unit(second), unit(first))) / 2


def grace_view(params, matrix, x=X, slope=0.0):
    z = x
    for layer in ("first", "second"):
        z = message(params[layer], matrix, z)
        z = np.maximum(z, slope * z)
    hidden = linear(params["head_in"], z)
    return linear(params["head_out"], np.where(hidden > 0, hidden, np.expm1(hidden)))


@pytest.mark.parametrize("slope", [0.0, 0.25])
def test_grace(slope):
    params = drawn(method := res_jax.Grace(**SMALL, slope=slope), GRAPH)
    expected = contrast(grace_view(params, 0 * A, X, slope), grace_view(params, A, X, slope), 0.4, True)
    assert loss_of(method, params, GRAPH)[0] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("similarity", ["jaccard", "cosine"])
def test_gcl_jaccard_is_grace_on_the_edges_strictly_above_the_threshold(similarity):
    shared, sizes = RAW @ RAW.T, RAW.sum(axis=1)
    scores = shared / (sizes + sizes[:, None] - shared) if similarity == "jaccard" else shared
    kept = A * (scores > (threshold := 0.1 * (similarity == "jaccard")))
    assert 0 < kept.sum() < A.sum()
    params = drawn(method := res_jax.GCLJaccard(**SMALL, similarity=similarity, threshold=threshold), GRAPH)
    expected = contrast(grace_view(params, 0 * A), grace_view(params, kept), 0.4, True)
    assert loss_of(method, params, GRAPH)[0] == pytest.approx(expected, rel=1e-4)
    embedded = relu(message(params["second"], kept, relu(message(params["first"], kept, X))))
    np.testing.assert_allclose(method.embed({"encoder": params}, GRAPH), embedded, atol=1e-4)


def test_ariel_adds_its_third_view_and_its_regulariser():
    method = res_jax.Ariel(**SMALL, edge_step=0.0, feature_step=0.0, information_weight=2.0, normalized=True)
    params = drawn(method, GRAPH)
    first, whole = grace_view(params, 0 * A), grace_view(params, A)
    both = EDGELESS._replace(second_view=EDGELESS.first_view)
    excess = 2 * np.exp(1 / 0.4) - 2 * np.exp(np.sum(unit(first) * unit(whole), axis=1) / 0.4)
    expected = contrast(first, first, 0.4, True) + contrast(first, whole, 0.4, True) / 2 + 2 * excess.mean()
    assert loss_of(method, params, GRAPH, both)[0] == pytest.approx(expected, rel=1e-3)


def test_ariel_reads_the_features_unscaled_as_its_budget_assumes():
    params = drawn(method := res_jax.Ariel(**SMALL, adversarial_weight=0.0), GRAPH)
    expected = contrast(grace_view(params, 0 * A, RAW), grace_view(params, A, RAW), 0.4, True)
    assert loss_of(method, params, GRAPH)[0] == pytest.approx(expected, rel=1e-3)
    projected = method.project(params, GRAPH.features)
    np.testing.assert_allclose(projected, RAW @ params["first"]["weight"], atol=1e-5)


@pytest.mark.parametrize("size", [1, 0.04, 300])
def test_ariels_shift_is_a_share_of_the_features_own_size(size):
    params = drawn(method := res_jax.Ariel(**SMALL), GRAPH)
    rows = size * (RAW != 0)
    anchor = grace_view(params, A, rows)
    shift, _ = jax.jit(method.adversarial)(KEY, params, *map(jnp.float32, (anchor, rows, A)))
    assert np.abs(shift).max() == pytest.approx(0.04 * size, rel=1e-4)


def test_ariels_attack_raises_the_loss_within_its_budgets():
    params = drawn(method := res_jax.Ariel(**SMALL, normalized=True), GRAPH)
    anchor = grace_view(params, A)
    attack = jax.vmap(lambda key: method.adversarial(key, params, *map(jnp.float32, (anchor, X, A))))
    shifts, flips = map(np.asarray, jax.jit(attack)(jax.random.split(KEY, 200)))
    assert np.abs(shifts).max() == pytest.approx(0.04) and not np.tril(flips).any()
    assert 0 < flips.sum() / 200 <= 0.2 * DATASET.num_edges + 0.5
    attacked = grace_view(params, np.abs(A - flips[0] - flips[0].T), X + shifts[0])
    assert contrast(anchor, attacked, 0.4, True) > contrast(anchor, anchor, 0.4, True) + 0.01


def bgrl_sides(params, layout, matrix, x):
    """Each view's predictions with the other's targets."""

    def block(layer, x):
        return prelu(layer, standardised(layer["norm"], linear(layer, x)))

    def network(weights, matrix):
        hidden = x
        for layer in weights["layers"]:
            hidden = message(layer, matrix, hidden)
            hidden = prelu(layer, hidden if layout == "res" else standardised(layer["norm"], hidden))
        return block(weights["projector"], standardised(layer["norm"], hidden)) if layout == "res" else hidden

    def prediction(matrix):
        hidden = block(params["predictor"]["block"], network(params["online"], matrix))
        return hidden if layout == "res" else linear(params["predictor"]["out"], hidden)

    target = jax.tree.map(
        lambda old, new: 0.9 * old + 0.1 * new, params["running"]["target"], params["online"]
    )
    views = 0 * matrix, matrix
    return [(prediction(ours), network(target, theirs)) for ours, theirs in (views, views[::-1])], target


@pytest.mark.parametrize("layout", ["original", "res"])
def test_bgrl_and_its_moving_target(layout):
    params = drawn(method := res_jax.BGRL(**SMALL, layout=layout, decay=0.9), GRAPH)
    sides, target = bgrl_sides(params, layout, A, X)
    value, running = loss_of(method, params, GRAPH)
    expected = np.mean([2 - 2 * np.sum(unit(ours) * unit(theirs), axis=1) for ours, theirs in sides])
    assert value == pytest.approx(expected, rel=1e-3)
    np.testing.assert_allclose(running["target"]["layers"][1]["weight"], target["layers"][1]["weight"], 1e-4)


def test_bgrl_for_graphs_sums_each_nodes_cosine_with_its_graph():
    params = drawn(method := res_jax.GraphBGRL(**SMALL, decay=0.9), GRAPHS)
    sides, _ = bgrl_sides(params, "res", BLOCKS, COLLECTION.features)
    sums = [POOL @ np.sum(unit(ours) * (POOL.T @ unit(POOL @ theirs)), axis=1) for ours, theirs in sides]
    assert loss_of(method, params, GRAPHS)[0] == pytest.approx(-np.mean(sums), rel=1e-3)


def test_dgi_under_one_of_all_shuffles():
    x, pairs = RNG.random((5, 3)), [(0, 1), (1, 2), (1, 3), (3, 4)]
    graph, a = Graph.create(x, pairs), adjacency_matrix(pairs, 5)
    params, x = drawn(method := res_jax.DGI(hidden=4), graph), x / x.sum(axis=1, keepdims=True)

    def encoded(x, matrix):
        return prelu(params, message(params["layers"][0], matrix, x))

    summary = linear(params["summary"], expit(encoded(x, 0 * a).mean(axis=0)))
    candidates = [
        np.mean(softplus(-encoded(x, a) @ summary) + softplus(encoded(x[list(order)], a) @ summary))
        for order in itertools.permutations(range(5))
    ]
    errors = np.abs(np.array(candidates) - float(loss_of(method, params, graph)[0]))
    assert errors.min() < 1e-6 < errors[0]


def test_gae_in_expectation_covers_every_absent_pair():
    params = drawn(method := res_jax.GAE(hidden=6, width=3, dropout=0.0), GRAPH)
    z = message(params["second"], A, relu(message(params["first"], A, X)))
    expected = softplus(-z @ z.T)[A == 1].mean() + softplus(z @ z.T)[A + np.eye(36) == 0].mean()
    values = jax.jit(jax.vmap(lambda key: method.objective(GRAPH)(params, key)[0]))(
        jax.random.split(KEY, 500)
    )
    assert values.mean() == pytest.approx(expected, abs=4 * float(values.std()) / 500**0.5)


@pytest.mark.parametrize("layer", ["gin", "gcn"])
def test_graphcl(layer):
    params = drawn(method := res_jax.GraphCL(network=PooledNetwork(layer, 4, 2), drop_rate=0.0), GRAPHS)

    def view(matrix):
        hidden, pools = COLLECTION.features, []
        for weights, norm in zip(params["layers"], params["norms"], strict=True):
            pools.append(POOL @ (hidden := standardised(norm, relu(message(weights, matrix, hidden)))))
        return linear(params["head"][1], relu(linear(params["head"][0], np.hstack(pools))))

    expected = contrast(view(0 * BLOCKS), view(BLOCKS), 0.2, False)
    assert loss_of(method, params, GRAPHS)[0] == pytest.approx(expected, rel=1e-3)


def test_node2vec_pairs_each_windows_first_node_with_the_rest():
    table, walks = RNG.normal(size=(9, 3)), RNG.integers(9, size=(4, 6))
    products = [table[w[i]] @ table[w[j]] for w in walks for i in range(4) for j in (i + 1, i + 2)]
    value = res_jax.Node2Vec(length=6, window=3).window_loss(table, walks, -1)
    assert value == pytest.approx(softplus(-np.array(products)).mean(), rel=1e-5)


@pytest.mark.parametrize(("p", "q"), [(1.0, 1.0), (0.5, 4.0)])
def test_node2vec_walks_with_its_biases_and_an_isolated_node_stays(p, q):
    lists = NeighbourLists.of(Edges.from_host(np.array([(0, 1), (0, 2), (1, 2), (1, 3)]), np.ones(4), 5))
    starts = jnp.array([4] + [0] * 20_000)
    walks = np.asarray(jax.jit(res_jax.Node2Vec(length=3, p=p, q=q).walk)(KEY, lists, starts))
    thirds, weights = walks[walks[:, 1] == 1, 2], np.array([1 / p, 0, 1, 1 / q])
    np.testing.assert_allclose(np.bincount(thirds) / len(thirds), weights / weights.sum(), atol=0.015)
    assert walks[0].tolist() == [4, 4, 4]


def test_sparse_adam_leaves_a_row_without_gradient_where_it_is():
    optimizer = on_touched_rows(optax.adam(0.1))
    _, state = optimizer.update(jnp.ones((2, 1)), optimizer.init(jnp.zeros((2, 1))))
    steps, _ = optimizer.update(jnp.array([[1.0], [0.0]]), state)
    np.testing.assert_allclose(steps, [[-0.1], [0]], atol=1e-5)


def test_flip_toggles_edges_and_other_pairs_alike():
    toggled = jax.vmap(lambda key: res_jax.Flip(beta=0.3).toggled(key, GRAPH.adjacency).entries)
    samples = np.asarray(jax.jit(toggled)(jax.random.split(KEY, 300)))
    assert (samples == samples.mT).all() and not np.trace(samples.sum(axis=0))
    shares = samples.mean(axis=0)
    assert (shares[A == 1].mean(), shares[A + np.eye(36) == 0].mean()) == pytest.approx((0.7, 0.3), abs=0.015)


@pytest.mark.parametrize("views", [0, 1, 2])
def test_the_ablations_empty_as_many_training_views_as_they_say(views):
    method = dataclasses.replace(res_jax.RES(res_jax.Grace(), beta=0.0), noisy_views=views, training_beta=1.0)
    seen = *method.noise.views(KEY, GRAPH.adjacency, GRAPH.adjacency), method.noise.test(KEY, GRAPH.adjacency)
    assert [int(edges.weights.sum()) for edges in seen] == [0] * views + [DATASET.num_edges] * (3 - views)
