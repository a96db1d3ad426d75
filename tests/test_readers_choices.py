"""Where a table is ambiguous the reader stops and names the choice, and with that choice it reads rightly."""

import bz2
import lzma
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from absl import flags

from launch import cli, shared_flags
from robustgraph import InputError, from_networkx, from_pyg, from_scipy, load_dataset, read_dataset
from robustgraph.data.dataset import Column

COUNT = 30
PAIRS = sorted({tuple(sorted((n, (n + step) % COUNT))) for n in range(COUNT) for step in (1, 7)[: 1 + n % 2]})
SOURCES, TARGETS = np.array(PAIRS).T
KINDS = np.arange(COUNT) % 3
EDGES = pd.DataFrame({"source": SOURCES, "target": TARGETS})
NODES = pd.DataFrame(
    {
        "id": range(COUNT),
        "label": np.array(["cat", "dog", "fox"])[KINDS],
        "x": np.sin(np.arange(COUNT)).round(2),
    }
)
ADJACENCY = nx.to_numpy_array(nx.Graph(PAIRS), range(COUNT), int)


@pytest.fixture
def read(tmp_path):
    def read(edges=EDGES, nodes=NODES, **options):
        for name, table in (("edges", edges), ("nodes", nodes)):
            text = table if isinstance(table, str) else table.to_csv(index=False)
            (tmp_path / f"{name}.csv").write_text(text, "utf-8")
        return read_dataset(tmp_path / "edges.csv", tmp_path / "nodes.csv", **options)

    return read


@pytest.fixture(params=["csv", "parquet", "xlsx", "DataFrame", "graphml", "networkx"])
def read_any(request, tmp_path):
    """Reads the same two tables from each kind of source."""
    kind = request.param

    def read(edges=EDGES, nodes=NODES, **options):
        if kind == "DataFrame":
            return read_dataset(edges, nodes, **options)
        if kind in ("graphml", "networkx"):
            graph = nx.Graph()
            graph.add_nodes_from((row.pop("id"), row) for row in nodes.to_dict("records"))
            graph.add_edges_from(
                (row.pop("source"), row.pop("target"), row) for row in edges.to_dict("records")
            )
            if kind == "networkx":
                return from_networkx(graph, **options)
            nx.write_graphml(graph, tmp_path / "g.graphml")
            return read_dataset(tmp_path / "g.graphml", **options)
        paths = tmp_path / f"edges.{kind}", tmp_path / f"nodes.{kind}"
        for table, path in zip((edges, nodes), paths, strict=True):
            getattr(table, "to_excel" if kind == "xlsx" else f"to_{kind}")(path, index=False)
        return read_dataset(*paths, **options)

    return read


def names(dataset):
    return [column.name for column in dataset.columns]


def assert_is_the_graph(dataset):
    assert list(map(tuple, dataset.pairs.tolist())) == PAIRS
    assert (dataset.classes.tolist(), names(dataset)) == (KINDS.tolist(), ["x"])


def relabelled(labels, at=(3, 4, 5), base=NODES["label"]):
    column = base.astype(str).to_numpy(object, copy=True)
    column[list(at)] = labels
    return NODES.assign(label=column)


ROWS = np.arange(len(PAIRS))


