"""The worst case over attacks, and the area under it (Mujkanovic et al., NeurIPS 2022).

A merit is a metric's value, turned so that higher is better and 1 is perfect.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Worst(NamedTuple):
    merit: float
    attack: str
    level: int
    """The index of the budget at which the attack reached it. An attacker need not spend everything."""


def envelope(merits: Sequence[Mapping[str, float]]) -> list[Worst]:
    """Returns the lowest merit up to each budget, from each attack's merit at rising budgets."""
    lowest = [
        min(Worst(merit, attack, level) for attack, merit in by_attack.items())
        for level, by_attack in enumerate(merits)
    ]
    return list(
        itertools.accumulate(lowest, lambda so_far, new: new if new.merit <= so_far.merit else so_far)
    )


def rauc(rates: Sequence[float], merits: Sequence[float], floor: float) -> float | None:
    """Returns the area between the interpolated merit and `floor`, as a share of the area up to 100%.

    0 means no gain over the floor, which is an MLP's merit. None means that there is no area to share.
    """
    whole = (rates[-1] - rates[0]) * (1 - floor)
    area = 0.0
    for (start, first), (end, last) in itertools.pairwise(zip(rates, merits, strict=True)):
        low, high = sorted((first - floor, last - floor))
        if low >= 0:
            area += (end - start) * (low + high) / 2
        elif high > 0:
            area += (end - start) * high / (high - low) * high / 2
    return area / whole if whole > 0 else None
