"""Every scored node, its neighbourhood and the edits that turn it, as the data of `nodes.html`."""

import dataclasses
import functools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from robustgraph.report import tables
from robustgraph.report.scores import Row

if TYPE_CHECKING:
    from robustgraph.data.dataset import Dataset
    from robustgraph.threats.perturbation import Perturbation

Columns = Mapping[str, Sequence[Any]]
Edit = tuple[str, str, str]
"""The ids of an edge's ends, and "add" or "remove"."""

NEVER = -1
_COST = "edits to turn it"
_PAGE_BYTES, _LIST_BYTES = 4_400_000, 3_600_000
"""What the list and the drawings may take together, and the list alone. The rest of the page is small."""
_NEIGHBOURS, _GRAPH_EDGES, _EDITS = 12, 80, 12


class Fate(NamedTuple):
    """When one method loses each scored node under one threat."""

    rows: list[Row]
    """The audit's rows for them, by rising budget."""
    flips: list["Perturbation"]
    """The first seed's, for each row."""
    lost: np.ndarray
    """For each scored node, the first row in which at least half of the seeds get it wrong, or `NEVER`."""


class Listing(NamedTuple):
    data: str
    """JSON that is safe inside a script element."""
    total: int
    listed: int
    drawn: int
    where: str
    """Says which files hold all of it."""


def _dumped(value: Any) -> str:
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def _fitting(values: Iterable[Any], room: int) -> list[str]:
    """Returns as many of the first values as fit, each as JSON."""
    kept = []
    for text in map(_dumped, values):
        if (room := room - len(text) - 1) < 0:
            break
        kept.append(text)
    return kept


class _Index:
    """Finds the rows of an array of pairs by any of the keys that each row has."""

    def __init__(self, keys: np.ndarray) -> None:
        order = np.argsort(keys.ravel(), kind="stable")
        self.keys, self.rows = keys.ravel()[order], order // keys.shape[1]

    def __getitem__(self, key: int) -> np.ndarray:
        return self.rows[self.keys.searchsorted(key) : self.keys.searchsorted(key, "right")]


