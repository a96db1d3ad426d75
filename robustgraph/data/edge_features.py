"""The features of a data set's edges, on the host. They belong to pairs of nodes, and so follow them."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import scipy.sparse

from robustgraph.data import encoding
from robustgraph.data.digests import composed
from robustgraph.data.encoding import Column, RawFeatures
from robustgraph.errors import InputError, counted
from robustgraph.graphs import pairs as pair_sets
from robustgraph.graphs.edge_kinds import EdgeKinds
from robustgraph.notes import Note

InsertedEdge = str | Mapping[str, Any] | None
"""What an attacker's edge carries: None for the commonest kind, "any" to let the attack choose among the
kinds that exist, or values by column, as a mapping or as text such as "bond=double,length=1.3"."""

ANY = "any"
_TRUTHS = {"true": 1, "false": 0}


@dataclasses.dataclass(frozen=True, eq=False)
class EdgeFeatures:
    """Edges with equal features are of one *kind*. Build it with `create`.

    Attributes:
      pairs: the edges, in the order of `Dataset.pairs`.
      of_edge: each edge's kind. Kind 0 is what an inserted edge carries, and the commonest come next.
      raw: the features in the user's units, by column, with one number or text for each kind.
      columns: how they are encoded.
      rows: what models read, as a (kinds, width) array.
      insertable: an attack may give an inserted edge any of the first so many kinds.
      given: whether the user said what kind 0 is.
    """

    pairs: np.ndarray
    directed: bool
    of_edge: np.ndarray
    raw: RawFeatures
    columns: tuple[Column, ...]
    rows: np.ndarray
    insertable: int = 1
    given: bool = False

    @classmethod
    def create(
        cls,
        pairs: Any,
        values: Mapping[str, Any],
        directed: bool = False,
        place: Callable[[int], str] = "edge {}".format,
    ) -> Self:
        """Takes a column of numbers or of text for each name, with one row for each of `pairs`.

        A matrix counts as several columns. An edge that is listed twice must have the same features both
        times. `place` is what errors call a row.
        """
        pairs = np.asarray(pairs).reshape(-1, 2)
        raw, rows = _plain_columns(values, len(pairs)), np.flatnonzero(pairs[:, 0] != pairs[:, 1])
        if not len(rows):
            raise InputError("there is no edge to have `edge_features`.")
        kinds = _numbered([column[rows] for column in raw.values()])
        codes, firsts, edges = np.unique(
            pair_sets.encode(pairs[rows], directed), return_index=True, return_inverse=True
        )
        if len(differing := np.flatnonzero(kinds != kinds[firsts][edges])):
            one, other = int(rows[firsts[edges[differing[0]]]]), int(rows[differing[0]])
            name = next(name for name, column in raw.items() if _numbered([column[[one, other]]]).any())
            remedy = ", or give `directed=True`" * bool(pairs[one, 0] != pairs[other, 0])
            raise InputError(
                f"{place(one)} and {place(other)} are one edge, but differ in {name!r}. Keep one row for "
                f"each edge{remedy}."
            )
        examples = rows[np.unique(kinds, return_index=True)[1]]
        raw = {name: column[examples] for name, column in raw.items()}
        found = cls(pair_sets.decode(codes), directed, kinds[firsts], raw, (), np.zeros(0)).encoded_from()
        # Measurements hardly repeat. Among kinds that are as common, the most ordinary comes first.
        distances = np.abs(found.rows - np.median(found.rows, axis=0)).sum(axis=1)
        return found._ordered(np.lexsort((distances, -np.bincount(found.of_edge))))

    @property
    def num_kinds(self) -> int:
        return len(self.rows)

    @property
    def width(self) -> int:
        return self.rows.shape[1]

    def kinds_of(self, pairs: Any) -> np.ndarray:
        """Looks pairs up. One that is no edge gets kind 0."""
        return np.append(self.of_edge, 0)[pair_sets.positions(self.pairs, pairs, self.directed)]

    def on(self, pairs: np.ndarray, directed: bool) -> Self:
        """Returns the features of other canonical `pairs` among the same nodes."""
        if directed == self.directed and np.array_equal(pairs, self.pairs):
            return self
        if self.directed and not directed:
            merged = self.replace(directed=False)
            if (merged.kinds_of(self.pairs) != self.of_edge).any():
                raise InputError(
                    "Some arcs differ from their reverse in `edge_features`, so the two cannot be one "
                    "undirected edge."
                )
            return merged.replace(pairs=pairs, of_edge=merged.kinds_of(pairs))
        return self.replace(pairs=pairs, directed=directed, of_edge=self.kinds_of(pairs))

    def with_edges(self, pairs: np.ndarray, kinds: np.ndarray) -> Self:
        """Gives these pairs these kinds, whether or not they were edges."""
        if len(kinds) and not 0 <= kinds.min() <= kinds.max() < self.num_kinds:
            raise InputError(f"The graph has {counted(self.num_kinds, 'kind')} of edge, numbered from 0.")
        return self.replace(pairs=np.concatenate([pairs, self.pairs]), of_edge=np.append(kinds, self.of_edge))

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def on_device(self) -> EdgeKinds:
        """Returns them as `Graph.create` takes them."""
        arrays: Any = self.of_edge, self.rows
        return EdgeKinds(arrays[0], arrays[1], self.insertable)

    def encoded_from(self, edges: Any = slice(None)) -> Self:
        """Fits the scaling and the categories on some of the edges, as those of nodes are fitted."""
        kinds = self.of_edge[edges] if len(self.of_edge[edges]) else np.zeros(1, int)
        columns = [encoding.fit_column(name, values[kinds]) for name, values in self.raw.items()]
        return self.encoded_as(columns)[0]

    def encoded_as(self, columns: Sequence[Column]) -> tuple[Self, list[Note]]:
        """Keeps the features that `columns` name, encoded as they say. Notes what those do not cover."""
        raw = {column.name: self.raw[column.name] for column in columns}
        rows, notes = encoding.encode(raw, np.zeros(0), columns, "the edges", "edge kind")
        rows = rows.toarray() if scipy.sparse.issparse(rows) else rows
        return self.replace(raw=raw, columns=tuple(columns), rows=rows.astype(np.float32)), notes

    def matching(self, values: Mapping[str, Any]) -> np.ndarray:
        """Marks the kinds that have these values."""
        found = np.ones(self.num_kinds, bool)
        for name, value in values.items():
            column = self.raw[name]
            if encoding.is_text(column):
                found &= np.array([composed(cell) == composed(value) for cell in column])
            else:
                found &= np.isclose(column.astype(np.float32), np.float32(value), 0, 0, equal_nan=True)
        return found

    def inserting(self, inserted: InsertedEdge, known: Sequence[Column] = ()) -> Self:
        """Settles what an attacker's edge carries. Columns that are not named take their commonest values.

        A category must be that of some edge, or else one of those `known` to a saved model.
        """
        if inserted is None:
            return self
        if isinstance(inserted, str) and inserted.strip().lower() == ANY:
            return self.replace(insertable=self.num_kinds)
        values, found = self._values(inserted, known), self
        if not (matches := self.matching(values)).any():
            raw = {name: np.append(cells, values.get(name, cells[0])) for name, cells in self.raw.items()}
            found, matches = self.replace(raw=raw).encoded_as(self.columns)[0], np.append(matches, True)
        order = np.argsort(np.arange(len(matches)) != matches.argmax(), kind="stable")
        return found._ordered(order).replace(insertable=1, given=True)

    def describe_inserted(self) -> str:
        """Says what an attacker's edge carries, without a category's text, since reports are passed on."""
        if self.insertable > 1:
            return f"any of the {self.insertable:,} kinds"
        return "the kind that was given" if self.given else "the commonest kind"

    def describe(self, kind: int) -> str:
        """Returns a kind's values as `inserted_edge` takes them."""
        cells = {name: column[kind] for name, column in self.raw.items()}
        return ",".join(
            f"{name}={cell if isinstance(cell, str) else f'{cell:g}'}" for name, cell in cells.items()
        )

    def _ordered(self, order: np.ndarray) -> Self:
        raw, of_edge = encoding.rows_of(self.raw, order), np.argsort(order).astype(np.int32)[self.of_edge]
        return self.replace(raw=raw, rows=self.rows[order], of_edge=of_edge)

    def _values(self, inserted: str | Mapping[str, Any], known: Sequence[Column]) -> dict[str, Any]:
        example = f"Write values by column, as in {self.describe(0)!r}, or {ANY!r}."
        if isinstance(inserted, str):
            parts = [[side.strip() for side in part.split("=", 1)] for part in inserted.split(",")]
            if any(len(part) != 2 for part in parts):
                raise InputError(f"`inserted_edge` cannot be {inserted!r}. {example}")
            inserted = {part[0]: part[1] for part in parts}
        values, spelt = {}, {name.casefold(): name for name in self.raw}
        for given, value in inserted.items():
            if (name := given if given in self.raw else spelt.get(given.casefold())) is None:
                raise InputError(f"`inserted_edge` names {given!r}, which is no edge feature. {example}")
            is_known = any(c.name == name and encoding.has_category(c, str(value)) for c in known)
            values[name] = str(value) if is_known else self._value(name, value)
        return values

    def _value(self, name: str, value: Any) -> Any:
        if encoding.is_text(column := self.raw[name]):
            if self.matching({name: str(value)}).any():
                return str(value)
            known = ", ".join(map(repr, list(dict.fromkeys(column))[:10]))
            raise InputError(f"`inserted_edge` gives {name!r} the value {value!r}, but edges have {known}.")
        try:
            number = float(_TRUTHS[text] if (text := str(value).lower()) in _TRUTHS else value)
        except (TypeError, ValueError):
            number = np.nan
        if not abs(number) <= float(np.finfo(np.float32).max):
            raise InputError(f"`inserted_edge` must give {name!r} a finite number; got {value!r}.")
        return number


