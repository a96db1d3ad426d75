"""Results as small tables of text, which the terminal and the report both show."""

from decimal import Decimal
from typing import Any, NamedTuple

from robustgraph.errors import counted
from robustgraph.notes import Note, from_json
from robustgraph.report import scores
from robustgraph.report.scores import Row

Content = dict[str, Any]
"""What `results.json` holds."""
RADII = (0, 1, 2, 5)
_MOST_CLASSES = 10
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


def other_area(row: Row) -> float | None:
    """Returns the ROC-AUC, where a row has one beside its headline metric."""
    return None if scores.metric(row) == "roc-auc" else row.get("roc_auc_mean")


def score(row: Row) -> str:
    """Returns a row's headline figure as a cell."""
    shown = _with_spread(scores.mean(row), row.get(f"{scores.stem(scores.metric(row))}_std"), row["seeds"])
    if (area := other_area(row)) is not None:
        shown += f" (AUC {_with_spread(area, row.get('roc_auc_std'), row['seeds'])})"
    return shown + (INCOMPLETE if row.get("incomplete") else "")


def _before_attack(row: Row) -> Row:
    """Returns the row that the `clean_` fields of an attack's row stand for."""
    clean = {name.removeprefix("clean_"): value for name, value in row.items() if name.startswith("clean_")}
    fields = {name if name.endswith("_std") else f"{name}_mean": value for name, value in clean.items()}
    return fields | {"metric": scores.metric(row), "seeds": row["seeds"]}


def unit(row: Row) -> str:
    """Names what a row's budget counts."""
    return row.get("unit", "flip")


def edits(row: Row) -> list[str]:
    """Returns what the attacker could edit, out of "edges", "nodes" and "features"."""
    return row.get("edits", "edges").split(",")


def is_reached(row: Row) -> bool:
    """Says whether the row's method reads anything that the attacker could edit."""
    return row["uses_edges"] or "features" in edits(row)


def attacks(rows: list[Row]) -> list[str]:
    return list(dict.fromkeys(row["attack"] for row in rows if row["budget"]))


def with_item(content: Content) -> Content:
    """Tells each record whether it is about nodes or whole graphs, which changes how its budget is worded."""
    parts = ("rows", "attacks", "certificates", "suffering")
    return content | {
        part: [one | {"item": item(content)} for one in content.get(part) or []] for part in parts
    }


def item(content: Content) -> str:
    """Names what is classified: a node or a graph."""
    return (content["dataset"] or {}).get("task", "nodes")[:-1]


def certified_at(entry: dict[str, Any], radius: int, kind: str = "insertions") -> float:
    return entry[kind][radius] if radius < len(entry[kind]) else 0.0


def has_share(row: Row) -> bool:
    """Says whether a budget reads well as a share of the edges, of which there may be few or none."""
    return not row["targeted"] and row["rate"] < 1 and unit(row) == "flip" and not row.get("own_budget")


def falling(row: Row) -> str:
    """Says what nodes do when the attacker's goal is met."""
    return "get through" if row["goal"].startswith("hide:") else "get in"


def level(row: Row) -> str:
    """Names a row's budget."""
    if not row["budget"]:
        return "clean" if not row.get("flips") else f"{row['flips']:,} given"
    if row.get("own_budget"):
        return f"{row['own_budget']:,} each ({row['budget']:,})"
    if has_share(row):
        return f"{short(100 * row['rate'])}% ({row['budget']:,})"
    return f"{row['budget']:,} a target" if row["targeted"] else counted(row["budget"], unit(row))


def budget_range(rows: list[Row]) -> str:
    low, high = (pick(rows, key=lambda row: row["budget"]) for pick in (min, max))
    if has_share(high):
        return f"{short(100 * low['rate'])} to {short(100 * high['rate'])}%"
    return f"{low['budget']:,} to {counted(high['budget'], unit(high))}"


