"""Turns a table of edges into pairs of node indices, and their weights."""

import contextlib
from collections.abc import Collection

import numpy as np

from robustgraph.data.listed_edges import ListedEdges
from robustgraph.data.readers.cells import Cells, compute, is_filled, look_up, matches, name_key
from robustgraph.data.readers.choices import Choices
from robustgraph.data.readers.edge_values import feature_places, read_edge_values
from robustgraph.data.readers.numbers import read_numbers
from robustgraph.data.readers.problems import gather
from robustgraph.data.readers.table import Table
from robustgraph.data.readers.wording import joined, quoted
from robustgraph.errors import InputError
from robustgraph.graphs.pairs import NO_NEGATIVE
from robustgraph.notes import Note


def _spelling(node: str) -> object:
    """Returns what `7`, `7.0` and `007` share, and also `Ann` and `ann`."""
    with contextlib.suppress(ValueError):
        return float(node)
    return name_key(node)


def look_up_nodes(
    table: Table, names: Cells, ids: Cells, holder: str, advice: str, unit: str = "node"
) -> np.ndarray:
    """Returns the places in `ids`, the nodes or graphs of `holder`, of the `names` in a column of `table`."""
    places = look_up(names, ids)

    def lacking(row: int) -> str:
        node = names[row].as_py()
        key = _spelling(node)
        if alike := next((other for other in ids.to_pylist() if _spelling(other) == key), None):
            return (
                f"names {unit} {quoted(node)}, where {holder} has {quoted(alike)}. Ids are compared as text, "
                "so write them the same way in both."
            )
        return f"names {unit} {quoted(node)}, which {holder} lacks. {advice}"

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


def _weights(table: Table, ends: tuple[int, ...], choices: Choices) -> tuple[int, Cells, bool] | None:
    """Returns any column of weights, their text and whether they are attributes, which an edge may lack."""
    if choices.weight == "":
        return None
    last = len(table.names) - 1
    # networkx's write_edgelist puts a dictionary of attributes after the two ids.
    if table.headerless and matches(text := table.text(last), r"\{.*\}").all():
        key = "weight" if choices.weight is None else choices.weight
        found = compute.extract_regex(text, rf"'\Q{key}\E': (?:np\.\w+\()?(?P<weight>[^,)}}]*)")
        if found.null_count < len(found):
            return last, compute.struct_field(found, 0).fill_null(""), True
    column = table.find("weight") if choices.weight is None else table.chosen(choices.weight, "weight")
    if column in ends and choices.weight is not None:
        raise InputError(f"`weight` names {table.title(column)}, which holds an end of the edges.")
    return None if column is None or column in ends else (column, table.text(column), not ends)


def _numbers(table: Table, column: int, text: Cells, optional: bool) -> np.ndarray:
    """Reads the weights. Where they are `optional`, an edge without one weighs 1, as in networkx."""
    advice = "If that column is no weight, give `weight=''`."
    if not optional:
        table.refuse(
            ~is_filled(text), lambda _: f"has no weight in {table.title(column)}. Fill it in. {advice}"
        )
    filled = compute.if_else(is_filled(text), text, "1")
    try:
        weights = read_numbers(table.replacing({column: filled}), column, required=True)
    except InputError as error:
        raise InputError(f"{error} {advice}") from None
    assert weights is not None
    table.refuse(weights < 0, lambda row: f"has the weight {weights[row]:g}. {NO_NEGATIVE}")
    if not weights.any():
        raise InputError(f"{table.origin} has no edges: every weight in {table.title(column)} is 0. {advice}")
    return weights


def weighed(
    table: Table, pairs: np.ndarray, ends: tuple[int, ...], choices: Choices, words: Collection[str] = ()
) -> ListedEdges:
    """Gives `pairs` their weights and features.

    `table` has a row for each, `ends` are its columns of nodes, and `words` those that hold categories.
    """
    places = feature_places(table, ends, choices)
    listed = ListedEdges(
        pairs,
        ordered=not table.symmetric,
        features=read_edge_values(table, places, words),
        place=lambda row: f"{table.name} row {table.rows[row]}",
        saved_columns=choices.edge_columns or (),
    )
    used = {*ends, *places}
    if found := _weights(table, ends, choices):
        column, text, optional = found
        used.add(column)
        if is_filled(text).any():
            name = "weight" if choices.weight is None else str(choices.weight)
            listed = listed._replace(weights=_numbers(table, column, text, optional), weight_name=name)
    if unused := [at for at in range(len(table.names)) if at not in used and not table.is_index(at)]:
        ignored = Note("columns-ignored", f"Ignored the edges' {joined([table.title(at) for at in unused])}.")
        return listed._replace(notes=(ignored,))
    return listed
