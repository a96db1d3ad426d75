"""The verdict's sentences on an attacker's goal: of the nodes that withstood it, how many no longer do."""

from collections.abc import Sequence

from robustgraph.report import scores, tables, wording
from robustgraph.report.curves import Curves
from robustgraph.report.scores import Row
from robustgraph.report.wording import listed


def _share(row: Row) -> str:
    return wording.share(row["success_mean"]) + tables.INCOMPLETE * bool(row.get("incomplete"))


def _resisting(row: Row, item: str) -> str:
    """Names the nodes of which the share is taken."""
    kind, _, name = row["goal"].partition(":")
    scored = "targets" if row["targeted"] else f"test {item}s"
    if kind == "hide":
        return f"{scored} of the class “{name}” that {row['method']} catches"
    return f"other {scored} that {row['method']} keeps out of the class “{name}”"


def _attacked(rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if row["budget"] and row.get("success_mean") is not None]


def headline(scales: Sequence[Curves], own: Sequence[str], item: str) -> str | None:
    """Tells the greatest success, against the user's own model if there is one. None without a goal."""
    rows = [row for curves in scales for each in curves.by_method.values() for row in each if "goal" in row]
    if not (rows := _attacked([row for row in rows if row["method"] in own] or rows)):
        return None
    row = max(rows, key=lambda row: (row["success_mean"], len(tables.edits(row)) == 1, -row["budget"]))
    if not row["success_mean"]:
        return (
            f"Under no attack that was tried do any of the {_resisting(row, item)} {tables.falling(row)}. "
            "That is no proof of robustness."
        )
    return (
        f"With {wording.budget(row)} {wording.when(row)}, {_share(row)} of the {_resisting(row, item)} "
        f"{tables.falling(row)}."
    )


def by_budget(rows: Sequence[Row], item: str) -> list[str]:
    """Tells one method's curve under one threat."""
    if "goal" not in (first := rows[0]):
        return []
    if not (attacked := _attacked(rows)):
        return [f"Even on the clean graph there are no {_resisting(first, item)}."]
    count = f"{sum(first['resisted_by_seed']):,}"
    pooled = f", counted over {first['seeds']} seeds" * (first["seeds"] > 1)
    shares = listed([f"{_share(row)} with {wording.budget(row)}" for row in attacked])
    return [
        f"Of the {count} {_resisting(first, item)} on the clean graph{pooled}, the share that "
        f"{tables.falling(first)} is {shares}."
    ]


def explained(row: Row, item: str) -> list[str]:
    """Says what the goal's own metric is, where it has one."""
    if "goal" not in row or scores.metric(row) != "resistance":
        return []
    name = row["goal"].partition(":")[2]
    return [f"The resistance is the share of the other classes' {item}s that are not taken for “{name}”."]
