"""Phrases that several parts of the report share."""

from collections.abc import Sequence

from robustgraph.errors import counted as counted
from robustgraph.report import tables
from robustgraph.report.curves import Curves, Row


def share(fraction: float) -> str:
    return f"{tables.percent(fraction)}%"


def accuracy(row: Row) -> str:
    return share(row["accuracy_mean"]) + (tables.INCOMPLETE if row.get("incomplete") else "")


def gap(higher: float, lower: float) -> float:
    """Returns the points between two accuracies as they are printed, so that a reader's sums agree."""
    return round(float(tables.percent(higher)) - float(tables.percent(lower)), 1)


def listed(items: Sequence[str]) -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"


def edges(row: Row) -> str:
    """Names what a rate is a share of."""
    return "the test graphs' edges" if row.get("item") == "graph" else "the edges"


def budget(row: Row) -> str:
    if row["targeted"]:
        return f"{counted(row['budget'], 'flip')} a target"
    part = f" ({tables.short(100 * row['rate'])}% of {edges(row)})" if tables.has_share(row) else ""
    return counted(row["budget"], "flip") + part


def graph(row: Row) -> str:
    return f"after {budget(row)}" if row["budget"] else "on the clean graph"


def threat(curves: Curves, item: str) -> str:
    """Says what the attacker may do, for a reader who does not know the field's terms."""
    row = curves.first
    when = "before the model is trained" if row["mode"] == "poisoning" else "after the model is trained"
    aim = (
        f"each of {counted(row['scored_nodes'], 'target node')} in turn, and accuracy is over those targets"
        if row["targeted"]
        else f"all the test {item}s at once"
    )
    return f"The attacker edits edges {when}. It aims at {aim}."
