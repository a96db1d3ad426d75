"""A table in memory, whichever format it came from, that can say where each of its rows was."""

import dataclasses
import functools
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from robustgraph.data.readers.cells import Cells, as_text, compute, is_filled, matches, name_key
from robustgraph.data.readers.wording import likewise, listed, quoted
from robustgraph.errors import InputError
from robustgraph.notes import Note

PANDAS_INDEX = "__index_level_0__"
_NAMELESS = re.compile(r"|Unnamed: \d+|__index_level_\d+__")


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """Named columns of equal length.

    Attributes:
      origin: the file, as errors name it.
      columns: Arrow arrays. A node's vector of features is one column: Arrow lists, or a SciPy or NumPy
        matrix.
      rows: each row's number in the file or, for a graph that has no rows, its node's id.
      guessed_header: the number of the row that `names` came from, where it may be data after all.
      separator: what divided the cells of a text file.
      headerless: whether the first row turned out to be data.
      symmetric: whether the file says that each row also stands for its reverse.
    """

    origin: str
    names: tuple[str, ...]
    columns: tuple[Any, ...]
    rows: np.ndarray
    guessed_header: int | None = None
    separator: str | None = None
    notes: tuple[Note, ...] = ()
    headerless: bool = False
    symmetric: bool = False

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def name(self) -> str:
        """The file without its folder. Notes use this, since they end up in reports that people pass on."""
        return Path(self.origin).name

    def title(self, column: int) -> str:
        name = self.names[column]
        return "the index" if name == PANDAS_INDEX else quoted(name) if name else f"column {column + 1}"

    def is_block(self, column: int) -> bool:
        """Whether a column is a matrix, with a vector in each row."""
        return not isinstance(self.columns[column], pa.Array)

    def is_plain(self, column: int) -> bool:
        """Whether each cell holds one value, and not a list."""
        return not self.is_block(column) and not pa.types.is_nested(self.columns[column].type)

    def is_index(self, column: int) -> bool:
        """Whether a column has no name in a header, or one that pandas gives to its index."""
        return not self.headerless and bool(_NAMELESS.fullmatch(self.names[column]))

    def noting(self, *notes: Note) -> Self:
        return dataclasses.replace(self, notes=(*self.notes, *notes))

    def replacing(self, changed: Mapping[int, Any]) -> Self:
        columns = (changed.get(at, cells) for at, cells in enumerate(self.columns))
        return dataclasses.replace(self, columns=tuple(columns))

    def without(self, dropped: Collection[int]) -> Self:
        kept = [at for at in range(len(self.names)) if at not in dropped]
        names, columns = (tuple(values[at] for at in kept) for values in (self.names, self.columns))
        return dataclasses.replace(self, names=names, columns=columns)

    def apart(self, kept: Collection[int]) -> Self:
        """Keeps these columns. The others still tell how the file writes its numbers."""
        part = self.without(set(range(len(self.names))) - set(kept))
        vars(part)["has_decimal_commas"] = bool(kept) and self.has_decimal_commas
        return part

    def only(self, rows: np.ndarray) -> Self:
        """Keeps the rows at these indices, of a table without matrices."""
        part = dataclasses.replace(
            self, columns=tuple(c.take(rows) for c in self.columns), rows=self.rows[rows]
        )
        # The whole file says how it writes numbers.
        vars(part)["has_decimal_commas"] = self.has_decimal_commas
        return part

    def error(self, row: int, problem: str) -> InputError:
        """Returns the error for the row at index `row`. `problem` continues the sentence."""
        place = self.rows[row]
        where = f"node {quoted(place)}" if isinstance(place, str) else f"row {place}"
        return InputError(f"{self.origin} {where} {problem}")

    def refuse(self, bad: np.ndarray, problem: Callable[[int], str]) -> None:
        """Raises if any row is `bad`. The error has the `problem` of the first, and names the others."""
        if len(rows := np.flatnonzero(bad)):
            others = likewise("node" if self.rows.dtype == object else "row", self.rows[rows[1:]].tolist())
            raise self.error(rows[0], problem(int(rows[0])) + others)

    @functools.cached_property
    def keys(self) -> list[str]:
        return [name_key(name) for name in self.names]

    def find(self, *spellings: str) -> int | None:
        """Returns the column under the first of `spellings` that is in the header."""
        for spelling in spellings:
            key = name_key(spelling)
            if self.keys.count(key) > 1:
                raise InputError(f"{self.origin} has more than one column {spelling!r}. Rename the others.")
            if key in self.keys:
                return self.keys.index(key)
        return None

    def chosen(self, name: str | int, argument: str) -> int:
        """Returns the column that the user named in `argument`, or numbered from 1."""
        if self.names.count(name := str(name)) == 1:
            return self.names.index(name)
        if (column := self.find(name)) is not None:
            return column
        if name.isdecimal() and 0 < int(name) <= len(self.names):
            return int(name) - 1
        header = (
            "it has no header" if self.headerless else f"its columns are {listed(self.names, 10) or 'none'}"
        )
        raise InputError(f"{self.origin} has no column {quoted(name)}, which `{argument}` names: {header}.")

    def text(self, column: int) -> Cells:
        """Returns a column as text. A text file's cells lose the spaces around them."""
        cells = self.columns[column]
        try:
            text = as_text(cells)
        except (pa.ArrowException, AttributeError) as error:
            raise InputError(
                f"{self.origin} column {quoted(self.names[column])} must hold one name or number a row."
            ) from error
        return text if self.separator is None else compute.utf8_trim_whitespace(text)

    def filled_text(self, column: int, what: str) -> Cells:
        text = self.text(column)
        self.refuse(~is_filled(text), lambda _: f"has no {what}. Fill it in or remove the row.")
        return text

    @functools.cached_property
    def has_decimal_commas(self) -> bool:
        """Whether some cell is a number such as 0,5, so that 1.234 elsewhere may be in the thousands."""
        decimals = r"\d+" if self.separator == ";" else r"(?:\d\d?|\d{4,})"
        columns = (cells for cells in self.columns if isinstance(cells, pa.LargeStringArray))
        return any(matches(cells, rf"\s*[+-]?[\d.]+,{decimals}\s*").any() for cells in columns)

    def with_header_as_data(self, names: Sequence[str]) -> Self:
        """Returns the table with its guessed header put back as the first row, under other `names`."""
        columns = (
            pa.concat_arrays([pa.array([cell], cells.type), cells])
            for cell, cells in zip(self.names, self.columns, strict=True)
        )
        return dataclasses.replace(
            self,
            names=(*names, *[""] * len(self.names))[: len(self.names)],
            columns=tuple(columns),
            rows=np.insert(self.rows, 0, self.guessed_header or 1),
            guessed_header=None,
            headerless=True,
        )
