"""GINE against PyG's layer, and what its saved models and certificates make of the edges' features."""

import itertools

import jax
import numpy as np
import pytest
from helpers import KEY, tiny_collection, tiny_dataset

import robustgraph as rg
from res_jax.enumeration import known_probabilities
from res_jax.voting import count_votes
from robustgraph.auditing import saved
from robustgraph.auditing.named import Named
from robustgraph.graphs import batches
from robustgraph.graphs.coins import survivors
from robustgraph.models.gine import gine_convolution

METHOD = rg.GINE(hidden=6)


def with_bonds(dataset, bonds=("single", "double", "triple"), scale=1):
    rng = np.random.default_rng(0)
    values = {
        "bond": rng.choice(bonds, dataset.num_edges),
        "length": scale * rng.normal(size=dataset.num_edges),
    }
    return dataset.replace(edge_features=rg.EdgeFeatures.create(dataset.pairs, values, dataset.directed))


def drawn(graph):
    """The edges' features get so much say that a wrong one changes classes."""
    params = METHOD.init(KEY, graph, 3)
    layers = [layer | {"edge": jax.tree.map(lambda x: 8 * x, layer["edge"])} for layer in params["layers"]]
    return params | {"layers": layers, "head": params["head"] | {"bias": np.zeros(3, np.float32)}}


@pytest.mark.parametrize("directed", [False, True])
def test_the_layer_is_pygs(directed):
    torch, geometric = pytest.importorskip("torch"), pytest.importorskip("torch_geometric.nn")
    dataset = with_bonds(tiny_dataset().replace(directed=directed))
    graph, x = dataset.graph(), np.random.default_rng(0).normal(size=(dataset.num_nodes, 6)).astype("f")
    layer = METHOD.init(KEY, graph, 3)["layers"][0]
    mlp = torch.nn.Sequential(torch.nn.Linear(6, 6), torch.nn.ReLU(), torch.nn.Linear(6, 6))
    theirs = geometric.GINEConv(mlp, edge_dim=4)
    for name, linear in {"edge": theirs.lin, "first": mlp[0], "second": mlp[2]}.items():
        linear.weight.data = torch.tensor(np.asarray(layer[name]["weight"]).T)
        linear.bias.data = torch.tensor(np.asarray(layer[name]["bias"]))
    arcs, rows = dataset.pairs, dataset.edge_features.rows[dataset.edge_features.of_edge]
    if not directed:
        arcs, rows = np.vstack([arcs, arcs[:, ::-1]]), np.vstack([rows, rows])
    expected = theirs(torch.tensor(x), torch.tensor(arcs.T).long(), torch.tensor(rows)).detach()
    with jax.default_matmul_precision("highest"):
        np.testing.assert_allclose(gine_convolution(layer, graph.adjacency, x), expected, atol=1e-5)


def test_votes_are_those_of_graphs_that_really_lack_the_dropped_edges():
    """So an inserted edge that is dropped leaves no trace, whatever its kind, as a certificate assumes."""
    dataset = with_bonds(tiny_dataset(400))
    graph, expected = dataset.graph(), np.zeros((dataset.num_nodes, 3), int)
    params = drawn(graph)
    for sample in range(6):
        kept = np.asarray(survivors(jax.random.fold_in(KEY, sample), graph.adjacency, 0.93))
        left = dataset.replace(pairs=dataset.pairs[kept[: dataset.num_edges]]).graph(256)
        expected[np.arange(len(expected)), np.argmax(METHOD.apply(params, left), axis=1)] += 1
    np.testing.assert_array_equal(count_votes(METHOD, params, graph, KEY, 0.93, 6), expected)
    uniform = graph.adjacency.replace(
        kinds=graph.adjacency.kinds.replace(of_edge=0 * graph.adjacency.kinds.of_edge)
    )
    assert (count_votes(METHOD, params, graph.replace(adjacency=uniform), KEY, 0.93, 6) != expected).any()


def test_exact_probabilities_follow_the_edges_features():
    dataset = with_bonds(tiny_dataset().replace(pairs=np.array([[5, 1], [1, 2], [7, 4], [2, 9]])))
    graph, expected = dataset.graph(), np.zeros((dataset.num_nodes, 3))
    params = drawn(graph)
    for kept in itertools.product([False, True], repeat=4):
        logits = METHOD.apply(params, dataset.replace(pairs=dataset.pairs[list(kept)]).graph())
        expected[np.arange(len(expected)), np.argmax(logits, axis=1)] += 0.5**4
    np.testing.assert_allclose(known_probabilities(METHOD, params, graph, 0.5, 3), expected, atol=1e-9)


def test_a_saved_model_encodes_new_edges_as_it_did_its_own(tmp_path):
    dataset = with_bonds(tiny_dataset(), scale=30)
    model = saved.of(Named("gine", METHOD), drawn(dataset.graph()), dataset, 0)
    rg.save_model(path := tmp_path / "model.safetensors", model)
    assert b"triple" not in path.read_bytes()
    carried = dataset.edge_features
    values = {name: carried.raw[name][carried.of_edge] for name in ("length", "bond")}
    kept = values["bond"] != "double"
    pairs, values = dataset.pairs[kept], {name: column[kept] for name, column in values.items()}
    new = dataset.replace(pairs=pairs, edge_features=rg.EdgeFeatures.create(pairs, values))
    graph = saved.restored(rg.load_model(path), new, None)[2]
    expected = dataset.replace(pairs=pairs).graph().adjacency.arc_features()
    present = np.asarray(graph.adjacency.arcs()[2]) != 0
    np.testing.assert_allclose(graph.adjacency.arc_features()[present], expected[present], atol=1e-6)
    with pytest.raises(rg.InputError, match="reads the edges' 'bond', 'length'"):
        saved.restored(model, tiny_dataset(), None)


def test_graphs_are_drawn_by_their_odds():
    graph, among = tiny_collection().graph(), jax.numpy.array([3, 7, 11])
    draw = batches.batches(graph, 3, among, jax.numpy.array([6.0, 0.0, 2.0]))
    places = jax.jit(jax.vmap(lambda key: draw(key).places))(jax.random.split(KEY, 400))
    np.testing.assert_allclose(np.bincount(places.ravel()) / places.size, [0.75, 0, 0.25], atol=0.04)


def test_validation_in_batches_loses_no_graph(monkeypatch):
    monkeypatch.setattr(batches, "_AT_ONCE", 3)
    monkeypatch.setattr(batches, "_SLACK", 0.3)
    dataset = with_bonds(tiny_collection())
    graph, among = dataset.graph(2048), np.array([17, 2, 3, 11, 5, 8, 0])

    def totals(part):
        _, receivers, weights = part.adjacency.arcs()
        heard = jax.ops.segment_sum(
            weights[:, None] * part.adjacency.arc_features(), receivers, part.num_nodes
        )
        return part.graph_index.pool(heard * part.features[:, :1])

    found = jax.jit(lambda graph: batches.for_each_graph(graph, among)(totals))
    assert "while" in str(jax.make_jaxpr(found)(graph))
    np.testing.assert_allclose(found(graph), totals(graph)[among], atol=1e-5)
