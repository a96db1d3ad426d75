"""Finds the two columns of a table that hold the ends of its edges, and stops where that is ambiguous."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from robustgraph.data.readers.cells import TEXT, Cells, compute, matches, name_key, positions
from robustgraph.data.readers.choices import Choices
from robustgraph.data.readers.grid import Headers
from robustgraph.data.readers.numbers import NUMBER_LIKE
from robustgraph.data.readers.table import PANDAS_INDEX, Table
from robustgraph.data.readers.wording import listed, quoted
from robustgraph.errors import InputError

_END_NAMES = tuple(
    (source + suffix, target + suffix)
    for source, target in (("source", "target"), ("source", "destination"), ("src", "dst"), ("from", "to"))
    for suffix in ("", "_id", "_node", "_node_id")
)
# Columns under these names hold no ends, even if their values happen to be ids.
_ATTRIBUTES = re.compile(
    r"(?:edge)?(?:weight|w|count|amount|value|score|rating|distance|length|cost|capacity|sign|type|label|"
    r"relation|key|time|timestamp|ts|t|year|day)s?"
)
_ADVICE = "Name the two ends with `source_column` and `target_column`."


def edge_headers(choices: Choices) -> Headers:
    named = frozenset(name_key(name) for name in choices.ends if not name.isdecimal())
    return (*([named] if named else []), frozenset({"source", "target"}))


def _share_of_nodes(text: Cells, ids: Cells) -> float:
    return float(np.mean(positions(text, ids) >= 0)) if len(text) else 0.0


def _check_shape(table: Table, ids: Cells | None) -> None:
    """Refuses an adjacency matrix and a 2 × E edge index, whose first two columns would pass for edges."""
    width, body = len(table.names), range(1, len(table.names))
    if width < 4 or not (len(table) <= 2 or width - 2 <= len(table) <= width):
        return
    names = pa.array([table.names[at] for at in body], TEXT)
    if not (
        matches(names, r"V?" + NUMBER_LIKE).all() or (ids is not None and _share_of_nodes(names, ids) == 1)
    ):
        return
    cells = pa.concat_arrays([table.text(at) for at in body])
    advice = "Save a list of edges, with one row an edge under the header source,target."
    if (
        len(table) > 2
        and (ids is None or len(ids) in (width - 1, width))
        and matches(cells, NUMBER_LIKE + "|").all()
    ):
        size = width if ids is None else len(ids)
        raise InputError(f"{table.origin} has the shape of a {size:,} × {size:,} adjacency matrix. {advice}")
    if 0 < len(table) <= 2 and (ids is None or _share_of_nodes(cells, ids) > 0.9):
        raise InputError(
            f"{table.origin} has the shape of a 2 × {width:,} edge index, with one column an edge. "
            f"Transpose it. {advice}"
        )


def _starts_with_an_edge(table: Table, ends: Sequence[int], ids: Cells | None) -> bool:
    """Says whether the guessed header is data: whether it names a node, or looks like the ids below it."""
    top, below = [table.names[at] for at in ends], [table.text(at) for at in ends]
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


def _check_rivals(table: Table, ends: Sequence[int], ids: Cells | None) -> None:
    """Refuses to take `ends` for their place alone where another column could as well hold nodes."""
    others = [
        at
        for at in range(ends[1] + 1, len(table.names))
        if table.is_plain(at) and not table.is_index(at) and not _ATTRIBUTES.fullmatch(table.keys[at])
    ]
    if not others:
        return
    taken = [table.text(at) for at in ends]
    known = compute.unique(pa.chunked_array(taken)) if ids is None else ids
    variety = [len(compute.unique(text)) for text in taken]
    counts_rows = variety[0] == len(table)
    misnamed = table.keys[ends[0]] == "id" or _ATTRIBUTES.fullmatch(table.keys[ends[0]])
    doubtful = counts_rows or misnamed or min(_share_of_nodes(text, known) for text in taken) < 0.9
    # A weight or a type may be spelt like an id, but takes fewer values than an end does.
    least = 1 if doubtful else min(variety) * (1 if table.headerless else 0.75)
    rivals = [
        table.title(at)
        for at in others
        if _share_of_nodes(text := table.text(at), known) >= 0.9 and len(compute.unique(text)) > least
    ]
    if rivals:
        first, second = map(table.title, ends)
        cause = f" {first} differs in every row, as a column of row numbers does." if counts_rows else ""
        raise InputError(
            f"{table.origin} does not say which columns hold the ends of its edges. {first} and {second} "
            f"come first, but nodes are also named in {', '.join(rivals[:5])}.{cause} {_ADVICE}"
        )


def _chosen(table: Table, choices: Choices) -> list[int]:
    ends = []
    for side, (argument, name) in enumerate(
        {"source_column": choices.source_column, "target_column": choices.target_column}.items()
    ):
        end = (
            table.find(*(pair[side] for pair in _END_NAMES)) if name is None else table.chosen(name, argument)
        )
        if end is None:
            raise InputError(f"{table.origin} has the columns {listed(table.names)}. Give `{argument}` too.")
        ends.append(end)
    if ends[0] == ends[1]:
        raise InputError("`source_column` and `target_column` must be two different columns.")
    return ends


def find_ends(
    table: Table, ids: Cells | None, choices: Choices, further: Sequence[str] = ()
) -> tuple[Table, int, int]:
    """Returns the table, with its first row as data if it has no header, and the columns of the two ends.

    Those are the chosen ones, or the ones named as ends, or else the first two. `ids` are the nodes, if
    known. `further` names the columns after the ends in a table with no header.
    """
    table = table.without([at for at, name in enumerate(table.names) if name == PANDAS_INDEX])
    given, width = choices.ends, len(table.names)
    if table.guessed_header and len(given) == 2 and all(n.isdecimal() and 0 < int(n) <= width for n in given):
        places = [int(name) - 1 for name in given]
        if _starts_with_an_edge(table, places, ids):
            table = table.with_header_as_data(())
    if given:
        source, target = _chosen(table, choices)
        return table, source, target
    for names in _END_NAMES:
        source, target = map(table.find, names)
        if source is not None and target is not None:
            return table, source, target
    if width < 2:
        raise InputError(
            f"{table.origin} needs two columns, source and target, but has {listed(table.names) or 'none'}."
        )
    _check_shape(table, ids)
    # pandas writes its row numbers first, under an empty name.
    source = int(table.is_index(0) and width > 2)
    ends = source, source + 1
    if table.guessed_header and not source and _starts_with_an_edge(table, ends, ids):
        table = table.with_header_as_data(("", "", *further))
    if table.find("source") not in (None, ends[0]) or table.find("target") not in (None, ends[1]):
        found = "source" if table.find("source") is not None else "target"
        raise InputError(
            f"{table.origin} has a column {quoted(found)}, but none for the other end. {_ADVICE}"
        )
    _check_rivals(table, ends, ids)
    return table, *ends
