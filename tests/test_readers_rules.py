"""What the reader does with edges, labels and features, and what it tells the user."""

import re
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import scipy.sparse

from robustgraph.data.dataset import Column
from robustgraph.data.readers import read_dataset, read_networkx
from robustgraph.errors import InputError

EDGES = "source,target\na,b\nb,c\nc,d\n"


@pytest.fixture
def read(tmp_path):
    def read(nodes, edges=EDGES, **options):
        (tmp_path / "edges.csv").write_text(edges, "utf-8")
        (tmp_path / "nodes.csv").write_text(nodes or "", "utf-8")
        return read_dataset(tmp_path / "edges.csv", nodes and tmp_path / "nodes.csv", **options)

    return read


def table(separator=",", **columns):
    columns = {"id": "abcd", "label": "xyxy", **columns}
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def values(dataset):
    return scipy.sparse.csr_array(dataset.features).toarray().T.tolist()


def told(dataset):
    return " ".join(dataset.notes)


def test_edges_are_merged_and_counted(read):
    dataset = read(table(), "source,target\na,b\nb,a\na,b\na,b\nd,d\nb,c\n", directed=False)
    assert dataset.pairs.tolist() == [[0, 1], [1, 2]]
    assert dataset.notes[:3] == (
        "Edges of edges.csv: sources from 'source'; targets from 'target'.",
        "6 listed edges became 2 undirected: merged 1 reversed edge, merged 2 repeated edges, dropped 1 "
        "self-loop.",
        "Kept 1 node with no edge.",
    )


def test_ids_may_begin_with_a_hash(read):
    dataset = read(table(id=["#a", "C#", "#c", "d"]), "source,target\n#a,C#\n#comment\n#c,d\n")
    assert dataset.pairs.tolist() == [[0, 1], [2, 3]]


def test_the_drawn_split_follows_the_seed_and_not_the_row_order(read):
    rows = [f"n{node},{'xy'[node % 2]}\n" for node in range(60)] + ["rare,z\n", "unknown,\n"]

    def split(rows, seed):
        dataset = read("id,label\n" + "".join(rows), "n0,n1\n", split_seed=seed)
        assert "Rare classes, with fewer than 5 nodes: 'z'." in dataset.notes
        assert f"seed {seed}: 7 train, 6 val, 48 test." in told(dataset)
        return [set(dataset.ids[part]) for part in dataset.split]

    assert split(rows, 0) == split(rows[::-1], 0) != split(rows, 1)
    assert "rare" in split(rows, 0)[0]


def test_classes_that_look_alike(read):
    assert read(table(label=["é", "y", "e\u0301", "y"])).classes.tolist() == [1, 0, 1, 0]
    assert "'X' and 'x' are spelt alike" in told(read(table(label="xyXy"), keep_label_case=True))


def test_numbers_are_scaled_only_where_needed(read):
    flags = ["TRUE", "false", "False", "true"]
    dataset = read(
        table(small=[-1, 0.5, 0, 1], big=[10, 30, 10, 30], rare=[0, 0, -8, 0], same="5555", on=flags)
    )
    assert values(dataset) == [[-1, 0.5, 0, 1], [-1, 1, -1, 1], [0, 0, -1, 0], [1, 1, 1, 1], [1, 0, 0, 1]]
    assert [column[3:5] for column in dataset.columns] == [(0, 1), (20, 10), (0, 8), (0, 5), (0, 1)]
    assert "[-1, 1]: 'big', 'rare', 'same'." in told(dataset)


@pytest.mark.parametrize(
    ("separator", "cell", "number"),
    [
        (";", "1,234", 1.234),
        (";", "1.234,5", 1234.5),
        (";", "1\u202f234,5", 1234.5),
        (";", "1.234", 1.234),
        (",", '"1,234.5"', 1234.5),
        (",", '"2,5"', 2.5),
        (",", "−2.5E+2", -250),
    ],
)
def test_numbers_as_people_write_them(read, separator, cell, number):
    dataset = read(table(separator, f=[cell, 0, 0, 0]))
    assert dataset.raw_features["f"][0] == number


def test_text_is_one_hot_unless_it_is_free(read):
    days = [f"0{day}.02.2024" for day in range(1, 5)]
    dataset = read(table(name=["Al", "Bo", "Cy", "Di"], day=days, kind=["v", "NA", "", "v"], blank=[""] * 4))
    assert dataset.columns == (Column("kind", 2, ("NA", "v")),)
    assert values(dataset) == [[0, 1, 0, 0], [1, 0, 0, 1]]
    for note in ("free text: 'name', 'day'", "being empty: 'blank'", "all zeros, for 1 node"):
        assert note in told(dataset)


def test_without_features_each_node_is_its_own(read):
    dataset = read(table())
    assert (dataset.has_features, dataset.columns) == (False, (Column("id", 4, tuple("abcd")),))
    assert values(dataset) == np.eye(4).tolist()
    assert "lose their point" in told(dataset)

    later = read(None, "d,b\nb,new\n", columns=dataset.columns)
    assert later.ids.tolist() == ["b", "d", "new"]
    assert values(later) == [[0, 0, 0], [1, 0, 0], [0, 0, 0], [0, 1, 0]]
    assert (later.class_names, later.has_features, len(later.split.train)) == ((), False, 0)
    with pytest.raises(InputError, match="two classes"):
        later.labels()


