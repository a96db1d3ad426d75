import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from helpers import adjacency_matrix, assert_trees_close, normalized, tiny_dataset
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.test_util import check_grads

from robustgraph import Edges, Graph, InputError, Labels, Sparse, propagate
from robustgraph.graphs import pairs as pair_sets
from robustgraph.graphs.graph import padded_size
from robustgraph.graphs.kernels import chunked_product
from robustgraph.graphs.propagation import last_two_hops, normalize
from robustgraph.graphs.sparse import transposed_product
from robustgraph.models.layers import dropout, graph_convolution

PAIRS, N = tiny_dataset(12).pairs, 13  # the last node is isolated
RNG = np.random.default_rng(0)
WEIGHTS = RNG.uniform(0.1, 1, len(PAIRS)).astype(np.float32)
X = RNG.normal(size=(N, 19)).astype(np.float32)
FORMS = {
    "segment sum": lambda: Edges(jnp.asarray(PAIRS), jnp.asarray(WEIGHTS), N),
    "indexed on the device": lambda: jax.jit(Edges.indexed)(FORMS["segment sum"]()),
    "indexed on the host": lambda: Edges.from_host(PAIRS, WEIGHTS, N),
    "dense": lambda: Edges.from_host(PAIRS, WEIGHTS, N, dense=True),
}


def oracle(weights, x):
    half = jnp.zeros((N, N), x.dtype).at[PAIRS[:, 0], PAIRS[:, 1]].set(weights)
    return normalized(half + half.T, jnp) @ x


@pytest.fixture(params=FORMS)
def product(request):
    edges = FORMS[request.param]()
    return lambda weights, x: propagate(edges.replace(weights=weights), x)


def test_propagation_equals_the_dense_formula(product):
    expected = normalized(adjacency_matrix(PAIRS, N, WEIGHTS)) @ X
    np.testing.assert_allclose(product(jnp.asarray(WEIGHTS), jnp.asarray(X)), expected, atol=1e-5)
    np.testing.assert_allclose(jax.jit(product)(WEIGHTS, X), expected, atol=1e-5)


@pytest.mark.parametrize("axes", [(0, None), (None, 0), (0, 0)])
def test_vmap_of_the_gradient_equals_the_dense_one(product, axes):
    def gradients(function):
        gradient = jax.grad(lambda w, x: jnp.sum(jnp.sin(function(w, x))), argnums=(0, 1))
        inputs = (
            a if axis is None else np.stack([a, a / 2]) for a, axis in zip((WEIGHTS, X), axes, strict=True)
        )
        return jax.jit(jax.vmap(gradient, axes))(*inputs)

    for found, expected in zip(gradients(product), gradients(oracle), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("chunk", [1, 7, len(PAIRS) - 1, len(PAIRS)])
def test_a_product_in_chunks_and_its_gradients_equal_the_dense_ones(chunk):
    def dense(weights, x):
        return jnp.zeros((N, N)).at[PAIRS[:, 0], PAIRS[:, 1]].set(weights) @ x

    def chunked(weights, x):
        return chunked_product(weights, *jnp.asarray(PAIRS).T, x, N, chunk)

    found, expected = (
        jax.jit(jax.value_and_grad(lambda *a, f=f: jnp.sin(f(*a)).sum(), (0, 1)))(WEIGHTS, X)
        for f in (chunked, dense)
    )
    assert_trees_close(found, expected, atol=1e-4)


def test_second_derivatives_of_the_fast_kernel_match_finite_differences():
    with jax.enable_x64():
        edges = Edges.from_host(PAIRS, WEIGHTS, N)
        function = jax.jit(lambda weights, x: propagate(edges.replace(weights=weights), x))
        check_grads(function, (WEIGHTS.astype(float), X[:, :3].astype(float)), order=2)


def test_a_rectangular_sparse_matrix_and_its_transpose():
    matrix = scipy.sparse.random_array((7, N), density=0.3, rng=np.random.default_rng(1))
    sparse = Sparse.from_scipy(matrix)
    np.testing.assert_allclose(sparse @ jnp.asarray(X), matrix @ X, atol=1e-5)
    np.testing.assert_allclose(transposed_product(sparse, jnp.asarray(X[:7])), matrix.T @ X[:7], atol=1e-5)


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_a_matrix_of_only_some_entries_and_its_gradients_equal_the_masked_matrixs(share):
    sparse = Sparse.from_scipy(scipy.sparse.random_array((7, N), density=0.3, rng=np.random.default_rng(1)))
    kept = np.random.default_rng(2).random(len(sparse.values)) < share

    def outcome(product):
        return jax.jit(jax.value_and_grad(lambda *inputs: jnp.sin(product(*inputs)).sum(), (0, 1)))(
            sparse.values, X
        )

    assert_trees_close(
        outcome(lambda values, x: sparse.replace(values=values).only(kept) @ x),
        outcome(lambda values, x: sparse.replace(values=values * kept).todense() @ x),
    )


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="only the CPU's kernel has bands")
def test_the_transpose_of_a_tall_matrix_is_the_sum_of_its_bands():
    matrix = scipy.sparse.random_array((3100, 5), density=0.3, rng=np.random.default_rng(1))
    sparse, x = Sparse.from_scipy(matrix), np.random.default_rng(2).normal(size=(3100, 3)).astype(np.float32)
    assert sparse.index.transposed_starts.shape == (3, 6)

    def products(sparse, x):
        # A batch of matrices takes the portable kernel.
        batch = jax.vmap(lambda values: transposed_product(sparse.replace(values=values), x))
        some = sparse.only(sparse.rows % 2 == 0)
        return transposed_product(sparse, x), batch(sparse.values[None])[0], transposed_product(some, x)

    expected = matrix.T @ x, matrix.T @ x, matrix.tocsr()[::2].T @ x[::2]
    assert_trees_close(jax.jit(products)(sparse, x), expected, atol=1e-3)


