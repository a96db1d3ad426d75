"""The verdict's sentences on what the attacks cost: the headline, and each threat's damage."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from robustgraph.report import scores, success, tables, wording
from robustgraph.report.curves import Curves
from robustgraph.report.scores import Row, beyond_seed_noise
from robustgraph.report.tables import Content
from robustgraph.report.wording import gap, listed, share

_STANDS_OUT = 10
"""By how many points a class must lose more than all the nodes do, to be named."""


class Loss(NamedTuple):
    """A method on the clean graph, and at the budget that hurt it most."""

    clean: Row
    lowest: Row

    @property
    def points(self) -> float:
        return wording.lead(self.clean, self.lowest)


def _losses(curves: Curves, own: Sequence[str]) -> dict[str, Loss]:
    """Leaves out the methods that no edit can reach, unless they are the user's or there are no others."""
    return {
        name: Loss(clean, min(reversed(attacked), key=scores.merit))
        for name, (clean, *attacked) in curves.by_method.items()
        if attacked and not clean["budget"]
        if name in own or tables.is_reached(clean) or not curves.graph_methods
    }


def subject(curves: Curves, own: Sequence[str] = ()) -> str:
    """Names the method to speak of first: the user's own, and among several the one that loses most."""
    names = [name for name in curves.by_method if name in own] or [
        *(curves.graph_methods or curves.by_method)
    ]
    if losses := {name: loss for name, loss in _losses(curves, own).items() if name in names}:
        return max(losses, key=lambda name: losses[name].points)
    return min(names, key=lambda name: scores.merit(curves.by_method[name][-1]))


def headline(scales: Sequence[Curves], own: Sequence[str], item: str) -> str:
    """`scales` are the worst cases under each kind of budget. The one with the greatest loss is told."""

    def points(curves: Curves) -> float:
        loss = _losses(curves, own).get(subject(curves, own))
        return -math.inf if loss is None else loss.points

    worst = max(scales, key=points)
    if not worst.attacked:
        return "No attack was run, so these figures say nothing about robustness."
    name = subject(worst, own)
    if (loss := _losses(worst, own).get(name)) is None:
        row = worst.by_method[name][-1]
        return f"With {wording.budget(row)}, the {scores.name(row)} of {name} is {wording.score(row)}."
    clean, lowest = loss
    if loss.points <= 0:
        return (
            f"No attack worsened the {scores.name(clean)} of {name if name in own else 'any method'}. "
            "That is no proof of robustness."
        )
    scored = f" on {wording.scored(lowest, item)}" if lowest["targeted"] else ""
    doubt = ", which may be seed noise" if beyond_seed_noise(*loss) is False else ""
    return (
        f"With {wording.budget(lowest)}, an attack {wording.when(lowest)} "
        f"{'lowers' if scores.sign(clean) > 0 else 'raises'} the {scores.name(clean)} of {name}{scored} "
        f"from {share(scores.mean(clean))} to {wording.score(lowest)}{doubt}."
    )


def damage(content: Content, curves: Curves) -> list[str]:
    own = content.get("own_methods", ())
    name, losses = subject(curves, own), _losses(curves, own)
    if name not in losses:
        row = curves.by_method[name][-1]
        return [
            f"With {wording.budget(row)}, {name} is at {wording.score(row)}. The clean graph was not scored, "
            "so what the attack costs is unknown. Add a rate of 0."
        ]
    loss = losses[name]
    hardest = (
        len(losses) > 1 and loss.points > 0 and loss.points >= max(one.points for one in losses.values())
    )
    sentences = [
        *success.by_budget(curves.by_method[name], tables.item(content)),
        *_cost(f"{name}, which it hurts most," if hardest else name, loss, len(curves.attacks) > 1),
        *_halving(curves.by_method[name], loss),
        *_weakest_class(content, curves, name),
    ]
    if others := [
        f"{other} {f'goes from {wording.score(one.clean)} to' if one.points else 'stays at'} "
        + wording.score(one.lowest)
        for other, one in losses.items()
        if other != name
    ]:
        sentences.append(f"At worst, {listed(others)}.")
    return sentences