@pytest.mark.parametrize(
    "before",
    [
        {"id": ROWS % COUNT},
        {"X": ROWS},
        {"txn_id": [f"t{row}" for row in ROWS], "timestamp": 1_700_000_000 + ROWS},
        {"txn_id": ROWS, "timestamp": ROWS // 2},
        {"kind": ROWS % 3},
    ],
    ids=lambda before: ",".join(before),
)
def test_ends_that_do_not_come_first_must_be_named(read, before):
    edges = pd.DataFrame({**before, "payer": SOURCES, "payee": TARGETS, "amount": ROWS % 9})
    with pytest.raises(InputError, match=r"also named in .*'payee'.*`source_column` and `target_column`"):
        read(edges)
    dataset = read(edges, source_column="payer", target_column="Payee")
    assert_is_the_graph(dataset)
    assert "Edges of edges.csv: sources from 'payer'; targets from 'payee'." in dataset.notes


def test_row_numbers_before_the_ends(read):
    edges = pd.DataFrame({"id": ROWS, "from_id": SOURCES, "to_id": TARGETS})
    assert_is_the_graph(read(edges))
    bare = edges.to_csv(index=False, header=False)
    with pytest.raises(InputError, match="column 1 differs in every row, as a column of row numbers does"):
        read(bare)
    assert_is_the_graph(read(bare, source_column=2, target_column="3"))


@pytest.mark.parametrize("header", [["u", "v", "w"], ["a", "b", "calls"], False])
def test_a_third_column_of_small_numbers_is_no_rival(read, header):
    assert_is_the_graph(read(EDGES.assign(w=ROWS % 5 + 1).to_csv(index=False, header=header)))


@pytest.mark.parametrize("labels", [False, True])
@pytest.mark.parametrize(
    ("matrix", "shape"), [(ADJACENCY, "30 × 30 adjacency matrix"), (np.array(PAIRS).T, r"2 × 4\d edge index")]
)
def test_other_shapes_are_named(read, matrix, shape, labels):
    with pytest.raises(InputError, match=shape):
        read(pd.DataFrame(matrix).to_csv(index=labels, header=labels))
    with pytest.raises(InputError, match=shape):
        read_dataset(pd.DataFrame(matrix), NODES)


def test_a_row_of_weight_zero_is_no_edge(read_any):
    edges = pd.concat(
        [EDGES.assign(weight=2.5), pd.DataFrame({"source": [0], "target": [15], "weight": [0.0]})]
    )
    assert_is_the_graph(read_any(edges))
    assert read_any(edges, weight="").num_edges == len(PAIRS) + 1
    assert_is_the_graph(read_any(edges.rename(columns={"weight": "calls"}), weight="calls"))


def test_weight_zero_in_other_notations(read):
    graph = nx.Graph(PAIRS)
    graph.add_edge(0, 15, kind="a, b", weight=np.float64(0))
    assert_is_the_graph(read("\n".join(nx.generate_edgelist(graph))))
    assert_is_the_graph(read("".join(f"{u};{v};0,5\n" for u, v in PAIRS) + "0;15;0,00\n", weight=3))
    arcs = np.array([[0, 1], [1, 2]])
    assert from_pyg(SimpleNamespace(edge_index=arcs, edge_weight=np.array([0, 3]))).pairs.tolist() == [[1, 2]]
    assert from_pyg(SimpleNamespace(edge_index=arcs, edge_attr=np.array([0, 3]))).num_edges == 2


@pytest.mark.parametrize(
    "column", [KINDS * 10, KINDS == 1, np.array(["miaow", "woof", ""])[KINDS]], ids=["code", "flag", "text"]
)
def test_a_copy_of_the_label(read_any, column):
    nodes = NODES.assign(copy=column)
    with pytest.raises(InputError, match=r"'copy' is a copy of the label.*`ignore_columns=\['copy'\]`"):
        read_any(nodes=nodes)
    assert_is_the_graph(read_any(nodes=nodes, ignore_columns=["copy"]))
    assert sorted(names(read_any(nodes=nodes, ignore_columns=[]))) == ["copy", "x"]


def test_copies_with_gaps_or_inside_a_vector_but_not_a_good_feature(read):
    with pytest.raises(InputError, match="'known' is a copy"):
        read(nodes=NODES.assign(known=NODES["label"].where(NODES["id"] < 20)))
    with pytest.raises(InputError, match="'x' holds a copy"):
        read_dataset(EDGES, NODES.assign(x=list(np.column_stack([NODES["x"], KINDS == 2]))))
    assert names(read(nodes=NODES.assign(good=KINDS + NODES["x"] / 10, same=1))) == ["x", "good", "same"]


def test_ignoring_one_column_does_not_vouch_for_another(read):
    nodes = NODES.assign(copy=KINDS, index=NODES["id"])
    with pytest.raises(InputError, match=r"`ignore_columns=\['index', 'copy'\]`.*=\['index', ''\]`"):
        read(nodes=nodes, ignore_columns="index")
    assert names(read(nodes=nodes, ignore_columns=["index", ""])) == ["x", "copy"]
    with pytest.raises(InputError, match="no column 'cpoy', which `ignore_columns` names"):
        read(ignore_columns="cpoy")
    assert_is_the_graph(read(columns=read().columns, ignore_columns="copy"))


def test_row_numbers_are_no_feature(read):
    for column in ({"X": NODES["id"] + 1}, {"index": NODES["id"] * 7 % 31}):
        with pytest.raises(InputError, match=f"'{next(iter(column))}' holds the row number.*`ignore_columns"):
            read(nodes=NODES.assign(**column))
    assert_is_the_graph(read(nodes=NODES.assign(**{"Unnamed: 0": NODES["id"]}).to_csv()))


@pytest.mark.parametrize(("label", "base"), [("NA", NODES["label"]), ("#N/A", NODES["label"]), ("-1", KINDS)])
def test_a_label_that_may_mean_unknown(read_any, label, base):
    nodes = relabelled(label, base=pd.Series(base))
    with pytest.raises(InputError, match=rf"`unknown_label=\['{label}'\]`"):
        read_any(nodes=nodes)
    dataset = read_any(nodes=nodes, unknown_label=label)
    assert (dataset.num_classes, np.flatnonzero(dataset.classes < 0).tolist()) == (3, [3, 4, 5])
    assert label in read_any(nodes=nodes, unknown_label="").class_names


def test_negative_labels(read):
    assert read(nodes=NODES.assign(label=np.where(KINDS, "+", "-"))).class_names == ("+", "-")
    assert read(nodes=NODES.assign(label=np.where(KINDS, 1, -1))).class_names == ("-1", "1")
    assert read(nodes=NODES.assign(label=KINDS - 1.0), unknown_label=-1).class_names == ("0.0", "1.0")
    with pytest.raises(InputError, match=r"`unknown_label=\['NA', '-1'\]`"):
        read(nodes=relabelled(["NA", "-1", "NA"]), unknown_label="NA")


def test_labels_that_differ_in_case(read_any):
    with pytest.raises(InputError, match=r"'Cat' and 'cat'.*`keep_label_case=True`"):
        read_any(nodes=relabelled("Cat"))
    assert read_any(nodes=relabelled("Cat"), keep_label_case=True).class_names == ("Cat", "cat", "dog", "fox")


def test_labels_in_arrays_get_the_same_checks():
    for label, choice in (("NA", "unknown_label"), ("Cat", "keep_label_case"), ("cat;dog", "Several labels")):
        with pytest.raises(InputError, match=choice):
            from_scipy(ADJACENCY, classes=relabelled(label)["label"].tolist())
    assert (
        from_scipy(ADJACENCY, classes=relabelled("NA")["label"].tolist(), unknown_label="NA").num_classes == 3
    )
    assert from_scipy(ADJACENCY, classes=np.where(KINDS, 1, -1), unknown_label="").num_classes == 2


@pytest.mark.parametrize("label", ["cat;dog", "cat|owl", "dog, fox", "['cat', 'fox']", "cat dog"])
def test_several_labels_in_a_cell(read, label):
    with pytest.raises(InputError, match="Several labels a node are not supported"):
        read(nodes=relabelled(label))


def test_several_labels_as_lists_but_not_a_comma_in_a_name(read, tmp_path):
    with pytest.raises(InputError, match="Several labels a node are not supported"):
        read_dataset(EDGES, NODES.assign(label=[[0, 1][: 1 + kind % 2] for kind in KINDS]))
    adjacency = scipy.sparse.csr_array(ADJACENCY)
    arrays = {f"adj_{part}": getattr(adjacency, part) for part in ("data", "indices", "indptr", "shape")}
    np.savez(tmp_path / "g.npz", **arrays, labels=np.ones((COUNT, 2)))
    with pytest.raises(InputError, match="Several labels a node are not supported"):
        read_dataset(tmp_path / "g.npz")
    assert read(nodes=relabelled(["Oslo, Norway", "Bergen, Norway", "big cat"])).num_classes == 6


def test_masks_are_the_split(read_any):
    masks = {f"{name}_mask": NODES["id"] // 10 == part for part, name in enumerate(["train", "val", "test"])}
    dataset = read_any(nodes=NODES.assign(**masks))
    assert_is_the_graph(dataset)
    assert [part.tolist() for part in dataset.split] == np.arange(COUNT).reshape(3, 10).tolist()
    assert not dataset.split_drawn and read_any().split_drawn


def test_masks_that_overlap_or_contradict(read):
    train = (NODES["id"] < 10).astype(int)
    assert read(nodes=NODES.assign(train_mask=train)).split.test.tolist() == list(range(10, COUNT))
    with pytest.raises(InputError, match="row 2 is in more than one of train, val and test"):
        read(nodes=NODES.assign(train_mask=train, test_mask=1))
    with pytest.raises(InputError, match="one part in 'split' and another in the masks"):
        read(nodes=NODES.assign(train_mask=train, split="test"))


def test_a_mask_that_a_saved_model_read_is_still_its_feature(read):
    dataset = read(nodes=NODES.assign(train_mask=NODES["id"] < 10), columns=(Column("train_mask"),))
    assert dataset.raw_features["train_mask"].sum() == len(dataset.split.train) == 10


def test_rows_keep_their_numbers_past_odd_ones_in_a_large_file(read):
    rows = ["# comment", "", "0,1,,", '0,"1"', *["0,1" + " " * 1000] * 9000, "1,2,,", "0,99"]
    with pytest.raises(InputError, match="row 9007 names node '99'"):
        read("source,target\n" + "\n".join(rows))


def test_only_a_users_graph_without_a_split_counts_as_drawn():
    assert from_scipy(ADJACENCY, classes=KINDS).split_drawn
    assert not from_scipy(ADJACENCY, None, KINDS, ([0, 1], [2], [3])).split_drawn
    assert not load_dataset("synthetic").split_drawn


def test_columns_under_other_names(read):
    nodes = "Accounts\nas of,May\n" + NODES.rename(columns={"id": "user", "label": "kind"}).to_csv(
        index=False
    )
    with pytest.raises(InputError, match="`label_column`"):
        read(nodes=nodes, id_column="user")
    dataset = read(nodes=nodes, id_column="user", label_column="kind")
    assert_is_the_graph(dataset)
    assert "Nodes of nodes.csv: ids from 'user'; classes from 'kind'; features from 'x'." in dataset.notes


def test_an_index_is_the_id_unless_a_column_could_be(tmp_path):
    for name in ("id", None):
        NODES.drop(columns="id").set_axis(pd.RangeIndex(1, COUNT + 1, name=name)).to_parquet(
            tmp_path / "n.pq"
        )
        assert_is_the_graph(read_dataset(EDGES + 1, tmp_path / "n.pq"))
    shuffled = NODES.rename(columns={"id": "user"})[::-1].reset_index(drop=True)
    with pytest.raises(InputError, match=r"its index or to 'user'.*`id_column`"):
        read_dataset(EDGES, shuffled)


def test_messages_name_the_cause(read):
    with pytest.raises(InputError, match=r"names node '0.0', where .* has '0'. Ids are compared as text"):
        read(EDGES.astype(float))
    with pytest.raises(InputError, match="header is one cell short"):
        read('"from" "to"\n' + "".join(f'"{row}" "{u}" "{v}"\n' for row, (u, v) in enumerate(PAIRS)))
    with pytest.raises(InputError, match="header must be within the first 100 rows"):
        read("Some title\n" * 120 + EDGES.to_csv(index=False))
    with pytest.raises(InputError, match="row longer than the limit"):
        read(nodes=NODES.assign(text=["a" * 17_000_000, *"b" * (COUNT - 1)]))


def test_files_that_were_refused_for_the_wrong_reason_are_read(read, tmp_path):
    assert_is_the_graph(read("# comment\n" * 120 + EDGES.to_csv(index=False)))
    assert_is_the_graph(
        read(nodes=NODES.assign(text=[f"{n} " + "a" * 140_000 * (n < 2) + "z" * 9 for n in range(COUNT)]))
    )
    for suffix, module in (("bz2", bz2), ("xz", lzma)):
        (path := tmp_path / f"edges.csv.{suffix}").write_bytes(module.compress(EDGES.to_csv().encode()))
        assert_is_the_graph(read_dataset(path, NODES))
    for field in ("pattern", "integer"):
        scipy.io.mmwrite(path := tmp_path / "g.mtx", scipy.sparse.coo_array(ADJACENCY), field=field)
        assert_is_the_graph(read_dataset(path, NODES.assign(id=NODES["id"] + 1)))
    path.write_text(path.read_text().rstrip().rpartition("\n")[0])
    with pytest.raises(InputError, match="its size line states"):
        read_dataset(path, NODES.assign(id=NODES["id"] + 1))


@pytest.mark.parametrize("symmetry", ["general", "symmetric"])
def test_a_symmetric_matrix_has_both_arcs_however_it_is_stored(tmp_path, symmetry):
    scipy.io.mmwrite(path := tmp_path / "g.mtx", scipy.sparse.coo_array(3 * ADJACENCY), symmetry=symmetry)
    nodes = NODES.assign(id=NODES["id"] + 1)
    arcs, edges = read_dataset(path, nodes, directed=True), read_dataset(path, nodes)
    assert sorted(arcs.pairs.tolist()) == np.argwhere(ADJACENCY).tolist()
    assert (arcs.weights.tolist(), edges.weights.tolist()) == ([3] * 2 * len(PAIRS), [3] * len(PAIRS))


def test_all_problems_are_told_at_once(read):
    nodes = relabelled("Cat").assign(y=NODES["x"], split="train").astype(str)
    nodes.loc[[7, 9], "x"], nodes.loc[8, "y"], nodes.loc[10, "split"] = "many", "inf", "dev"
    nodes.loc[COUNT] = nodes.loc[0]
    told = ["repeats the id '0'", "'Cat' and 'cat'", "split 'dev'", "Likewise row 11.", "row 10 has 'inf'"]
    for table, last in (
        (nodes, "names node '99'"),
        (nodes.to_csv(index=False) + "5,cat\n", "row 33 has 2 cells"),
    ):
        with pytest.raises(InputError, match="Found 6 problems") as caught:
            read(EDGES.to_csv(index=False) + "0,99\n", table)
        assert [part for part in (*told, last) if part not in str(caught.value)] == []


def test_notes_hold_no_id_and_no_folder(read_any, tmp_path):
    edges, nodes = EDGES.map("secret{}".format), NODES.assign(id=NODES["id"].map("secret{}".format))
    notes = " ".join(read_any(edges.assign(weight=ROWS % 3), nodes).notes)
    assert "classes from 'label'" in notes and "secret" not in notes and tmp_path.name not in notes


def test_the_flags_reach_the_reader(read, tmp_path, capsys):
    with pytest.raises(InputError):
        read(
            EDGES.set_axis(["a", "b"], axis=1).assign(weight=0),
            relabelled(["NA", "Cat", "NA"]).assign(n=NODES["id"]),
        )
    files = [f"--edges={tmp_path / 'edges.csv'}", f"--nodes={tmp_path / 'nodes.csv'}"]
    advice = ["--unknown_label=NA", "--keep_label_case", "--ignore_columns=n", "--weight="]

    def parsed(*arguments):
        shared_flags.define_graph_and_output(values := flags.FlagValues())
        values(["robustgraph", *arguments])
        return shared_flags.graph_and_output(values, "")["dataset"]()

    assert cli.run(["train", *files, f"--out={tmp_path / 'out'}"]) == 2
    message = capsys.readouterr().err
    assert [flag for flag in advice if flag not in message] == []
    dataset = parsed(*files, *advice, "--source_column=b", "--target_column=a")
    assert (dataset.num_classes, dataset.num_edges, names(dataset)) == (4, len(PAIRS), ["x"])
    dataset = parsed(*files, *advice, "--unknown_label=", "--ignore_columns=")
    assert (dataset.num_classes, names(dataset)) == (5, ["x", "n"])
    with pytest.raises(InputError, match=r"label_column.* needs .*edges"):
        parsed("--label_column=kind")


@pytest.mark.parametrize("line", ["attack --budget=0.05", "audit --budgets=0,0.05"])
def test_a_share_is_no_budget(line, capsys):
    assert cli.run(line.split()) == 2
    message = capsys.readouterr().err
    assert "budget counts flips" in message and "--rate" in message
