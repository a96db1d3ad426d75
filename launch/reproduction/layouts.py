"""Arranges an experiment's rows as tables of text."""

from collections.abc import Callable, Sequence

from launch.reproduction.design import Row
from robustgraph.report import tables
from robustgraph.report.tables import Table


def beside_paper(row: Row, ours: Callable[[Row], str]) -> str:
    """Returns our figure or the cell's status, and the printed mean in brackets."""
    text = ours(row) if row["status"] == "done" else row["status"]
    return f"{text} ({row['paper'].partition('±')[0]})" if row.get("paper") else text


def _seeds(rows: Sequence[Row]) -> str:
    """Says how many seeds are behind the figures, which may come from several runs."""
    counts = sorted({row["seeds"] for row in rows if row["status"] == "done"})
    return " to ".join(map(str, dict.fromkeys(counts[:1] + counts[-1:])))


def pivot(
    title: str, rows: Sequence[Row], text: Callable[[Row], str], down: str = "method", across: str = "case"
) -> list[Table]:
    """Returns a table with a line for each value of `down` and a column for each of `across`, if any."""
    columns, lines = (list(dict.fromkeys(row[key] for row in rows)) for key in (across, down))
    cells = {(row[down], row[across]): text(row) for row in rows}
    if " to " in _seeds(rows):
        columns.insert(0, "seeds")
        cells |= {(line, "seeds"): _seeds([row for row in rows if row[down] == line]) for line in lines}
    body = [[line, *(cells.get((line, column), "") for column in columns)] for line in lines]
    return [Table(title, [down, *columns], body)] if rows else []


def heading(dataset: str, what: str, rows: Sequence[Row]) -> str:
    seeds = f", {count} seed{'s' * (count != '1')}" if (count := _seeds(rows)) else ""
    paper = "; the published figure in brackets" if any(row.get("paper") for row in rows) else ""
    return f"{dataset}: {what}{seeds}{paper}"


def measured(rows: Sequence[Row], measure: str) -> list[Row]:
    return [row for row in rows if row["measure"] == measure]


def accuracies(dataset: str, rows: list[Row], down: str = "method", across: str = "case") -> list[Table]:
    rows = [row for row in rows if row["measure"] not in ("certified", "speed")]
    title = heading(dataset, "test accuracy (%)", rows)
    return pivot(title, rows, lambda row: beside_paper(row, tables.score), down, across)


def choices(dataset: str, rows: list[Row]) -> list[Table]:
    def line(row: Row) -> list[str]:
        choice = [tables.percent(row["val_accuracy"]), row["chosen"]] if "chosen" in row else ["", ""]
        return [row["method"], beside_paper(row, tables.score), *choice]

    header = ["method", "test", "validation", "chosen"]
    return [Table(heading(dataset, "accuracy (%)", rows), header, [line(row) for row in rows])]


def certified(dataset: str, rows: list[Row]) -> list[Table]:
    columns = [("insertions", radius) for radius in tables.RADII] + [
        ("deletions", radius) for radius in (1, 5)
    ]

    def line(row: Row) -> list[str]:
        if row["status"] != "done":
            return [row["method"], row["status"], *[""] * (len(columns) + 1)]
        shares = [tables.certified_at(row, radius, kind) for kind, radius in columns]
        return [
            row["method"],
            *map(tables.percent, [*shares, row["no_edge_accuracy"], row["all_edges_accuracy"]]),
        ]

    rows = measured(rows, "certified")
    header = [
        "method",
        *(f"r = {r}" if kind == "insertions" else f"{r} deleted" for kind, r in columns),
        "no edges",
        "all edges",
    ]
    title = heading(dataset, "certified accuracy (%) against any r edits", rows)
    return [Table(title, header, [line(row) for row in rows])] if rows else []


def speeds(dataset: str, rows: list[Row]) -> list[Table]:
    def line(row: Row) -> list[str]:
        seconds = (f"{row[key]:.2f}" if key in row else "" for key in ("seconds_a_fit", "seconds_first_fit"))
        return [row["method"], beside_paper(row, lambda row: f"{row['ms_an_epoch']:,.2f}"), *seconds]

    rows = measured(rows, "speed")
    header = ["method", "ms an epoch", "s a fit", "s with compiling"]
    clocks = " or ".join(dict.fromkeys(row["clock"] for row in rows if "clock" in row))
    title = heading(dataset, f"{clocks} time of training".strip(), rows)
    return [Table(title, header, [line(row) for row in rows])] if rows else []