def _cost(name: str, loss: Loss, several_attacks: bool) -> list[str]:
    before, after = map(wording.score, loss)
    where, metric = wording.budget(loss.lowest), scores.name(loss.clean)
    attack = f"The worst attack, {loss.lowest['attack']}," if several_attacks else "The attack"
    if loss.points == 0:
        return [f"{attack} leaves the {metric} of {name} as it was: {after} with {where}.", *_areas(loss)]
    change = f"from {before} to {after} with {where}."
    said = (
        f"{attack} costs {name} {loss.points:.1f} points of {metric}: {change}"
        if loss.points > 0
        else f"Under attack the {metric} of {name} even improves, {change}"
    )
    noise = f"That change is within the seed noise: {loss.lowest['seeds']} seeds do not settle it."
    return [said, *[noise] * (beyond_seed_noise(*loss) is False), *_areas(loss)]


def _areas(loss: Loss) -> list[str]:
    """Where one class is rare, the ranking can collapse while the decisions stand still."""
    before, after = (tables.other_area(row) for row in loss)
    if before is None or after is None:
        return []
    return [f"Its ROC-AUC goes from {share(before)} to {share(after)}."]


def _halving(rows: list[Row], loss: Loss) -> list[str]:
    if scores.sign(loss.clean) < 0 or loss.points <= 0:
        return []
    half = scores.mean(loss.clean) / 2
    if halved := next((row for row in rows if scores.mean(row) <= half), None):
        fewer = [
            row.get("own_budget", row["budget"])
            for row in rows
            if 0 < row["budget"] < halved["budget"] and not row["incomplete"]
        ]
        short = f", though not yet with {fewer[-1]:,}" if fewer else ""
        return [f"Its {scores.name(halved)} is halved with {wording.budget(halved)}{short}."]
    if any(row["incomplete"] for row in rows):
        return []
    return [f"No budget that was tried halves its {scores.name(loss.clean)}."]


def _weakest_class(content: Content, curves: Curves, name: str) -> list[str]:
    """Says nothing of a few targets, whose labels it would give away."""
    entries = (e for e in content.get("suffering", []) if (e["method"], e["threat"]) == (name, curves.threat))
    if (
        curves.first["targeted"]
        or "goal" in curves.first
        or not (classes := next(entries, {}).get("classes"))
    ):
        return []
    usual = sum(one["nodes"] * (one["clean"] - one["attacked"]) for one in classes)
    usual /= sum(one["nodes"] for one in classes)
    weakest = max(classes, key=lambda one: one["clean"] - one["attacked"])
    if gap(weakest["clean"], weakest["attacked"]) < 100 * usual + _STANDS_OUT:
        return []
    return [
        f"The class “{weakest['group']}” suffers most: of its "
        f"{wording.counted(weakest['nodes'], tables.item(content))}, {share(weakest['clean'])} are right "
        f"before the attack and {share(weakest['attacked'])} after it."
    ]


def one_at_a_time(content: Content, first: str) -> list[str]:
    """Says for each method how few edits turn a single node, where each was attacked on its own.

    It starts with `first`, and passes over the other methods that no edit after training can reach.
    """
    own, item = content.get("own_methods", ()), tables.item(content)
    edgeless = {row["method"] for row in content["rows"] if not row["uses_edges"]} - {first, *own}
    entries = [e for e in content.get("exposure", []) if e["correct"] and e["method"] not in edgeless]
    entries.sort(key=lambda entry: (entry["method"] != first, entry["method"] not in own))
    row = content["rows"][0]
    by_class = scores.metric(row) != "accuracy" and not ("goal" in row or row["targeted"])
    return [
        sentence
        for entry in entries
        for sentence in [_turned_alone(entry, item, "goal" in row), *_rarest_alone(entry) * by_class]
    ]


def _rarest_alone(entry: Row) -> list[str]:
    """A rare class would hide in the total."""
    if len(classes := [one for one in entry.get("classes", ()) if one["correct"]]) < 2:
        return []
    one = min(classes, key=lambda one: one["correct"])
    return [f"In the class “{one['group']}”, one edit turns {one['turned'][0]:,} of {one['correct']:,}."]


def _turned_alone(entry: Row, item: str, has_goal: bool) -> str:
    those = wording.counted(entry["correct"], item) + " that the goal concerns and" * has_goal
    nodes = f"the {those} that {entry['method']} gets right"
    said = f"One edit is enough to turn {entry['turned'][0]:,} of {nodes}"
    if not entry["turned"][0]:
        said = f"No single edit was found that turns one of {nodes}"
    half = entry["median"]
    return said + (f", and {half} edits each turn at least half of them." if half and half > 1 else ".")
