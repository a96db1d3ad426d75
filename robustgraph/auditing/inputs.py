"""Checks a job's graph, seeds and budgets."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from robustgraph.data.catalog import COLLECTIONS, load_dataset
from robustgraph.data.dataset import Dataset
from robustgraph.data.flips import read_flips
from robustgraph.errors import InputError, counted
from robustgraph.files import PathLike
from robustgraph.keys import fresh_seed
from robustgraph.notes import FLIPS_APPLIED, Note
from robustgraph.scenario import Scenario
from robustgraph.settings import check_number
from robustgraph.threats.budget import EDITS, budget_for
from robustgraph.threats.perturbation import Perturbation
from robustgraph.threats.threat import Threat

Source = Dataset | str | Callable[[], Dataset] | None
Flips = Perturbation | PathLike | Callable[[Dataset], Perturbation] | None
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
        graph = load_dataset("synthetic" if graph is None else graph.lower(), data_dir)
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
        flips = flips(graph) if callable(flips) else read_flips(flips, graph)
    made = [f"{len(flips.pairs):,} flips", *flips.spent.beyond_flips()]
    note = Note(FLIPS_APPLIED, f"{' and '.join(made)} were applied to the graph first.")
    return graph.perturbed(flips).noting(note), len(flips)


def seeds(first: int, count: int = 1) -> list[int]:
    check_number("seeds", count, whole=True, at_least=1, at_most=MAX_SEEDS)
    check_number("seed", first, whole=True, at_least=0, at_most=2**31 - 1 - MAX_SEEDS)
    return list(range(first, first + count))


def noise_seed(given: int | None) -> int:
    """Returns the seed of a deployed model's noise, which nobody can know beforehand unless it is `given`."""
    if given is None:
        return fresh_seed()
    check_number("seed", given, whole=True, at_least=0, below=2**53)
    return given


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


def own_budgets(
    scenario: Scenario, threat: Threat, rates: Sequence[float] | None, budgets: Sequence[int] | None
) -> list[int] | None:
    """Returns the budgets that the controlled nodes' own add up to, unless the user gave a total."""
    if rates is None and budgets is None:
        return scenario.totals(threat)
    if scenario.sweeps:
        raise InputError("Several values of `own_budget` are the budgets, so give no other.")
    return None


def own_budget(threat: Threat, kind: str, level: Level) -> dict[str, int]:
    """Returns a row's field for each controlled node's budget, if the level's is just the sum of those."""
    control = threat.control
    if control is None or control.own_budget is None or threat.targeted or kind == "nodes":
        return {}
    return (
        {"own_budget": level.budget // len(control.nodes)}
        if level.budget in (0, control.most_edits(0))
        else {}
    )


def planned(threat: Threat, kind: str, level: Level) -> dict[str, Any]:
    """Returns what a row will say of its budget."""
    return level._asdict() | {"unit": EDITS[kind].unit} | own_budget(threat, kind, level)


def levels_within(
    scenario: Scenario,
    threat: Threat,
    kind: str,
    dataset: Dataset,
    rates: Sequence[float] | None = None,
    budgets: Sequence[int] | None = None,
) -> list[Level]:
    """Returns the budgets for new nodes or feature edits. The scenario's own limit is always one.

    A rate is a share of the nodes, or of the cells that may change.
    """
    limit, stated, at_stake = threat.limit(kind), True, dataset.num_nodes
    if kind == "features":
        stated = scenario.feature_budget is not None
        at_stake *= dataset.domain.named(scenario.mutable or (), dataset.name)[1]
    asked = rates is not None or budgets is not None
    found = levels(rates, budgets, at_stake, None) if asked else [Level(0.0, 0)]
    if stated and found[-1].budget > limit:
        raise InputError(
            f"The budget comes to {counted(found[-1].budget, EDITS[kind].unit)}, but the threat allows "
            f"{limit:,}. Lower it, or leave it out."
        )
    whole = (stated or not asked) and found[-1].budget < limit
    return found + [Level(limit / at_stake, limit)] * whole


def rate_notes(rates: Sequence[float] | None, found: Sequence[Level]) -> list[Note]:
    """Says which rates are too fine for the graph."""
    own = {level.rate for level in found if level.budget}
    if lost := [f"{rate:g}" for rate in sorted(set(rates or ())) if rate and rate not in own]:
        return [
            Note.warning(
                "rate-too-fine",
                f"on this graph these rates round down to no flips, or to those of a lower rate: "
                f"{', '.join(lost)}.",
            )
        ]
    return []
