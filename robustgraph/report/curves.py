"""An audit's rows arranged as one curve a method and threat, which the verdict and the plots both read."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from robustgraph.report import scores, tables
from robustgraph.report.scores import Row
from robustgraph.report.tables import Content


class Floor(NamedTuple):
    """The figure above which a suite's RAUC counts, and where it came from."""

    value: float
    name: str
    ignores_edges: bool
    """Whether it is a model's figure, rather than a number that the user chose."""


class Curves(NamedTuple):
    """Everything that was measured under one threat."""

    threat: str
    rows: list[Row]
    by_method: dict[str, list[Row]]
    """Each method's worst row at each budget, by rising budget."""
    floor: Floor | None

    @classmethod
    def of(cls, threat: str, rows: list[Row], floor: Floor | None) -> "Curves":
        groups: dict[str, dict[int, list[Row]]] = {row["method"]: {} for row in rows}
        for row in sorted(rows, key=lambda row: row["budget"]):
            groups[row["method"]].setdefault(row["budget"], []).append(row)
        by_method = {name: list(map(scores.worst, levels.values())) for name, levels in groups.items()}
        return cls(threat, rows, by_method, floor)

    @property
    def first(self) -> Row:
        """A row, for what all of them share: the metric, the mode, the seeds and the scored nodes."""
        return self.rows[0]

    @property
    def attacked(self) -> bool:
        return any(row["budget"] for row in self.rows)

    @property
    def attacks(self) -> list[str]:
        return tables.attacks(self.rows)

    @property
    def has_suite(self) -> bool:
        """Says whether some rows are themselves the worst of many attacks."""
        return any(row.get("worst_attack") for row in self.rows)

    @property
    def graph_methods(self) -> dict[str, list[Row]]:
        return {name: rows for name, rows in self.by_method.items() if rows[0]["uses_edges"]}

    @property
    def control(self) -> str | None:
        """The best of the methods that ignore the edges."""
        return control(self.rows)

    @property
    def incomplete(self) -> list[str]:
        """The methods that were spared an attack at some budget."""
        return [name for name, rows in self.by_method.items() if any(row["incomplete"] for row in rows)]

    def marked(self, method: str) -> str:
        return method + tables.INCOMPLETE * (method in self.incomplete)

    def under(self, method: str, attack: str) -> list[Row]:
        """Returns a method's rows under one attack, from the clean graph upwards."""
        clean = [row for row in self.by_method[method] if not row["budget"]]
        own = (row for row in self.rows if (row["method"], row["attack"]) == (method, attack))
        return clean + sorted((row for row in own if row["budget"]), key=lambda row: row["budget"])


def control(rows: list[Row]) -> str | None:
    """Names the best method that ignores the edges, if there is one."""
    edgeless = [row for row in rows if not row["uses_edges"]]
    return max(edgeless, key=scores.merit)["method"] if edgeless else None


def by_threat(content: Content) -> list[Curves]:
    """Leaves out the rows without a figure, as when the targets are all of one class and define no AUC."""
    found = []
    for threat, rows in tables.by_threat(content).items():
        if scored := [row for row in rows if scores.mean(row) is not None]:
            found.append(Curves.of(threat, scored, _floor(content, threat)))
    return found


def overall(threats: Sequence[Curves]) -> Curves:
    """Returns each method's worst case over all the threats."""
    return Curves.of("", [row for curves in threats for row in curves.rows], threats[0].floor)


def on_one_scale(threats: Sequence[Curves]) -> list[list[Curves]]:
    """Groups the threats whose budgets count the same thing. Ten flips and ten new nodes do not compare."""
    groups: dict[tuple[Any, ...], list[Curves]] = {}
    for curves in threats:
        groups.setdefault((*tables.edits(curves.first), curves.first["targeted"]), []).append(curves)
    return list(groups.values())


def _floor(content: Content, threat: str) -> Floor | None:
    area = next((area for area in content.get("rauc", []) if area["threat"] == threat), None)
    if area is None:
        return None
    if content["settings"].get("floor") is not None:
        return Floor(area["floor"], "the chosen floor", False)
    return Floor(area["floor"], "the published MLP" if area["published_floor"] else "the MLP", True)


def first_certificates(content: Content) -> list[dict[str, Any]]:
    """Returns each method's certificates on its least attacked graph, which is usually the clean one."""
    first: dict[str, dict[str, Any]] = {}
    for entry in sorted(content.get("certificates") or [], key=lambda entry: entry["budget"]):
        first.setdefault(entry["method"], entry)
    return list(first.values())


def clean_certificates(content: Content, curves: Curves, method: str) -> dict[str, Any] | None:
    """Returns a method's certificates on the clean graph, if they hold for this threat and metric."""
    clean = curves.by_method[method][0]
    applies = clean["mode"] == "evasion" and not clean["budget"] and clean.get("certified_at_0") is not None
    entries = (entry for entry in first_certificates(content) if entry["method"] == method)
    entries = (entry for entry in entries if scores.metric(entry) == scores.metric(clean))
    return next(entries, None) if applies else None


def proved(content: Content, curves: Curves, method: str) -> list[tuple[Row, float]]:
    """Returns the figure that no attack within each row's budget can go below, where there is a proof.

    A node that is certified against r edits survives any attack of r flips, so that share is a bound too.
    """
    entry, found = clean_certificates(content, curves, method), []
    for row in curves.by_method[method]:
        if tables.edits(row) != ["edges"]:
            continue
        if (bound := scores.proved(row)) is not None:
            found.append((row, bound))
        elif entry is not None:
            found.append((row, tables.certified_at(entry, row["budget"])))
    return found
