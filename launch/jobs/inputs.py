"""Turns a job's arguments, which may be names or objects, into checked objects."""

import dataclasses
import functools
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import robustgraph
from attacks import Attack, budget_for
from launch import hyperparameters, registry
from res_jax import Smoothed
from robustgraph import Dataset, InputError, Method, Perturbation
from robustgraph.data.catalog import COLLECTIONS
from robustgraph.files import PathLike
from robustgraph.method import check_task
from robustgraph.settings import Settings, check_number

Source = Dataset | str | Callable[[], Dataset] | None
Flips = Perturbation | PathLike | Callable[[Dataset], Perturbation] | None
Methods = str | Method | Sequence[str | Method] | Mapping[str, str | Method]
MAX_SEEDS = 1000


class Level(NamedTuple):
    """One budget. In a targeted attack it is the flips a target."""

    rate: float
    budget: int


def task(graph: Source) -> str:
    """Says what is to be classified without loading anything, so that names can be checked first."""
    if isinstance(graph, str):
        return "graphs" if graph.lower() in COLLECTIONS else "nodes"
    return getattr(graph, "task", "nodes")


def dataset(graph: Source, flips: Flips, data_dir: PathLike | None = None) -> tuple[Dataset, int]:
    """Returns the graph after any `flips`, and how many there were."""
    if graph is None or isinstance(graph, str):
        graph = robustgraph.load_dataset("synthetic" if graph is None else graph.lower(), data_dir)
    elif callable(graph):
        graph = graph()
    if not isinstance(graph, Dataset):
        raise InputError(
            f"Expected a Dataset or the name of one; got a {type(graph).__name__}. "
            "See robustgraph.read_dataset and robustgraph.data.convert."
        )
    if flips is None:
        return graph, 0
    if not isinstance(flips, Perturbation):
        flips = flips(graph) if callable(flips) else robustgraph.read_flips(flips, graph)
    return graph.perturbed(flips).noting(f"{len(flips):,} flips were applied to the graph first."), len(flips)


def _named(
    part: Any, kind: type[Settings], entries: Mapping[str, registry.Entry], build: Any
) -> tuple[str, Any]:
    if isinstance(part, str):
        return (name := part.strip().lower()), build(name)
    if not isinstance(part, kind):
        hint = " Wrap your own model with from_flax or from_functions." if kind is Method else ""
        raise InputError(f"Expected a name or an instance of {kind.__name__}; got {part!r:.60}.{hint}")
    same = (name for name, entry in entries.items() if _classes(entry.build()) == _classes(part))
    own = type(part).__name__.lower()
    # A saved model is rebuilt from its name, so a user's class called GCN must not pass for ours.
    return next(same, f"own-{own}" if own in entries else own), part


def _classes(settings: Settings) -> list[Any]:
    values = (getattr(settings, field.name) for field in dataclasses.fields(settings))
    return [type(settings), *(_classes(value) for value in values if isinstance(value, Settings))]


def method(chosen: str | Method, task: str) -> tuple[str, Method]:
    if type(chosen) is Smoothed:
        return registry.SMOOTHED + method(chosen.base, task)[0], chosen
    name, found = _named(
        chosen, Method, registry.BY_TASK[task], functools.partial(registry.method, task=task)
    )
    check_task(found, task)
    return name, found


def attack(chosen: str | Attack) -> tuple[str, Attack]:
    return _named(chosen, Attack, registry.ATTACKS, registry.attack)


def methods(chosen: Methods, task: str) -> dict[str, Method]:
    if isinstance(chosen, Mapping):
        pairs = [(name, method(part, task)[1]) for name, part in chosen.items()]
    elif isinstance(chosen, Method):
        pairs = [method(chosen, task)]
    else:
        pairs = [method(part, task) for part in (chosen.split(",") if isinstance(chosen, str) else chosen)]
    if not pairs:
        raise InputError(f"Name at least one method: {', '.join(registry.BY_TASK[task])}.")
    if len(dict(pairs)) < len(set(pairs)):
        raise InputError("Two of the methods have one name. Pass a dictionary that names each.")
    return dict(pairs)


def with_beta(chosen: Method, beta: float | None) -> Method:
    """Sets the noise of a smoothed method. Any other is returned as it is."""
    if beta is not None:
        check_number("beta", beta, at_least=0, at_most=1)
    return (
        dataclasses.replace(chosen, beta=beta)
        if beta is not None and isinstance(chosen, Smoothed)
        else chosen
    )


def seeds(first: int, count: int = 1) -> list[int]:
    check_number("seeds", count, whole=True, at_least=1, at_most=MAX_SEEDS)
    check_number("seed", first, whole=True, at_least=0, at_most=2**31 - 1 - MAX_SEEDS)
    return list(range(first, first + count))


def check_budgets(rates: Sequence[float] | None, budgets: Sequence[int] | None) -> None:
    """Makes the checks of `levels` that need no graph."""
    if rates is not None or budgets is not None:
        levels(rates, budgets, 1, None)


def levels(
    rates: Sequence[float] | None, budgets: Sequence[int] | None, num_edges: int, num_targets: int | None
) -> list[Level]:
    """Returns the distinct budgets, rising. Targets share the flips of a rate, with at least one each."""
    if rates is not None and budgets is not None:
        raise InputError("Give the budget either as a rate or as a number of flips, not both.")
    found = [Level(budget=budget_for(rate, num_edges), rate=float(rate)) for rate in rates or ()]
    if num_targets:
        found = [Level(rate, max(budget // num_targets, int(rate > 0))) for rate, budget in found]
    for budget in budgets or ():
        check_number("budget", budget, whole=True, at_least=0)
        found.append(Level(budget * (num_targets or 1) / max(num_edges, 1), int(budget)))
    if not found:
        raise InputError("Give at least one rate, such as 0.05.")
    return sorted({level.budget: level for level in sorted(found, reverse=True)}.values())


def rate_notes(rates: Sequence[float] | None, found: Sequence[Level]) -> list[str]:
    """Says which rates are too fine for the graph."""
    own = {level.rate for level in found if level.budget}
    if lost := [f"{rate:g}" for rate in sorted(set(rates or ())) if rate and rate not in own]:
        return [
            f"Warning: on this graph these rates round down to no flips, or to those of a lower rate: "
            f"{', '.join(lost)}."
        ]
    return []


def identity(parts: Mapping[str, Settings]) -> dict[str, Any]:
    """Describes methods or attacks for a run's settings. The user's code may have changed since any earlier
    run, so one that holds such code never counts as the same."""
    return {
        name: hyperparameters.as_dict(part)
        | ({} if hyperparameters.is_built_in(part) else {"instance": uuid.uuid4().hex})
        for name, part in parts.items()
    }
