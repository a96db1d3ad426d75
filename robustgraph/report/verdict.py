"""An audit's findings in plain words. Each sentence claims no more than the numbers behind it show."""

import math
from typing import NamedTuple

from robustgraph.notes import SYNTHETIC, from_json
from robustgraph.report import tables, wording
from robustgraph.report.curves import Curves, Row, by_threat, first_certificates
from robustgraph.report.tables import Content
from robustgraph.report.wording import gap, listed, share

_SIGNIFICANCE = 0.05
_FEWEST_SEEDS = 3
"""With two, the test has about one degree of freedom, and misses even a fall from 83% to 55%."""
_FEW_NODES = 100


class Finding(NamedTuple):
    topic: str
    statements: list[str]


class Verdict(NamedTuple):
    headline: str
    findings: list[Finding]
    limits: list[str]
    """What the findings do not show."""


class _Loss(NamedTuple):
    """A method on the clean graph, and at the budget that hurt it most."""

    clean: Row
    lowest: Row

    @property
    def points(self) -> float:
        return gap(self.clean["accuracy_mean"], self.lowest["accuracy_mean"])


def verdict(content: Content) -> Verdict:
    threats = by_threat(content)
    findings = [
        Finding(_topic(curves), [*_damage(curves), *_ranking(curves), *_against_floor(curves)])
        for curves in threats
    ]
    if certified := [_certified(entry, tables.item(content)) for entry in first_certificates(content)]:
        findings.append(Finding("What is certified", certified))
    headline = _headline(threats)
    if any(curves.incomplete for curves in threats):
        headline = f"This audit is incomplete, so the harm may be greater than it shows. {headline}"
    return Verdict(headline, findings, _limits(content, threats))


def beyond_seed_noise(first: Row, second: Row) -> bool | None:
    """Tests two accuracies for a difference, by Welch's two-sided t-test. None means too few seeds."""
    from scipy import stats

    if min(first["seeds"], second["seeds"]) < _FEWEST_SEEDS:
        return None

    def sample(row: Row) -> tuple[float, float, int]:
        # A row's deviation divides by n, and scipy's by n - 1.
        seeds = row["seeds"]
        return row["accuracy_mean"], row["accuracy_std"] * math.sqrt(seeds / (seeds - 1)), seeds

    test = stats.ttest_ind_from_stats(*sample(first), *sample(second), equal_var=False)
    return bool(test.pvalue < _SIGNIFICANCE)


def _too_few(row: Row) -> str:
    return f"{'One seed is' if row['seeds'] == 1 else 'Two seeds are'} too few to test"


def hardest_hit(curves: Curves) -> str:
    """Returns the method that loses most, or without a clean run the one that ends lowest."""
    if losses := _losses(curves):
        return max(losses, key=lambda name: losses[name].points)
    methods = curves.graph_methods or curves.by_method
    return min(methods, key=lambda name: methods[name][-1]["accuracy_mean"])


def _topic(curves: Curves) -> str:
    if not curves.attacked:
        return "On the clean graph"
    poisoning = curves.first["mode"] == "poisoning"
    return "Edits before training (poisoning)" if poisoning else "Edits after training (evasion)"


def _losses(curves: Curves) -> dict[str, _Loss]:
    return {
        name: _Loss(clean, min(reversed(attacked), key=lambda row: row["accuracy_mean"]))
        for name, (clean, *attacked) in (curves.graph_methods or curves.by_method).items()
        if attacked and not clean["budget"]
    }


def _headline(threats: list[Curves]) -> str:
    if not any(curves.attacked for curves in threats):
        return "No attack was run, so these accuracies say nothing about robustness."
    if not (losses := [loss for curves in threats for loss in _losses(curves).values()]):
        ends = (curves.by_method[hardest_hit(curves)][-1] for curves in threats)
        row = min(ends, key=lambda row: row["accuracy_mean"])
        return f"With {wording.budget(row)}, {row['method']} is {wording.accuracy(row)} accurate."
    loss = max(losses, key=lambda loss: loss.points)
    if loss.points <= 0:
        return "This attack lowered no accuracy. That does not show that the methods are robust."
    clean, lowest = loss
    scored = f" on {wording.counted(lowest['scored_nodes'], 'target')}" if lowest["targeted"] else ""
    when = "before" if lowest["mode"] == "poisoning" else "after"
    doubt = ", which may be seed noise" if beyond_seed_noise(*loss) is False else ""
    return (
        f"With {wording.budget(lowest)}, an attack {when} training lowers the accuracy of "
        f"{lowest['method']}{scored} "
        f"from {share(clean['accuracy_mean'])} to {wording.accuracy(lowest)}{doubt}."
    )