def dataset_line(content: Content) -> str:
    if content["dataset"] is None:
        return content["title"]
    described = content["dataset"]
    kind = "weighted, " * described["weighted"] + ("directed" if described["directed"] else "undirected")
    sizes = {"nodes": "node", "edges": f"{kind} edge", "features": "feature"}
    sizes |= {"edge_features": "edge feature"} if "edge_features" in described else {}
    listed = ", ".join(counted(described[field], noun) for field, noun in sizes.items())
    return (
        "{name}: " + "{graphs:,} graphs, " * (item(content) == "graph") + "{listed}, {classes} classes; "
        "{train:,} train, {val:,} validation and {test:,} test {item}s"
        + "; an inserted edge weighs {inserted_weight:g}" * described["weighted"]
        + "; an inserted edge is of {inserted_edge}" * ("inserted_edge" in described)
    ).format(**described, item=item(content), listed=listed)


def by_threat(content: Content) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in content["rows"]:
        groups.setdefault(row["threat"], []).append(row)
    return groups


def measured(content: Content, row: Row) -> str:
    """Says what a row's figure is."""
    name = scores.name(row)
    if row["targeted"]:
        return f"{name[0].upper()}{name[1:]} on {counted(row['scored_nodes'], 'target')} (%)"
    scored = scores.mean(row) is not None or row.get("accuracy_mean") is not None
    return f"Test {name} (%)" if scored else f"No {item(content)} was scored"


def _rauc_line(content: Content, rows: list[Row], methods: list[str]) -> list[list[str]]:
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


def _count_lines(content: Content, rows: list[Row]) -> list[list[str]]:
    """Without an attack each method has one row, which may say how much was scored and left unanswered."""
    names = {"scored_nodes": f"scored {item(content)}s", "abstained": f"{item(content)}s abstained on"}
    return [
        [name, *(f"{row[key]:,}" for row in rows)]
        for key, name in names.items()
        if all(row.get(key) is not None for row in rows)
    ]


def _class_lines(content: Content, rows: list[Row]) -> list[list[str]]:
    """Shows the catches and the false alarms that a mean over the classes hides."""
    shown = content["command"] in ("train", "predict") and scores.metric(rows[0]) != "accuracy"
    names = rows[0].get("recall_by_class", {}) if shown else {}
    lines = [
        [f"recall of “{name}”", *(percent(row["recall_by_class"][name]) for row in rows)] for name in names
    ]
    return lines if len(lines) <= _MOST_CLASSES else []


def score_tables(content: Content, name_worst: bool = True) -> list[Table]:
    """Returns one table a threat, with a column a method, and a row for each budget and attack.

    `name_worst` adds to a suite's figure, on a line of its own, the member that reached it.
    """
    tables = []
    for threat, rows in by_threat(content).items():
        methods, names = list(dict.fromkeys(row["method"] for row in rows)), attacks(rows)
        several, lines = len(names) > 1, {}
        for row in sorted(rows, key=lambda row: row["budget"]):
            label = level(row) + (f", {row['attack']}" if several and row["budget"] else "")
            worst = row.get("worst_attack") if name_worst and row["budget"] else None
            bound = scores.proved(row) if row["budget"] else None
            won = row.get("success_mean") if row["budget"] else None
            line = lines.setdefault((row["budget"], label), [label] + [""] * len(methods))
            line[1 + methods.index(row["method"])] = "\n".join(
                [score(row)]
                + ([] if won is None else [f"{percent(won)} {falling(row)}"])
                + ([] if worst in (None, "none") else [worst])
                + ([] if bound is None else [f"proved {percent(bound)}"])
            )
        first, attacked = rows[0], threat != "none"
        unattacked = [] if attacked else [*_class_lines(content, rows), *_count_lines(content, rows)]
        below = _rauc_line(content, rows, methods) if attacked else unattacked
        title = measured(content, first) + (f" under {_attackers(rows)}" if attacked else "")
        if "unsmoothed_accuracy" in first:
            title += " of the smoothed model"
        title += f", {first['seeds']} seeds" if first["seeds"] > 1 else ""
        title += f": {threat}" if attacked else ""
        header = [budget_heading(first) + ", attack" * several, *methods]
        tables.append(Table(title, header, [*lines.values(), *below]))
    return tables


