"""What a user may say about a graph's tables, where a reader would otherwise have to guess."""

import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple

from robustgraph.data.edge_features import InsertedEdge
from robustgraph.data.encoding import Column
from robustgraph.data.listed_edges import ListedEdges, settled
from robustgraph.notes import Note

Names = str | int | Iterable[str | int] | None
"""One name or several. See `Listed` for what an empty one means."""


class Listed(NamedTuple):
    """Names that the user listed. An empty list, or an empty entry in it, vouches for all other names."""

    names: tuple[str, ...]
    vouches: bool

    @classmethod
    def of(cls, given: Names) -> "Listed":
        if given is None:
            return cls((), False)
        entries = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        names = [str(entry).strip() for entry in entries]
        return cls(tuple(filter(None, names)), not names or "" in names)

    def advice(self, argument: str, found: Iterable[str]) -> tuple[str, str]:
        """Returns the argument that also lists `found`, and the one that vouches for them instead."""
        vouching = [*self.names, ""] if self.names else []
        return f"`{argument}={[*self.names, *found]!r}`", f"`{argument}={vouching!r}`"


@dataclasses.dataclass(frozen=True, kw_only=True)
class GraphChoices:
    """The keywords of `read_dataset` that also apply to a graph with no columns, such as a matrix."""

    split_seed: int = 0
    unknown_label: Names = None
    keep_label_case: bool = False
    directed: bool | None = None
    weight: str | int | None = None
    inserted_weight: float | None = None
    edge_features: Names = None
    inserted_edge: InsertedEdge = None

    def settle(self, origin: str, listed: ListedEdges) -> tuple[dict[str, Any], list[Note]]:
        return settled(origin, listed, self.directed, self.weight, self.inserted_weight, self.inserted_edge)

    @property
    def unknown(self) -> Listed:
        return Listed.of(self.unknown_label)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Choices(GraphChoices):
    """Adds the keywords that name columns."""

    source_column: str | int | None = None
    target_column: str | int | None = None
    id_column: str | None = None
    label_column: str | None = None
    ignore_columns: Names = None
    graph_column: str | None = None
    edge_columns: tuple[Column, ...] | None = None

    @property
    def ends(self) -> list[str]:
        return [str(name) for name in (self.source_column, self.target_column) if name is not None]

    @property
    def ignored(self) -> Listed:
        return Listed.of(self.ignore_columns)
