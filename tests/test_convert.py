import sys
from types import SimpleNamespace

import jraph
import networkx
import numpy as np
import pytest
import scipy.sparse

from robustgraph import InputError
from robustgraph.data.convert import (
    from_jraph,
    from_networkx,
    from_pyg,
    from_scipy,
    to_jraph,
    to_networkx,
    to_pyg,
    to_scipy,
)
from robustgraph.data.synthetic import synthetic_dataset

DATASET = synthetic_dataset(num_nodes=40, num_classes=3, num_features=30, words=3)
PATH = np.eye(4, k=1) + np.eye(4, k=-1)
# 0 - 1 is stored both ways and once more, 1 - 2 and 3 - 2 one way only, and node 3 has a loop.
MESSY = np.array([[0, 1, 0, 1, 3, 3], [1, 0, 1, 2, 2, 3]])


def dense(matrix):
    return matrix.toarray() if scipy.sparse.issparse(matrix) else matrix


def through_pyg(dataset):
    pytest.importorskip("torch_geometric")
    data = to_pyg(dataset)
    assert data.validate() and data.is_undirected() and data.is_coalesced()
    return from_pyg(data)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("has_features", [True, False])
@pytest.mark.parametrize(
    "trip",
    [
        lambda d: from_scipy(*to_scipy(d)),
        lambda d: from_jraph(to_jraph(d)),
        through_pyg,
        lambda d: from_networkx(to_networkx(d)),
    ],
    ids=["scipy", "jraph", "pyg", "networkx"],
)
def test_a_round_trip_loses_nothing(trip, has_features):
    classes = DATASET.classes.copy()
    classes[DATASET.split.test[0]] = -1
    dataset = DATASET.replace(classes=classes, split=DATASET.split._replace(test=DATASET.split.test[1:]))
    if not has_features:
        dataset = dataset.replace(features=np.eye(40), has_features=False, columns=())
    back = trip(dataset)
    assert (back.has_features, back.class_names) == (has_features, ("0", "1", "2"))
    np.testing.assert_array_equal(dense(back.features), dense(dataset.features))
    np.testing.assert_equal((back.pairs, back.classes, back.split), (dataset.pairs, classes, dataset.split))


def test_every_edge_goes_out_in_both_directions():
    dataset = from_scipy(PATH, np.ones((4, 2)), [0, 1, 0, 1], ([0, 1], [2], [3]))
    assert dataset.notes == ()
    np.testing.assert_array_equal(to_scipy(dataset).adjacency.toarray(), PATH)
    graph = to_jraph(dataset)
    assert (graph.senders.tolist(), graph.receivers.tolist()) == ([0, 1, 1, 2, 2, 3], [1, 0, 2, 1, 3, 2])
    assert (graph.n_node.tolist(), graph.n_edge.tolist()) == ([4], [6])


@pytest.mark.parametrize(
    "read",
    [
        lambda w: from_scipy(scipy.sparse.coo_matrix((w, MESSY), (4, 4)), directed=False),
        lambda w: from_pyg(SimpleNamespace(edge_index=MESSY, edge_weight=w), directed=False),
        lambda w: from_jraph(
            jraph.GraphsTuple(None, w, *MESSY, None, np.array([4]), np.array([6])),
            directed=False,
            weight="edges",
        ),
    ],
    ids=["scipy", "pyg", "jraph"],
)
def test_the_notes_tell_what_was_changed(read):
    dataset = read(np.arange(1.0, 7.0))
    assert dataset.pairs.tolist() == [[0, 1], [1, 2], [2, 3]]
    notes = " ".join(dataset.notes)
    for told in ("1 self-loop", "1 repeated", "1 reversed", "added up", "no node features", "missing"):
        assert told in notes
    assert dataset.weights.tolist() == [6, 4, 5]


def test_networkx_keeps_ids_and_class_names():
    graph = networkx.MultiDiGraph([("007", "7"), ("7", "007"), ("7", "NA"), ("NA", "NA")])
    networkx.set_node_attributes(graph, {"007": "spy", "7": "clerk"}, "label")
    back = to_networkx(from_networkx(graph, directed=False))
    assert list(back.edges) == [("007", "7"), ("7", "NA")]
    assert dict(back.nodes(data="label")) == {"007": "spy", "7": "clerk", "NA": None}


