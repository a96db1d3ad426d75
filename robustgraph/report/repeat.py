"""The Python call that repeats an audit which no command line started."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from robustgraph import registry
from robustgraph.data import catalog
from robustgraph.errors import InputError
from robustgraph.notes import FLIPS_APPLIED, VARIANT, from_json
from robustgraph.report import tables
from robustgraph.report.tables import Content


def python_call(content: Content) -> str:
    """Rebuilds the call from the settings. What only the caller had, such as a model, is left as `...`."""
    # These load JAX, which a report with a command line never needs.
    from robustgraph.scenario import Scenario

    run, first = content["settings"], content["rows"][0]
    published = first.get("published")
    build = functools.partial(registry.method, task=tables.item(content) + "s")
    methods = {name: _changes(name, values, build) for name, values in run["methods"].items()}
    attacks = {
        name: {} if published else _changes(name, values, registry.attack)
        for name, values in run["attacks"].items()
    }
    lines = [_dataset(content), *["model=...,  # your trained model"] * ("model" in run)]
    if None in methods.values():
        items = (f"{name!r}: {'...' if found is None else repr(name)}" for name, found in methods.items())
        lines.append(f"methods={{{', '.join(items)}}},  # put your own methods in")
    elif methods:
        lines.append(f"methods={list(methods)!r},")
    lines.append(
        "attack=...,  # your own attack" if None in attacks.values() else f"attack={first['attack']!r},"
    )

    rates, budgets = map(list, zip(*run["levels"], strict=True))
    # A long fraction came from a number of flips, and might round to one flip fewer on the way back.
    by_rate = not first["targeted"] and all(round(rate, 6) == rate for rate in rates)
    lines.append(f"rates={rates!r}," if by_rate else f"budgets={budgets!r},")
    lines += [f"seeds={len(run['seeds'])},", f"seed={run['seeds'][0]},"]

    usual = dataclasses.asdict(Scenario()) | {"protected": []}
    if chosen := [
        f"{name}={'...' if value is ... else repr(value)}"
        for name, value in run["scenario"].items()
        if value != usual.get(name)
    ]:
        lines.append(f"scenario=launch.api.Scenario({', '.join(chosen)}),")
    changed = [found for found in (*methods.values(), *attacks.values()) if found]
    options = {
        "published": published,
        "samples": run["samples"],
        "alpha": run["alpha"],
        "floor": run["floor"],
        "settings": {path: value for found in changed for path, value in found.items()} or None,
    }
    lines += [f"{name}={value!r}," for name, value in options.items() if value is not None]
    return "import launch.api\n\nlaunch.api.audit(\n" + "".join(f"    {line}\n" for line in lines) + ")"


def _dataset(content: Content) -> str:
    name = content["dataset"]["name"]
    edited = any(note.kind == FLIPS_APPLIED for note in from_json(content))
    varied = any(note.kind == VARIANT for note in from_json(content))
    if name in catalog.DATASETS and not edited and not varied and not content["dataset"].get("own_ids"):
        return f"{name!r},"
    return f"...,  # your Dataset {name!r}{', with the same flips applied' if edited else ''}"


def _changes(name: str, values: dict[str, Any], build: Callable[[str], Any]) -> dict[str, Any] | None:
    """Returns the hyperparameters that differ from the registry's, or None if it has no such entry."""
    from robustgraph import hyperparameters

    try:
        usual = hyperparameters.flattened(hyperparameters.as_dict(build(name)))
    except InputError:
        return None
    used = hyperparameters.flattened(values)
    if used.keys() != usual.keys():
        return None
    return {f"{name}.{path}": value for path, value in used.items() if value != usual[path]}
