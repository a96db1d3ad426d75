"""Reads a `results.json` of format version 1 as its writer meant it. No other code knows that format."""

import re
from typing import Any

from robustgraph import notes
from robustgraph.notes import Note

Content = dict[str, Any]

_PUBLISHED_FLOOR = ("cora", 0.65)
_KINDS = {
    "This graph is synthetic": notes.SYNTHETIC,
    r"[\d,]+ flips were applied": notes.FLIPS_APPLIED,
    "Not run: ": notes.NOT_RUN,
}
_MASKED = "Warning: the gradients of "


def from_version_1(content: Content) -> Content:
    """Returns the results with every field of the current format. A field that is there stays."""
    upgraded = content | notes.to_json(map(_note, content["notes"])) | {"format_version": 2}
    if content.get("dataset"):
        upgraded["dataset"] = {"directed": False, "weighted": False, "inserted_weight": 1.0} | content[
            "dataset"
        ]
    if content["command"] == "audit":
        upgraded["rows"] = [{"uses_edges": _uses_edges(row, content)} | row for row in content["rows"]]
    if "rauc" in content:
        upgraded["rauc"] = [
            {"published_floor": (content["dataset"]["name"], area["floor"]) == _PUBLISHED_FLOOR} | area
            for area in content["rauc"]
        ]
    return upgraded


def _uses_edges(row: dict[str, Any], content: Content) -> bool:
    """The name is the file's only record of the trait. It is believed if no edit moved the accuracy."""
    accuracies = {other["accuracy_mean"] for other in content["rows"] if other["method"] == row["method"]}
    return row["method"] != "mlp" or len(accuracies) > 1


def _note(text: str) -> Note:
    """The wording is the file's only record of a note's kind."""
    text = text.replace("is immune to every edit, and", "cannot be moved by edits after training, and is")
    if text.startswith(_MASKED):
        return Note("masked-gradients", text, "self-check")
    kind = next((kind for start, kind in _KINDS.items() if re.match(start, text)), notes.OTHER)
    return Note(kind, text, "warning" if text.startswith("Warning") else "remark")
