"""Every scored node, its neighbourhood and the edits that turn it, as the data of `nodes.html`."""

import dataclasses
import functools
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from robustgraph.report import tables
from robustgraph.report.scores import Row
from robustgraph.report.sketches import Edit, Index, Sketcher, Story, edits_of

if TYPE_CHECKING:
    from robustgraph.data.dataset import Dataset
    from robustgraph.threats.perturbation import Perturbation

Columns = Mapping[str, Sequence[Any]]

NEVER = -1
_UNFINISHED = -2
_COST = "edits to turn it"
_PAGE_BYTES, _LIST_BYTES = 4_400_000, 3_600_000
"""What the list and the drawings may take together, and the list alone. The rest of the page is small."""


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
    has_budgets: bool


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


@dataclasses.dataclass(frozen=True, eq=False)
class Singles:
    """What an audit knows of each scored node, or in a collection of each scored graph.

    Attributes:
      nodes: the scored ones' indices.
      exposure: the columns of `exposure.csv`, if any.
      turning: for each method there, the edits of `exposure_flips.csv`.
    """

    dataset: "Dataset"
    nodes: np.ndarray
    degrees: np.ndarray
    fates: Sequence[Fate]
    exposure: Columns
    turning: Mapping[str, "Perturbation"]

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
        sketch = Sketcher(self.dataset, self.nodes)
        sketches = (sketch(int(self.nodes[at]), [self._story(at, name) for name in methods]) for at in order)
        drawings = _fitting(itertools.islice(sketches, len(rows)), room)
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
        } | sketch.legend
        data = f'{{"about":{_dumped(about)},"rows":[{",".join(rows)}],"drawings":[{",".join(drawings)}]}}'
        return Listing(data, len(self.nodes), len(rows), len(drawings), where, bool(self.fates))

    def _columns(self, method: str) -> Iterator[tuple[dict[str, Any], list[int]]]:
        """Yields a method's columns. A value counts, or indexes `names`. -1 is `missing`, and -2 `open`."""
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
            costs = counts("flips_to_turn")
            if "unfinished" in self.exposure:
                costs = [
                    _UNFINISHED if left else n for n, left in zip(costs, values("unfinished"), strict=True)
                ]
            yield about | {"title": _COST, "missing": "none found", "open": "search unfinished"}, costs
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

    def _story(self, place: int, method: str) -> Story | None:
        """Returns the edits that turn a node alone, or else those at it in the attack that it is lost to."""
        item = self.nodes[place]
        if method in self.turning and (alone := self._edits(self.turning[method], item)):
            return Story("alone", alone)
        lost = [(fate, fate.lost[place]) for fate in self._fates_of(method) if fate.lost[place] != NEVER]
        if not (lost := [(fate, at) for fate, at in lost if fate.rows[at]["budget"]]):
            return None
        fate, at = min(lost, key=lambda one: one[0].rows[one[1]]["budget"])
        flips, row = fate.flips[at], fate.rows[at]
        edits = self._edits(flips, item)
        if flips.injected is not None:
            pairs = flips.injected.pairs
            edits += [
                Edit(source, target, True) for source, target in pairs[(pairs == item).any(axis=1)].tolist()
            ]
        features = 0 if flips.feature_edits is None else int((flips.feature_edits.nodes == item).sum())
        return Story(f"{row['mode']}, {tables.level(row)}", edits, features)

    def _edits(self, flips: "Perturbation", item: int) -> list[Edit]:
        if id(flips) not in self._flip_indices:
            own = flips.attacked_nodes
            index = Index.of_pairs(self.dataset, flips.pairs) if own is None else Index(own[:, None])
            self._flip_indices[id(flips)] = index
        return edits_of(flips, self._flip_indices[id(flips)][item])

    @functools.cached_property
    def _flip_indices(self) -> dict[int, Index]:
        return {}

    @functools.cached_property
    def _item_ids(self) -> list[str]:
        return list(map(str, self.dataset.item_ids))

    @functools.cached_property
    def _exposure_rows(self) -> dict[str, dict[str, int]]:
        rows: dict[str, dict[str, int]] = {}
        for at, (method, node) in enumerate(
            zip(*(self.exposure.get(name, ()) for name in ("method", "node")), strict=True)
        ):
            rows.setdefault(method, {})[str(node)] = at
        return rows


def taking_turns(classes: np.ndarray) -> np.ndarray:
    """Returns each entry's place among those of its class. Sorting by it lets the classes take turns."""
    order = np.argsort(classes, kind="stable")
    turns = np.empty(len(classes), int)
    turns[order] = np.arange(len(classes)) - classes[order].searchsorted(classes[order])
    return turns
