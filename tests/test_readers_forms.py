"""However a graph was saved, it is read as the same data set."""

import gzip
import io
import re
import unicodedata

import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.sparse

from robustgraph.data.catalog import load_dataset
from robustgraph.data.encoding import Column
from robustgraph.data.readers import read_dataset, read_networkx

NODES = """id,label,split,age,colour,score
007,été,train,20,red,0.5
7,Na+,train,40,dark blue,-0.25
NA,été,val,20,red,0
Zoë,Na+,test,40,red,1
北京,,,20,dark blue,0.125
n6,été,test,40,red,0
"""
EDGES = "source,target\n007,7\n7,NA\nZoë,NA\n北京,007\n"
FEATURES = [
    [-1, 0, 1, 0.5],
    [1, 1, 0, -0.25],
    [-1, 0, 1, 0],
    [1, 0, 1, 1],
    [-1, 1, 0, 0.125],
    [1, 0, 1, 0],
]


def dense(features):
    return features.toarray() if scipy.sparse.issparse(features) else features


def assert_is_the_graph(dataset):
    assert dataset.name == "edges"
    assert dataset.ids.tolist() == ["007", "7", "NA", "Zoë", "北京", "n6"]
    assert dataset.pairs.tolist() == [[0, 1], [0, 4], [1, 2], [2, 3]]
    assert dataset.class_names == ("Na+", "été")
    assert dataset.classes.tolist() == [1, 0, 1, 0, -1, 1]
    assert [part.tolist() for part in dataset.split] == [[0, 1], [2], [3, 5]]
    assert dense(dataset.features).tolist() == FEATURES
    assert [(column.name.lower(), *column[1:5]) for column in dataset.columns] == [
        ("age", 1, None, 30, 10),
        ("colour", 2, ("dark blue", "red"), 0, 1),
        ("score", 1, None, 0, 1),
    ]


def read(folder, edges=EDGES, nodes=NODES, encoding="utf-8"):
    (folder / "edges.csv").write_bytes(edges.encode(encoding))
    (folder / "nodes.csv").write_bytes(nodes.encode(encoding))
    return read_dataset(folder / "edges.csv", folder / "nodes.csv", encoding=encoding)


def frame(text):
    table = pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)
    return table.astype({"age": int, "score": float}) if "age" in table else table


def ids_as_index(table):
    return table.set_index("id").rename_axis(None) if "id" in table else table


def with_header(change):
    return lambda text: change(text.partition("\n")[0]) + "\n" + text.partition("\n")[2]


FORMS = {
    "clean": lambda text: text,
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no final newline": str.rstrip,
    "header in capitals": with_header(str.upper),
    "header with spaces": with_header(lambda line: f" {line.replace(',', ' , ')} "),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n,,\n  \n"),
    "title": lambda text: "Our graph, as exported\nDate,2024-05-01\n\n" + text,
    "comments": lambda text: "# one, two\n" + text + "# the end\n",
    "sep line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "trailing empty columns": lambda text: text.replace("\n", ",,\n"),
    "spaces after separators": lambda text: text.replace(",", ", "),
    "quoted after spaces": lambda text: re.sub(r"[^,\n]+", r' "\g<0>"', text),
    "pandas index": lambda text: frame(text).to_csv(),
    "other spellings of the split": lambda text: text.replace(",val", ",Validation").replace("test", "TEST"),
}
BODY = EDGES.partition("\n")[2]
EDGE_FORMS = {
    "no header": BODY,
    "title and no header": "Who cites whom\n" + BODY,
    "another header": "citing,cited\n" + BODY,
    "half a known header": "source,dest\n" + BODY,
    "named columns last": "kind,target,source\n" + re.sub(r"(?m)^(?=.)", "x,", BODY),
    "spaces and comments": "# Nodes: 6, Edges: 4\n" + BODY.replace(",", "  ").replace("\n", " # a, b\n", 1),
    "tabs and comments": "# Graph\n# FromNodeId\tToNodeId\n" + BODY.replace(",", "\t"),
    "tabs and spaces": BODY.replace(",", "\t", 2).replace(",", " "),
    "networkx edge list": BODY.replace(",", " ").replace("\n", " {'weight': 2, 'kind': 'a'}\n"),
    "weights": BODY.replace(",", ";").replace("\n", ";0,5\n"),
    "both directions": EDGES + "7,007\nNA,7\nNA,Zoë\n007,北京\n7,NA\nn6,n6\n",
    "decomposed accents": unicodedata.normalize("NFD", EDGES),
}


@pytest.mark.parametrize("form", FORMS)
def test_saved_forms(tmp_path, form):
    assert_is_the_graph(read(tmp_path, FORMS[form](EDGES), FORMS[form](NODES)))


@pytest.mark.parametrize("form", EDGE_FORMS)
def test_forms_of_edge_lists(tmp_path, form):
    assert_is_the_graph(read(tmp_path, EDGE_FORMS[form]))


@pytest.mark.parametrize("encoding", ["utf-16", "gb18030"])
def test_another_encoding(tmp_path, encoding):
    assert_is_the_graph(read(tmp_path, encoding=encoding))


