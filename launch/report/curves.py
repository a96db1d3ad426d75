"""An audit's rows arranged as one curve a method and threat, which the verdict and the plots both read."""

from typing import Any, NamedTuple

from launch import tables
from launch.tables import Content

Row = dict[str, Any]
MLP = "mlp"
_PUBLISHED_CORA_FLOOR = 0.65


class Floor(NamedTuple):
    """The accuracy above which an adaptive audit's RAUC counts, and where it came from."""

    accuracy: float
    name: str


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
        return {name: rows for name, rows in self.by_method.items() if name != MLP}


def by_threat(content: Content) -> list[Curves]:
    found = []
    for threat, rows in tables.by_threat(content).items():
        by_method: dict[str, list[Row]] = {row["method"]: [] for row in rows}
        for row in sorted(rows, key=lambda row: row["budget"]):
            by_method[row["method"]].append(row)
        found.append(Curves(threat, by_method, _floor(content, threat)))
    return found


def _floor(content: Content, threat: str) -> Floor | None:
    accuracy = next((area["floor"] for area in content.get("rauc", []) if area["threat"] == threat), None)
    if accuracy is None:
        return None
    if content["settings"].get("floor") is not None:
        return Floor(accuracy, "the chosen floor")
    if content["dataset"]["name"] == "cora" and accuracy == _PUBLISHED_CORA_FLOOR:
        return Floor(accuracy, "the published MLP")
    return Floor(accuracy, "the MLP")


def first_certificates(content: Content) -> list[dict[str, Any]]:
    """Returns each method's certificates on its least attacked graph, which is usually the clean one."""
    first: dict[str, dict[str, Any]] = {}
    for entry in sorted(content.get("certificates") or [], key=lambda entry: entry["budget"]):
        first.setdefault(entry["method"], entry)
    return list(first.values())
