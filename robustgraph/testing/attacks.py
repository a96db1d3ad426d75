"""What every attack promises."""

import functools
import warnings
from typing import Any

import numpy as np

from robustgraph.errors import CannotAttackError, InputError
from robustgraph.graphs.pairs import degrees
from robustgraph.testing.attack_fixtures import NODES, BlackBox, Chance, OddPairs, SmallProblem, small_problem
from robustgraph.testing.node_attacks import NODE_CHECKS
from robustgraph.testing.promises import BrokenPromiseError, expect, keep, refused
from robustgraph.threats.attack import Attack, ShortBudgetWarning
from robustgraph.threats.notes import UNSPENT


def check_attack(attack: Attack) -> None:
    """Runs an attack on a graph of 24 nodes, and raises an AssertionError that lists its broken promises.

    It runs about 15 times, so give it few steps. Switch off any rule of its own that would bar nearly every
    flip on so small a graph, such as the degree test. An exception in the attack itself is raised as it is.
    """
    with warnings.catch_warnings(action="ignore", category=ShortBudgetWarning):
        keep(
            attack, "an attack", _CHECKS if attack.edits == "edges" else NODE_CHECKS, attack, small_problem()
        )


def _pair_set(pairs: Any) -> set[frozenset[int]]:
    return {frozenset(pair) for pair in np.asarray(pairs).tolist()}


def _accounts_for_its_budget_and_repeats(attack: Attack, problem: SmallProblem) -> None:
    found, info = problem.run(attack, 7)
    flips, edges = _pair_set(found.pairs), _pair_set(problem.dataset.pairs)
    expect(
        0 < len(flips) == len(found) == 7 - info["spared"] and not info["shortfall"],
        f"It must spend its budget or count the rest in info['spared'], but made {len(found)} of 7 flips.",
    )
    expect(all(isinstance(note, str) for note in info["notes"]), "info['notes'] must hold sentences.")
    expect(
        all(len(pair) == 2 for pair in flips)
        and found.added.tolist() == [frozenset(pair) not in edges for pair in found.pairs.tolist()]
        and _pair_set(found.apply(problem.graph, problem.labels).adjacency.present_pairs()) ^ edges == flips,
        "Its flips must be pairs of two nodes, which change the graph as they say.",
    )
    expect(
        np.array_equal(found.pairs, problem.run(attack, 7)[0].pairs),
        "The same key must give the same flips. Draw all randomness from `key`.",
    )
    if attack.greedy:
        expect(
            np.array_equal(found.first(3).pairs, problem.run(attack, 3)[0].pairs),
            "It declares `greedy`, so its first flips must be its answer for a smaller budget.",
        )


def _harm(attack: Attack, problem: SmallProblem, targeted: bool) -> float:
    """Returns the share of the victim's margin that it takes away, as the mean of three seeds."""
    runs = (
        problem.run(attack, 2 if targeted else 14, seed, problem.test, targeted=targeted) for seed in range(3)
    )
    left = np.mean([problem.margin_after(found) for found, _ in runs])
    return float(1 - left / problem.margin_after(problem.dataset.perturbation(())))


_harm_by_chance = functools.cache(functools.partial(_harm, Chance()))


def _does_harm(attack: Attack, problem: SmallProblem) -> None:
    targeted = attack.scopes[0] == "targeted"
    own = _harm(attack, problem, targeted)
    expect(own > 0.1, f"It must take a tenth of a GCN's margin, but took {own:.0%}.")
    if attack.knows_test_labels:
        needed = (1.5 if attack.aims_at_victim else 1) * _harm_by_chance(problem, targeted)
        expect(
            own > needed, f"It must clearly beat chance, taking {needed:.0%} of the margin, not {own:.0%}."
        )


def _leaves_the_graph_without_a_budget(attack: Attack, problem: SmallProblem) -> None:
    found, info = problem.run(attack, 0)
    same = _pair_set(problem.dataset.perturbed(found).pairs) == _pair_set(problem.dataset.pairs)
    expect(same and not len(found) and not info["shortfall"], "A budget of 0 must change nothing.")


