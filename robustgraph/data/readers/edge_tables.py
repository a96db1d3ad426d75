"""Turns a table of edges into pairs of node indices."""

import contextlib
from typing import NamedTuple

import numpy as np

from robustgraph.data.readers.cells import Cells, compute, is_filled, look_up, matches, name_key
from robustgraph.data.readers.choices import Choices
from robustgraph.data.readers.problems import gather
from robustgraph.data.readers.table import Table
from robustgraph.data.readers.wording import counted, joined, quoted
from robustgraph.errors import InputError
from robustgraph.notes import Note

_ZERO = r"[+−-]?(?:0+[.,]?0*|[.,]0+)(?:e[+-]?\d+)?|false"
_ONE = r"\+?1(?:[.,]0*)?|true|"


class Edges(NamedTuple):
    """The edges as they were listed, as pairs of node indices, and what the user is told about them."""

    pairs: np.ndarray
    notes: tuple[Note, ...]


def _spelling(node: str) -> object:
    """Returns what `7`, `7.0` and `007` share, and also `Ann` and `ann`."""
    with contextlib.suppress(ValueError):
        return float(node)
    return name_key(node)


def look_up_nodes(table: Table, names: Cells, ids: Cells, holder: str, advice: str) -> np.ndarray:
    """Returns the places in `ids`, the nodes of `holder`, of the `names` that a column of `table` holds."""
    places = look_up(names, ids)

    def lacking(row: int) -> str:
        node = names[row].as_py()
        key = _spelling(node)
        if alike := next((other for other in ids.to_pylist() if _spelling(other) == key), None):
            return (
                f"names node {quoted(node)}, where {holder} has {quoted(alike)}. Ids are compared as text, "
                "so write them the same way in both."
            )
        return f"names node {quoted(node)}, which {holder} lacks. {advice}"

    table.refuse((places < 0) & is_filled(names), lacking)
    return places


def end_pairs(table: Table, ends: tuple[int, int], ids: Cells, holder: str) -> np.ndarray:
    """Returns the two columns `ends` as indices into `ids`, which are the nodes of `holder`."""

    def side(column: int, what: str) -> np.ndarray:
        names = table.text(column)
        advice = "Add it or remove the row."
        if len(table.names) > 2 and 2 * compute.is_in(names, ids).true_count < len(names):
            advice = f"So it is with most of {table.title(column)}. Is that the right `{what}_column`?"
        return gather(
            lambda: table.filled_text(column, what), lambda: look_up_nodes(table, names, ids, holder, advice)
        )[1]

    return np.column_stack(gather(lambda: side(ends[0], "source"), lambda: side(ends[1], "target")))


def _weights(table: Table, ends: tuple[int, ...], choices: Choices) -> tuple[int, Cells] | None:
    """Returns the column of the weights and their text, if there are any."""
    if choices.weight == "":
        return None
    last = len(table.names) - 1
    # networkx's write_edgelist puts a dictionary of attributes after the two ids.
    if table.headerless and matches(text := table.text(last), r"\{.*\}").all():
        key = "weight" if choices.weight is None else choices.weight
        found = compute.extract_regex(text, rf"'\Q{key}\E': (?:np\.\w+\()?(?P<weight>[^,)}}]*)")
        if found.null_count < len(found):
            return last, compute.struct_field(found, 0).fill_null("")
    column = table.find("weight") if choices.weight is None else table.chosen(choices.weight, "weight")
    if column in ends and choices.weight is not None:
        raise InputError(f"`weight` names {table.title(column)}, which holds an end of the edges.")
    return None if column is None or column in ends else (column, table.text(column))


def weighed(table: Table, pairs: np.ndarray, ends: tuple[int, ...], choices: Choices) -> Edges:
    """Drops the `pairs` of weight 0. `table` has a row for each, and `ends` are its columns of nodes."""
    notes, used = [], set(ends)
    if found := _weights(table, ends, choices):
        column, weights = found
        used.add(column)
        zero = matches(weights, _ZERO)
        if len(zero) and zero.all():
            raise InputError(
                f"{table.origin} has no edges: every weight in {table.title(column)} is 0. If that column is "
                "no weight, give `weight=''`."
            )
        pairs = pairs[~zero]
        if zero.any():
            notes.append(
                Note(
                    "edges-dropped",
                    f"Dropped {counted(int(zero.sum()), 'listed edge')} of weight 0 in "
                    f"{table.title(column)}.",
                )
            )
        if not (zero | matches(weights, _ONE)).all():
            notes.append(
                Note(
                    "weights-ignored",
                    f"Every edge counts as 1, whatever its weight other than 0 in {table.title(column)}.",
                )
            )
    unused = [at for at in range(len(table.names)) if at not in used and not table.is_index(at)]
    if unused:
        notes.append(
            Note("columns-ignored", f"Ignored the edges' {joined([table.title(at) for at in unused])}.")
        )
    return Edges(pairs, tuple(notes))


def merging_notes(pairs: np.ndarray, kept: int) -> tuple[Note, ...]:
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
    return (
        Note("edges-merged", f"{counted(len(pairs), 'listed edge')} became {kept:,} undirected: {told}."),
    )
