"""Padded GraphsTuples as graphs and back, and linen modules that take them."""

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest
from flax import linen as nn
from helpers import KEY, adjacency_matrix, tiny_dataset

import robustgraph as rg
from robustgraph.graphs.sparse import dense

# Both ways, one way and downwards, a loop, unequal ways, and a repeat.
ARCS = np.array([[0, 1], [1, 0], [3, 2], [2, 2], [1, 3], [3, 1], [0, 2], [0, 2]])
WEIGHTS = np.float32([2, 2, 5, 7, 1, 3, 1, 1])
UNDIRECTED = adjacency_matrix([[0, 1], [2, 3], [1, 3], [0, 2]], 4, [2, 5, 2, 2])


def single(arcs, nodes, weights=None):
    return jraph.GraphsTuple(
        nodes, weights, arcs[:, 1], arcs[:, 0], None, np.array([len(nodes)]), np.array([len(arcs)])
    )


def matrix_of(graphs):
    count = len(graphs.nodes)
    matrix = np.zeros((count, count))
    np.add.at(
        matrix, (graphs.receivers, graphs.senders), 1 if graphs.edges is None else np.ravel(graphs.edges)
    )
    return matrix


SMALL = single(ARCS, np.eye(4, dtype=np.float32), WEIGHTS)


@pytest.mark.parametrize(
    "build",
    [
        lambda: rg.Edges(jnp.asarray(ARCS), jnp.asarray(WEIGHTS * (ARCS[:, 0] != ARCS[:, 1])), 4),
        lambda: jax.jit(lambda arcs, x: rg.Edges(arcs, x, 4))(ARCS, WEIGHTS * (ARCS[:, 0] != ARCS[:, 1])),
        lambda: rg.Edges.from_pairs(ARCS, 4, weights=WEIGHTS),
        lambda: jax.jit(lambda x: rg.from_graphs_tuple(x, directed=False).adjacency)(SMALL),
    ],
)
def test_two_way_arcs_never_double_a_weight(build):
    edges = jax.jit(lambda edges: edges.replace(weights=edges.weights))(build())
    np.testing.assert_array_equal(dense(edges.matrix()), UNDIRECTED)


def test_without_weights_each_edge_weighs_one_and_has_one_slot():
    edges = rg.from_graphs_tuple(SMALL._replace(edges=None), directed=False).adjacency
    np.testing.assert_array_equal(dense(edges.matrix()), UNDIRECTED > 0)
    assert (edges.pairs[:, 0] != edges.pairs[:, 1]).sum() == 4


@pytest.mark.parametrize("reads_weights", [False, True])
def test_a_padded_batch_comes_back_with_its_loops_and_its_graphs_in_order(reads_weights):
    padded = jraph.pad_with_graphs(jraph.batch_np([SMALL, SMALL]), 11, 20, 4)

    @jax.jit
    def round_trip(graphs):
        graph = rg.from_graphs_tuple(graphs, directed=True)
        return rg.to_graphs_tuple(graph, graphs, reads_weights=reads_weights)

    for part in jraph.unbatch_np(jraph.unpad_with_graphs(jax.tree.map(np.array, round_trip(padded)))):
        np.testing.assert_array_equal(matrix_of(part), matrix_of(SMALL))
        np.testing.assert_array_equal(part.nodes, SMALL.nodes)


def test_what_cannot_be_converted_is_refused():
    with pytest.raises(rg.InputError, match="one weight an arc"):
        rg.from_graphs_tuple(SMALL._replace(edges=np.ones((8, 3))), directed=False)
    with pytest.raises(rg.InputError, match="one array"):
        rg.from_graphs_tuple(SMALL._replace(nodes={"x": SMALL.nodes}), directed=False)
    for unpadded in (SMALL, jraph.batch_np([SMALL, SMALL])):
        with pytest.raises(rg.InputError, match="pad_with_graphs"):
            rg.to_graphs_tuple(rg.from_graphs_tuple(unpadded, directed=False), unpadded)


class Convolution(nn.Module):
    """jraph's own layer, which ignores weights."""

    width: int = 3

    @nn.compact
    def __call__(self, graphs):
        return jraph.GraphConvolution(nn.Dense(self.width), add_self_edges=True)(graphs)


def test_a_module_that_ignores_weights_is_sound_and_has_no_gradient_to_offer():
    dataset = tiny_dataset()
    graph, arcs = dataset.graph(), np.concatenate([dataset.pairs, dataset.pairs[:, ::-1]])
    model = rg.JraphModel(Convolution())
    method = model.method(epochs=3)
    params, _ = method.fit(KEY, graph, dataset.labels())
    expected = jax.jit(Convolution().apply)(params, single(arcs, dense(graph.features))).nodes
    np.testing.assert_allclose(method.apply(params, graph), expected, atol=1e-5)
    rg.check_edge_weights(method, params, graph)
    assert not method.traits.differentiable
    assert model.with_fields(width=4).fields() == {"width": 4}
    with pytest.raises(rg.CannotAttackError, match="reads_weights"):
        jax.jit(lambda: rg.meta_gradient(lambda x: model(params, x.features, x.adjacency).sum(), graph))()