def budget_heading(row: Row) -> str:
    return f"budget ({unit(row)}s)"


def _attackers(rows: list[Row]) -> str:
    def named(row: Row) -> str:
        return (
            f"the worst attack of {row.get('suite') or row['attack']}"
            if row.get("worst_attack")
            else row["attack"]
        )

    return " and ".join(dict.fromkeys(map(named, [row for row in rows if row["budget"]] or rows[:1])))


def attack_table(content: Content) -> list[Table]:
    """Returns the victim before and after, for `attack`."""
    (row,), (done,) = content["rows"], content["attacks"]
    line = [row["method"], level(row), f"{done['insertions']:,}", f"{done['deletions']:,}"]
    header = ["victim", budget_heading(row), "inserted", "deleted", "clean (%)", "attacked (%)"]
    title = f"{measured(content, row)} under {row['attack']}: {row['threat']}"
    line += [score(_before_attack(row)), score(row)]
    if "goal" in row:
        fell, resisted = (sum(row[f"{name}_by_seed"]) for name in ("fell", "resisted"))
        header.append(f"{falling(row)} (%)")
        line.append(f"{percent(row['success_mean'])} ({fell:,} of {resisted:,})")
    return [Table(title, header, [line])]


def class_certificate_tables(content: Content) -> list[Table]:
    """Returns the certificates on the clean graph class by class, since a rare class hides in the total."""
    rows = [
        [entry["method"], name, *(percent(certified_at({"insertions": curve}, radius)) for radius in RADII)]
        for entry in content.get("certificates") or []
        if not entry["budget"]
        for name, curve in entry.get("by_class", {}).items()
    ]
    title = "The share (%) of each class that is right and certified against any r edits"
    return [Table(title, ["method", "class", *(f"r = {r}" for r in RADII)], rows)] if rows else []


def certificate_tables(content: Content) -> list[Table]:
    """Returns one table for each rule that was used."""
    entries = content.get("certificates") or []
    rules = dict.fromkeys(entry.get("rule") for entry in entries)
    return [_certificate_table([entry for entry in entries if entry.get("rule") == rule]) for rule in rules]


def _certificate_table(entries: list[Row]) -> Table:
    first = entries[0]
    several = len({entry.get("attack") for entry in entries if entry["budget"]}) > 1
    beta = ["β"] * ("beta" in first)
    asked = [first["asked"]["edits"]] if first.get("asked") else []
    proved = [f"any {counted(first['proved']['budget'], 'flip')} in all"] if "proved" in first else []
    rows = [
        [entry["method"], level(entry) + (f", {entry['attack']}" if several and entry["budget"] else "")]
        + [f"{entry['beta']:g}" for _ in beta]
        + [percent(certified_at(entry, radius)) for radius in RADII]
        + [percent(entry["asked"]["certified"]) for _ in asked]
        + [percent(entry["proved"]["accuracy"]) for _ in proved]
        + [percent(entry["no_edge_accuracy"])]
        for entry in entries
    ]
    what = (
        "Share (%) that keeps its anchor" if first.get("anchors") else f"Certified {scores.name(first)} (%)"
    )
    title = f"{what} against any r edits at test time, {_how_certified(first)}"
    header = ["method", "graph", *beta, *(f"r = {r}" for r in RADII), *asked, *proved, "no edges"]
    return Table(title, header, rows)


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
    if content["command"] in ("reproduce", "expose"):
        return laid_out
    if content["settings"].get("anchors"):
        return certificate_tables(content)
    main = attack_table(content) if content["command"] == "attack" else score_tables(content)
    by_class = class_certificate_tables(content) if content["command"] == "certify" else []
    return laid_out + main + certificate_tables(content) + by_class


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
