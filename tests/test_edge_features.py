"""Edge features follow their edges, and an inserted edge carries the kind that the threat says."""

import jax
import numpy as np
import pytest

import robustgraph as rg
from res_jax.sampling import surviving_edges
from robustgraph.data.csv_files import read_csv
from robustgraph.data.edge_features import EdgeFeatures
from robustgraph.data.flips import read_flips, write_flips
from robustgraph.data.identity import data_digest
from robustgraph.graphs.batches import batches

BONDS = {(0, 1): ("single", 1.5), (2, 1): ("double", 1.3), (2, 3): ("single", 1.5), (4, 5): ("=triple", 1.2)}


def with_bonds(bonds=BONDS, inserted=None, directed=False, **fields):
    pairs, (kinds, lengths) = np.array(list(bonds)), zip(*bonds.values(), strict=True)
    carried = EdgeFeatures.create(pairs, {"bond": kinds, "length": lengths}, directed).inserting(inserted)
    fields = {"classes": np.arange(7) % 2, "split": rg.Split([0, 1], [2], [3])} | fields
    features = np.arange(7, dtype=np.float32)[:, None]
    return rg.Dataset(
        "bonds", features, pairs, class_names=("a", "b"), edge_features=carried, directed=directed, **fields
    )


def on_host(dataset):
    carried, ids = dataset.edge_features, dataset.ids[dataset.pairs].astype(int).tolist()
    values = zip(*(column[carried.of_edge].tolist() for column in carried.raw.values()), strict=True)
    return dict(zip(map(tuple, ids), values, strict=True))


def on_device(graph):
    """Goes by the nodes' features, which are their first numbers."""
    senders, receivers, weights = map(np.asarray, graph.adjacency.arcs())
    names, rows = np.asarray(graph.features)[:, 0], np.asarray(graph.adjacency.arc_features())
    return {(names[senders[at]], names[receivers[at]]): rows[at].tolist() for at in np.flatnonzero(weights)}


def test_the_commonest_kind_is_inserted_and_the_other_edges_keep_theirs():
    dataset = with_bonds()
    flips = dataset.perturbation([[0, 1], [3, 6], [0, 2]], kinds=[2, 0, 1])
    second = tuple(column[1] for column in dataset.edge_features.raw.values())
    expected = {(0, 2): second, (1, 2): BONDS[2, 1], (2, 3): BONDS[2, 3], (4, 5): BONDS[4, 5]}
    assert on_host(dataset.perturbed(flips)) == expected | {(3, 6): ("single", 1.5)}
    assert on_device(flips.apply(dataset.graph())) == on_device(dataset.perturbed(flips).graph())
    assert on_host(dataset.without([0])) == {(1, 2): BONDS[2, 1], (2, 3): BONDS[2, 3], (4, 5): BONDS[4, 5]}
    assert data_digest(dataset) != data_digest(with_bonds(BONDS | {(4, 5): ("double", 1.3)}))
    assert data_digest(dataset) == data_digest(with_bonds(inserted="bond=double"))


def test_an_edge_listed_twice_must_agree_with_itself_unless_it_is_two_arcs():
    assert on_host(with_bonds(BONDS | {(1, 0): BONDS[0, 1]})) == on_host(with_bonds())
    differing = BONDS | {(1, 0): ("double", 1.5)}
    with pytest.raises(rg.InputError, match=r"edge 0 and edge 4 .* differ in 'bond'.*directed=True"):
        with_bonds(differing)
    assert on_host(with_bonds(differing, directed=True)) == differing
    with pytest.raises(rg.InputError, match="differ from their reverse"):
        with_bonds(differing, directed=True).replace(directed=False)


def test_features_follow_packed_relisted_and_batched_edges():
    graph = with_bonds().graph()
    edges, whole = graph.adjacency, on_device(graph)
    packed = surviving_edges(edges, np.isin(np.arange(8), [1, 3]), 4)
    assert on_device(graph.replace(adjacency=packed)) == {
        arc: whole[arc] for arc in [(1, 2), (2, 1), (4, 5), (5, 4)]
    }
    relisted = jax.jit(edges.with_pairs)(np.array([[5, 4], [0, 6], [2, 1]]), np.ones(3))
    found = on_device(graph.replace(adjacency=relisted))
    assert [found[4, 5], found[0, 6], found[1, 2]] == [whole[4, 5], whole[0, 1], whole[1, 2]]
    with pytest.raises(rg.InputError, match="must come with `kinds`"):
        edges.with_pairs(edges.pairs, edges.weights, 9)

    index, split = np.array([0, 0, 0, 0, 1, 1, 2]), rg.Split([0, 1], [], [2])
    collection = with_bonds(graph_index=index, classes=np.array([0, 1, 0]), split=split).graph()
    draw = jax.jit(batches(collection, 2))
    drawn = [on_device(draw(jax.random.key(seed)).graph).items() for seed in range(4)]
    assert {arc: rows for batch in drawn for arc, rows in batch} == whole


@pytest.mark.parametrize(
    ("inserted", "carries"),
    [("Bond=double", ("double", 1.3)), ({"length": 9}, ("single", 9)), ("any", ("single", 1.5))],
)
def test_the_user_says_what_is_inserted(inserted, carries):
    dataset = with_bonds(inserted=inserted)
    assert on_host(dataset.perturbed(dataset.perturbation([[0, 6]]))) == on_host(with_bonds()) | {
        (0, 6): carries
    }
    assert dataset.graph().adjacency.kinds.insertable == (3 if inserted == "any" else 1)


@pytest.mark.parametrize(
    ("inserted", "cause"),
    [
        ("double", "cannot be"),
        ("kind=x", "no edge feature"),
        ("bond=x", "edges have"),
        ("length=x", "finite"),
    ],
)
def test_an_impossible_inserted_edge_is_refused(inserted, cause):
    with pytest.raises(rg.InputError, match=cause):
        with_bonds(inserted=inserted)


def test_kinds_go_through_a_flips_file_by_their_values(tmp_path):
    dataset, path = with_bonds(inserted="any"), tmp_path / "flips.csv"
    flips = dataset.perturbation([[1, 2], [0, 6], [3, 6], [5, 6]], kinds=[0, 0, 1, 2])
    write_flips(path, dataset, flips)
    assert read_csv(path)["bond"][:2] == ["double", "single"]
    other = with_bonds(inserted="bond=double")
    assert on_host(other.perturbed(read_flips(path, other))) == on_host(dataset.perturbed(flips))

    path.write_text("source,target,change\n0,6,add\n")
    assert on_host(other.perturbed(read_flips(path, other)))[0, 6] == ("double", 1.3)
    path.write_text("source;target;change;Length\n0;6;add;1,2\n1;6;add;\n")
    replayed = on_host(dataset.perturbed(read_flips(path, dataset)))
    assert [replayed[0, 6], replayed[1, 6]] == [("=triple", 1.2), ("single", 1.5)]
    path.write_text("source,target,change,bond\n0,6,add,ionic\n")
    with pytest.raises(rg.InputError, match="row 2 adds an edge with bond=ionic"):
        read_flips(path, dataset)
