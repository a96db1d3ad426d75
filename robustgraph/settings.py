"""Hyperparameters as frozen dataclasses that check their own ranges."""

import dataclasses
import math
import numbers
import operator
from collections.abc import Sequence
from typing import Any, TypeVar, cast

import numpy as np

from robustgraph.errors import InputError, unknown_name

T = TypeVar("T")

_OUR_PACKAGES = ("robustgraph", "sfr_jax", "res_jax", "attacks")
_BOUNDS = {"at_least": operator.ge, "at_most": operator.le, "above": operator.gt, "below": operator.lt}


def option(
    default: T,
    *,
    at_least: float | None = None,
    at_most: float | None = None,
    above: float | None = None,
    below: float | None = None,
    choices: Sequence[str] | None = None,
) -> T:
    """Declares a field of a `Settings` class, with the values that it accepts."""
    bounds = {"at_least": at_least, "at_most": at_most, "above": above, "below": below}
    rules = {"choices": choices, "bounds": {rule: at for rule, at in bounds.items() if at is not None}}
    return cast(T, dataclasses.field(default=default, metadata=rules))


def check_number(name: str, value: Any, *, whole: bool = False, **bounds: float) -> None:
    """Raises unless `value` is a finite number within `bounds`, which are named as in `option`."""
    kind = numbers.Integral if whole else numbers.Real
    is_number = isinstance(value, kind) and not isinstance(value, bool) and math.isfinite(value)
    if not (is_number and all(_BOUNDS[rule](value, at) for rule, at in bounds.items())):
        wanted = " and ".join(f"{rule.replace('_', ' ')} {at:,}" for rule, at in bounds.items())
        noun = "a whole number" if whole else "a number"
        raise InputError(f"{name} must be {noun}{', ' + wanted if wanted else ''}; got {value!r}.")


@dataclasses.dataclass(frozen=True)
class Settings:
    """Base of methods and attacks. Equal settings hash alike, and so reuse compiled code."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if bounds := field.metadata.get("bounds"):
                check_number(field.name, value, whole=isinstance(field.default, int), **bounds)
            if (choices := field.metadata.get("choices")) and value not in choices:
                raise unknown_name(field.name, str(value), choices)


def is_plain(value: Any) -> bool:
    return isinstance(value, numbers.Real | np.bool_ | str)


def is_built_in(settings: Any) -> bool:
    """Says whether the settings hold no code of the user's, so that their plain values describe them in full.

    No trait could say this, since a user's subclass would inherit it.
    """
    if not isinstance(settings, Settings):
        return settings is None or is_plain(settings)
    values = (getattr(settings, field.name) for field in dataclasses.fields(settings))
    return type(settings).__module__.split(".")[0] in _OUR_PACKAGES and all(map(is_built_in, values))
