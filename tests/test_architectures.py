"""GraphSAGE, GAT, APPNP and GPRGNN against dense formulas and against PyTorch Geometric."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, arc_matrix, assert_trees_close, directed_dataset, normalized, tiny_dataset

import robustgraph as rg
from robustgraph.graphs.attention import kept_arcs, weighted_softmax

METHODS = {
    "sage": rg.GraphSAGE(hidden=5),
    "gat": rg.GAT(hidden=3, heads=2),
    "appnp": rg.APPNP(hidden=5, hops=4),
    "gprgnn": rg.GPRGNN(hidden=5, hops=4),
}


def drawn(method, graph):
    """Parameters in which no bias is 0 and no coefficient is where it starts."""
    rng, shapes = np.random.default_rng(0), jax.eval_shape(lambda: method.init(KEY, graph, 3))
    return jax.tree.map(lambda x: rng.normal(0, 0.4, x.shape).astype(np.float32), shapes)


def sage(params, x, matrix):
    def layer(layer, x):
        own, sent = np.split(x @ layer["weight"], 2, axis=1)
        return own + matrix @ sent / np.maximum(matrix.sum(axis=1, keepdims=True), 1) + layer["bias"]

    return layer(params["second"], np.maximum(layer(params["first"], x), 0))


def gat(params, x, matrix):
    def layer(layer, x):
        heads = np.split(x @ layer["weight"], len(layer["sender"]), axis=1)
        for number, h in enumerate(heads):
            scores = (h @ layer["receiver"][number])[:, None] + h @ layer["sender"][number]
            terms = (matrix + np.eye(len(x))) * np.exp(np.maximum(scores, 0.2 * scores))
            heads[number] = terms @ h / terms.sum(axis=1, keepdims=True)
        return np.hstack(heads) + layer["bias"]

    hidden = layer(params["first"], x)
    return layer(params["second"], np.where(hidden > 0, hidden, np.expm1(hidden)))


def polynomial(params, x, matrix):
    first, second = params["first"], params["second"]
    scores = np.maximum(x @ first["weight"] + first["bias"], 0) @ second["weight"] + second["bias"]
    coefficients = params.get("filter", [0.1, 0.09, 0.081, 0.0729, 0.6561])
    return sum(c * np.linalg.matrix_power(normalized(matrix), k) @ scores for k, c in enumerate(coefficients))


ORACLES = {"sage": sage, "gat": gat, "appnp": polynomial, "gprgnn": polynomial}


@pytest.mark.parametrize("name", METHODS)
def test_logits_and_the_slope_of_an_isolated_nodes_first_arc_match_the_dense_formula(name):
    dataset, method = directed_dataset(), METHODS[name]
    kept = (dataset.pairs != 0).all(axis=1)
    dataset = dataset.replace(pairs=dataset.pairs[kept], weights=dataset.weights[kept])
    graph, matrix = dataset.graph(), arc_matrix(dataset)
    params, x = drawn(method, graph), np.float64(graph.features.todense())
    pairs, weights = np.vstack([dataset.pairs, [5, 0]]), np.append(dataset.weights, 0).astype(np.float32)

    def logits(weight):
        edges = graph.adjacency.with_pairs(jnp.asarray(pairs), jnp.asarray(weights).at[-1].set(weight))
        return method.apply(params, graph.replace(adjacency=edges))

    found, slopes = jax.jit(lambda: jax.jvp(logits, (0.0,), (1.0,)))()
    expected = ORACLES[name](params, x, matrix)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    matrix[0, 5] = 1e-6
    np.testing.assert_allclose(slopes, (ORACLES[name](params, x, matrix) - expected) / 1e-6, atol=1e-4)
    assert np.abs(slopes[0]).max() > 1e-3


@pytest.mark.parametrize("name", ["sage", "gat"])
def test_a_dense_layout_gives_the_same_logits(name):
    graph, method = tiny_dataset().graph(), METHODS[name]
    params, dense = drawn(method, graph), graph.adjacency.with_host_pairs(*graph.adjacency.present(), True)
    expected = method.apply(params, graph)
    np.testing.assert_allclose(method.apply(params, graph.replace(adjacency=dense)), expected, atol=1e-5)


def test_the_product_of_all_heads_at_once_has_the_gradients_of_the_plain_one():
    graph, method = directed_dataset().graph(), METHODS["gat"]
    params, edges = drawn(method, graph), graph.adjacency

    def total(params, weights, edges):
        return jnp.sin(method.apply(params, graph.replace(adjacency=edges.replace(weights=weights)))).sum()

    slopes = jax.jit(jax.grad(total, (0, 1)))
    assert_trees_close(*(slopes(params, edges.weights, x) for x in (edges, edges.replace(layout=None))))


def test_an_absent_arc_with_a_huge_score_changes_nothing_and_has_a_finite_slope():
    def shares(weights):
        arcs = rg.Sparse(weights, jnp.zeros(3, int), jnp.arange(3), (1, 3))
        return weighted_softmax(arcs, jnp.array([[-200.0], [-200.0], [500.0]]))[:, 0]

    weights = jnp.array([1.0, 3.0, 0.0])
    np.testing.assert_allclose(jax.jit(shares)(weights), [0.25, 0.75, 0], atol=1e-5)
    slopes = jax.jit(jax.jacrev(shares))(weights)
    assert np.isfinite(slopes).all()
    assert slopes[2, 2] > 0


def test_attention_dropout_has_its_rate_and_the_heads_are_independent():
    ends = np.divmod(np.arange(40_000), 200)
    kept = np.asarray(
        jax.jit(lambda: kept_arcs(KEY, rg.Sparse(jnp.ones(40_000), *ends, (200, 200)), 8, 0.6))()
    )
    np.testing.assert_allclose(kept.mean(axis=0), 0.4, atol=0.012)
    np.testing.assert_allclose(np.corrcoef(kept.T), np.eye(8), atol=0.025)


@pytest.mark.parametrize("name", ["sage", "gat", "appnp"])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_with_copied_weights_it_matches_pytorch_geometric(name):
    torch, nn = pytest.importorskip("torch"), pytest.importorskip("torch_geometric.nn")
    dataset, method = directed_dataset().replace(weights=None), METHODS[name]
    graph = dataset.graph()
    params = drawn(method, graph)
    first, second = (jax.tree.map(torch.tensor, params[layer]) for layer in ("first", "second"))
    x, arcs = torch.tensor(np.asarray(graph.features.todense())), torch.tensor(dataset.pairs.T).long()

    def sage_conv(layer, x):
        own, sent = layer["weight"].T.chunk(2)
        conv = nn.SAGEConv(x.shape[1], len(own))
        conv.load_state_dict({"lin_r.weight": own, "lin_l.weight": sent, "lin_l.bias": layer["bias"]})
        return conv(x, arcs)

    def gat_conv(layer, x):
        conv = nn.GATConv(x.shape[1], layer["sender"].shape[1], heads=len(layer["sender"]))
        attention = {"att_src": layer["sender"][None], "att_dst": layer["receiver"][None]}
        conv.load_state_dict(attention | {"lin.weight": layer["weight"].T, "bias": layer["bias"]})
        return conv(x, arcs)

    def linear(layer, x):
        return x @ layer["weight"] + layer["bias"]

    expected = {
        "sage": lambda: sage_conv(second, sage_conv(first, x).relu()),
        "gat": lambda: gat_conv(second, torch.nn.functional.elu(gat_conv(first, x))),
        "appnp": lambda: nn.APPNP(4, 0.1)(linear(second, linear(first, x).relu()), arcs),
    }[name]()
    np.testing.assert_allclose(method.apply(params, graph), expected.detach(), atol=1e-5, rtol=0)
