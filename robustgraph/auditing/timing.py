"""Estimates how long a plan takes, to say so at its start and to weigh its steps on the progress bar."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import jax

from robustgraph import progress
from robustgraph.auditing import limits
from robustgraph.auditing.named import Named
from robustgraph.auditing.subjects import Subject
from robustgraph.auditing.testbed import Testbed
from robustgraph.data.dataset import Dataset
from robustgraph.threats.attack import Attack
from robustgraph.threats.threat import Threat

_WORTH_SAYING, _LONG = 120, 900
_LEAST_STEP = 0.05
_MOST_NAMED = 3


class Cost(NamedTuple):
    """The seconds that a method or an attack takes in one step, and a way to name faster ones."""

    name: str
    seconds: float
    faster: Callable[[], list[str]]


def of_fits(method: Named[Subject], dataset: Dataset, count: int) -> Cost:
    seconds = count * limits.fit_seconds(method.value, dataset.sizes)
    return Cost(method.name, seconds, lambda: limits.faster_methods(method.value, dataset))


def of_attack(
    attack: Named[Attack], victim: Named[Subject] | None, threat: Threat, testbed: Testbed, runs: float = 1
) -> Cost:
    dataset = testbed.dataset
    targets = len(testbed.nodes) if threat.targeted and dataset.graph_index is None else 1
    if attack.value.greedy and not attack.value.victim_loss and threat.budget:
        threat = dataclasses.replace(threat, budget=testbed.most_flips)
    seconds = limits.attack_seconds(
        attack.value, dataset.sizes, threat.limit(attack.value.edits), victim and victim.value, targets
    )
    return Cost(attack.name, runs * seconds, lambda: limits.faster_attacks(attack.value, threat, dataset))


def of_scoring(method: Named[Subject], threat: Threat, testbed: Testbed, trials: int = 1) -> Cost:
    """Returns the cost of the fits that scoring `trials` attacks takes, beyond those on the clean graph."""
    refits = threat.mode == "poisoning" and threat.budget and method.value.traits.uses_edges
    graphs = trials * (len(testbed.nodes) if threat.targeted else 1) if refits else 0
    return of_fits(method, testbed.dataset, graphs * len(testbed.seeds))


def announce(steps: Sequence[Iterable[Cost]]) -> list[float]:
    """Says how long a slow run takes and what would be faster. Returns the seconds of each step."""
    steps = [list(costs) for costs in steps]
    totals: dict[str, Cost] = {}
    for cost in (cost for costs in steps for cost in costs):
        so_far = totals[cost.name].seconds if cost.name in totals else 0
        totals[cost.name] = cost._replace(seconds=cost.seconds + so_far)
    if (total := sum(cost.seconds for cost in totals.values())) >= _WORTH_SAYING:
        line = f"The whole run takes roughly {_in_words(total)} on two CPU cores"
        line += "." if jax.default_backend() == "cpu" else ", and less on this accelerator."
        dearest = max(totals.values(), key=lambda cost: cost.seconds)
        if total >= _LONG and (faster := dearest.faster()[:_MOST_NAMED]):
            share = f"{dearest.seconds / total:.0%}"
            line += f" {dearest.name} takes {share} of that. These are much faster: {', '.join(faster)}."
        progress.announce(line)
    return [_LEAST_STEP + sum(cost.seconds for cost in costs) for costs in steps]


def _in_words(seconds: float) -> str:
    unit, name = next(
        pair for pair in ((86400, "days"), (3600, "hours"), (60, "minutes")) if seconds >= 2 * pair[0]
    )
    return f"{seconds / unit:,.0f} {name}"
