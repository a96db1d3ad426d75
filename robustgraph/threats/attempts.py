"""Runs an attack on all targets at once or on each, and accounts for the budget that it leaves."""

import dataclasses
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from robustgraph import progress
from robustgraph.errors import CannotAttackError
from robustgraph.graphs import pairs as pair_sets
from robustgraph.graphs.graph import Graph
from robustgraph.sizes import Sizes
from robustgraph.threats import notes
from robustgraph.threats.candidates import count_allowed
from robustgraph.threats.ledger import Ledger
from robustgraph.threats.trimming import steady_error, trimmed

if TYPE_CHECKING:
    from robustgraph.threats.attack import Attack, Knowledge

Attempt = tuple[np.ndarray, dict[str, Any]]
"""The flips and diagnostics of one run."""
_TRIMMING_STREAM = 2**30
_FEW_TARGETS, _SPARE_SECONDS = 10, 20


def on_all_targets(
    attack: "Attack", key: PRNGKeyArray, graph: Graph, knowledge: "Knowledge", start: Ledger
) -> list[Attempt]:
    """Attacks the targets together. `start` is the ledger before any flip."""
    found = start.fork()
    info = attack.run(key, graph, knowledge, found)
    kept = found
    if attack.aims_at_victim:
        kept = _or_with_less(attack, key, graph, knowledge, start, _trimmed(key, knowledge, start, found))
    left = start.threat.budget - len(kept.flips)
    if kept is not found:
        info = {name: value for name, value in info.items() if name not in notes.UNSPENT} | {"spared": left}
    if unexplained := left - sum(info.get(reason, 0) for reason in notes.UNSPENT):
        info = info | {_why_short(attack, kept): unexplained}
    return [(kept.flips, info)]


def on_each_target(
    attack: "Attack", key: PRNGKeyArray, graph: Graph, knowledge: "Knowledge", start: Ledger
) -> list[Attempt]:
    """Attacks each target from the clean graph.

    Some may rightly have no gradient, as when they are isolated and only deletions are allowed. Most may not.
    """
    nodes, each, failures = np.asarray(knowledge.targets.nodes), [], 0
    for index in progress.track(range(len(nodes)), "targets"):
        try:
            own_key = jax.random.fold_in(key, nodes[index])
            each += on_all_targets(attack, own_key, graph, knowledge.aimed_at(index), start)
        except CannotAttackError:
            if (failures := failures + 1) > len(nodes) / 2:
                raise
            each.append((start.flips, {"failed_targets": 1}))
    return each


def across_targets(each: list[Attempt]) -> dict[str, Any]:
    """Joins what the attempts report beyond their counts: the queries in all, and each target's margin."""
    infos = [info for _, info in each]
    joined: dict[str, Any] = {}
    if any("queries" in info for info in infos):
        joined["queries"] = sum(info.get("queries", 0) for info in infos)
    if all("margin" in info for info in infos):
        joined["margins"] = np.array([info["margin"] for info in infos])
    if all("cut_off" in info for info in infos):
        joined["cut_off"] = np.array([info["cut_off"] for info in infos])
    return joined


def _trimmed(key: PRNGKeyArray, knowledge: "Knowledge", start: Ledger, found: Ledger) -> Ledger:
    assert knowledge.objective is not None
    hint = None if knowledge.hint is None else pair_sets.checked(knowledge.hint, start.num_nodes)
    return trimmed(jax.random.fold_in(key, _TRIMMING_STREAM), knowledge.objective, start, found, hint)


def _or_with_less(
    attack: "Attack", key: PRNGKeyArray, graph: Graph, knowledge: "Knowledge", start: Ledger, best: Ledger
) -> Ledger:
    """Returns `best`, unless the same search does more harm with a smaller budget.

    A search may miss a target that it turns with less. Among few targets that is a large share of the figure,
    so where it is quick we try every smaller budget, and more can then never do worse.
    """
    objective, labels, budget = knowledge.objective, knowledge.labels, start.budget
    assert objective is not None
    sizes = Sizes(
        graph.num_nodes,
        len(start.clean),
        graph.num_features,
        labels.num_classes,
        len(labels.train),
        start.directed,
    )
    if start.rules.groups:  # each graph has a budget of its own
        return best
    if len(knowledge.targets) > _FEW_TARGETS or (budget - 1) * attack.seconds(sizes, budget) > _SPARE_SECONDS:
        return best
    score_key = jax.random.fold_in(key, _TRIMMING_STREAM)
    most = steady_error(objective, score_key, best)
    for smaller in progress.track(range(budget - 1, 0, -1), "smaller budgets"):
        if most == 1:
            break
        threat = dataclasses.replace(start.threat, budget=smaller)
        empty = Ledger(graph, threat, attack.keeps_connected, knowledge.targets.nodes)
        if not empty.budget or not count_allowed(empty):
            continue
        attack.run(key, graph, knowledge, found := empty.fork())
        rival = start.fork()
        rival.adopt(_trimmed(key, knowledge, empty, found).flips)
        if (error := steady_error(objective, score_key, rival)) > most:
            best, most = rival, error
    return best


def _why_short(attack: "Attack", ledger: Ledger) -> str:
    if not ledger.remaining or not count_allowed(ledger):
        return "barred_by_threat"
    if attack.direct and ledger.threat.targeted:
        return "out_of_reach"
    return "barred_by_singleton_rule" if attack.keeps_connected else "left_over"
