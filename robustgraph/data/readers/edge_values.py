"""Reads the columns of a table of edges that are their features, as a node table's are read."""

import functools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from robustgraph.data.encoding import Column, is_text
from robustgraph.data.readers.choices import Choices, Listed
from robustgraph.data.readers.features import _values as read_column
from robustgraph.data.readers.features import _words as read_words
from robustgraph.data.readers.numbers import read_numbers
from robustgraph.data.readers.problems import gather
from robustgraph.data.readers.table import Table
from robustgraph.data.readers.wording import listed
from robustgraph.errors import InputError

_MOST_CATEGORIES = 1000


def feature_places(table: Table, ends: Sequence[int], choices: Choices) -> dict[int, Column | None]:
    """Returns the columns to read in the table's order, each with its encoding if a saved model has one."""
    if choices.edge_columns:
        saved = {column.name: column for column in choices.edge_columns}
        if missing := [name for name in saved if table.find(name) is None]:
            raise InputError(
                f"The model reads the edges' {listed(missing)}, which {table.origin} lacks. Give edges with "
                "those columns."
            )
        return dict(sorted((table.chosen(name, "edge_features"), saved[name]) for name in saved))
    names = Listed.of(choices.edge_features).names
    places = gather(*(functools.partial(table.chosen, name, "edge_features") for name in names))
    if taken := set(places) & set(ends):
        raise InputError(f"`edge_features` names {table.title(min(taken))}, which holds an end of the edges.")
    return dict.fromkeys(sorted(places))


def read_edge_values(
    table: Table, places: dict[int, Column | None], words: Collection[str] = ()
) -> dict[str, np.ndarray]:
    """`words` names the columns that hold categories even if those are written as numbers."""

    def read(at: int, saved: Column | None) -> tuple[str, Any]:
        if not table.is_plain(at):
            raise InputError(f"{table.origin} must have one number or word a row in {table.title(at)}.")
        if saved is not None and saved.categories is None:
            return saved.name, read_numbers(table, at, required=True, gaps=True)
        if saved is not None:
            return saved.name, read_words(table, at)
        values = (read_words if table.names[at] in words else read_column)(table, at)
        if is_text(values):
            _check_categories(table, at, values)
        return table.names[at] or f"column {at + 1}", values

    return dict(gather(*(functools.partial(read, *place) for place in places.items())))


def _check_categories(table: Table, at: int, values: np.ndarray) -> None:
    count, remedy = len(set(values) - {""}), "Take it out of `edge_features`."
    if not count:
        raise InputError(f"{table.origin} has no value in {table.title(at)}. {remedy}")
    if count > min(max(len(values) / 2, 20), _MOST_CATEGORIES):
        raise InputError(
            f"{table.origin} has {count:,} different texts in {table.title(at)}, which are names or dates "
            f"rather than categories. {remedy}"
        )
