"""Reads and sets the hyperparameters of methods and attacks, which may nest inside one another."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Protocol, Self, TypeVar, runtime_checkable

import numpy as np

from robustgraph.errors import InputError, unknown_name
from robustgraph.settings import Settings

S = TypeVar("S", bound=Settings)
_PLAIN = (bool, int, float, str)


@runtime_checkable
class HasFields(Protocol):
    """Something in a field of a method, such as a user's flax module, that has hyperparameters of its own."""

    def fields(self) -> dict[str, Any]: ...

    def with_fields(self, **changes: Any) -> Self: ...


def _values(holder: Any) -> dict[str, Any]:
    """NumPy's scalars, which a sweep over `np.arange` yields, count as the plain values that they hold."""
    if isinstance(holder, Settings):
        values = {field.name: getattr(holder, field.name) for field in dataclasses.fields(holder)}
    else:
        values = holder.fields()
    return {name: value.item() if isinstance(value, np.generic) else value for name, value in values.items()}


def parts(holder: Settings | HasFields) -> dict[str, Any]:
    """Returns the fields that have hyperparameters of their own."""
    return {
        name: value
        for name, value in _values(holder).items()
        if isinstance(value, Settings) or (isinstance(value, HasFields) and as_dict(value))
    }


def as_dict(holder: Settings | HasFields) -> dict[str, Any]:
    """Returns every plain hyperparameter, in dictionaries that nest as the settings do."""
    nested = parts(holder)
    return {
        name: as_dict(nested[name]) if name in nested else value
        for name, value in _values(holder).items()
        if name in nested or isinstance(value, _PLAIN)
    }


def replaced(holder: Any, changes: Mapping[str, Any]) -> Any:
    return (
        dataclasses.replace(holder, **changes)
        if isinstance(holder, Settings)
        else holder.with_fields(**changes)
    )


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flattens nested dictionaries into dotted paths, the outermost first."""
    flat = {prefix + name: value for name, value in values.items() if not isinstance(value, Mapping)}
    for name, value in values.items():
        if isinstance(value, Mapping):
            flat |= flattened(value, f"{prefix}{name}.")
    return flat


def converted(path: str, value: Any, current: Any) -> Any:
    """Gives text from the command line the type of the value that it replaces."""
    if not isinstance(value, str) or isinstance(current, str):
        return value
    try:
        if isinstance(current, bool):
            return {"true": True, "1": True, "false": False, "0": False}[value.lower()]
        return type(current)(value)
    except (KeyError, ValueError):
        wanted = {bool: "true or false", int: "a whole number"}.get(type(current), "a number")
        raise InputError(f"{path} must be {wanted}; got {value!r}.") from None


def _replaced(settings: Any, path: str, value: Any) -> Any:
    name, _, rest = path.partition(".")
    return replaced(settings, {name: _replaced(getattr(settings, name), rest, value) if rest else value})


def full_path(current: Mapping[str, Any], name: str) -> str:
    """Returns the outermost of the dotted paths in `current` that ends in `name`."""
    matches = [path for path in current if f".{path}".endswith(f".{name}")]
    if not matches:
        raise unknown_name("hyperparameter", name, dict.fromkeys(path.split(".")[-1] for path in current))
    return min(matches, key=lambda path: path.count("."))


def has(settings: Settings, name: str) -> bool:
    return any(f".{path}".endswith(f".{name}") for path in flattened(as_dict(settings)))


def value_of(settings: Settings, name: str) -> Any:
    current = flattened(as_dict(settings))
    return current[full_path(current, name)]


def updated(settings: S, changes: Mapping[str, Any]) -> S:
    """Sets hyperparameters. A bare name such as `epochs` reaches into whatever the settings wrap."""
    current = flattened(as_dict(settings))
    for name, value in flattened(changes).items():
        path = full_path(current, name)
        settings = _replaced(settings, path, converted(name, value, current[path]))
    return settings
