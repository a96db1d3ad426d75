"""An audit's answer in plain words. Each sentence claims no more than the records behind it show."""

from collections.abc import Sequence
from typing import NamedTuple

from robustgraph import notes
from robustgraph.notes import Note
from robustgraph.report import curves, harm, scores, success, tables, wording
from robustgraph.report.curves import Curves
from robustgraph.report.preference import preference
from robustgraph.report.scores import Row
from robustgraph.report.tables import Content
from robustgraph.report.wording import gap, listed, share

_FEW_NODES = 100
_OF_ONE_CLASS = ("recall", "average-precision", "roc-auc")
_EDITS = {"edges": "edit edges", "nodes": "add nodes", "features": "change features"}


class Finding(NamedTuple):
    topic: str
    sentences: list[str]
    alarming: bool = False

    @property
    def text(self) -> str:
        return " ".join(self.sentences)


class Verdict(NamedTuple):
    headline: str
    findings: list[Finding]


def verdict(content: Content) -> Verdict:
    content = tables.with_item(content)
    told, own = notes.from_json(content), content.get("own_methods", ())
    doubts = [note for note in told if note.level == "self-check"]
    alarms = [*_gate(content), *[Finding("Self-checks that fired", list(doubts), True)] * bool(doubts)]
    if not (threats := curves.by_threat(content)):
        undefined = f"The scored {tables.item(content)}s do not define the {scores.name(content['rows'][0])}"
        return Verdict(f"{undefined}, so this audit has no answer.", alarms)
    worst, attacked = curves.overall(threats), [one for one in threats if one.attacked]
    scales = curves.on_one_scale(threats)
    # Where the kinds of edit were also tried together, that is the case to choose by.
    widest = [group for group in scales if not any(_within(group, other) for other in scales)]
    findings = [
        *alarms,
        Finding("What was tested", _tested(content, threats, worst)),
        *(Finding(wording.attacked(one.first), harm.damage(content, one)) for one in attacked),
        Finding(
            f"One {tables.item(content)} at a time", harm.one_at_a_time(content, harm.subject(worst, own))
        ),
        Finding("What is proved", _proved(content, threats)),
        Finding("Which method to prefer", preference(widest, _is_aimed(content, worst))),
        Finding("What was not tested", _untested(content, worst, told)),
    ]
    told_of = list(map(curves.overall, scales)), own, tables.item(content)
    headline = success.headline(*told_of) or harm.headline(*told_of)
    if worst.incomplete:
        headline = f"This audit is incomplete, so the harm may be greater than it shows. {headline}"
    return Verdict(headline, [finding for finding in findings if finding.sentences])


def _within(group: Sequence[Curves], other: Sequence[Curves]) -> bool:
    """Flips alone always count, as only they are also made before training."""
    own = set(tables.edits(group[0].first))
    return own != {"edges"} and own < set(tables.edits(other[0].first))


def is_in_verdict(note: Note) -> bool:
    """Says whether the verdict holds a note, which then need not be shown again."""
    return note.level == "self-check" or note.kind in (notes.SYNTHETIC, notes.NOT_RUN)


def _gate(content: Content) -> list[Finding]:
    if not (checks := content.get("gate")):
        return []
    if failed := [check["reason"] for check in checks if check["outcome"] != "passed"]:
        return [Finding("The gate is not passed", failed, True)]
    return [Finding("The gate is passed", [check["reason"] for check in checks])]


def _tested(content: Content, threats: Sequence[Curves], worst: Curves) -> list[str]:
    row, own = worst.first, [name for name in worst.by_method if name in content.get("own_methods", ())]
    others = [name for name in worst.by_method if name not in own]
    who = listed(own or others) + (f", with {listed(others)} for comparison," if own and others else "")
    named = row.get("positive") is not None and scores.metric(row) in _OF_ONE_CLASS
    sought = f" for the class “{row['positive']}”" if named else ""
    sentences = [
        f"This audit scores {who} by {scores.name(row)}{sought} on "
        f"{wording.scored(row, tables.item(content))}, with {wording.counted(row['seeds'], 'seed')}.",
        *success.explained(row, tables.item(content)),
    ]
    if not worst.attacked:
        return sentences
    attacks = dict.fromkeys(
        f"the suite of attacks {one['suite']}" if one.get("suite") else one["attack"]
        for one in worst.rows
        if one["budget"]
    )
    groups = map(curves.overall, curves.on_one_scale(threats))
    most = [wording.budget(max(group.rows, key=lambda one: one["budget"])) for group in groups]
    runs = f"The attacker runs {listed(list(attacks))} with up to {listed(most, 'or')}"
    if len(threats) > len({one.first["mode"] for one in threats}):
        parts = [one.threat.removesuffix(", and flips").split(", ")[1:] for one in threats]
        limits = ", ".join(dict.fromkeys(part for each in parts for part in each))
        when = listed(list(dict.fromkeys(wording.when(one.first) for one in threats)))
        sentences.append(f"{runs}, {when} ({limits}).")
    else:
        sentences.append(
            f"{runs}, {listed([f'{wording.when(one.first)} ({one.threat})' for one in threats])}."
        )
    return sentences + ["A flip inserts or deletes one edge."] * any(
        "edges" in tables.edits(one) for one in worst.rows
    )


