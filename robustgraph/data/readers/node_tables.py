"""Reads a table of nodes: which column is what, then the ids, the classes, the split and the features."""

import contextlib
import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from robustgraph.data.dataset import Column
from robustgraph.data.readers.cells import Cells, compute, is_filled, name_key, positions, to_numpy
from robustgraph.data.readers.choices import Choices
from robustgraph.data.readers.features import Features, encode_features, fit_features
from robustgraph.data.readers.grid import Headers
from robustgraph.data.readers.labels import Labelling, label_column, read_classes, read_labels
from robustgraph.data.readers.leaks import check_leaks
from robustgraph.data.readers.node_ids import GRAPH_NAMES
from robustgraph.data.readers.numbers import read_numbers
from robustgraph.data.readers.problems import gather
from robustgraph.data.readers.split_columns import split_columns
from robustgraph.data.readers.table import PANDAS_INDEX, Table
from robustgraph.data.readers.wording import joined, listed, quoted
from robustgraph.errors import InputError
from robustgraph.notes import Note

ID_NAMES = ("id", "node_id", "node")


class Nodes(NamedTuple):
    ids: Cells
    labelling: Labelling
    features: Features
    notes: tuple[Note, ...]


def node_headers(choices: Choices) -> Headers:
    ids = [name_key(name) for name in (ID_NAMES if choices.id_column is None else [choices.id_column])]
    label = name_key(choices.label_column or "label")
    return (
        *(frozenset({name, label}) for name in ids),
        *(frozenset({name}) for name in ids),
        frozenset({label}),
    )


