"""Finds the two ends of each edge in a table, which may have any header or none."""

import dataclasses
import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from robustgraph.data.readers.cells import TEXT, Cells, compute, first, look_up
from robustgraph.data.readers.table import Table
from robustgraph.data.readers.wording import counted, listed, quoted
from robustgraph.errors import InputError

EDGE_HEADERS = (frozenset({"source", "target"}),)
_END_NAMES = (
    ("source", "target"),
    ("source_id", "target_id"),
    ("source_node", "target_node"),
    ("source", "destination"),
    ("src", "dst"),
    ("from", "to"),
)


class EdgeList(NamedTuple):
    """A table of edges, and which two of its columns hold their ends."""

    table: Table
    source: int
    target: int

    def ends(self) -> tuple[Cells, Cells]:
        return self.table.filled_text(self.source, "source"), self.table.filled_text(self.target, "target")

    def pairs(self, ids: Cells, holder: str) -> np.ndarray:
        """Returns the ends as indices into `ids`, which are the nodes of `holder`."""
        ends = self.ends()
        pairs = np.column_stack([look_up(end, ids) for end in ends])
        if (place := first(pairs.ravel() < 0)) is not None:
            row, side = divmod(place, 2)
            node = quoted(ends[side][row].as_py())
            raise self.table.error(row, f"names node {node}, which {holder} lacks. Add it or remove the row.")
        return pairs

    def notes(self) -> tuple[str, ...]:
        names = enumerate(self.table.names)
        unused = [name or f"column {at + 1}" for at, name in names if at not in (self.source, self.target)]
        return (*self.table.notes, *unused_attributes(unused))


def unused_attributes(names: list[str]) -> tuple[str, ...]:
    if not names:
        return ()
    return (f"Ignored the edges' {listed(names)}: every listed edge has weight 1.",)


def merging_notes(pairs: np.ndarray, kept: int) -> tuple[str, ...]:
    """Says how the listed `pairs` became `kept` undirected edges."""
    if len(pairs) == kept:
        return ()
    proper = pairs[:, 0] != pairs[:, 1]
    arcs = np.sort((pairs[:, 0].astype(np.int64) << 32 | pairs[:, 1])[proper])
    directed = int(np.count_nonzero(np.diff(arcs, prepend=-1)))
    changes = (
        ("merged", directed - kept, "reversed edge"),
        ("merged", len(arcs) - directed, "repeated edge"),
        ("dropped", len(pairs) - len(arcs), "self-loop"),
    )
    told = ", ".join(f"{verb} {counted(count, noun)}" for verb, count, noun in changes if count)
    return (f"{counted(len(pairs), 'listed edge')} became {kept:,} undirected: {told}.",)


def _starts_with_an_edge(table: Table, ids: Cells | None) -> bool:
    """Says whether the guessed header is data: whether it names a node, or looks like the ids below it."""
    top, below = table.names[:2], [table.text(0), table.text(1)]
    known = below if ids is None else [ids]
    if any(compute.is_in(cells, pa.array(top, TEXT)).true_count for cells in known):
        return True
    shapes = {re.sub(r"\d+", "0", name) for cells in below for name in cells[:1000].to_pylist()}
    if any(re.sub(r"\d+", "0", name) in shapes for name in top):
        return True
    if ids is not None or shapes == {"0"}:
        return False
    raise InputError(
        f"{table.origin} row {table.guessed_header} ({listed(top)}) could be a header or an edge. "
        "Start the file with the header source,target."
    )


def find_edges(table: Table, ids: Cells | None, further: tuple[str, ...] = ()) -> EdgeList:
    """Takes the columns that are named as ends, or else the first two.

    `ids` are the nodes, if known. `further` names the columns after the ends in a table with no header.
    """
    for source, target in _END_NAMES:
        ends = table.find(source), table.find(target)
        if ends[0] is not None and ends[1] is not None:
            return EdgeList(table, ends[0], ends[1])
    if len(table.names) < 2:
        raise InputError(
            f"{table.origin} needs two columns, source and target, but has {listed(table.names) or 'none'}."
        )
    # pandas writes its row numbers first, under an empty name.
    start = int(not table.names[0] and len(table.names) > 2)
    if table.guessed_header is not None and not start and _starts_with_an_edge(table, ids):
        return EdgeList(table.with_header_as_data(("source", "target", *further)), 0, 1)
    if table.find("source") not in (None, start) or table.find("target") not in (None, start + 1):
        return EdgeList(table, table.require("source"), table.require("target"))
    note = f"Took the columns {listed(table.names[start : start + 2])} of {table.origin} as the edges' ends."
    return EdgeList(dataclasses.replace(table, notes=(*table.notes, note)), start, start + 1)
