"""One tiny graph as a user's tables, and one set of quick settings, so that tests share compiled code."""

import csv
import json

from helpers import tiny_dataset

from launch import cli
from robustgraph.data.csv_files import read_csv

DATASET = tiny_dataset()
QUICK = "--set=gcn.epochs=12,gcn.hidden=8"
SETTINGS = {"gcn.epochs": 12, "gcn.hidden": 8}
CLASSES = ("NB", "=cat", "07")
ODD_IDS = ("007", "7", "NA", "=1+1", "<script>", "café")
"""These are test nodes."""
IDS = [f"n{node}" for node in range(DATASET.num_nodes)]
for _node, _name in zip(DATASET.split.test, ODD_IDS, strict=False):
    IDS[_node] = _name
EDGES = [(IDS[source], IDS[target]) for source, target in DATASET.pairs]
ROW_KEYS = {"dataset", "method", "attack", "rate", "flips", "seeds", "accuracy_mean", "accuracy_std"}


def node_rows():
    parts = {node: name for name, part in DATASET.split._asdict().items() for node in part}
    return [
        {"id": IDS[node], "label": CLASSES[DATASET.classes[node]], "split": parts[node]}
        | {f"word{word}": int(value) for word, value in enumerate(row)}
        for node, row in enumerate(DATASET.features.toarray())
    ]


def write_tables(folder, nodes=None, edges=EDGES):
    """Returns the flags that name the tables."""
    nodes = node_rows() if nodes is None else nodes
    folder.mkdir(parents=True, exist_ok=True)
    contents = {"edges": [("source", "target"), *edges], "nodes": [nodes[0], *(n.values() for n in nodes)]}
    for name, rows in contents.items():
        with (folder / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
    return [f"--{name}={folder / name}.csv" for name in contents]


def succeed(out, *arguments):
    """Runs a command, and returns its results.json."""
    assert cli.run([*arguments, f"--out={out}"]) == 0
    return json.loads((out / "results.json").read_bytes())


def refusal(capsys, *arguments):
    """Runs a command that must fail, and returns its one line of complaint."""
    capsys.readouterr()
    assert cli.run(arguments) == 2
    message = capsys.readouterr().err.splitlines()[-1]
    assert message.startswith("robustgraph: ") and len(message) < 600
    return message


def records(path):
    columns = read_csv(path)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def accuracy_of(path):
    """Scores a file of predictions on the test nodes."""
    predicted = {row["node"]: row["prediction"] for row in records(path)}
    tested = [row for row in node_rows() if row["split"] == "test"]
    return sum(predicted[row["id"]] == row["label"] for row in tested) / len(tested)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
