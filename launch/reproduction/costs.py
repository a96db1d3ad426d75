"""Rough running times of a table's cells on two CPU cores. They only feed the estimate of a run's length."""

from attacks import Attack
from launch.reproduction.design import Case, Cell
from robustgraph import Dataset, registry
from robustgraph.auditing import limits, search_spaces

_COMPILING = 1.0


def fit_seconds(cell: Cell, dataset: Dataset) -> float:
    return limits.fit_seconds(cell.method, dataset.sizes)


def cell_seconds(cell: Cell, dataset: Dataset, seeds: int) -> float:
    tried = len(search_spaces.candidates(cell.method, cell.variant.search, 20)) if cell.variant.search else 0
    retrained = cell.case.mode == "poisoning" or cell.case.attack == "none"
    fits = retrained * fit_seconds(cell, dataset) * (seeds + tried * min(seeds, 3))
    attack = _attack(cell.case)
    if attack is None or not attack.victim_loss or cell.case.aimed_at:
        return _COMPILING + fits
    return _COMPILING + fits + seeds * limits.attack_seconds(attack, dataset.sizes, 1, cell.method)


def attack_seconds(case: Case, dataset: Dataset, flips: int) -> float:
    """Estimates an attack that several cells share."""
    attack = _attack(case)
    return 0 if attack is None else limits.attack_seconds(attack, dataset.sizes, flips)


def _attack(case: Case) -> Attack | None:
    """Returns the attack that has to be run for a case, if any."""
    return (
        registry.attack(case.attack)
        if case.attack in registry.entries("attack") and not case.published
        else None
    )
