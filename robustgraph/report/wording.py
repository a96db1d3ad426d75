"""Phrases that several parts of the report share."""

from collections.abc import Sequence

from robustgraph.errors import counted as counted
from robustgraph.report import scores, tables
from robustgraph.report.curves import Curves
from robustgraph.report.scores import Row

_KINDS = {"edges": "flips", "nodes": "new nodes", "features": "changed features"}


def share(fraction: float) -> str:
    return f"{tables.percent(fraction)}%"


def score(row: Row) -> str:
    return share(scores.mean(row)) + (tables.INCOMPLETE if row.get("incomplete") else "")


def gap(higher: float, lower: float) -> float:
    """Returns the points between two shares as they are printed, so that a reader's sums agree."""
    return round(float(tables.percent(higher)) - float(tables.percent(lower)), 1)


def lead(first: Row, second: Row) -> float:
    """Returns the points by which the first row is the better one."""
    return scores.sign(first) * gap(scores.mean(first), scores.mean(second))


def listed(items: Sequence[str], joint: str = "and") -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} {joint} {items[-1]}"


def edges(row: Row) -> str:
    """Names what a rate is a share of."""
    return "the test graphs' edges" if row.get("item") == "graph" else "the edges"


def budget(row: Row) -> str:
    """A budget counts the first kind of edit that the attacker has. Any others come on top of it."""
    spent = counted(row["budget"], tables.unit(row)) + " a target" * row["targeted"]
    if row.get("own_budget"):
        spent = f"{counted(row['own_budget'], tables.unit(row))} from each controlled node"
    spent += f" ({tables.short(100 * row['rate'])}% of {edges(row)})" if tables.has_share(row) else ""
    return spent + (f" together with {listed(others)}" if (others := _kinds(row)[1:]) else "")


def _kinds(row: Row) -> list[str]:
    return [_KINDS[kind] for kind in tables.edits(row)]


def graph(row: Row) -> str:
    return f"after {budget(row)}" if row["budget"] else "on the clean graph"


def when(row: Row) -> str:
    return "before training" if row["mode"] == "poisoning" else "after training"


def attacked(row: Row) -> str:
    """Names a threat in a heading."""
    kinds = _kinds(row)
    return f"Attacked {when(row)}" + ("" if kinds == ["flips"] else f", with {listed(kinds)}")


def scored(row: Row, item: str) -> str:
    return counted(row["scored_nodes"], "target" if row["targeted"] else f"test {item}")


def too_few(row: Row) -> str:
    return f"{'One seed is' if row['seeds'] == 1 else 'Two seeds are'} too few"


def threat(curves: Curves, item: str) -> str:
    """Says what the attacker may do, for a reader who does not know the field's terms."""
    row = curves.first
    aim = (
        f"each of {counted(row['scored_nodes'], f'target {item}')} in turn, and only those are scored"
        if row["targeted"]
        else f"all the test {item}s{' that its goal concerns' * ('goal' in row)} at once"
    )
    return f"The attacker edits the graph {when(row)} ({curves.threat}). It aims at {aim}."