WRITERS = {
    "csv.gz": lambda text, path: path.write_bytes(gzip.compress(text.encode())),
    "TSV.GZ": lambda text, path: path.write_bytes(gzip.compress(text.replace(",", "\t").encode())),
    "parquet": lambda text, path: frame(text).to_parquet(path),
    "pq": lambda text, path: frame(text).astype("category").to_parquet(path),
    "PARQUET": lambda text, path: ids_as_index(frame(text)).to_parquet(path),
    "xlsx": lambda text, path: frame(text).to_excel(path, index=False, startrow=2, startcol=1),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_formats(tmp_path, suffix):
    WRITERS[suffix](EDGES, tmp_path / f"edges.{suffix}")
    WRITERS[suffix](NODES, tmp_path / f"nodes.{suffix}")
    assert_is_the_graph(read_dataset(tmp_path / f"edges.{suffix}", tmp_path / f"nodes.{suffix}"))


def test_one_workbook_for_both_tables(tmp_path):
    with pd.ExcelWriter(tmp_path / "edges.xlsx") as writer:
        for name, text in (("About", "read,me\nfirst,please"), ("People", NODES), ("Links", EDGES)):
            frame(text).to_excel(writer, sheet_name=name, index=False)
    assert_is_the_graph(read_dataset(tmp_path / "edges.xlsx", tmp_path / "edges.xlsx"))


def test_numeric_ids_and_labels_get_no_point(tmp_path):
    pd.DataFrame({"u": [7.0, 8.0], "v": [8.0, 1e15]}).to_parquet(tmp_path / "edges.parquet")
    book = openpyxl.Workbook()
    for row in (["id", "label"], [7, 1.0], [8.0, 2], [1e15, None], [7, 1]):
        book.active.append(row)
    book.active["A5"].number_format = "000"
    book.save(tmp_path / "nodes.xlsx")
    dataset = read_dataset(tmp_path / "edges.parquet", tmp_path / "nodes.xlsx")
    assert dataset.ids.tolist() == ["7", "8", "1000000000000000", "007"]
    assert (dataset.class_names, dataset.pairs.tolist()) == (("1", "2"), [[0, 1], [1, 2]])


def test_networkx_and_graphml(tmp_path):
    graph = nx.MultiDiGraph()
    for row in frame(NODES).to_dict("records"):
        graph.add_node(row.pop("id"), **{key: value for key, value in row.items() if value != ""})
    graph.add_edges_from([*map(tuple, frame(EDGES).to_numpy()), ("007", "7")], weight=2.0)
    assert_is_the_graph(read_networkx(graph, name="edges"))
    for name in ("edges.graphml", "edges.graphml.gz"):
        nx.write_graphml(graph, tmp_path / name)
        assert_is_the_graph(dataset := read_dataset(tmp_path / name))
        assert "5 listed edges became 4 undirected: merged 1 repeated edge." in dataset.notes
    read(tmp_path)
    nx.write_graphml(nx.Graph(list(graph.edges())[::-1]), tmp_path / "edges.graphml")
    assert_is_the_graph(read_dataset(tmp_path / "edges.graphml", tmp_path / "nodes.csv"))


def test_vectors_are_features(tmp_path):
    vectors, graph = [[0, 1], [4, 0], [2, -1], [0, 0]], nx.path_graph(4)
    for node, vector in enumerate(vectors):
        graph.add_node(node, label=np.int64(node % 2), x=np.array(vector))
    pd.DataFrame({"id": range(4), "label": [0, 1] * 2, "x": vectors}).to_parquet(tmp_path / "nodes.parquet")
    nx.write_edgelist(graph, tmp_path / "edges.txt")
    for dataset in (read_networkx(graph), read_dataset(tmp_path / "edges.txt", tmp_path / "nodes.parquet")):
        assert (dense(dataset.features) * 4).tolist() == vectors
        assert (dataset.columns, dataset.class_names) == ((Column("x", 2, None, 0, 4, (-1, 1)),), ("0", "1"))
        assert dataset.pairs.tolist() == [[0, 1], [1, 2], [2, 3]]


def csr_members(prefix, matrix):
    csr = scipy.sparse.csr_array(matrix)
    return {f"{prefix}_{part}": getattr(csr, part) for part in ("data", "indices", "indptr", "shape")}


@pytest.mark.parametrize("features", [{"attr_matrix": FEATURES}, csr_members("attr", FEATURES)])
def test_npz(tmp_path, features):
    split = {"idx_train": [1, 0], "idx_val": [2], "idx_test": [3, 5]}
    members = {**csr_members("adj", np.eye(6, k=2)), **features, **split, "labels": [1, 0, 1, 0, -1, 1]}
    np.savez(tmp_path / "graph.npz", **members, idx_to_node=np.array({0: "never unpickled"}))
    dataset = read_dataset(tmp_path / "graph.npz")
    assert dense(dataset.features).tolist() == FEATURES
    assert dataset.pairs.tolist() == [[0, 2], [1, 3], [2, 4], [3, 5]]
    assert dataset.classes.tolist() == members["labels"]
    assert [part.tolist() for part in dataset.split] == [[0, 1], [2], [3, 5]]


@pytest.mark.real_data
def test_cora_as_two_tables(tmp_path):
    cora = load_dataset("cora")
    ids, split = (
        np.array([f"paper-{node}" for node in range(cora.num_nodes)]),
        np.full(cora.num_nodes, "     "),
    )
    for name, part in cora.split._asdict().items():
        split[part] = name
    nodes = pd.DataFrame(dense(cora.features).astype(int)).add_prefix("word ")
    nodes = pd.concat([pd.DataFrame({"id": ids, "label": cora.classes, "split": split}), nodes], axis=1)
    edges = pd.DataFrame(ids[cora.pairs], columns=["source", "target"])
    dataset = read(tmp_path, edges.to_csv(index=False), nodes.to_csv(index=False))
    assert (dataset.features != cora.features).nnz == 0
    assert dataset.class_names == cora.class_names
    found, expected = ((each.pairs, each.classes, *each.split) for each in (dataset, cora))
    assert all(map(np.array_equal, found, expected))
