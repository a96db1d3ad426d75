"""Perturbations as CSV files, in the user's node ids."""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from robustgraph.data.csv_files import write_csv
from robustgraph.data.dataset import Dataset
from robustgraph.data.flip_kinds import kind_columns, read_kinds
from robustgraph.data.node_edits import new_ids
from robustgraph.data.readers.cells import (
    TEXT,
    Cells,
    compute,
    positions,
    sorted_order,
)
from robustgraph.data.readers.choices import Choices
from robustgraph.data.readers.edge_columns import edge_headers, find_ends
from robustgraph.data.readers.node_ids import GRAPH_NAMES, Within, read_nodes
from robustgraph.data.readers.problems import gather
from robustgraph.data.readers.table import Table
from robustgraph.data.readers.table_files import read_table
from robustgraph.data.readers.wording import listed, quoted
from robustgraph.errors import InputError
from robustgraph.files import PathLike
from robustgraph.fingerprints import sha256
from robustgraph.graphs import pairs as pair_sets
from robustgraph.threats.perturbation import Perturbation

FORMAT_VERSION = 1


def _full_ids(dataset: Dataset) -> np.ndarray:
    """Returns names that tell all nodes apart."""
    return dataset.item_ids[dataset.graph_index] + "\0" + dataset.ids if dataset.local_ids else dataset.ids


def _fingerprints(dataset: Dataset) -> tuple[str, str]:
    """Returns fingerprints of the edges and of the training nodes that no reordering of rows changes.

    Isolated nodes are left out, since the same edges read without their node table do not have them.
    """
    ids = _full_ids(dataset)
    order = sorted_order(pa.array(ids, TEXT))
    linked = order[pair_sets.degrees(dataset.pairs, dataset.num_nodes)[order] > 0]
    rank = np.zeros(dataset.num_nodes, np.int32)
    rank[linked] = np.arange(len(linked))
    codes = np.sort(pair_sets.encode(rank[dataset.pairs], dataset.directed))
    graph = [ids[linked].tolist(), pair_sets.digest(codes), *["directed"] * dataset.directed]
    split = sorted((dataset.item_ids if dataset.local_ids else ids)[dataset.split.train])
    graph, split = (sha256(json.dumps(part).encode())[:10] for part in (graph, split))
    return graph, split


def write_flips(path: PathLike, dataset: Dataset, perturbation: Perturbation) -> None:
    """Writes the flips that were made for `dataset`, which is the graph before the attack."""
    perturbation.check_only_flips()
    write_links(path, dataset, perturbation)


def write_links(path: PathLike, dataset: Dataset, perturbation: Perturbation) -> None:
    """Writes the flips, and then the edges of any injected nodes."""
    perturbation.check(dataset.pairs, dataset.num_nodes, dataset.split.train, dataset.directed)
    columns = flip_columns(dataset, perturbation)
    made_for = "v{}:{}:{}".format(FORMAT_VERSION, *_fingerprints(dataset))
    write_csv(path, {**columns, "made_for": [made_for] * len(columns["change"])})


def flip_columns(dataset: Dataset, perturbation: Perturbation) -> dict[str, Any]:
    """Returns the columns of `flips.csv` but `made_for`, in the user's ids and units."""
    ids, pairs, added = dataset.ids, perturbation.pairs, perturbation.added
    if (injected := perturbation.injected) is not None:
        links = injected.pairs if dataset.directed else injected.pairs[:, ::-1]
        ids = np.concatenate([ids, new_ids(dataset, injected)])
        pairs = np.concatenate([pairs, links[np.argsort(links[:, 0], kind="stable")]])
        added = np.append(added, np.ones(len(links), bool))
    columns = {
        "source": ids[pairs[:, 0]],
        "target": ids[pairs[:, 1]],
        "change": np.where(added, "add", "remove"),
    }
    if dataset.graph_index is not None:
        columns["graph"] = dataset.item_ids[dataset.graph_index[pairs[:, 0]]]
    if (carried := dataset.edge_features) is not None:
        kinds = carried.kinds_of(pairs)  # a removed edge shows what it had
        if perturbation.kinds is not None:
            kinds[: len(perturbation.kinds)] += perturbation.kinds
        columns |= kind_columns(carried, kinds)
    if perturbation.attacked_nodes is not None:
        columns["attacked_node"] = dataset.item_ids[perturbation.attacked_nodes]
    return columns


def _check_made_for(table: Table, column: int, dataset: Dataset) -> None:
    marks = table.text(column)
    graph, split = _fingerprints(dataset)
    distinct = compute.unique(marks)
    for mark, row in zip(distinct.to_pylist(), positions(distinct, marks), strict=True):
        if not mark:  # A row that the user added.
            continue
        if (version := re.match(r"v([0-9]{1,9})\b", mark.lower())) and int(version[1]) > FORMAT_VERSION:
            raise table.error(row, f"is in the newer format version {version[1]}. Upgrade robustgraph.")
        if not (found := re.fullmatch(r"v1:([0-9a-f]{10}):([0-9a-f]{10})", mark.lower())):
            raise table.error(row, f"has a damaged made_for, {quoted(mark)}. Is the file cut short?")
        if found[1] != graph:
            raise table.error(
                row,
                f"was made for another graph than {dataset.name}. Attack this one itself, or read it "
                "with the `directed` and `weight` of the attack.",
            )
        if found[2] != split and len(dataset.split.train):
            raise table.error(
                row,
                "was made for another split: the training nodes differ. Use the split column or `split_seed` "
                "of the attack.",
            )


