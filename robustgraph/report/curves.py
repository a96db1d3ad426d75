"""An audit's rows arranged as one curve a method and threat, which the verdict and the plots both read."""

from typing import Any, NamedTuple

from robustgraph.report import tables
from robustgraph.report.tables import Content

Row = dict[str, Any]


class Floor(NamedTuple):
    """The accuracy above which an adaptive audit's RAUC counts, and where it came from."""

    accuracy: float
    name: str
    ignores_edges: bool
    """Whether it is a model's accuracy, rather than a number that the user chose."""


class Curves(NamedTuple):
    """Everything that was measured under one threat."""

    threat: str
    by_method: dict[str, list[Row]]
    """Each method's rows, by rising budget."""
    floor: Floor | None

    @property
    def first(self) -> Row:
        """A row, for what all of them share: the attack, the mode, the seeds and the scored nodes."""
        return next(iter(self.by_method.values()))[0]

    @property
    def attacked(self) -> bool:
        return any(rows[-1]["budget"] for rows in self.by_method.values())

    @property
    def adaptive(self) -> bool:
        return "worst_attack" in self.first

    @property
    def graph_methods(self) -> dict[str, list[Row]]:
        return {name: rows for name, rows in self.by_method.items() if rows[0]["uses_edges"]}

    @property
    def control(self) -> str | None:
        """The most accurate of the methods that ignore the edges."""
        return control([row for rows in self.by_method.values() for row in rows])

    @property
    def incomplete(self) -> list[str]:
        """The methods that were spared an attack at some budget."""
        return [name for name, rows in self.by_method.items() if any(row.get("incomplete") for row in rows)]

    def marked(self, method: str) -> str:
        return method + tables.INCOMPLETE * (method in self.incomplete)


def control(rows: list[Row]) -> str | None:
    """Names the most accurate method that ignores the edges, if there is one."""
    edgeless = [row for row in rows if not row["uses_edges"]]
    return max(edgeless, key=lambda row: row["accuracy_mean"] or 0)["method"] if edgeless else None


def by_threat(content: Content) -> list[Curves]:
    found = []
    for threat, rows in tables.by_threat(content).items():
        by_method: dict[str, list[Row]] = {row["method"]: [] for row in rows}
        for row in sorted(rows, key=lambda row: row["budget"]):
            by_method[row["method"]].append(row)
        found.append(Curves(threat, by_method, _floor(content, threat)))
    return found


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
