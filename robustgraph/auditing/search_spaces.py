"""The values that `tune` tries: how they are written, each method's preset, and how settings are drawn."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from robustgraph import hyperparameters
from robustgraph.errors import InputError
from robustgraph.settings import Settings

_LOGARITHMIC_FROM = 20


class Range(NamedTuple):
    """Values between two bounds. They are drawn on a log scale where `high` is at least 20 times `low`."""

    low: float
    high: float


Space = Mapping[str, Range | Sequence[Any] | str]
"""For each hyperparameter a `Range`, a list, or either as text: "0.001..0.1" or "16,32,64"."""

PRESETS: dict[str, Space] = {
    # Table 1 and Appendix B.3 of the SFR-GNN paper.
    "sfr": {"pretrain_epochs": "200,300,400", "finetune_epochs": "3,10,20,50"},
    "simp-gcn": {"similarity_weight": "0.1,1,10", "gamma": "0.01,0.1,1"},
    "pro-gnn": {"alpha": "0.00025..0.064", "beta": "0..5", "gamma": "0.0625..16", "smoothness": "1.25..320"},
    "stable": {
        "neighbours": "1..13",
        "alpha": "-0.5..3",
        "jaccard_threshold": "0..0.05",
        "cosine_threshold": "-1..0.5",
    },
    "evennet": {"hops": "4,6,8,10", "alpha": "0..0.5"},
    "dir-gnn": {"alpha": "0,0.5,1", "learning_rate": "0.001,0.005,0.01"},
    "noisy-gcn": {"noise": "0.1..0.5"},
    "gadc": {"epsilon": "0.01..1", "hops": "4,8,16,32", "strength": "4,8,16,32"},
    "sfr-auto": {"final_strength": "0.25..5", "topic_weight": "0.25..1.5", "weight_decay": "0.0001..0.005"},
    "sfr-plus": {"strength": "0.5..10", "final_strength": "0.25..5", "weight_decay": "0.0001..0.005"},
    # The grids of Pro-GNN's authors and of the soft median's.
    "gcn-jaccard": {"threshold": "0.01,0.02,0.03,0.04,0.05,0.1"},
    "gcn-svd": {"rank": "10,15,50,100,200"},
    "soft-medoid-gdc": {"temperature": "0.2,0.5,1"},
    "soft-median-gdc": {"temperature": "0.2,0.5,1"},
}
_GENERAL = {"learning_rate": "0.001..0.05", "weight_decay": "0.00001..0.005", "dropout": "0..0.8"}


def preset(name: str, method: Settings) -> Space:
    """Returns the method's own space, or else whichever of the usual hyperparameters it has."""
    own = {path.split(".")[-1] for path in hyperparameters.flattened(hyperparameters.as_dict(method))}
    return PRESETS.get(name) or {key: values for key, values in _GENERAL.items() if key in own}


def _checked(method: Settings, name: str, values: Range | Sequence[Any] | str) -> Range | list[Any]:
    """Gives the values their hyperparameter's type, and refuses any that the method would."""
    if isinstance(values, str):
        parts = [part.strip() for part in values.split(".." if ".." in values else ",") if part.strip()]
        if ".." in values and len(parts) != 2:
            raise InputError(f"Write the range of {name} as LOW..HIGH; got {values!r}.")
        values = Range(*parts) if ".." in values else parts  # pyright: ignore[reportArgumentType]
    typed = [
        hyperparameters.value_of(hyperparameters.updated(method, {name: value}), name) for value in values
    ]
    if not typed:
        raise InputError(f"Give {name} at least one value to try.")
    if not isinstance(values, Range):
        return list(dict.fromkeys(typed))
    if isinstance(typed[0], str | bool) or typed[0] > typed[1]:
        raise InputError(
            f"A range needs two numbers, the lower first; got {typed[0]}..{typed[1]} for {name}."
        )
    return Range(*typed)


def _drawn(rng: np.random.Generator, values: Range | list[Any], whole: bool) -> Any:
    if not isinstance(values, Range):
        return values[rng.integers(len(values))]
    low, high = values
    if low > 0 and high >= _LOGARITHMIC_FROM * low:
        value = math.exp(rng.uniform(math.log(low), math.log(high)))
    else:
        value = rng.uniform(low - whole / 2, high + whole / 2)
    return min(max(round(value) if whole else float(f"{value:.3g}"), low), high)


def candidates(method: Settings, space: Space, trials: int, seed: int = 0) -> list[dict[str, Any]]:
    """Returns distinct settings, the method's own first: a grid that fits `trials`, or else a sample."""
    if not space:
        raise InputError("There is nothing to tune. Give `space` a hyperparameter and the values to try.")
    checked = {name: _checked(method, name, values) for name, values in space.items()}
    own = {name: hyperparameters.value_of(method, name) for name in checked}
    if any(isinstance(v, Range) for v in checked.values()) or math.prod(map(len, checked.values())) > trials:
        rng = np.random.default_rng(seed)
        drawn = (
            tuple(_drawn(rng, values, isinstance(own[name], int)) for name, values in checked.items())
            for _ in range(20 * trials)
        )
        rows = list(dict.fromkeys(drawn))[:trials]
    else:
        rows = list(itertools.product(*checked.values()))
    return [dict(zip(checked, row, strict=True)) for row in dict.fromkeys([tuple(own.values()), *rows])]
