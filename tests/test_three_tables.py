"""A collection from tables of graphs, nodes and edges, from a TU folder, and from other libraries."""

import numpy as np
import pandas as pd
import pytest

import robustgraph as rg
from robustgraph import registry
from robustgraph.data.csv_files import read_csv
from robustgraph.data.flips import read_flips, write_flips

TABLES = {
    "graphs": "id,label,split,smiles\nwater,safe,train,O\n007,toxic,train,C=O\n=x,safe,test,CN\n",
    "nodes": "graph,id,element,charge\n007,1,C,0\nwater,1,O,0\n007,2,O,-1\n=x,2,N,1\n=x,1,C,0\n=x,3,C,0\n",
    "edges": "graph,source,target,bond,weight\n=x,1,2,single,2\n007,2,1,double,3\n=x,3,2,single,4\n",
}
BONDS = {("007", "1", "2"): ("double", 3), ("=x", "2", "1"): ("single", 2), ("=x", "2", "3"): ("single", 4)}


def read(folder, change=str, edge_features="bond", **given):
    texts = TABLES | {name: given.pop(name) for name in TABLES if name in given}
    for name, text in texts.items():
        (folder / f"{name}.csv").write_text(change(text), "utf-8", newline="")
    return rg.read_collection(
        *(folder / f"{name}.csv" for name in texts), edge_features=edge_features, **given
    )


def bonds_of(dataset):
    carried = dataset.edge_features
    graphs = dataset.item_ids[dataset.graph_index[dataset.pairs[:, 0]]]
    values = zip(next(iter(carried.raw.values()))[carried.of_edge], dataset.weights, strict=True)
    return dict(zip(zip(graphs, *dataset.ids[dataset.pairs].T, strict=True), values, strict=True))


@pytest.mark.parametrize(
    "change",
    [
        str,
        lambda text: "\ufeffMy assay\r\n\r\n" + text.replace(",", " ; ").replace("\n", "\r\n"),
        lambda text: text.replace("graph,", "Graph ID,").replace("bond", "bond ").replace(",", "\t"),
    ],
)
def test_three_tables_are_joined_by_the_graphs_ids(tmp_path, change):
    found = read(tmp_path, change)
    assert found.item_ids.tolist() == ["water", "007", "=x"]
    assert [found.class_names[index] for index in found.classes] == ["safe", "toxic", "safe"]
    assert (found.split.train.tolist(), found.split.test.tolist()) == ([0, 1], [2])
    assert (found.ids.tolist(), found.graph_index.tolist()) == (list("112213"), [0, 1, 1, 2, 2, 2])
    assert found.raw_features["element"].tolist() == list("OCONCC")
    assert bonds_of(found) == BONDS


def test_one_workbook_or_three_frames_with_other_names_hold_the_same(tmp_path):
    read(
        tmp_path,
        lambda text: text.replace("graph,", "molecule,").replace("id,label", "molecule,label"),
        graph_column="molecule",
    )
    frames = [pd.read_csv(tmp_path / f"{name}.csv", dtype=str).replace("=x", "x") for name in TABLES]
    with pd.ExcelWriter(book := tmp_path / "all.xlsx") as writer:
        for name, frame in reversed([*zip(TABLES, frames, strict=True)]):
            frame.to_excel(writer, sheet_name=name, index=False)
    for sources in (frames, [book] * 3):
        found = rg.read_collection(*sources, graph_column="molecule", edge_features="bond")
        assert sorted(bonds_of(found).values()) == sorted(BONDS.values())


@pytest.mark.parametrize(
    ("table", "row", "cause"),
    [
        ("graphs", "007,safe,val,", "row 5 repeats the id '007' of row 3"),
        ("graphs", "air,safe,val,", "row 5 lists graph 'air', which has no node"),
        ("nodes", "7,1,C,0", "row 8 names graph '7', where .*graphs.csv has '007'"),
        ("nodes", "007,2,C,0", "row 8 repeats the id '2' of row 4 in graph '007'"),
        ("nodes", ",4,C,0", "row 8 has no graph"),
        ("edges", "air,1,2,single,1", "row 5 names graph 'air', which .* lacks"),
        ("edges", "007,1,3,single,1", "row 5 names node '3', which graph '007' lacks"),
        ("edges", "007,2,1,single,1", "row 3 and edges.csv row 5 are one edge, but differ in 'bond'"),
        ("edges", "007,1,2,double,3", "may be directed"),
    ],
)
def test_rows_that_do_not_fit_are_refused_with_their_place(tmp_path, table, row, cause):
    with pytest.raises(rg.InputError, match=cause):
        read(tmp_path, **{table: f"{TABLES[table]}{row}\n"})


