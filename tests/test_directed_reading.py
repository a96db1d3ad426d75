"""Direction and weights through the readers, the converters, saved models and the commands."""

import json

import networkx
import numpy as np
import pytest
from helpers import directed_dataset, tiny_dataset

import robustgraph as rg
from launch import api, cli

NODES = "id,label\na,x\nb,y\nc,x\nd,y\n"
DATA = directed_dataset()


@pytest.fixture
def read(tmp_path):
    def read(edges, **choices):
        (tmp_path / "edges.csv").write_text(edges.replace(" ", "\n"))
        (tmp_path / "nodes.csv").write_text(NODES)
        return rg.read_dataset(tmp_path / "edges.csv", tmp_path / "nodes.csv", **choices)

    return read


def edges_of(dataset):
    weights = dataset.weights.tolist() if dataset.weighted else [None] * dataset.num_edges
    return dict(zip(map("".join, dataset.ids[dataset.pairs]), weights, strict=True))


MIXED = "source,target,weight b,a,1 a,b,2 b,a,4 d,c,8 a,d,0"


@pytest.mark.parametrize(
    ("table", "choices", "expected"),
    [
        (MIXED, {"directed": True}, {"ab": 2, "ba": 5, "dc": 8}),
        (MIXED, {"directed": False}, {"ab": 7, "cd": 8}),
        (MIXED, {"directed": True, "weight": ""}, dict.fromkeys(["ab", "ad", "ba", "dc"])),
        ("source,target,weight b,a,2 b,a,3 c,d,1", {}, {"ab": 5, "cd": 1}),
        ("source,target,weight b,a,2 a,b,2 c,d,3 d,c,3", {}, {"ab": 2, "cd": 3}),
        ("source,target,weight b,a,2 a,b,1 c,d,3 d,c,3", {}, {"ab": 3, "cd": 6}),
        ("source,target,weight b,a,1 a,b,1 c,d,1", {"directed": False}, dict.fromkeys(["ab", "cd"])),
        ("source,target,weight b,a,2 a,b,0 c,d,3", {}, {"ab": 2, "cd": 3}),
        ("source,target b,a b,a a,a", {"directed": True}, {"ba": None}),
        (
            "Payments SOURCE;Target;Amount b;a;1.234,5 ;; c;d;0,5",
            {"weight": "amount"},
            {"ab": 1234.5, "cd": 0.5},
        ),
    ],
)
def test_rows_become_edges(read, table, choices, expected):
    assert edges_of(read(table, **choices)) == expected


@pytest.mark.parametrize(
    ("table", "choices", "message"),
    [
        (MIXED, {}, "1 of its 2 edges in both directions.*`directed=True`.*`directed=False`"),
        ("source,target,weight a,b,2 c,d,-3", {}, "row 3 has the weight -3.*cannot be negative"),
        ("source,target,weight a,b,2 c,d,", {}, "row 3 has no weight"),
        ("source,target,weight a,b,2 c,d,heavy", {}, "row 3 has 'heavy'.*`weight=''`"),
        ("source,target a,b", {"inserted_weight": 2}, "has none"),
        ("source,target,weight a,b,2", {"inserted_weight": 0}, "inserted_weight"),
    ],
)
def test_what_is_unclear_or_wrong_is_refused(read, table, choices, message):
    with pytest.raises(rg.InputError, match=message):
        read(table, **choices)


@pytest.mark.parametrize("directed", [True, False])
def test_conversions_keep_direction_and_weights(directed):
    dataset, choice = DATA.replace(directed=directed), {"directed": directed or None}
    for again in (
        rg.from_scipy(*rg.to_scipy(dataset), **choice),
        rg.from_jraph(rg.to_jraph(dataset), **choice),
        rg.from_networkx(rg.to_networkx(dataset), **choice),
    ):
        assert (again.directed, again.pairs.tolist()) == (directed, dataset.pairs.tolist())
        np.testing.assert_allclose(again.weights, dataset.weights)
    (source, target), weight = dataset.pairs[0], dataset.weights[0]
    assert rg.to_scipy(dataset).adjacency[source, target] == weight


def test_a_graph_that_says_it_is_undirected_needs_no_choice():
    graph = networkx.MultiGraph([("a", "b", {"weight": 2}), ("b", "a", {"weight": 2}), ("b", "c", {})])
    networkx.set_node_attributes(graph, {"a": "x", "b": "y", "c": "x"}, "label")
    assert edges_of(rg.from_networkx(graph)) == {"ab": 4, "bc": 1}
    assert edges_of(rg.from_networkx(graph, directed=True)) == {"ab": 4, "ba": 4, "bc": 1, "cb": 1}


def test_a_model_remembers_how_its_graph_was_read(tmp_path, capsys):
    rows = (f"{u},{v},{w}" for (u, v), w in zip(DATA.pairs, DATA.weights, strict=True))
    (tmp_path / "e.csv").write_text("source,target,amount\n" + "\n".join(rows))
    (tmp_path / "n.csv").write_text("id,label\n" + "\n".join(f"{n},{c}" for n, c in enumerate(DATA.classes)))
    graph = [f"--edges={tmp_path}/e.csv", f"--nodes={tmp_path}/n.csv"]
    train = ["train", "--method=gcn", "--set=gcn.epochs=12", *graph, f"--out={tmp_path}/train"]
    assert cli.run(train) == 2
    assert {"--directed", "--nodirected"} <= set(capsys.readouterr().err.split())
    assert cli.run([*train, "--directed", "--weight=amount", "--inserted_weight=7"]) == 0
    shown = " ".join(capsys.readouterr().out.split())
    assert "weighted, directed edges" in shown
    assert "an inserted edge weighs 7" in shown

    predict = ["predict", f"--model={tmp_path}/train/model.safetensors", *graph, f"--out={tmp_path}/again"]
    assert cli.run([*predict, "--nodirected"]) == cli.run([*predict, "--weight="]) == 2
    assert cli.run(predict) == 0
    first, second = ((tmp_path / run / "predictions.csv").read_text() for run in ("train", "again"))
    assert first == second
    described = json.loads((tmp_path / "again/results.json").read_text())["dataset"]
    assert (described["directed"], described["weighted"], described["edges"]) == (True, True, DATA.num_edges)


def test_a_model_that_does_not_say_is_of_an_undirected_graph_without_weights():
    plain = tiny_dataset()
    trained = api.train(plain, rg.GCN(epochs=12))
    model = trained.model._replace(trained_on={})
    heavy = plain.replace(weights=np.arange(1, plain.num_edges + 1) ** 3)
    assert api.predict(heavy, model=model).predictions.tolist() == trained.predictions.tolist()
    with pytest.raises(rg.InputError, match="`directed=False`"):
        api.predict(DATA, model=model)


def test_a_named_data_set_takes_the_same_choices():
    plain, doubled = rg.load_dataset("synthetic"), rg.load_dataset("synthetic", directed=True)
    assert (doubled.directed, doubled.num_edges) == (True, 2 * plain.num_edges)
    for choice, message in (("split_index", "has one split"), ("inserted_weight", "has none")):
        with pytest.raises(rg.InputError, match=message):
            rg.load_dataset("synthetic", **{choice: 2})
    with pytest.raises(rg.InputError, match="split_index"):
        rg.load_dataset("tolokers", split_index=10)