def _additions(table: Table) -> np.ndarray:
    if (column := table.find("change")) is None:
        raise InputError(f"{table.origin} has no column 'change': its header is {listed(table.names)}.")
    changes = table.text(column)
    kinds = positions(compute.utf8_lower(changes), pa.array(["remove", "add"], TEXT))
    table.refuse(
        kinds < 0, lambda row: f"has the change {quoted(changes[row].as_py())}. Write add or remove."
    )
    return kinds == 1


def _check_flips(
    table: Table,
    dataset: Dataset,
    ids: np.ndarray,
    pairs: np.ndarray,
    added: np.ndarray,
    targets: np.ndarray | None,
) -> None:
    def named(row: int) -> str:
        return (" → " if dataset.directed else " – ").join(map(quoted, ids[pairs[row]]))

    keys = np.column_stack(
        [pair_sets.encode(pairs, dataset.directed), *([] if targets is None else [targets])]
    )
    _, starts, groups = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    earliest, loops = starts[groups.ravel()], pairs[:, 0] == pairs[:, 1]
    again = earliest != np.arange(len(pairs))

    def repeated(row: int) -> str:
        verb = "repeats" if added[row] == added[earliest[row]] else "contradicts"
        return f"{verb} row {table.rows[earliest[row]]}: both flip {named(row)}. Keep one."

    def impossible(row: int) -> str:
        problem = (
            "adds the edge {}, which exists" if added[row] else "removes the edge {}, which does not exist"
        )
        return f"{problem.format(named(row))} in {dataset.name}."

    gather(
        lambda: table.refuse(
            loops, lambda row: f"is a self-loop, {named(row)}. A flip joins two different nodes."
        ),
        lambda: table.refuse(again, repeated),
        lambda: table.refuse(
            (added == pair_sets.contains(dataset.pairs, pairs, dataset.directed)) & ~loops & ~again,
            impossible,
        ),
    )


def read_flips(path: PathLike, dataset: Dataset, *, encoding: str = "utf-8") -> Perturbation:
    """Reads a table with the columns `source`, `target` and `change`, ours or the user's own.

    Raises:
      InputError: if a flip does not fit `dataset`, or the file says that it is for another graph or split.
    """
    return read_links(path, dataset, encoding)[0]


def read_links(
    path: PathLike, dataset: Dataset, encoding: str, injected: Sequence[str] = ()
) -> tuple[Perturbation, np.ndarray]:
    """Returns the flips among the real nodes, and the pairs that hold one of the `injected` ids."""
    names = np.concatenate([dataset.ids, np.array(injected, object)])
    ids, advice = pa.array(names, TEXT), "" if injected else " If it is a new node, give `injected` too."
    table = read_table(path, edge_headers(Choices()), encoding, "flips")
    table, source, target = find_ends(table, ids, Choices(), ("change",))
    made_for, attacked = table.find("made_for"), table.find("attacked_node")
    ours = made_for is not None
    if made_for is not None:
        _check_made_for(table, made_for, dataset)
    items = ids if dataset.graph_index is None else pa.array(dataset.item_ids, TEXT)
    within = _graphs(table, dataset, items, ours)
    added, sources, ends, targets = gather(
        lambda: _additions(table),
        lambda: read_nodes(table, source, ids, ours, advice, within),
        lambda: read_nodes(table, target, ids, ours, within=within),
        lambda: (
            None if attacked is None else read_nodes(table, attacked, items, ours, unit=dataset.task[:-1])
        ),
    )
    pairs = np.column_stack([sources, ends])
    if dataset.graph_index is not None:
        apart = np.ptp(dataset.graph_index[pairs], axis=1) != 0
        table.refuse(apart, lambda _: "joins two graphs of the collection. A flip stays within one.")
    kinds = np.zeros(len(pairs), int)
    if dataset.edge_features is not None:
        kinds = read_kinds(table, dataset.edge_features, added)
    _check_flips(table, dataset, names, pairs, added, targets)
    real = pairs.max(axis=1, initial=0) < dataset.num_nodes
    table.refuse(
        ~real & (kinds != 0), lambda _: "gives a new node's edge other features than `inserted_edge`."
    )
    targets = None if targets is None else targets[real]
    return dataset.perturbation(pairs[real], targets, kinds[real]), pairs[~real]


def _graphs(table: Table, dataset: Dataset, names: Cells, ours: bool) -> Within | None:
    """Reads the column `graph`, which a collection needs if its graphs share the ids of their nodes."""
    if dataset.graph_index is None:
        return None
    if (column := table.find(*GRAPH_NAMES)) is not None:
        return Within(read_nodes(table, column, names, ours, unit="graph"), dataset.graph_index, names)
    if len(table) and len(set(dataset.ids)) < dataset.num_nodes:
        raise InputError(f"{table.origin} needs a column 'graph', since a node's id holds only in its graph.")
    return None
