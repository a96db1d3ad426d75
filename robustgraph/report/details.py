"""The report's own tables: every attack that was tried, what the attacker did, and whom it hurt."""

from collections.abc import Callable
from typing import NamedTuple

from robustgraph.report import scores, tables, wording
from robustgraph.report.curves import Curves
from robustgraph.report.harm import subject
from robustgraph.report.scores import Row
from robustgraph.report.tables import Content, Table

_FEW_EDITS = (1, 2, 5)
_SIZE = {"node": "degree", "graph": "edges"}


class Panel(NamedTuple):
    """Tables that fold away under a title."""

    title: str
    tables: list[Table]
    unfolded: bool


class Anatomy(NamedTuple):
    """What the attacker did under one threat."""

    summary: str
    overview: Table
    panels: list[Panel]


def by_method(table: Table) -> Table:
    """Turns a table of scores to have a row a method, so that many methods still fit on a page."""
    (_, *budgets), *rows = map(list, zip(table.header, *table.rows, strict=True))
    return Table(table.title, ["method", *budgets], rows)


def trials(content: Content, curves: Curves) -> Table | None:
    levels = {row["budget"]: row for row in curves.rows}
    rows = [
        [
            curves.marked(trial["method"]),
            trial["attack"],
            "yes" if trial["direct"] else "no",
            tables.level(levels.get(trial["budget"], curves.first) | trial),
            tables.percent(scores.mean(trial)),
        ]
        for trial in content.get("trials", [])
        if trial["mode"] == curves.first["mode"] and trial.get("threat", curves.threat) == curves.threat
        if tables.edits(trial) == tables.edits(curves.first)
    ]
    header = [
        "method",
        "attack",
        "aimed at it",
        tables.budget_heading(curves.first),
        f"{scores.name(curves.first)} (%)",
    ]
    return Table("", header, rows) if rows else None


def anatomy(content: Content, curves: Curves) -> Anatomy | None:
    """Returns None if nothing was flipped."""
    if not (entries := _attacks(content, curves)):
        return None
    featured = _largest(content, curves)[0]
    aimed, edges = any(entry["victim"] is not None for entry in entries), content["dataset"]["edges"]
    named = curves.has_suite or len(curves.attacks) > 1
    header = [tables.budget_heading(curves.first), "inserted", "deleted", *(_shares(featured, edges))]
    rows = [
        [curves.marked(entry["victim"] or "any")] * aimed
        + [entry["attack"]] * named
        + [
            tables.level(entry),
            f"{entry['insertions']:,}",
            f"{entry['deletions']:,}",
            *_shares(entry, edges).values(),
        ]
        for entry in entries
    ]
    overview = Table("", ["victim"] * aimed + ["attack"] * named + header, rows)
    panels = [panel._replace(unfolded=False) for panel in _panels(content, curves, "Classes", _class_pairs)]
    return Anatomy(_summary(featured, edges), overview, panels)


def busiest(content: Content, curves: Curves) -> list[Panel]:
    """Returns the nodes that were flipped most, with a panel for each victim."""
    item = tables.item(content)
    return _panels(content, curves, f"{item.capitalize()}s", lambda entry: _busiest(entry, item))


def _attacks(content: Content, curves: Curves) -> list[Row]:
    return [e for e in content.get("attacks", []) if e["threat"] == curves.threat and e["flips"]]


def _largest(content: Content, curves: Curves) -> list[Row]:
    """Returns the largest attack on each victim, the hardest hit first."""
    rising, worst = (
        sorted(_attacks(content, curves), key=lambda entry: entry["budget"]),
        subject(curves, content.get("own_methods", ())),
    )
    # A suite's entries name the member that won at each budget, so only a named attack keeps its own.
    last = {
        (entry["victim"], entry["attack"] in curves.attacks and entry["attack"]): entry for entry in rising
    }
    return sorted(last.values(), key=lambda entry: entry["victim"] != worst)


def _panels(content: Content, curves: Curves, what: str, table: Callable[[Row], Table]) -> list[Panel]:
    filled = [(entry, made) for entry in _largest(content, curves) if (made := table(entry)).rows]
    return [
        Panel(
            f"{what} under {entry['attack']}{_against(entry)}, with {wording.budget(entry)}",
            [made],
            not number,
        )
        for number, (entry, made) in enumerate(filled)
    ]