def _proved(content: Content, threats: Sequence[Curves]) -> list[str]:
    own, sentences = content.get("own_methods", ()), {}
    for entry in curves.first_certificates(content):
        sentences[entry["method"]] = [_certified(entry, tables.item(content))]
    for one in threats:
        for name, rows in one.by_method.items():
            if bounded := [row for row in rows if row["budget"] and row.get("proved_accuracy")]:
                sentences.setdefault(name, []).insert(0, _bounded(bounded[-1]))
    if not sentences:
        return ["Nothing. A proof takes a method that can be certified, such as smoothed-gcn."]
    unproved = [name for name in own if name not in sentences]
    return [
        *([f"Nothing is proved for {listed(unproved)}."] if unproved else []),
        *(said for name in sorted(sentences, key=lambda name: name not in own) for said in sentences[name]),
        "No proof holds against edits before training, new nodes or changed features.",
    ]


def _bounded(row: Row) -> str:
    bounded = (
        row if scores.proved(row) is not None else row | {"metric": row.get("certified_metric", "accuracy")}
    )
    return (
        f"No attack {wording.when(row)} with {wording.budget(row)} can take the {scores.name(bounded)} of "
        f"{row['method']} below {share(scores.proved(bounded) or 0)}."
    )


def _certified(entry: Row, item: str) -> str:
    one, control = tables.certified_at(entry, 1), entry["no_edge_accuracy"]
    nodes = "the targets" if entry["targeted"] else f"the test {item}s"
    if scores.metric(entry) != "accuracy":
        nodes += f", counted as in the {scores.name(entry)},"
    if one:
        claim = f"{share(one)} of {nodes} are right and stay so under any one flip after training"
        if five := tables.certified_at(entry, 5):
            claim += f", and {share(five)} under any five"
    else:
        claim = f"none of {nodes} is certain to stay right under even one inserted edge"
    outcome = (
        f"the certificates add {gap(one, control):.1f} points at one flip"
        if gap(one, control) > 0
        else "the certificates do not beat ignoring the edges"
    )
    return (
        f"For {entry['method']} {wording.graph(entry)}, {claim}. Run without any edges, the same model "
        f"reaches {share(control)}, so {outcome}."
    )


def _untested(content: Content, worst: Curves, told: Sequence[Note]) -> list[str]:
    sentences: list[str] = [note for note in told if note.kind in (notes.SYNTHETIC, notes.NOT_RUN)]
    row = worst.first
    if worst.attacked:
        sentences.append(
            f"{_other_attacks(content, worst)}, so the true worst case may be worse than these figures."
        )
        tried = {kind for one in worst.rows for kind in tables.edits(one)}
        left = [words for kind, words in _EDITS.items() if kind not in tried]
        if len({one["mode"] for one in worst.rows}) == 1:
            left.append("act after training" if row["mode"] == "poisoning" else "act before training")
        if left:
            sentences.append(f"The attacker could not {listed(left, 'or')}.")
    if row["seeds"] < scores.FEWEST_SEEDS:
        sentences.append(
            f"{wording.too_few(row)} to show how much these figures vary from one training to the next."
        )
    return sentences + _coarseness(content, row)


def _coarseness(content: Content, row: Row) -> list[str]:
    """Says how far one node moves the figures. Beyond plain accuracy, that hangs on the smallest class."""
    item, nodes = tables.item(content), row["scored_nodes"]
    classes = [one for entry in content.get("suffering", []) for one in entry["classes"]]
    few, moved = wording.scored(row, item), "the accuracy by"
    if scores.metric(row) != "accuracy":
        moved = "the recall of its class by at least"
        if classes and not row["targeted"]:
            smallest = min(classes, key=lambda one: one["nodes"])
            nodes, moved = smallest["nodes"], "its recall by"
            few = f"{wording.counted(nodes, f'test {item}')} in the class “{smallest['group']}”"
    return [f"With only {few}, one {item} moves {moved} {100 / nodes:.1f} points."] * (nodes < _FEW_NODES)


def _is_aimed(content: Content, worst: Curves) -> bool:
    return worst.has_suite or any(entry["victim"] is not None for entry in content.get("attacks", []))


def _other_attacks(content: Content, worst: Curves) -> str:
    if worst.has_suite:
        return "Many attacks were tried, but not all that exist"
    names, was = listed(worst.attacks), "were" if worst.attacks[1:] else "was"
    if _is_aimed(content, worst):
        return f"Only {names} {was} tried"
    return f"The flips of {names} were not aimed at the methods"
