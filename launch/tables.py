"""Results as small tables of text, which the terminal and the report both show."""

import io
from typing import Any, NamedTuple

Content = dict[str, Any]
"""What `results.json` holds."""
RADII = (0, 1, 2, 5)


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{100 * share:.1f}"


def accuracy(row: dict[str, Any]) -> str:
    spread = f" ± {percent(row['accuracy_std'])}" if row["seeds"] > 1 else ""
    area = f" (AUC {percent(row['roc_auc_mean'])})" if "roc_auc_mean" in row else ""
    return percent(row["accuracy_mean"]) + spread + area


def item(content: Content) -> str:
    """Names what is classified: a node or a graph."""
    return (content["dataset"] or {}).get("task", "nodes")[:-1]


def certified_at(entry: dict[str, Any], radius: int, kind: str = "insertions") -> float:
    return entry[kind][radius] if radius < len(entry[kind]) else 0.0


def level(row: dict[str, Any]) -> str:
    """Names a row's budget."""
    if not row["budget"]:
        return "clean" if not row.get("flips") else f"{row['flips']:,} given"
    if row["targeted"]:
        return f"{row['budget']:,} a target"
    return f"{100 * row['rate']:.3g}% ({row['budget']:,})"


def dataset_line(content: Content) -> str:
    if content["dataset"] is None:
        return content["title"]
    return (
        "{name}: "
        + "{graphs:,} graphs, " * (item(content) == "graph")
        + "{nodes:,} nodes, {edges:,} edges, {features:,} features, {classes} classes; "
        "{train:,} train, {val:,} validation and {test:,} test {item}s"
    ).format(**content["dataset"], item=item(content))


def by_threat(content: Content) -> dict[str, list[dict[str, Any]]]:
    groups: dict[str, list[dict[str, Any]]] = {}
    for row in content["rows"]:
        groups.setdefault(row["threat"], []).append(row)
    return groups


def accuracy_tables(content: Content) -> list[Table]:
    """Returns one table a threat, with a row a budget and a column a method."""
    tables = []
    for threat, rows in by_threat(content).items():
        methods = list(dict.fromkeys(row["method"] for row in rows))
        lines: dict[int, list[str]] = {}
        for row in rows:
            line = lines.setdefault(row["budget"], [level(row)] + [""] * len(methods))
            worst = f"\n{row['worst_attack']}" if row.get("worst_attack", "none") != "none" else ""
            line[1 + methods.index(row["method"])] = accuracy(row) + worst
        body = list(lines.values())
        if areas := [entry for entry in content.get("rauc", []) if entry["threat"] == threat]:
            shown = ("n/a" if entry["rauc"] is None else f"{entry['rauc']:.3f}" for entry in areas)
            body.append([f"RAUC over {percent(areas[0]['floor'])}", *shown])
        first = rows[0]
        nodes = "Accuracy on the targets" if first["targeted"] else "Test accuracy"
        attack = (
            "" if threat == "none" else f" under {first['attack'].replace('adaptive', 'the worst attack')}"
        )
        attack += " of the smoothed model" if content["command"] == "certify" else ""
        seeds = f", {first['seeds']} seeds" if first["seeds"] > 1 else ""
        title = f"{nodes} (%){attack}{seeds}" + ("" if threat == "none" else f": {threat}")
        tables.append(Table(title, ["budget (flips)", *methods], body))
    return tables


def attack_table(content: Content) -> list[Table]:
    """Returns the victim before and after, for `attack`."""
    (row,), (done,) = content["rows"], content["attacks"]
    line = [row["method"], level(row), f"{done['insertions']:,}", f"{done['deletions']:,}"]
    header = ["victim", "budget (flips)", "inserted", "deleted", "clean (%)", "attacked (%)"]
    title = f"{row['attack']}: {row['threat']}"
    return [Table(title, header, [[*line, percent(row["clean_accuracy"]), accuracy(row)]])]


def certificate_tables(content: Content) -> list[Table]:
    if not (entries := content.get("certificates")):
        return []
    first = entries[0]
    asked = [first["asked"]["edits"]] if first.get("asked") else []
    rows = [
        [entry["method"], level(entry), f"{entry['beta']:g}"]
        + [percent(certified_at(entry, radius)) for radius in RADII]
        + [percent(entry["asked"]["certified"]) for _ in asked]
        + [percent(entry["no_edge_accuracy"])]
        for entry in entries
    ]
    what = "Share (%) that keeps its anchor" if first.get("anchors") else "Certified accuracy (%)"
    how = f"{first['samples']:,} samples, α = {first['alpha']:g}" + " for all together" * first.get(
        "simultaneous", False
    )
    how = {"exact": "by exact enumeration", "paper": f"by the paper's rule, {how}"}.get(
        first.get("rule"), how
    )
    title = f"{what} against any r edits at test time, {how}"
    return [Table(title, ["method", "graph", "β", *(f"r = {r}" for r in RADII), *asked, "no edges"], rows)]


def all_tables(content: Content) -> list[Table]:
    laid_out = [Table(**table) for table in content.get("tables", [])]
    if content["command"] == "reproduce":
        return laid_out
    if content["settings"].get("anchors"):
        return certificate_tables(content)
    main = attack_table(content) if content["command"] == "attack" else accuracy_tables(content)
    return laid_out + main + certificate_tables(content)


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
        for note in content["notes"]:
            screen.print(note if note.startswith("Warning") else f"Note: {note}", soft_wrap=True)
    return "\n".join(line.rstrip() for line in captured.get().rstrip().splitlines())