def _keeps_the_threat(attack: Attack, problem: SmallProblem) -> None:
    room = np.minimum(degrees(problem.dataset.pairs, NODES) // 2, 2)
    room[:3] = 0
    for changes in ("add", "remove"):
        limits = {"changes": changes, "protected": (0, 1, 2), "node_budget": 2, "degree_share": 0.5}
        found, _ = problem.run(attack, 7, **limits)
        expect(len(found), f"It must find flips under {limits}.")
        expect(
            (found.added == (changes == "add")).all() and (degrees(found.pairs, NODES) <= room).all(),
            f"It must keep to {limits}.",
        )
    found, info = problem.run(attack, 5, constraints=(OddPairs(),))
    expect(
        len(found) and not info["shortfall"] and (found.pairs.sum(axis=1) % 2).all(),
        "It must spend its budget within a constraint that it was not written for. Ask `ledger.allows`.",
    )


def _says_when_the_threat_allows_less(attack: Attack, problem: SmallProblem) -> None:
    target = int(problem.test[-1])
    free = {NODES - 1, target, 5, 9, 14}
    with warnings.catch_warnings(record=True, action="always") as warned:
        found, info = problem.run(attack, 11, changes="add", protected=tuple(set(range(NODES)) - free))
    allowed = {frozenset((u, v)) for u in free for v in free if u != v} - _pair_set(problem.dataset.pairs)
    if found.attacked_nodes is not None:
        allowed = {pair for pair in allowed if target in pair}
    flips, warnings_given = _pair_set(found.pairs), [warning.category for warning in warned]
    expect(
        len(found) + info["shortfall"] + info["spared"] == 11
        and any(note.kind.replace("-", "_") in UNSPENT for note in info["notes"])
        and (
            flips <= allowed
            if info["spared"]
            else flips == allowed and warnings_given == [ShortBudgetWarning]
        ),
        "With too large a budget it must take every allowed pair that harms, and say so.",
    )


def _gives_no_figure_where_it_cannot_act(attack: Attack, problem: SmallProblem) -> None:
    closed: list[dict[str, Any]] = [{"node_budget": 0}, {"protected": (0, *range(2, NODES))}]
    for limits in closed:
        with refused(CannotAttackError, "`protected`", "It must refuse a threat that allows no flip."):
            problem.run(attack, 7, **limits)
    if attack.direct and "targeted" in attack.scopes:
        with refused(CannotAttackError, "protected target", "It must refuse a protected target."):
            problem.run(attack, 2, targets=problem.test[:2], targeted=True, protected=problem.test[:1])


def _attacks_each_target_from_the_clean_graph(attack: Attack, problem: SmallProblem) -> None:
    targets = problem.test[:2]
    if "targeted" not in attack.scopes:
        with refused(InputError, "no targeted form", "It must refuse a scope that it does not declare."):
            problem.run(attack, 2, targeted=True)
        return
    both, alone = (
        problem.run(attack, 2, targets=nodes, targeted=True)[0] for nodes in (targets, targets[1:])
    )
    expect(
        both.attacked_nodes is not None
        and np.unique(both.attacked_nodes).tolist() == sorted(targets)
        and np.bincount(both.attacked_nodes).max() == 2
        and np.array_equal(both.for_target(targets[1]).pairs, alone.pairs),
        "Each target must get its own budget and the same flips, whichever others are attacked.",
    )
    with refused(InputError, "one at a time", "The flips of two targets must not apply together."):
        both.apply(problem.graph)


def _keeps_the_singleton_rule(attack: Attack, problem: SmallProblem) -> None:
    if not attack.keeps_connected:
        return
    found, info = problem.run(attack, 46, changes="remove")
    expect(
        len(found)
        and degrees(problem.dataset.perturbed(found).pairs, NODES).min() >= 1
        and not info["barred_by_threat"]
        and (info["barred_by_singleton_rule"] or found.attacked_nodes is not None),
        "It declares `keeps_connected`, so it must leave every node an edge, and name that rule.",
    )


def _serves_a_black_box_or_refuses_it(attack: Attack, problem: SmallProblem) -> None:
    if attack.needs_gradient:
        with refused(CannotAttackError, "no gradient", "It must refuse a victim without a gradient."):
            problem.run(attack, 3, victim=BlackBox(problem.victim))
    elif attack.aims_at_victim:
        try:
            found, _ = problem.run(attack, 3, victim=BlackBox(problem.victim))
        except (CannotAttackError, TypeError) as error:  # JAX raises a TypeError on tracing a black box
            raise BrokenPromiseError(
                "It must attack a victim that has only scores and runs on the host, or else declare "
                f"`needs_gradient`. It raised: {error}"
            ) from error
        expect(len(found), "It must find flips against a victim that has only scores.")


_CHECKS = (
    _accounts_for_its_budget_and_repeats,
    _does_harm,
    _leaves_the_graph_without_a_budget,
    _keeps_the_threat,
    _says_when_the_threat_allows_less,
    _gives_no_figure_where_it_cannot_act,
    _attacks_each_target_from_the_clean_graph,
    _keeps_the_singleton_rule,
    _serves_a_black_box_or_refuses_it,
)
