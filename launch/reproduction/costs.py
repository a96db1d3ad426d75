"""Rough running times of a table's cells on two CPU cores. They only feed the estimate of a run's length."""

from attacks import Attack
from launch.reproduction.design import SEARCH_SEEDS, SEARCH_TRIALS, Case, Measurement
from robustgraph import Dataset, registry
from robustgraph.auditing import limits, search_spaces

_COMPILING = 1.0


def fit_seconds(measurement: Measurement, dataset: Dataset) -> float:
    return limits.fit_seconds(measurement.method, dataset.sizes)


def own_seconds(measurement: Measurement, dataset: Dataset, seeds: int) -> float:
    """Estimates the work that no other measurement shares."""
    case, variant, method, _ = measurement
    tried = len(search_spaces.candidates(method, variant.search, SEARCH_TRIALS)) if variant.search else 0
    retrained = case.mode == "poisoning" or case.attack == "none"
    fits = retrained * fit_seconds(measurement, dataset) * (seeds + tried * min(seeds, SEARCH_SEEDS))
    attack = _attack(case)
    if attack is None or not attack.victim_loss or case.aimed_at:
        return _COMPILING + fits
    return _COMPILING + fits + seeds * limits.attack_seconds(attack, dataset.sizes, 1, method)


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
