"""Results as small tables of text, which the terminal and the report both show."""

import io
from decimal import Decimal
from typing import Any, NamedTuple

from robustgraph.errors import counted
from robustgraph.notes import Note, from_json

Content = dict[str, Any]
"""What `results.json` holds."""
RADII = (0, 1, 2, 5)
INCOMPLETE = " (incomplete)"
"""Follows whatever rests on a row for which an attack was skipped."""


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{100 * share:.1f}"


def short(number: float) -> str:
    """Returns three significant digits, never with an exponent."""
    return f"{Decimal(f'{number:.3g}'):f}"


def _with_spread(mean: float | None, std: float | None, seeds: int) -> str:
    return percent(mean) + (f" ± {percent(std)}" if seeds > 1 and std is not None else "")


def _scores(row: dict[str, Any], *keys: str) -> str:
    """`keys` name the accuracy, its deviation, the ROC-AUC and its deviation. A row may lack any."""
    mean, std, area, area_std = map(row.get, keys)
    ranking = "" if area is None else f" (AUC {_with_spread(area, area_std, row['seeds'])})"
    return _with_spread(mean, std, row["seeds"]) + ranking


def accuracy(row: dict[str, Any]) -> str:
    scores = _scores(row, "accuracy_mean", "accuracy_std", "roc_auc_mean", "roc_auc_std")
    return scores + (INCOMPLETE if row.get("incomplete") else "")


def item(content: Content) -> str:
    """Names what is classified: a node or a graph."""
    return (content["dataset"] or {}).get("task", "nodes")[:-1]


def certified_at(entry: dict[str, Any], radius: int, kind: str = "insertions") -> float:
    return entry[kind][radius] if radius < len(entry[kind]) else 0.0


def has_share(row: dict[str, Any]) -> bool:
    """Says whether a budget reads well as a share of the edges, of which there may be few or none."""
    return not row["targeted"] and row["rate"] < 1


def level(row: dict[str, Any]) -> str:
    """Names a row's budget."""
    if not row["budget"]:
        return "clean" if not row.get("flips") else f"{row['flips']:,} given"
    if has_share(row):
        return f"{short(100 * row['rate'])}% ({row['budget']:,})"
    return f"{row['budget']:,} a target" if row["targeted"] else counted(row["budget"], "flip")


def budget_range(rows: list[dict[str, Any]]) -> str:
    low, high = (pick(rows, key=lambda row: row["budget"]) for pick in (min, max))
    if has_share(high):
        return f"{short(100 * low['rate'])} to {short(100 * high['rate'])}%"
    return f"{low['budget']:,} to {counted(high['budget'], 'flip')}"


def dataset_line(content: Content) -> str:
    if content["dataset"] is None:
        return content["title"]
    described = content["dataset"]
    kind = "weighted, " * described["weighted"] + ("directed" if described["directed"] else "undirected")
    return (
        "{name}: "
        + "{graphs:,} graphs, " * (item(content) == "graph")
        + "{nodes:,} nodes, {edges:,} {kind} edges, {features:,} features, {classes} classes; "
        "{train:,} train, {val:,} validation and {test:,} test {item}s"
        + "; an inserted edge weighs {inserted_weight:g}"
        * described["weighted"]
    ).format(**described, item=item(content), kind=kind)


def by_threat(content: Content) -> dict[str, list[dict[str, Any]]]:
    groups: dict[str, list[dict[str, Any]]] = {}
    for row in content["rows"]:
        groups.setdefault(row["threat"], []).append(row)
    return groups


def _measured(content: Content, row: dict[str, Any]) -> str:
    """Says whose accuracy a row holds."""
    if row["targeted"]:
        return f"Accuracy on {counted(row['scored_nodes'], 'target')} (%)"
    return "Test accuracy (%)" if row.get("accuracy_mean") is not None else f"No {item(content)} was scored"


def _rauc_line(content: Content, rows: list[dict[str, Any]], methods: list[str]) -> list[list[str]]:
    areas = {area["method"]: area for area in content.get("rauc", []) if area["threat"] == rows[0]["threat"]}
    if not areas:
        return []

    def shown(method: str) -> str:
        if any(row.get("incomplete") for row in rows if row["method"] == method):
            return "n/a" + INCOMPLETE
        area = areas.get(method, {}).get("rauc")
        return "n/a" if area is None else f"{area:.3f}"

    floor = percent(next(iter(areas.values()))["floor"])
    return [[f"RAUC at {budget_range(rows)}, over {floor}", *map(shown, methods)]]


def _count_lines(content: Content, rows: list[dict[str, Any]]) -> list[list[str]]:
    """Without an attack each method has one row, which may say how much was scored and left unanswered."""
    names = {"scored_nodes": f"scored {item(content)}s", "abstained": f"{item(content)}s abstained on"}
    return [
        [name, *(f"{row[key]:,}" for row in rows)]
        for key, name in names.items()
        if all(row.get(key) is not None for row in rows)
    ]


