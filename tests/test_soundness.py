"""A model that sees the graph in any way but through the edge weights gets no figure and no certificate."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen
from helpers import KEY, adjacency_matrix, normalized, tiny_dataset

from res_jax import Edits, Smoothed, certify, choose_beta
from robustgraph import GCN, InputError, check_edge_weights, from_flax, from_functions, propagate
from robustgraph.graphs.sparse import dense

DATASET = tiny_dataset()
GRAPH = DATASET.graph()
DENSE = GRAPH.replace(features=dense(GRAPH.features))
STORED = jnp.asarray(normalized(adjacency_matrix(DATASET.pairs, 36)), jnp.float32)
WEIGHT, TABLE = (np.random.default_rng(0).normal(size=(rows, 3)).astype(np.float32) for rows in (90, 36))


def standardised(x):
    return (x - x.mean(axis=0)) / x.std(axis=0)


def attended(x):
    return x + jax.nn.softmax(x @ x.T / 4) @ x


def among_nearest(x):
    return x[jax.lax.top_k(x @ x.T, 4)[1]].mean(axis=1)


def model(function, **options):
    return from_functions(
        None, lambda weight, x, edges: function(x @ weight, edges), params=WEIGHT, **options
    )


HOLDERS = {
    "beside the edges": lambda x, edges: propagate(edges, STORED @ x),
    "faintly": lambda x, edges: propagate(edges, x) + 0.02 * STORED @ x,
    "three hops": lambda x, edges: propagate(edges, x) + STORED @ STORED @ jnp.tanh(STORED @ x),
    "behind batch statistics": lambda x, edges: propagate(edges, standardised(STORED @ x)),
    "with a token use of the edges": lambda x, edges: STORED @ x + 0 * edges.weights.sum(),
}
HONEST = {
    "batch statistics": lambda x, edges: propagate(edges, standardised(x)),
    "global attention": lambda x, edges: propagate(edges, attended(x)),
    "nearest neighbours": lambda x, edges: propagate(edges, among_nearest(x)),
    "a row for each node": lambda x, edges: propagate(edges, x + TABLE),
    "such rows and batch statistics": lambda x, edges: propagate(edges, standardised(x + TABLE)),
    "a gate that has closed": lambda x, edges: x + 0 * propagate(edges, x),
}


@pytest.mark.parametrize("name", HOLDERS)
def test_a_model_that_holds_its_own_adjacency_is_refused(name):
    for graph in (GRAPH, DENSE, DATASET.replace(pairs=DATASET.pairs[3:]).graph()):
        with pytest.raises(InputError, match="holds an adjacency of its own"):
            check_edge_weights(model(HOLDERS[name]), WEIGHT, graph)


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_model_passes_though_nodes_depend_on_others_or_on_their_number(name):
    method = model(HONEST[name])
    assert [check_edge_weights(method, WEIGHT, graph) for graph in (GRAPH, DENSE)] == [None, None]


@pytest.mark.parametrize(
    "function", [lambda x, edges: STORED @ x, lambda x, edges: x], ids=["stored", "none"]
)
def test_a_model_that_ignores_its_edges_must_say_so(function):
    with pytest.raises(InputError, match=r"ignore the edges.*uses_edges=False"):
        check_edge_weights(model(function), WEIGHT, GRAPH)


def test_the_declaration_that_no_edge_is_used_is_checked_too():
    class Plain(linen.Module):
        @linen.compact
        def __call__(self, x, edges):
            return standardised(linen.Dense(3)(x))

    params = Plain().init(KEY, DENSE.features, None)
    method = from_flax(Plain(), params=params, uses_edges=False)
    assert not method.traits.uses_edges
    check_edge_weights(method, params, GRAPH)
    with pytest.raises(InputError, match="declared to use no edges"):
        check_edge_weights(model(lambda x, edges: propagate(edges, x), uses_edges=False), WEIGHT, GRAPH)
    with pytest.raises(InputError, match="holds an adjacency of its own"):
        check_edge_weights(model(lambda x, edges: STORED @ x, uses_edges=False), WEIGHT, GRAPH)


class Unweighted(GCN):
    def operator(self, adjacency):
        return super().operator(adjacency.replace(weights=jnp.ones_like(adjacency.weights)))


@pytest.mark.parametrize(
    ("base", "params", "message"),
    [
        (Unweighted(), GCN().init(KEY, GRAPH, 3), "weight 0"),
        (model(HOLDERS["beside the edges"]), WEIGHT, "adjacency of its own"),
    ],
    ids=["a subclass that ignores weights", "a stored adjacency"],
)
def test_no_way_to_a_certificate_accepts_such_a_model(base, params, message):
    for rule in ("tight", "paper", "exact")[: 2 + base.traits.local]:
        with pytest.raises(InputError, match=message):
            certify(KEY, Smoothed(base), params, GRAPH, rule=rule)
    with pytest.raises(InputError, match=message):
        choose_beta(KEY, Smoothed(base), params, GRAPH, DATASET.labels().val, Edits(1))
