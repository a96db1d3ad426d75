import networkx as nx
import numpy as np
import pytest
import scipy.sparse

import robustgraph as rg
from robustgraph.data.encoding import Column
from robustgraph.data.readers import read_networkx
from robustgraph.data.synthetic import synthetic_dataset

AGE, TOWN = [10, 30, 10, 30, 90, 20], ["u", "v", "u", "v", "w", ""]


def dense(matrix):
    return matrix.toarray() if scipy.sparse.issparse(matrix) else matrix


def graph_of(ids="abcdef", columns=None, **features):
    graph = nx.Graph()
    for row, node in enumerate(ids):
        graph.add_node(node, label="xy"[row % 2], **{name: cells[row] for name, cells in features.items()})
    nx.add_path(graph, ids)
    return read_networkx(graph, columns=columns)


def saved_columns(dataset, folder):
    rg.save_model(folder / "model", rg.SavedModel("gcn", {}, None, dataset.class_names, dataset.columns, {}))
    return rg.load_model(folder / "model").columns


def test_features_are_kept_in_the_users_units():
    vectors = np.arange(12.0).reshape(6, 2)
    dataset = graph_of(age=[*AGE[:5], 2**24 + 1], town=TOWN, x=vectors)
    assert {name: values.tolist() for name, values in dataset.raw_features.items()} == {
        "age": [*AGE[:5], 2**24 + 1],
        "town": TOWN,
        "x": vectors.tolist(),
    }
    assert dataset.without([0, 4]).raw_features["town"].tolist() == ["v", "u", "v", ""]
    assert graph_of().raw_features == {}


def test_replaced_features_are_decoded_and_never_stale():
    dataset = graph_of(age=AGE, town=TOWN)
    raw = dataset.replace(features=dataset.features[::-1]).raw_features
    np.testing.assert_allclose(raw["age"], AGE[::-1], rtol=1e-6)
    assert raw["town"].tolist() == TOWN[::-1]


def test_a_collections_raw_features_follow_its_nodes(tmp_path):
    parts = {"A": "1, 3\n2, 4", "graph_indicator": "2\n1\n2\n1", "graph_labels": "0\n1"}
    for part, text in (parts | {"node_attributes": "10\n20\n30\n40"}).items():
        (tmp_path / f"S_{part}.txt").write_text(text + "\n")
    assert rg.read_collection(tmp_path).raw_features["node attribute 1"].tolist() == [20, 40, 10, 30]


def test_an_encoding_from_some_nodes_knows_nothing_of_the_others():
    dataset = graph_of(age=AGE, town=TOWN).encoded_from([0, 1, 2, 3])
    assert dense(dataset.features).T.tolist() == [
        [-1, 1, -1, 1, 7, 0],
        [1, 0, 1, 0, 0, 0],
        [0, 1, 0, 1, 0, 0],
    ]
    other = graph_of(age=[*AGE[:4], -5, 1e6], town=[*TOWN[:4], "a", "a"]).encoded_from(np.arange(6) < 4)
    assert other.columns == dataset.columns
    assert dense(graph_of().encoded_from([1, 2]).features).tolist() == np.eye(6)[:, 1:3].tolist()
    with pytest.raises(rg.InputError, match="`nodes` is empty"):
        dataset.encoded_from([])


def test_a_matrix_that_was_given_as_it_is_stays_so(tmp_path):
    dataset = synthetic_dataset(40)
    assert dataset.encoded_from(dataset.split.train) is dataset
    assert dataset.encoded_as(saved_columns(dataset, tmp_path)) is dataset
    assert dataset.raw_features["generated words"] is dataset.features


def test_a_saved_encoding_applies_to_another_graph(tmp_path):
    columns = saved_columns(graph_of("abcd", age=AGE, town=TOWN), tmp_path)
    features = {"town": ["v", "Oslo", "v", "v"], "extra": [0, 1, 0, 1], "age": [40, 20, 0, 20]}
    for later in (graph_of("pqrs", **features).encoded_as(columns), graph_of("pqrs", columns, **features)):
        assert dense(later.features).T.tolist() == [[2, 0, -2, 0], [0, 0, 0, 0], [1, 0, 1, 1]]
        assert later.columns == columns and later.encoded_as(columns) is later
        notes = " ".join(later.notes)
        assert "not seen 1 value in 'town'" in notes and "trained without" in notes
        assert "Oslo" not in notes and "far outside" not in notes


def test_a_column_far_outside_its_training_range_is_noted(tmp_path):
    columns = saved_columns(graph_of(age=AGE, share=[0, 0.5] * 3), tmp_path)
    later = graph_of(age=AGE, share=[0, 50] * 3).encoded_as(columns)
    assert [note.split()[1] for note in later.notes if "far outside" in note] == ["'share'"]
    with pytest.raises(rg.InputError, match="too large for float32"):
        graph_of(age=[1e30] * 6).encoded_as([Column("age", scale=1e-30)])


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"years": AGE}, "lacks 'age'"),
        ({}, "lacks 'age'"),
        ({"age": TOWN}, "1 number in 'age', where graph has text"),
        ({"age": np.ones((6, 2))}, "has 2 numbers"),
    ],
)
def test_other_features_are_refused(features, message):
    with pytest.raises(rg.InputError, match=f"trained on other features: .*{message}"):
        graph_of(**features).encoded_as(graph_of(age=AGE).columns)


def test_a_model_that_goes_by_ids_must_know_one(tmp_path):
    columns = saved_columns(graph_of("abc"), tmp_path)
    later = graph_of("cza", age=AGE).encoded_as(columns)
    assert (dense(later.features).tolist(), later.has_features) == ([[0, 0, 1], [0, 0, 0], [1, 0, 0]], False)
    with pytest.raises(rg.InputError, match="knows none of the ids"):
        graph_of("xyz").encoded_as(columns)
    with pytest.raises(rg.InputError, match="knows none of the ids"):
        graph_of("xyz", columns)


SIGNAL = np.array([3.0, -2, 1, 4, -5, 2])


@pytest.mark.parametrize(("factor", "shift"), [(1e-3, 0), (1e-30, 0), (1e-4, 0.9), (1e3, 0)])
def test_the_units_of_a_column_make_no_difference(factor, shift):
    found = dense(graph_of(f=SIGNAL * factor + shift).features)[:, 0]
    np.testing.assert_allclose(found, (SIGNAL - SIGNAL.mean()) / SIGNAL.std(), atol=1e-5)


def test_small_sparse_columns_and_vectors_are_scaled_up_and_stay_sparse():
    rare, vectors = np.array([0, 0, 0, 2, 0, -4]), np.column_stack([SIGNAL, SIGNAL[::-1]])
    dataset = graph_of(rare=rare / 1000, words=np.eye(6) / 1000, x=vectors / 1000)
    np.testing.assert_allclose(dense(dataset.features), np.column_stack([rare / 4, np.eye(6), vectors / 5]))
    assert any("spanning less than" in note for note in dataset.notes)


def test_a_small_component_of_a_vector_is_not_drowned_by_a_large_one(tmp_path):
    dataset = graph_of(x=np.column_stack([SIGNAL * 1000, SIGNAL / 1000]))
    np.testing.assert_allclose(dense(dataset.features).std(axis=0), [1, 1], rtol=1e-5)
    assert saved_columns(dataset, tmp_path) == dataset.columns


def test_rounding_noise_is_not_blown_up():
    assert np.ptp(dense(graph_of(f=[0.1 + 0.2, 0.3] * 3).features)) == 0