def accuracy_tables(content: Content) -> list[Table]:
    """Returns one table a threat, with a row a budget and a column a method."""
    tables = []
    for threat, rows in by_threat(content).items():
        methods = list(dict.fromkeys(row["method"] for row in rows))
        lines: dict[int, list[str]] = {}
        for row in rows:
            line = lines.setdefault(row["budget"], [level(row)] + [""] * len(methods))
            worst = f"\n{row['worst_attack']}" if row.get("worst_attack", "none") != "none" else ""
            proved = (
                f"\nproved {percent(row['proved_accuracy'])}"
                if row["budget"] and "proved_accuracy" in row
                else ""
            )
            line[1 + methods.index(row["method"])] = accuracy(row) + worst + proved
        first, attacked = rows[0], threat != "none"
        below = _rauc_line(content, rows, methods) if attacked else _count_lines(content, rows)
        title = _measured(content, first)
        if attacked:
            title += f" under {'the worst attack' if 'worst_attack' in first else first['attack']}"
        if "unsmoothed_accuracy" in first:
            title += " of the smoothed model"
        title += f", {first['seeds']} seeds" if first["seeds"] > 1 else ""
        title += f": {threat}" if attacked else ""
        tables.append(Table(title, ["budget (flips)", *methods], [*lines.values(), *below]))
    return tables


def attack_table(content: Content) -> list[Table]:
    """Returns the victim before and after, for `attack`."""
    (row,), (done,) = content["rows"], content["attacks"]
    line = [row["method"], level(row), f"{done['insertions']:,}", f"{done['deletions']:,}"]
    header = ["victim", "budget (flips)", "inserted", "deleted", "clean (%)", "attacked (%)"]
    title = f"{_measured(content, row)} under {row['attack']}: {row['threat']}"
    clean = _scores(row, "clean_accuracy", "clean_accuracy_std", "clean_roc_auc", "clean_roc_auc_std")
    return [Table(title, header, [[*line, clean, accuracy(row)]])]


def certificate_tables(content: Content) -> list[Table]:
    if not (entries := content.get("certificates")):
        return []
    first = entries[0]
    beta = ["β"] * ("beta" in first)
    asked = [first["asked"]["edits"]] if first.get("asked") else []
    proved = [f"any {counted(first['proved']['budget'], 'flip')} in all"] if "proved" in first else []
    rows = [
        [entry["method"], level(entry)]
        + [f"{entry['beta']:g}" for _ in beta]
        + [percent(certified_at(entry, radius)) for radius in RADII]
        + [percent(entry["asked"]["certified"]) for _ in asked]
        + [percent(entry["proved"]["accuracy"]) for _ in proved]
        + [percent(entry["no_edge_accuracy"])]
        for entry in entries
    ]
    what = "Share (%) that keeps its anchor" if first.get("anchors") else "Certified accuracy (%)"
    title = f"{what} against any r edits at test time, {_how_certified(first)}"
    header = ["method", "graph", *beta, *(f"r = {r}" for r in RADII), *asked, *proved, "no edges"]
    return [Table(title, header, rows)]


def _how_certified(entry: dict[str, Any]) -> str:
    if "samples" not in entry:
        return f"by the rule {entry['rule']}"
    together = " for all together" * entry.get("simultaneous", False)
    how = f"{entry['samples']:,} samples, α = {entry['alpha']:g}{together}"
    return {"exact": "by exact enumeration", "paper": f"by the paper's rule, {how}"}.get(
        entry.get("rule", ""), how
    )


def all_tables(content: Content) -> list[Table]:
    laid_out = [Table(**table) for table in content.get("tables", [])]
    if content["command"] == "reproduce":
        return laid_out
    if content["settings"].get("anchors"):
        return certificate_tables(content)
    main = attack_table(content) if content["command"] == "attack" else accuracy_tables(content)
    return laid_out + main + certificate_tables(content)


def incomplete_notes(content: Content) -> list[Note]:
    """Explains the mark, if any row has it."""
    if not (names := dict.fromkeys(row["method"] for row in content["rows"] if row.get("incomplete"))):
        return []
    return [
        Note.warning(
            "incomplete",
            f"an attack on {', '.join(names)} was skipped, so the figures that are marked "
            "incomplete may be far too high.",
        )
    ]


def all_notes(content: Content) -> list[Note]:
    return [*from_json(content), *incomplete_notes(content)]


def as_text(content: Content, width: int = 110) -> str:
    from rich import box, console, table

    screen = console.Console(
        file=io.StringIO(), width=width, markup=False, emoji=False, highlight=False, force_jupyter=False
    )
    with screen.capture() as captured:
        screen.print(dataset_line(content))
        for title, header, rows in all_tables(content):
            columns = [
                table.Column(name, justify="right" if i else "left", overflow="fold")
                for i, name in enumerate(header)
            ]
            drawn = table.Table(*columns, box=box.SIMPLE_HEAD, show_edge=False)
            for row in rows:
                drawn.add_row(*row)
            screen.print(f"\n{title}")
            screen.print(drawn)
        screen.print()
        for note in all_notes(content):
            screen.print(note if note.is_warning else f"Note: {note}", soft_wrap=True)
    return "\n".join(line.rstrip() for line in captured.get().rstrip().splitlines())