def test_a_stored_zero_is_no_edge():
    adjacency = scipy.sparse.csr_array(([1.0, 0.0], ([0, 1], [1, 2])), (3, 3))
    assert from_scipy(adjacency).pairs.tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("labels", "classes", "names"),
    [
        (["N", "007", float("nan"), "7"], [2, 1, -1, 0], ("7", "007", "N")),
        (["b", "", None, "a"], [1, -1, -1, 0], ("a", "b")),
        (np.array([10, 2, -1, 10]), [1, 0, -1, 1], ("2", "10")),
        (np.array([[1.0], [np.nan], [0.0], [1.0]]), [1, -1, 0, 1], ("0", "1")),
        (np.array([[0, 1], [1, 0], [0, 0], [0, 1]]), [1, 0, -1, 1], ("0", "1")),
        (np.array([True, False, True, True]), [1, 0, 1, 1], ("False", "True")),
    ],
)
def test_labels_of_any_kind_become_classes(labels, classes, names):
    dataset = from_scipy(PATH, classes=labels)
    assert (dataset.classes.tolist(), dataset.class_names) == (classes, names)


def test_a_missing_split_is_stratified_and_seeded():
    adjacency, classes = scipy.sparse.csr_array((60, 60)), np.repeat([0, 1], [40, 20])
    first, again, other = (from_scipy(adjacency, None, classes, split_seed=s).split for s in (0, 0, 1))
    assert [np.bincount(classes[part]).tolist() for part in first] == [[4, 2], [4, 2], [32, 16]]
    assert first.train.tolist() == again.train.tolist() != other.train.tolist()


def test_pyg_is_read_without_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    several = np.array([[1, 0], [1, 0], [0, 1], [0, 1], [0, 0]], np.uint8)
    data = SimpleNamespace(x=np.eye(5), edge_index=MESSY, y=np.array([3, 5, 3, -1, 5]), train_mask=several)
    dataset = from_pyg(data, directed=False)
    assert (dataset.num_nodes, dataset.class_names) == (5, ("3", "5"))
    assert [part.tolist() for part in dataset.split] == [[0, 1], [], [2, 4]]
    assert "several splits" in " ".join(dataset.notes)
    with pytest.raises(InputError, match="pip install torch"):
        to_pyg(dataset)


def test_torch_features_may_be_sparse_narrow_or_tracked():
    torch = pytest.importorskip("torch")
    x = torch.tensor(PATH)
    for features in (x.to_sparse(), x.bfloat16(), x.clone().requires_grad_()):
        dataset = from_pyg(SimpleNamespace(x=features, edge_index=torch.tensor(MESSY)), directed=False)
        np.testing.assert_array_equal(dense(dataset.features), PATH)


def test_a_padded_graph_is_refused_and_the_advice_works():
    padded = jraph.pad_with_graphs(to_jraph(DATASET), 64, 256)
    with pytest.raises(InputError, match="unpad_with_graphs"):
        from_jraph(padded)
    np.testing.assert_array_equal(from_jraph(jraph.unpad_with_graphs(padded)).pairs, DATASET.pairs)


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda: from_scipy(np.ones((2, 3))), "square"),
        (lambda: from_scipy("graph.npz"), "matrix of numbers"),
        (lambda: from_scipy(np.ones((0, 0))), "no nodes"),
        (lambda: from_scipy(PATH, np.ones((3, 2))), r"shape \(4, features\)"),
        (lambda: from_scipy(PATH, np.full((4, 2), 1e300)), "too large"),
        (lambda: from_scipy(PATH, classes=[0, 1]), "each of 4 nodes"),
        (lambda: from_scipy(PATH, classes=[0, 1, 0.5, 1]), "class 0.5"),
        (lambda: from_scipy(PATH, classes=np.ones((4, 2))), "not one-hot"),
        (lambda: from_scipy(PATH, None, [0, 1, 0, 1], ([0], [1])), r"\(train, val, test\)"),
        (lambda: from_scipy(PATH, None, [0, 1, 0, 1], ([0], [1], [4])), "from 0 to 3"),
        (lambda: from_scipy(PATH, None, [0, 1, 0, 1], ([True, False], [1], [2])), "mask over 4"),
        (lambda: from_scipy(PATH, None, [0, 1, 0, 1], ([0, 1], [1], [2])), "more than one"),
        (lambda: from_pyg(SimpleNamespace(edge_index=MESSY.T)), r"shape \(6, 2\)"),
        (lambda: from_pyg(SimpleNamespace(edge_index=MESSY, x=np.eye(3))), "names node 3"),
        (lambda: from_networkx(PATH), "takes a networkx graph"),
        (lambda: from_jraph(PATH), "got a ndarray"),
        (lambda: from_jraph(to_jraph(DATASET)._replace(nodes={"x": PATH})), "hold 'x'"),
    ],
)
def test_bad_input_is_explained(read, message):
    with pytest.raises(InputError, match=message):
        read()