def test_a_feature_that_gives_the_graphs_class_away_is_refused():
    graphs = pd.DataFrame({"id": range(30), "label": ["a", "b"] * 15})
    nodes = pd.DataFrame({"graph": np.arange(60) // 2, "id": ["u", "v"] * 30, "label": ["C", "N"] * 30})
    nodes["smiles"], nodes["hit"] = "C" + nodes["graph"].astype(str), nodes["graph"] % 2
    edges = pd.DataFrame({"graph": range(30), "source": "u", "target": "v"})
    with pytest.raises(rg.InputError, match="'hit' is a copy of the label"):
        rg.read_collection(graphs, nodes, edges)
    assert list(rg.read_collection(graphs, nodes, edges, ignore_columns="hit").raw_features) == ["label"]
    with pytest.raises(rg.InputError, match="'number' holds the row number of each node's graph"):
        rg.read_collection(graphs, nodes.assign(number=nodes["graph"] + 1), edges, ignore_columns="hit")
    telling = graphs, nodes[["graph", "id"]], edges.assign(assay=graphs["label"])
    with pytest.raises(rg.InputError, match="'assay' is a copy of the label"):
        rg.read_collection(*telling, edge_features="assay")
    assert rg.read_collection(*telling, edge_features="assay", ignore_columns="").edge_columns
    bare = rg.read_collection(graphs, nodes[["graph", "id"]], edges)
    new = rg.read_collection(None, nodes[["graph", "id"]], edges, columns=bare.columns)
    assert bare.features.tolist() == new.features.tolist() == [[1]] * 60


def test_an_inserted_edge_may_be_of_a_kind_that_only_the_model_knows(tmp_path):
    known = tuple(c._replace(categories=rg.IdDigests.of(c.categories)) for c in read(tmp_path).edge_columns)
    options = {"edges": TABLES["edges"].replace("double", "single"), "edge_columns": known}
    carried = read(tmp_path, inserted_edge="bond=double", **options).edge_features
    assert carried.describe(0) == "bond=double" and carried.encoded_as(known)[0].rows.sum(0).tolist() == [
        1,
        1,
    ]
    with pytest.raises(rg.InputError, match="but edges have 'single'"):
        read(tmp_path, inserted_edge="bond=triple", **options)


def test_flips_name_their_graph(tmp_path):
    dataset, path = read(tmp_path, directed=True), tmp_path / "flips.csv"
    flips = dataset.perturbation([[2, 1], [3, 4], [4, 5]], kinds=[0, 1, 0])
    write_flips(path, dataset, flips)
    written = read_csv(path)
    assert [
        *zip(*(written[name] for name in ("graph", "source", "target", "change", "bond")), strict=True)
    ] == [
        ("007", "2", "1", "remove", "double"),
        ("=x", "2", "1", "add", "double"),
        ("=x", "1", "3", "add", "single"),
    ]
    header, *rows = TABLES["nodes"].splitlines()
    shuffled = read(tmp_path, directed=True, nodes="\n".join([header, *rows[::-1]]))
    assert bonds_of(shuffled.perturbed(read_flips(path, shuffled))) == bonds_of(dataset.perturbed(flips))
    path.write_text("source,target,change\n1,3,add\n")
    with pytest.raises(rg.InputError, match="needs a column 'graph'"):
        read_flips(path, dataset)


def test_a_tu_folder_gives_direction_weights_and_features(tmp_path):
    files = {"A": "3,1\n2,4\n4,2\n", "graph_indicator": "2\n1\n2\n1\n", "graph_labels": "0\n1\n"}
    files |= {"edge_labels": "7\n8\n9\n", "edge_attributes": "0.5\n2\n3\n", "graph_split": "train\ntrain\n"}
    for part, text in files.items():
        (tmp_path / f"T_{part}.txt").write_text(text)
    found = rg.read_collection(tmp_path, directed=True, weight="edge attribute 1")
    assert bonds_of(found) == {
        ("2", "3", "1"): ("7", 0.5),
        ("1", "2", "4"): ("8", 2),
        ("1", "4", "2"): ("9", 3),
    }
    assert [column.width for column in rg.read_collection(tmp_path, directed=True).edge_columns] == [3, 1]
    assert rg.read_collection(tmp_path, directed=True, edge_features="").edge_features is None
    assert any("differ in 'edge label 1'" in note for note in rg.read_collection(tmp_path).notes)
    with pytest.raises(rg.InputError, match="differ in 'edge label 1'"):
        rg.read_collection(tmp_path, edge_features="edge label 1")


def test_a_single_graph_has_edge_features_too():
    nodes = pd.DataFrame({"id": list("abc"), "label": list("xyx"), "split": "train"})
    edges = pd.DataFrame({"source": list("bbaa"), "target": list("acba"), "amount": [50, 900, 50, 7]})
    found = rg.read_dataset(edges, nodes, edge_features="Amount", directed=False, inserted_edge="amount=475")
    assert found.edge_features.rows[found.edge_features.of_edge, 0].tolist() == [-1, 1]
    assert found.edge_features.rows[0, 0] == 0
    free = rg.read_dataset(edges, nodes, edge_features="amount", directed=False, inserted_edge="any")
    with pytest.raises(rg.InputError, match="name one kind at a time"):
        rg.Scenario().threat(registry.attack("anneal"), free)
    with pytest.raises(rg.InputError, match="holds an end"):
        rg.read_dataset(edges, nodes, edge_features="source")
    with pytest.raises(rg.InputError, match="has no `edge_features`"):
        rg.read_dataset(edges, nodes, directed=False, inserted_edge="any")
