"""A table in memory, whichever format it came from, that can say where each of its rows was."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa

from robustgraph.data.readers.cells import Cells, as_text, compute, first, is_filled, matches, name_key
from robustgraph.data.readers.wording import listed, quoted
from robustgraph.errors import InputError


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """Named columns of equal length.

    Attributes:
      origin: the file, as messages name it.
      columns: Arrow arrays. A node's vector of features is one column, a SciPy or NumPy matrix.
      rows: each row's number in the file or, for a graph that has no rows, its node's id.
      guessed_header: the number of the row that `names` came from, where it may be data after all.
      separator: what divided the cells of a text file.
    """

    origin: str
    names: tuple[str, ...]
    columns: tuple[Any, ...]
    rows: np.ndarray
    guessed_header: int | None = None
    separator: str | None = None
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.rows)

    def error(self, row: int, problem: str) -> InputError:
        """Returns the error for the row at index `row`. `problem` continues the sentence."""
        place = self.rows[row]
        where = f"node {quoted(place)}" if isinstance(place, str) else f"row {place}"
        return InputError(f"{self.origin} {where} {problem}")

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

    def require(self, *spellings: str) -> int:
        if (column := self.find(*spellings)) is None:
            raise InputError(
                f"{self.origin} has no column {spellings[0]!r}: its header is {listed(self.names)}."
            )
        return column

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
        if (row := first(~is_filled(text))) is not None:
            raise self.error(row, f"has no {what}. Fill it in or remove the row.")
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
        )