def exposed(content: Content, curves: Curves) -> list[Panel]:
    """Returns a panel for each method that lost a node, the hardest hit first."""
    worst, item = subject(curves, content.get("own_methods", ())), tables.item(content)
    entries = [e for e in content.get("exposed", []) if e["threat"] == curves.threat and e["nodes"]]
    panels = []
    for entry in sorted(entries, key=lambda entry: entry["method"] != worst):
        levels = {row["rate"]: tables.level(row) for row in curves.by_method[entry["method"]]}
        rows = [
            [
                node["node"],
                _label(node),
                f"{node['degree']:,}",
                f"{node['flips']:,}",
                levels[node["lost_at_rate"]],
            ]
            for node in entry["nodes"]
        ]
        count = f"{len(rows)} of {entry['lost']:,}" if "lost" in entry else f"The first {len(rows)}"
        table = Table(f"{count} lost {item}s", [item, "class", _SIZE[item], "flips at it", "lost at"], rows)
        panels.append(
            Panel(f"The {item}s that {curves.marked(entry['method'])} loses first", [table], not panels)
        )
    return panels


def suffering(content: Content, curves: Curves) -> list[Panel]:
    """Returns a panel for each method, with the share that is right in each class and range of degrees."""
    first, item = subject(curves, content.get("own_methods", ())), tables.item(content)
    entries = [entry for entry in content.get("suffering", []) if entry["threat"] == curves.threat]

    def table(groups: list[Row], by: str) -> Table:
        rows = [
            [one["group"], f"{one['nodes']:,}", *(tables.percent(one[key]) for key in ("clean", "attacked"))]
            for one in groups
        ]
        return Table(f"The share that is right, by {by}", [by, f"{item}s", "clean (%)", "attacked (%)"], rows)

    return [
        Panel(
            f"{curves.marked(entry['method'])} {wording.graph(entry)}",
            [
                table(entry[key], by)
                for key, by in (("classes", "class"), ("degrees", _SIZE[item]))
                if entry[key]
            ],
            entry["method"] == first,
        )
        for entry in sorted(entries, key=lambda entry: entry["method"] != first)
    ]


def exposure(content: Content) -> Table | None:
    """Returns how many of the nodes that each method gets right are turned by a few edits aimed at each."""
    item = tables.item(content)
    rows = [
        [entry["method"], group.get("group", "(all)"), f"{group['correct']:,}"]
        + [_percent(group["turned"][edits - 1], group["correct"]) for edits in _FEW_EDITS]
        for entry in content.get("exposure", [])
        for group in (entry, *entry["classes"])
    ]
    header = [
        "method",
        "class",
        f"{item}s" + " right" * (content["command"] == "audit"),
        *(f"by {wording.counted(n, 'edit')} (%)" for n in _FEW_EDITS),
    ]
    return Table(f"The {item}s that are turned when each is attacked alone", header, rows) if rows else None


def _percent(part: int, whole: int) -> str:
    return tables.percent(part / whole if whole else None)


def _shares(entry: Row, edges: int) -> dict[str, str]:
    """The nodes of a collection have neither classes nor a split."""
    if "touching_train" not in entry:
        return {}
    return {
        "insertions between classes (%)": _percent(entry["insertions_between_classes"], entry["insertions"]),
        "deletions within a class (%)": _percent(entry["deletions_within_a_class"], entry["deletions"]),
        "flips at training nodes (%)": _percent(entry["touching_train"], entry["flips"]),
        "clean edges at them (%)": _percent(entry["clean_edges_touching_train"], edges),
    }


def _against(entry: Row) -> str:
    return "" if entry["victim"] is None else f" against {entry['victim']}"


def _label(node: Row) -> str:
    return "(unlabelled)" if node["label"] is None else node["label"]


def _summary(entry: Row, edges: int) -> str:
    done = (
        f"With {wording.budget(entry)}{_against(entry)}, {entry['attack']} inserted "
        f"{wording.counted(entry['insertions'], 'edge')} and deleted {entry['deletions']:,}."
    )
    if "touching_train" not in entry:
        return done
    clean = f", against {_percent(entry['clean_edges_touching_train'], edges)}% of the clean edges"
    return (
        f"{done} Of these flips, {_percent(entry['touching_train'], entry['flips'])}% touch a training node"
        f"{clean if edges else ''}."
    )


def _class_pairs(entry: Row) -> Table:
    rows = [
        [*pair["classes"], "inserted" if pair["change"] == "add" else "deleted", f"{pair['flips']:,}"]
        for pair in entry.get("class_pairs", [])
    ]
    return Table(
        "The pairs of classes flipped most, at most 15", ["class", "other class", "change", "flips"], rows
    )


def _busiest(entry: Row, item: str) -> Table:
    rows = [
        [node["node"], _label(node), node["split"] or "none", f"{node['degree']:,}", f"{node['flips']:,}"]
        for node in entry["busiest_nodes"]
    ]
    return Table(f"The {item}s flipped most", [item, "class", "split", _SIZE[item], "flips"], rows)