@dataclasses.dataclass(frozen=True)
class NodeTable:
    """A table of nodes without the columns that the user ignores.

    Attributes:
      saved: the columns of a saved model, by which the features are then encoded.
      training: whether there must be classes to learn from.
      ignored: the columns that the user ignores.
    """

    table: Table
    choices: Choices
    saved: tuple[Column, ...] | None
    training: bool
    ignored: Table

    @classmethod
    def of(
        cls, table: Table, choices: Choices, saved: tuple[Column, ...] | None, training: bool
    ) -> "NodeTable":
        # A table for a saved model may well lack a column that was left out of training.
        names = [name for name in choices.ignored.names if saved is None or table.find(name) is not None]
        ignored = gather(*(functools.partial(table.chosen, name, "ignore_columns") for name in names))
        left_out = table.apart(ignored)
        if ignored:
            note = Note("columns-ignored", f"Ignored, as asked: {joined([*map(table.title, ignored)])}.")
            table = table.without(ignored).noting(note)
        return cls(table, choices, saved, training, left_out)

    @functools.cached_property
    def id_column(self) -> int:
        table = self.table
        if self.choices.id_column is not None:
            return table.chosen(self.choices.id_column, "id_column")
        if (column := table.find(*ID_NAMES)) is not None:
            return column
        # pandas writes a nameless index of ids first in a CSV file, and last in a Parquet file.
        if table.names[:1] == ("",):
            return 0
        if table.names[-1:] == (PANDAS_INDEX,):
            return len(table.names) - 1
        raise InputError(
            f"{table.origin} has no column 'id': its header is {listed(table.names, 10)}. Name the column of "
            "ids with `id_column`."
        )

    @functools.cached_property
    def ids(self) -> Cells:
        """The ids, which only `check_ids` proves to be present and distinct."""
        if not len(ids := self.table.text(self.id_column)):
            raise InputError(f"{self.table.origin} lists no nodes.")
        return ids

    def check_ids(self) -> None:
        table, ids = self.table, self.ids
        earliest = positions(ids, ids)

        def repeated(row: int) -> str:
            earlier = "another node" if table.rows.dtype == object else f"row {table.rows[earliest[row]]}"
            many = " If these are the nodes of many graphs, give `graphs` too."
            many *= any(name_key(name) in table.keys for name in GRAPH_NAMES)
            return f"repeats the id {quoted(ids[row].as_py())} of {earlier}. Ids must differ.{many}"

        gather(
            lambda: table.filled_text(self.id_column, "id"),
            lambda: table.refuse((earliest != np.arange(len(ids))) & is_filled(ids), repeated),
        )

    def check_against(self, pairs: np.ndarray) -> None:
        """Makes the checks that need the edges, whose `pairs` were looked up in `ids`."""
        table, ids = self.table, self.ids
        linked = np.zeros(len(ids), bool)
        linked[pairs] = True
        last = ids[-1].as_py()
        if not linked[-1] and name_key(last).rstrip(":") in ("total", "totals", "grandtotal"):
            raise table.error(
                len(ids) - 1, f"looks like a row of sums, {quoted(last)}, not a node. Remove it."
            )
        # A nameless index may be mere row numbers, beside a column of the true ids.
        if self.choices.id_column is not None or not table.is_index(self.id_column) or not linked.any():
            return
        for at in filter(table.is_plain, self.candidates()):
            text = table.text(at)
            names_all = (positions(ids.filter(linked), text) >= 0).all()
            if names_all and len(compute.unique(text)) == len(text) and not text.equals(ids):
                raise InputError(
                    f"{table.origin} has no column 'id', and the edges could refer to its index or to "
                    f"{table.title(at)}. Name the column of ids with `id_column`."
                )

    @property
    def label_at(self) -> int | None:
        return label_column(self.table, self.choices)

    def candidates(self) -> list[int]:
        """Returns the columns that may be features."""
        table = self.table
        # Whatever a saved model read as a feature stays one.
        wanted = {column.name for column in self.saved or ()}
        splits = [at for at in split_columns(table) if table.names[at] not in wanted]
        reserved = {self.id_column, self.label_at, *splits}
        return [at for at, name in enumerate(table.names) if at not in reserved and name != PANDAS_INDEX]

    def features(self, candidates: list[int], classes: np.ndarray | None = None) -> Features:
        """No feature may give away the `classes`, which are by default those of the table itself."""
        found = gather(*(functools.partial(_vectors, self.table, at) for at in candidates))
        table = self.table.replacing(dict(zip(candidates, found, strict=True)))
        if self.saved is not None:
            return encode_features(table, candidates, self.ids, self.saved)

        def known() -> np.ndarray:
            return read_classes(table, self.choices)[0] if classes is None else classes

        return gather(
            lambda: fit_features(table, candidates, self.ids),
            lambda: check_leaks(table, candidates, known(), self.choices),
        )[0]

    def set_aside(self, features: Features) -> dict[str, np.ndarray]:
        """Returns the numeric columns that are ignored, or that a saved model was trained without."""
        used, found = {column.name for column in features.columns}, {}
        unused = [(self.table, at) for at in self.candidates() if self.saved is not None]
        for table, at in [*unused, *((self.ignored, at) for at in range(len(self.ignored.names)))]:
            if table.is_plain(at) and table.names[at] not in used:
                with contextlib.suppress(InputError):  # nothing is asked of a column that is not used
                    found[table.names[at]] = read_numbers(table, at, required=False, gaps=True)
        return {name: values for name, values in found.items() if values is not None}

    def read(self) -> Nodes:
        table, ids = self.table, self.ids
        if (label := self.label_at) == self.id_column:
            raise InputError("`id_column` and `label_column` must be two different columns.")
        _, labelling, features = gather(
            self.check_ids,
            lambda: read_labels(table, ids, self.choices, self.training),
            lambda: self.features(self.candidates()),
        )
        roles = {
            "ids": [table.title(self.id_column)],
            "classes": [] if label is None else [table.title(label)],
            "split": [] if labelling.split_drawn else [table.title(at) for at in split_columns(table)],
            "features": [quoted(column.name) for column in features.columns if features.has_features],
        }
        taken = "; ".join(f"{role} from {joined(titles, 10)}" for role, titles in roles.items() if titles)
        notes = (*table.notes, Note("columns-taken", f"Nodes of {table.name}: {taken}."))
        return Nodes(ids, labelling, features, notes)


def _vectors(table: Table, column: int) -> Any:
    """Returns a column of numeric lists as a matrix, and any other as it is."""
    cells = table.columns[column]
    item = getattr(getattr(cells, "type", None), "value_type", pa.null())
    if not (pa.types.is_floating(item) or pa.types.is_integer(item)):
        return cells
    lengths = to_numpy(compute.list_value_length(cells).fill_null(0))
    width = lengths[(lengths > 0).argmax()]
    table.refuse(
        lengths != width, lambda _: f"needs {width} numbers in {table.title(column)}, as others have."
    )
    return to_numpy(cells.flatten()).reshape(len(cells), width)