def test_a_models_columns_decide_the_encoding(read):
    columns = read(table(age=[10, 30, 10, 30], kind="uvuv")).columns
    later = read("KIND,extra,id,Age\nv,1,a,50\nw,1,b,20\nv,1,c,0\nv,1,d,20\n", columns=columns)
    assert values(later) == [[3, 0, -2, 0], [0, 0, 0, 0], [1, 0, 1, 1]]
    assert later.columns == columns
    assert "not seen 1 value in 'kind'" in told(later)
    assert "trained without: 'extra'" in told(later)
    with pytest.raises(InputError, match=r"trained on other features: .*nodes.csv lacks 'age'"):
        read(table(kind="uvuv"), columns=columns)
    with pytest.raises(InputError, match="row 2 has 'u' in the numeric column 'age'"):
        read(table(age="uvuv", kind="uvuv"), columns=columns)


def test_a_block_must_have_the_models_width():
    graph = nx.path_graph(2)
    nx.set_node_attributes(graph, {0: [2, 0], 1: [0, 8]}, "x")
    assert values(read_networkx(graph, columns=(Column("words", 2, scale=2),))) == [[1, 0], [0, 4]]
    with pytest.raises(InputError, match="other features: 3 numbers in 'x', where graph has 2"):
        read_networkx(graph, columns=(Column("x", 3),))
    graph.nodes[1]["x"] = [1]
    with pytest.raises(InputError, match="node '1' needs 2 numbers in 'x'"):
        read_networkx(graph)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (table(id="abcb"), "row 5 repeats the id 'b' of row 3"),
        (table(id=["a", "", "c", "d"]), "row 3 has no id"),
        (table(f=[1, "", 2, "x"]), "row 5 has 'x' in the numeric column 'f'"),
        (table(f=[1, 2, "inf", 3]), "row 4 has 'inf' in the numeric column 'f'"),
        (table(f=[1, 2, 3, "many"]), "row 5 has 'many' in the numeric column 'f'"),
        (table(f=[1, 2, 3, "1e39"]), "row 5 has '1e39' in 'f', which is too large"),
        (table(f=[1, '"1,234"', 3, 4]), "row 3 has '1,234' in 'f', which could be 1234 or 1.234"),
        (table(";", f=[1, "1.234", 3, 4], g=["0,5"] * 4), "row 3 has '1.234' in 'f', which could be"),
        (table(f=[1, "0,5", 3, 4]), "row 3 has 4 cells, but the first row has 3"),
        (table(split=["train", "train", "dev", ""]), "row 4 has the split 'dev'"),
        (table(split=["train", "test"] * 2), "needs labelled nodes of two or more classes"),
        (table(label="xxxx"), "has a single class, 'x'"),
        (table(label=[""] * 4), "has no labels"),
        (table() + "Total,\n", "row 6 looks like a row of sums"),
        (table(Label="xyxy"), "has more than one column 'label'"),
        (table() + "".join(f"n{node},name {node}\n" for node in range(30)), "has 32 different labels"),
        ("key,label\na,x\n", "has no column 'id': its header is 'key', 'label'"),
        ("id,label\n", "lists no nodes"),
    ],
)
def test_bad_nodes(read, nodes, message):
    with pytest.raises(InputError, match=f"nodes.csv {message}"):
        read(nodes)


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ("Title\n\nsource,target\na,b\n\nb,b7\n", "row 6 names node 'b7', which .*nodes.csv lacks"),
        ("e,a\na,b\n", "row 1 names node 'e'"),
        ("source,target\n" + "a,b\n" * 25_000 + "a,\n", "row 25002 has no target"),
        ("source,target\na,b\nb", "row 3 has 1 cell"),
        ('source,target\na,b\n"b,c\nc,d\n', "row 3 has an unclosed or stray quote"),
        ("a b\nb c d\n", "row 2 has 3 cells"),
        ("source,target\n", "has a header but no edges"),
        ("a\nb\n", "needs two columns"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_edges(read, edges, message):
    with pytest.raises(InputError, match=f"edges.csv {message}"):
        read(table(), edges)


def test_edges_alone(read):
    columns = (Column("id", 1, ("1",)),)
    with pytest.raises(InputError, match=r"edges\.csv has no labels to train on"):
        read(None)
    assert read(None, "8 9\n1 2\n", columns=columns).num_edges == 2
    assert read(None, "citing cited\n1 2\n", columns=columns).num_edges == 1
    with pytest.raises(InputError, match=r"row 1 .* could be a header or an edge"):
        read(None, "ann,bo\ncy,di\n", columns=columns)


def test_the_manuals_example(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[1] / "docs" / "your-graph.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    printed = capsys.readouterr().out.splitlines()
    assert printed[0] == "edges: 4 nodes, 3 edges, 3 features, 2 classes, split 2 / 0 / 2"
    assert printed[-1] == "4"