def _damage(curves: Curves) -> list[str]:
    if not curves.attacked:
        return []
    worst = hardest_hit(curves)
    if not (losses := _losses(curves)):
        row = curves.by_method[worst][-1]
        return [
            f"With {wording.budget(row)}, {worst} is {wording.accuracy(row)} accurate. "
            "The clean graph was not scored, so what the attack costs is unknown. Add a rate of 0."
        ]
    hardest = len(losses) > 1 and losses[worst].points > 0
    statements = [_cost(f"{worst}, which it hurts most," if hardest else worst, losses[worst])]
    if others := [
        f"{name} goes from {wording.accuracy(loss.clean)} to {wording.accuracy(loss.lowest)}"
        for name, loss in losses.items()
        if name != worst
    ]:
        statements.append(f"At the budget that hurts each most, {listed(others)}.")
    return statements


def _cost(name: str, loss: _Loss) -> str:
    before, after = map(wording.accuracy, loss)
    where = wording.budget(loss.lowest)
    if loss.points == 0:
        return f"The attack leaves {name} as accurate as before: {after} with {where}.{_areas(loss)}"
    change = f"from {before} to {after} with {where}."
    if (real := beyond_seed_noise(*loss)) is None:
        change += f" {_too_few(loss.lowest)} that change."
    elif not real:
        change += f" That change is within the seed noise: {loss.lowest['seeds']} seeds do not settle it."
    change += _areas(loss)
    if loss.points < 0:
        return f"Under the attack the accuracy of {name} even rises, {change}"
    return f"The attack costs {name} {loss.points:.1f} points: {change}"


def _areas(loss: _Loss) -> str:
    """Where one class is rare, the ranking can collapse while the accuracy stands still."""
    before, after = (row.get("roc_auc_mean") for row in loss)
    if before is None or after is None:
        return ""
    return f" Its ROC-AUC goes from {share(before)} to {share(after)}."


def _ranking(curves: Curves) -> list[str]:
    if curves.incomplete:
        unranked = " The methods are therefore not ranked." if len(curves.graph_methods) > 1 else ""
        return [
            f"The figures for {listed(curves.incomplete)} are incomplete: an attack was skipped.{unranked}"
        ]
    ends = sorted((rows[-1] for rows in curves.graph_methods.values()), key=lambda row: -row["accuracy_mean"])
    if len(ends) < 2:
        only = ends[0] if ends else curves.first
        return [] if curves.attacked else [f"{only['method']} is {share(only['accuracy_mean'])} accurate."]
    best, second = ends[:2]
    where = f"With {wording.budget(best)}" if curves.attacked else "Without an attack"
    if tied := [row["method"] for row in ends[1:] if not gap(best["accuracy_mean"], row["accuracy_mean"])]:
        return [f"{where}, {listed([best['method'], *tied])} tie at {share(best['accuracy_mean'])}."]
    lead = f"lead of {gap(best['accuracy_mean'], second['accuracy_mean']):.1f} points over {second['method']}"
    if (real := beyond_seed_noise(best, second)) is None:
        noise = f"{_too_few(best)} its {lead}."
    elif real:
        noise = f"Its {lead} exceeds the seed noise."
    else:
        noise = f"Its {lead} is within the seed noise: {best['seeds']} seeds do not settle the order."
    among = " of the methods that use the edges" if curves.control is not None else ""
    does = "holds best" if curves.attacked else "does best"
    return [f"{where}, {best['method']} {does}{among}, at {share(best['accuracy_mean'])}. {noise}"]


