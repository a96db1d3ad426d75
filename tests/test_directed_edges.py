"""Arcs and weights in `Edges`, the kernels, the coins and `Dataset`, against dense NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, arc_matrix, directed_dataset, normalized

from robustgraph import Edges, InputError, propagate
from robustgraph.graphs.coins import survivors
from robustgraph.graphs.sparse import dense

DATA = directed_dataset()
COUNT = DATA.num_nodes
X = np.random.default_rng(0).normal(size=(COUNT, 3)).astype(np.float32)
LAYOUTS = {
    "host": lambda edges: edges,
    "none": lambda edges: edges.with_pairs(edges.pairs, edges.weights),
    "jit": lambda edges: jax.jit(Edges.indexed)(edges.with_pairs(edges.pairs, edges.weights)),
    "dense": lambda edges: edges.with_host_pairs(*edges.present(), dense=True),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_propagation_over_weighted_arcs_and_two_derivatives_match_a_dense_oracle(layout):
    edges = LAYOUTS[layout](DATA.graph().adjacency)
    sources, targets = np.asarray(edges.pairs).T

    def oracle(weights, x):
        return normalized(jnp.zeros((COUNT, COUNT)).at[targets, sources].add(weights), jnp) @ x

    def derivatives(product):
        slopes = jax.grad(lambda *inputs: jnp.sin(product(*inputs)).sum(), (0, 1))
        curvature = jax.grad(lambda *inputs: (slopes(*inputs)[1] ** 2).sum(), (0, 1))
        return jax.jit(lambda *inputs: (product(*inputs), slopes(*inputs), curvature(*inputs)))(
            edges.weights, X
        )

    ours = derivatives(lambda weights, x: propagate(edges.replace(weights=weights), x))
    for found, expected in zip(*map(jax.tree.leaves, (ours, derivatives(oracle))), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)
    matrix = arc_matrix(DATA)
    np.testing.assert_allclose(ours[0], normalized(matrix) @ X, atol=1e-5)
    views = jax.jit(lambda e: (dense(e.undirected().matrix()), e.degrees(), e.out_degrees()))(edges)
    for found, expected in zip(views, (matrix + matrix.T, matrix.sum(1), matrix.sum(0)), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_an_arc_and_its_reverse_have_separate_coins():
    arcs = np.column_stack([np.arange(2000), np.arange(2000) + 1])
    edges = Edges(jnp.asarray(np.concatenate([arcs, arcs[:, ::-1]])), jnp.ones(4000), 2001, directed=True)
    forth, back = np.asarray(survivors(KEY, edges, 0.5)).reshape(2, -1)
    assert abs((forth & back).mean() - 0.25) < 0.04
    np.testing.assert_array_equal(*np.asarray(survivors(KEY, edges.undirected(), 0.5)).reshape(2, -1))


def test_repeated_rows_add_up_and_weight_zero_is_no_edge():
    rows = {"pairs": [[1, 0], [0, 1], [1, 0], [2, 2], [2, 3], [4, 3]], "weights": [1, 2, 4, 8, 0, 9]}
    arcs, edges = DATA.replace(**rows), DATA.replace(**rows, directed=False)
    assert (arcs.pairs.tolist(), arcs.weights.tolist()) == ([[0, 1], [1, 0], [4, 3]], [2, 5, 9])
    assert (edges.pairs.tolist(), edges.weights.tolist()) == ([[0, 1], [3, 4]], [7, 9])
    assert arcs.inserted_weight == arcs.without([4]).inserted_weight == 5
    assert arcs.without([0]).weights.tolist() == [9]
    pairs, weights = arcs.graph().adjacency.flipped(np.array([[0, 1], [3, 4]])).present()
    assert (pairs.tolist(), weights.tolist()) == ([[1, 0], [3, 4], [4, 3]], [5, 5, 9])


@pytest.mark.parametrize(
    ("weights", "message"),
    [([-1, 2], "cannot be negative"), ([np.nan, 1], "finite"), ([3e38, 3e38], "finite"), ([1], "one number")],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(InputError, match=message):
        DATA.replace(pairs=[[0, 1], [0, 1]], weights=weights)
