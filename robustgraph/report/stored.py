"""Results that were stored before rows carried their methods' traits, read as their writer meant them."""

from robustgraph.report.curves import Row
from robustgraph.report.tables import Content

_PUBLISHED_FLOOR = ("cora", 0.65)


def completed(content: Content) -> Content:
    """Returns an audit's results with every field that the report reads. A field that is there stays."""

    def uses_edges(row: Row) -> bool:
        # The name is such a file's only record of the trait. It is believed if no edit moved the accuracy.
        accuracies = {other["accuracy_mean"] for other in content["rows"] if other["method"] == row["method"]}
        return row["method"] != "mlp" or len(accuracies) > 1

    return content | {
        "rows": [{"uses_edges": uses_edges(row)} | row for row in content["rows"]],
        "rauc": [
            {"published_floor": (content["dataset"]["name"], area["floor"]) == _PUBLISHED_FLOOR} | area
            for area in content.get("rauc", [])
        ],
        "notes": [
            note.replace("is immune to every edit, and", "cannot be moved by edits after training, and is")
            for note in content["notes"]
        ],
    }