def _plain_columns(values: Mapping[str, Any], count: int) -> dict[str, np.ndarray]:
    """Returns columns of one axis, which hold `str` objects or floats."""
    raw = {}
    for name, given in values.items():
        array = np.asarray(given.toarray() if scipy.sparse.issparse(given) else given)
        if array.ndim not in (1, 2) or len(array) != count:
            raise InputError(
                f"the {count:,} edges need one row each in {name!r}; got the shape {array.shape}."
            )
        array = array.astype(object if array.dtype.kind in "OU" else np.float64, copy=False)
        if array.ndim == 1:
            raw[name] = array
        else:
            raw |= {f"{name} {number}": column for number, column in enumerate(array.T, 1)}
    if not raw:
        raise InputError("`edge_features` must hold at least one column.")
    return raw


def _numbered(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Numbers the distinct rows, in the order of their values."""
    numbers = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        if encoding.is_text(column):
            texts = {cell: composed(cell) for cell in set(column)}
            ranks = {text: rank for rank, text in enumerate(sorted(set(texts.values())))}
            column = np.fromiter(map({cell: ranks[texts[cell]] for cell in texts}.get, column), int)
        distinct, codes = np.unique(column, return_inverse=True)
        numbers = np.unique(numbers * len(distinct) + codes, return_inverse=True)[1]
    return numbers
