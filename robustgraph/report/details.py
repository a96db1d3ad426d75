"""The report's own tables: every attack that was tried, what the attacker did, and whom it hurt first."""

from collections.abc import Callable
from typing import NamedTuple

from robustgraph.report import tables, wording
from robustgraph.report.curves import Curves, Row
from robustgraph.report.tables import Content, Table
from robustgraph.report.verdict import hardest_hit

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
    """Turns an accuracy table to have a row a method, so that many methods still fit on a page."""
    (_, *budgets), *rows = map(list, zip(table.header, *table.rows, strict=True))
    return Table(table.title, ["method", *budgets], rows)


def trials(content: Content, curves: Curves) -> Table | None:
    rows = [
        [
            curves.marked(trial["method"]),
            trial["attack"],
            "yes" if trial["direct"] else "no",
            tables.level(trial | {"targeted": False}),
            tables.percent(trial["accuracy_mean"]),
        ]
        for trial in content.get("trials", [])
        if trial["mode"] == curves.first["mode"]
    ]
    header = ["method", "attack", "aimed at it", "budget (flips)", "accuracy (%)"]
    return Table("", header, rows) if rows else None


def anatomy(content: Content, curves: Curves) -> Anatomy | None:
    """Returns None if nothing was flipped."""
    if not (entries := _attacks(content, curves)):
        return None
    featured = _largest(content, curves)[0]
    aimed, edges = all(entry["victim"] is not None for entry in entries), content["dataset"]["edges"]
    header = ["budget (flips)", "inserted", "deleted", *(_shares(featured, edges))]
    rows = [
        (
            [curves.marked(entry["victim"]) + (f"\n{entry['attack']}" if curves.adaptive else "")]
            if aimed
            else []
        )
        + [
            tables.level(entry),
            f"{entry['insertions']:,}",
            f"{entry['deletions']:,}",
            *_shares(entry, edges).values(),
        ]
        for entry in entries
    ]
    overview = Table("The flips at each budget", ["victim", *header] if aimed else header, rows)
    panels = _panels(content, curves, "Classes", _class_pairs)
    return Anatomy(_summary(featured, edges), overview, panels)


def busiest(content: Content, curves: Curves) -> list[Panel]:
    """Returns the nodes that were flipped most, with a panel for each victim."""
    item = tables.item(content)
    return _panels(content, curves, f"{item.capitalize()}s", lambda entry: _busiest(entry, item))


def _attacks(content: Content, curves: Curves) -> list[Row]:
    return [e for e in content.get("attacks", []) if e["threat"] == curves.threat and e["flips"]]


def _largest(content: Content, curves: Curves) -> list[Row]:
    """Returns the largest attack on each victim, the hardest hit first."""
    rising, worst = sorted(_attacks(content, curves), key=lambda entry: entry["budget"]), hardest_hit(curves)
    return sorted({entry["victim"]: entry for entry in rising}.values(), key=lambda e: e["victim"] != worst)


def _panels(content: Content, curves: Curves, what: str, table: Callable[[Row], Table]) -> list[Panel]:
    filled = [(entry, made) for entry in _largest(content, curves) if (made := table(entry)).rows]
    return [
        Panel(f"{what}{_against(entry)}, with {wording.budget(entry)}", [made], not number)
        for number, (entry, made) in enumerate(filled)
    ]


def exposed(content: Content, curves: Curves) -> list[Panel]:
    """Returns a panel for each method that lost a node, the hardest hit first."""
    worst, item = hardest_hit(curves), tables.item(content)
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
        table = Table("", [item, "class", _SIZE[item], "flips at it", "lost at"], rows)
        panels.append(
            Panel(f"The {item}s that {curves.marked(entry['method'])} loses first", [table], not panels)
        )
    return panels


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
        f"With {wording.budget(entry)}{_against(entry)}, the attacker inserted "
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
    return Table("The classes flipped most", ["class", "other class", "change", "flips"], rows)


def _busiest(entry: Row, item: str) -> Table:
    rows = [
        [node["node"], _label(node), node["split"] or "none", f"{node['degree']:,}", f"{node['flips']:,}"]
        for node in entry["busiest_nodes"]
    ]
    return Table(f"The {item}s flipped most", [item, "class", "split", _SIZE[item], "flips"], rows)