def _against_floor(curves: Curves) -> list[str]:
    if not curves.graph_methods:
        return [f"No method that uses the edges was run. No edit can reach {listed(list(curves.by_method))}."]
    if (name := curves.control) is not None:
        floors, ignores_edges = {row["budget"]: row for row in curves.by_method[name]}, True
    elif curves.floor:
        _, name, ignores_edges = curves.floor
        fixed = {"accuracy_mean": curves.floor.accuracy, "accuracy_std": 0.0}
        floors = {row["budget"]: row | fixed for rows in curves.by_method.values() for row in rows}
    else:
        return [
            "Every method here uses the edges, so it is unknown whether any beats ignoring them. "
            "Add one that does not, such as an MLP."
        ]

    fallen: dict[str, list[str]] = {}
    above, close = [], []
    for method, rows in curves.graph_methods.items():
        pairs = [(row, floors[row["budget"]]) for row in rows]
        if low := [row for row, floor in pairs if gap(row["accuracy_mean"], floor["accuracy_mean"]) <= 0]:
            fallen.setdefault(wording.graph(low[0]), []).append(curves.marked(method))
        elif method not in curves.incomplete:  # the skipped attack might have taken it below
            above.append(method)
            if any(beyond_seed_noise(row, floor) is False for row, floor in pairs):
                close.append(method)

    low, high = (share(pick(row["accuracy_mean"] for row in floors.values())) for pick in (min, max))
    floor = f"{name} ({low if low == high else f'{low} to {high}'})"
    floor += ", which ignores the edges" if ignores_edges else ""
    statements = []
    for where, names in fallen.items():
        does, than = "does" if len(names) == 1 else "do", name if statements else floor
        statements.append(f"{where.capitalize()}, {listed(names)} {does} no better than {than}.")
    if len(above) == len(curves.graph_methods):
        statements.append(
            f"{'Every method that uses the edges' if above[1:] else above[0]} stays above {floor}."
        )
    if close:
        statements.append(f"For {listed(close)} the margin above {name} can be within the seed noise.")
    return [" ".join(statements)] if statements else []


def _certified(entry: Row, item: str) -> str:
    one, control = tables.certified_at(entry, 1), entry["no_edge_accuracy"]
    nodes = "targets" if entry["targeted"] else f"test {item}s"
    if one:
        claim = f"{share(one)} of the {nodes} are correct and certified against any one edit after training"
        if five := tables.certified_at(entry, 5):
            claim += f", and {share(five)} against any five"
    else:
        claim = f"none of the {nodes} is correct and certified against even one inserted edge"
    outcome = (
        f"the certificates add {gap(one, control):.1f} points at one edit"
        if gap(one, control) > 0
        else "the certificates do not beat ignoring the edges"
    )
    return (
        f"For {entry['method']} {wording.graph(entry)}, {claim}. With no edges at all, the same model is "
        f"{share(control)} accurate, and no edit after training can change that. So {outcome}. "
        "Neither figure holds against edits before training."
    )


def _limits(content: Content, threats: list[Curves]) -> list[str]:
    limits: list[str] = [note for note in from_json(content) if note.kind == SYNTHETIC]
    row, item = threats[0].first, tables.item(content)
    if any(curves.attacked for curves in threats):
        if threats[0].adaptive:
            reason = "They are the worst of many attacks, but one that was not tried may do more harm."
        elif any(entry["victim"] is not None for entry in content.get("attacks", [])):
            reason = f"Only {row['attack']} was tried. An adaptive audit tries many, and may do more harm."
        else:
            reason = (
                f"{row['attack']} was not adapted to the defences, and an adaptive attack may do more harm."
            )
        limits.append(f"The accuracies under attack are only an upper bound on robustness. {reason}")
    if row["seeds"] < _FEWEST_SEEDS:
        limits.append(f"{_too_few(row)} any difference between these figures. That takes at least three.")
    if (nodes := row["scored_nodes"]) < _FEW_NODES:
        scored = wording.counted(nodes, "target" if row["targeted"] else f"test {item}")
        limits.append(f"Accuracy is over only {scored}, so one {item} moves it by {100 / nodes:.1f} points.")
    if not content.get("certificates"):
        limits.append("Nothing was certified. That takes a smoothed method, such as smoothed-gcn.")
    return limits