def test_two_hops_cut_down_to_some_nodes_keep_their_rows_and_every_gradient():
    edges, nodes = FORMS["indexed on the host"](), np.array([3])
    weights = WEIGHTS * (np.arange(len(PAIRS)) % 2)

    def cut(weights, x):
        first, second = last_two_hops(normalize(edges.replace(weights=weights)), nodes)
        hidden = first @ x
        return jnp.sin(second @ jnp.cos(hidden))[nodes].sum(), hidden

    def whole(weights, x):
        return jnp.sin(oracle(weights, jnp.cos(oracle(weights, x))))[nodes].sum()

    (value, hidden), gradients = jax.jit(jax.value_and_grad(cut, (0, 1), has_aux=True))(weights, X)
    assert_trees_close((value, gradients), jax.jit(jax.value_and_grad(whole, (0, 1)))(weights, X), atol=1e-4)
    assert jax.default_backend() != "cpu" or not hidden[-1].any()


@pytest.mark.parametrize("width", [3, 18, 40])  # the wider ones propagate first
def test_some_rows_of_a_graph_convolution_equal_the_dense_formula(width):
    layer, rows = {"weight": RNG.normal(size=(19, width)), "bias": RNG.normal(size=width)}, np.array([12, 3])
    expected = oracle(WEIGHTS, X)[rows] @ layer["weight"] + layer["bias"]
    found = graph_convolution(layer, FORMS["indexed on the host"](), jnp.asarray(X), rows)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_graph_without_edges_or_features_propagates():
    graph = Graph.create(np.zeros((3, 2)), [])
    np.testing.assert_array_equal(propagate(graph.adjacency, graph.features @ jnp.ones((2, 4)) + 1), 1)


def test_edges_are_merged_and_checked_on_the_way_in():
    assert Edges.from_pairs([(2, 1), (1, 2), (0, 0), (0, 2)], 3).present_pairs().tolist() == [[0, 2], [1, 2]]
    with pytest.raises(InputError, match="node 3"):
        Edges.from_pairs([(0, 3)], 3)
    with pytest.raises(InputError, match="finite"):
        Graph.create(np.array([[1.0], [np.nan]]), [(0, 1)])
    with pytest.raises(InputError, match="two classes"):
        Labels.create([0, 0, 1], train=[0, 1], val=[2])


NODES = st.sampled_from([0, 1, 65_535, 65_536, 65_537, 2**31 - 2])
PAIR_LISTS = st.lists(st.tuples(NODES, NODES), max_size=12)


@settings(derandomize=True, deadline=None, database=None)
@given(PAIR_LISTS, PAIR_LISTS)
def test_pair_sets_agree_with_python_sets_far_past_65536_nodes(first, second):
    sets = [{(min(pair), max(pair)) for pair in pairs if pair[0] != pair[1]} for pairs in (first, second)]
    a, b = (pair_sets.canonical(pairs, 2**31 - 1) for pairs in (first, second))
    assert list(map(tuple, a.tolist())) == sorted(sets[0])
    assert list(map(tuple, pair_sets.toggled(a, b).tolist())) == sorted(sets[0] ^ sets[1])
    assert pair_sets.contains(a, b[:, ::-1]).tolist() == [pair in sets[0] for pair in sorted(sets[1])]


def test_padding_uses_few_sizes_and_wastes_at_most_a_quarter():
    counts = np.arange(1025, 2049)
    sizes = np.array([padded_size(int(count)) for count in counts])
    assert set(sizes) == {1280, 1536, 1792, 2048}
    assert ((counts <= sizes) & (sizes <= 1.25 * counts)).all()


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_drops_independently_at_its_rate_and_keeps_the_mean(rate):
    dropped = np.asarray(dropout(jax.random.key(1), jnp.ones((20_001, 5)), rate))
    assert np.mean(dropped == 0) == pytest.approx(rate, abs=0.006)
    assert dropped.mean() == pytest.approx(1, abs=0.04)
    assert np.abs(np.corrcoef(dropped.T) - np.eye(5)).max() < 0.03