@dataclasses.dataclass(frozen=True, eq=False)
class Singles:
    """What an audit knows of each scored node, or in a collection of each scored graph.

    Attributes:
      nodes: the scored ones' indices.
      exposure: the columns of `exposure.csv`, and `exposure_flips` those of `exposure_flips.csv`, if any.
    """

    dataset: "Dataset"
    nodes: np.ndarray
    degrees: np.ndarray
    fates: Sequence[Fate]
    exposure: Columns
    exposure_flips: Columns

    def columns(self) -> dict[str, list[Any]]:
        """Returns the columns of `lost_at.csv`: a row for each method, threat and node that is ever wrong."""
        ids, found = self._item_ids, []
        for fate in self.fates:
            for place in np.flatnonzero(fate.lost != NEVER):
                row, node = fate.rows[fate.lost[place]], self.nodes[place]
                label = self.dataset.class_names[self.dataset.classes[node]]
                found.append(
                    (row["method"], row["threat"], ids[node], label, self.degrees[place], row["budget"])
                )
        names = ("method", "threat", "node", "label", "degree", "lost_at_budget")
        return {name: [one[index] for one in found] for index, name in enumerate(names)}

    def listing(self, first: Sequence[str] = ()) -> Listing:
        """Lists the most exposed first, and stops where the page would grow too large.

        Args:
          first: the methods to show first. The order of the nodes goes by the first of all.
        """
        methods = [fate.rows[0]["method"] for fate in self.fates] + list(self.exposure.get("method", ()))
        edgeless = {fate.rows[0]["method"] for fate in self.fates if not tables.is_reached(fate.rows[0])}
        methods = sorted(dict.fromkeys(methods), key=lambda name: (name not in first, name in edgeless))
        columns = [column for method in methods for column in self._columns(method)]
        order = self._order(methods[0], columns)
        ids, classes = self._item_ids, self.dataset.classes
        rows = _fitting(
            (
                [ids[self.nodes[at]], int(classes[self.nodes[at]]), int(self.degrees[at])]
                + [values[at] for _, values in columns]
                for at in order
            ),
            _LIST_BYTES,
        )
        room = _PAGE_BYTES - sum(map(len, rows)) - len(rows)
        drawings = _fitting((self._drawing(at, methods) for at in order[: len(rows)]), room)
        where = (
            "All are in exposure.csv, and their edits in exposure_flips.csv."
            if self.exposure
            else "All that were lost are in lost_at.csv, and the edits are in the folder flips."
        )
        about = {
            "total": len(self.nodes),
            "where": where,
            "item": self.dataset.task[:-1],
            "directed": self.dataset.directed,
            "classes": self.dataset.class_names,
            "methods": methods,
            "columns": [column for column, _ in columns],
        }
        data = f'{{"about":{_dumped(about)},"rows":[{",".join(rows)}],"drawings":[{",".join(drawings)}]}}'
        return Listing(data, len(self.nodes), len(rows), len(drawings), where)

    def _columns(self, method: str) -> Iterator[tuple[dict[str, Any], list[int]]]:
        """Yields a method's columns. A value is a count or an index into `names`, and -1 is `missing`."""
        about = {"method": method}
        if own := self._exposure_rows.get(method):
            places = [own.get(self._item_ids[node]) for node in self.nodes]

            def values(name: str) -> list[Any]:
                return [None if at is None else self.exposure[name][at] for at in places]

            def counts(name: str) -> list[int]:
                return [-1 if value in (None, "") else int(value) for value in values(name)]

            predicted = ["(none)" if name in (None, "") else str(name) for name in values("prediction")]
            codes = {name: code for code, name in enumerate(sorted(set(predicted)))}
            yield about | {"title": "prediction", "names": list(codes)}, [codes[name] for name in predicted]
            yield about | {"title": _COST, "missing": "none found"}, counts("flips_to_turn")
            if max(radii := counts("certified_radius")) >= 0:
                yield about | {"title": "certified radius", "missing": "none"}, radii
        for fate in self._fates_of(method):
            names = [tables.level(row) if row["budget"] else "wrong already" for row in fate.rows]
            kinds = tables.edits(fate.rows[0])
            title = f"lost at, by {fate.rows[0]['mode']}" + f" ({', '.join(kinds)})" * (kinds != ["edges"])
            yield about | {"title": title, "names": names, "missing": "not lost"}, fate.lost.tolist()

    def _fates_of(self, method: str) -> list[Fate]:
        return [fate for fate in self.fates if fate.rows[0]["method"] == method]

    def _order(self, method: str, columns: list[tuple[dict[str, Any], list[int]]]) -> np.ndarray:
        """Puts the nodes that are cheapest to turn first, and those that were never right last.

        The classes take turns, so that a rare one is neither buried nor cut.
        """
        lost, wrong = np.full(len(self.nodes), np.inf), np.zeros(len(self.nodes), bool)
        for fate in self._fates_of(method):
            budgets = np.array([*(row["budget"] for row in fate.rows), np.inf])[fate.lost]
            lost, wrong = np.minimum(lost, budgets), wrong | (budgets == 0)
        edits = (values for about, values in columns if (about["method"], about["title"]) == (method, _COST))
        cost = np.array(next(edits, np.zeros(len(self.nodes))), float)
        order = np.lexsort((self.degrees, lost, np.where(cost > 0, cost, np.inf), wrong))
        turns = taking_turns(self.dataset.classes[self.nodes[order]])
        exposed = (((cost > 0) | np.isfinite(lost)) & ~wrong)[order]
        return order[np.lexsort((turns, wrong[order], ~exposed))]

    def _drawing(self, place: int, methods: Sequence[str]) -> list[Any]:
        """Returns the nodes to draw with their classes, the edges among them, and each method's edits.

        Edges and edits hold indices into those nodes, of which a scored node is itself the first.
        """
        item, ids = self.nodes[place], self._node_ids
        whole = self.dataset.task == "graphs"
        seen: dict[str, int] = {} if whole else {ids[item]: 0}

        def at(name: str) -> int:
            return seen.setdefault(name, len(seen))

        edits = []
        for method in methods:
            cause, found, features = self._edits(place, method)
            shown = [
                [at(source), at(target), int(change == "add")] for source, target, change in found[:_EDITS]
            ]
            edits.append([cause, len(found), shown, features] if cause else 0)
        pairs = self.dataset.pairs[self._edges[item][: _GRAPH_EDGES if whole else _NEIGHBOURS]]
        edges = [at(ids[node]) for node in pairs.ravel()]
        classes = [-1 if whole else self._class_of.get(name, -1) for name in seen]
        return [list(seen), classes, edges, edits]

    def _edits(self, place: int, method: str) -> tuple[str, list[Edit], int]:
        """Returns the edits that turn a node alone, or else those at it in the attack that it is lost to.

        Before them stands their cause, and after them the number of its features that were changed.
        """
        item = self.nodes[place]
        if alone := self._turning.get((method, self._item_ids[item])):
            return "alone", alone, 0
        lost = [(fate, fate.lost[place]) for fate in self._fates_of(method) if fate.lost[place] != NEVER]
        if not (lost := [(fate, at) for fate, at in lost if fate.rows[at]["budget"]]):
            return "", [], 0
        fate, at = min(lost, key=lambda one: one[0].rows[one[1]]["budget"])
        flips, row, ids = fate.flips[at], fate.rows[at], self._node_ids
        if id(flips) not in self._flip_indices:
            own = flips.attacked_nodes
            self._flip_indices[id(flips)] = self._index(flips.pairs) if own is None else _Index(own[:, None])
        found = self._flip_indices[id(flips)][item]
        edits = [
            (ids[source], ids[target], "add" if added else "remove")
            for (source, target), added in zip(flips.pairs[found], flips.added[found], strict=True)
        ]
        if flips.injected is not None:
            pairs = flips.injected.pairs
            for pair in pairs[(pairs == item).any(axis=1)].tolist():
                source, target = (
                    ids[end] if end < len(ids) else f"new node {end - len(ids) + 1}" for end in pair
                )
                edits.append((source, target, "add"))
        features = 0 if flips.feature_edits is None else int((flips.feature_edits.nodes == item).sum())
        return f"{row['mode']}, {tables.level(row)}", edits, features

    def _index(self, pairs: np.ndarray) -> _Index:
        graph_of = self.dataset.graph_index
        return _Index(pairs if graph_of is None else graph_of[pairs[:, :1]])

    @functools.cached_property
    def _flip_indices(self) -> dict[int, _Index]:
        return {}

    @functools.cached_property
    def _edges(self) -> _Index:
        return self._index(self.dataset.pairs)

    @functools.cached_property
    def _node_ids(self) -> list[str]:
        return list(map(str, self.dataset.ids))

    @functools.cached_property
    def _item_ids(self) -> list[str]:
        return list(map(str, self.dataset.item_ids))

    @functools.cached_property
    def _class_of(self) -> dict[str, int]:
        return dict(zip(self._item_ids, self.dataset.classes.tolist(), strict=True))

    @functools.cached_property
    def _exposure_rows(self) -> dict[str, dict[str, int]]:
        rows: dict[str, dict[str, int]] = {}
        for at, (method, node) in enumerate(_records(self.exposure, "method", "node")):
            rows.setdefault(method, {})[node] = at
        return rows

    @functools.cached_property
    def _turning(self) -> dict[tuple[str, str], list[Edit]]:
        edits: dict[tuple[str, str], list[Edit]] = {}
        names = ("method", "attacked_node", "source", "target", "change")
        for method, node, source, target, change in _records(self.exposure_flips, *names):
            edits.setdefault((method, node), []).append((source, target, change))
        return edits


def _records(columns: Columns, *names: str) -> Iterator[tuple[str, ...]]:
    return zip(*(map(str, columns.get(name, ())) for name in names), strict=True)


def taking_turns(classes: np.ndarray) -> np.ndarray:
    """Returns each entry's place among those of its class. Sorting by it lets the classes take turns."""
    order = np.argsort(classes, kind="stable")
    turns = np.empty(len(classes), int)
    turns[order] = np.arange(len(classes)) - classes[order].searchsorted(classes[order])
    return turns
