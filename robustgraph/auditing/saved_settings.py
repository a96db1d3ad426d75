"""Rebuilds the method of a saved model, so that no later change of a default alters what the file means.

A file stores every setting that its method had. What it lacks comes from the two frozen tables of
`settings_history`, never from today's defaults, which give only the classes and their nesting.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from robustgraph import hyperparameters
from robustgraph.auditing import settings_history
from robustgraph.errors import InputError
from robustgraph.models.degree_features import WithDegrees, as_recorded
from robustgraph.models.method import Method, Wrapper
from robustgraph.settings import Settings

S = TypeVar("S", bound=Settings)
Build = Callable[[str, str], Method]
"""Returns today's method for a name and a task."""


def rebuilt(name: str, task: str, stored: Mapping[str, Any], build: Build) -> Method:
    """Returns the method `name` as it was when a file stored the settings `stored`."""
    method = as_recorded(build(name, task), stored)
    values = recorded(name, task, build, method)
    today = hyperparameters.flattened(hyperparameters.as_dict(method))
    for setting, value in hyperparameters.flattened(stored).items():
        # A file that was put together in Python may say `epochs` for `base.epochs`, as `--set` does.
        if not any(f".{path}".endswith(f".{setting}") for path in today):
            raise InputError(
                f"The model has the setting {setting!r}, which {name} lacks here. If a newer robustgraph "
                "wrote the file, upgrade."
            )
        path = hyperparameters.full_path(today, setting)
        values[path] = hyperparameters.converted(setting, value, today[path])
    if missing := [path for path in today if path not in values]:
        raise InputError(
            f"The model does not say which value it had for these settings of {name}: {', '.join(missing)}. "
            "Train it again, or save it with every setting."
        )
    return _holding(method, values)


def recorded(name: str, task: str, build: Build, method: Method | None = None) -> dict[str, Any]:
    """Returns, by dotted path, the value that each setting has in a file that does not store it."""
    method = method or build(name, task)
    return _added(method) | hyperparameters.flattened(_nested_as(method, _first_defaults(name, task, build)))


def _nested_as(method: Method, defaults: Mapping[str, Any]) -> Mapping[str, Any]:
    """Degree statistics go inside any other wrapper, whether or not the name asks for them."""
    if isinstance(method, WithDegrees):
        return {"base": defaults, **settings_history.DEGREES}
    if isinstance(method, Wrapper) and "base" in defaults:
        return {**defaults, "base": _nested_as(method.base, defaults["base"])}
    return defaults


def _first_defaults(name: str, task: str, build: Build) -> Mapping[str, Any]:
    name = name.removeprefix("degrees-")
    for prefix, own in settings_history.WRAPPERS.items():
        if (plain := name.removeprefix(prefix)) != name:
            base = _first_defaults(plain, task, build)
            # A prefix does nothing to a method that is already of its kind, as res-grace is smoothed.
            return base if build(name, task) == build(plain, task) else {"base": base, **own}
    return settings_history.FIRST_DEFAULTS[task].get(name, {})


def _added(settings: Settings, prefix: str = "") -> dict[str, Any]:
    values = {}
    for kind in reversed(type(settings).__mro__):
        values |= hyperparameters.flattened(settings_history.ADDED.get(kind.__name__, {}), prefix)
    for name, part in hyperparameters.parts(settings).items():
        values = _added(part, f"{prefix}{name}.") | values
    return values


def _holding(settings: S, values: Mapping[str, Any], prefix: str = "") -> S:
    """Sets all of an object's values at once, since a mix of old and new ones need not be valid."""
    own = {
        name: values[prefix + name]
        for name in hyperparameters.as_dict(settings).keys() - hyperparameters.parts(settings)
    }
    parts = {
        name: _holding(part, values, f"{prefix}{name}.")
        for name, part in hyperparameters.parts(settings).items()
    }
    return hyperparameters.replaced(settings, own | parts)
