"""The command or the Python call that repeats an audit, and what the run was made with."""

import dataclasses
import functools
import shlex
from collections.abc import Callable
from typing import Any

from robustgraph import registry
from robustgraph.data import catalog
from robustgraph.errors import InputError
from robustgraph.notes import FLIPS_APPLIED, VARIANT, from_json
from robustgraph.report import tables
from robustgraph.report.tables import Content

_NO_PART_OF_THE_RESULT = {"out", "coordinator", "hosts", "host", "require", "baseline", "tolerance"}


def provenance(content: Content) -> str:
    """Says when, with which code and on which data the audit ran, as far as its results record that."""
    versions = ", ".join(f"{name} {version}" for name, version in content["versions"].items())
    parts = [
        f"Run{f' on {date}' if (date := content.get('date')) else ''} with {versions} ({content['device']})."
    ]
    digests = {"code": content.get("code"), "data": content["dataset"].get("fingerprint")}
    return " ".join([*parts, *(f"Fingerprint of the {what}: {one}." for what, one in digests.items() if one)])


def command_line(content: Content) -> str:
    """Returns the command that was typed, with its defaults spelt out, since a later release may have others.

    It names no output folder, so that running it replaces nothing.
    """
    program, command, *typed = shlex.split(content["command_line"])
    kept, given, waiting = [], set(), False
    for word in typed:
        name, equals, _ = word.lstrip("-").partition("=")
        if waiting:
            waiting = False
        elif word.startswith("-") and name in _NO_PART_OF_THE_RESULT:
            waiting = not equals
        else:
            kept.append(word)
            given |= {name} if word.startswith("-") else set()
    for names, value in _resolved(content).items():
        if value is not None and given.isdisjoint(names):
            kept.append(f"--{names[0]}={','.join(map(str, value)) if isinstance(value, list) else value}")
    return shlex.join([program, command, *kept])


def _resolved(content: Content) -> dict[tuple[str, ...], Any]:
    """Maps a flag, and the flags that take its place, to the value that the run used."""
    run, rows = content["settings"], content["rows"]
    unit, levels = _levels(content)
    modes = {row["mode"] for row in rows}
    return {
        ("dataset", "edges", "graphs"): content["dataset"]["name"],
        ("methods",): list(run["methods"]) or None,
        ("attack",): _attacks(content),
        ("mode",): modes.pop() if len(modes) == 1 else None,
        ("metric",): _chosen(content, "metric"),
        (unit, "rates", "budgets"): levels,
        ("seeds",): len(run["seeds"]),
        ("seed",): run["seeds"][0],
        ("samples",): run["samples"],
        ("alpha",): run["alpha"],
    }


def _chosen(content: Content, name: str) -> str | None:
    """Under a goal the rows go by the goal's metric, and the methods are trained for another."""
    row = content["rows"][0]
    return row.get("trained_for", row).get(name)


def _attacks(content: Content) -> list[str]:
    return list(dict.fromkeys(row["attack"] for row in content["rows"]))


def _levels(content: Content) -> tuple[str, list[float] | None]:
    """Gives none if an attack has levels of its own, which count new nodes or feature edits.

    Nor does it where the levels follow from the controlled nodes' own budgets.
    """
    if all("own_budget" in row for row in content["rows"] if tables.unit(row) == "flip"):
        return "budgets", None
    if any(tables.unit(row) != "flip" and not row.get("suite") for row in content["rows"]):
        return "budgets", None
    rates, budgets = map(list, zip(*content["settings"]["levels"], strict=True))
    # A long fraction came from a number of flips, and might round to one flip fewer on the way back.
    by_rate = not content["rows"][0]["targeted"] and all(round(rate, 6) == rate for rate in rates)
    return ("rates", rates) if by_rate else ("budgets", budgets)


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
    names = _attacks(content)
    if first.get("worst_attack") and names[0] in registry.entries("suite"):
        members = registry.build("suite", names[0]).attacks
        names += [name for name in attacks if name not in members]
    own = any(attacks.get(name, {}) is None for name in names)
    lines.append("attack=...,  # your own attack" if own else f"attack={names if names[1:] else names[0]!r},")
    unit, levels = _levels(content)
    lines += [f"{unit}={levels!r},"] * (levels is not None)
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
        "metric": _chosen(content, "metric"),
        "positive": _chosen(content, "positive"),
        "featureless": content["dataset"].get("featureless"),
        "rule": run.get("certifier", {}).get("rule"),
        "samples": run["samples"],
        "alpha": run["alpha"],
        "floor": run["floor"],
        "settings": {path: value for found in changed for path, value in found.items()} or None,
    }
    lines += [f"{name}={value!r}," for name, value in options.items() if value is not None]
    return "import launch.api\n\nlaunch.api.audit(\n" + "".join(f"    {line}\n" for line in lines) + ")"


def audited(content: Content) -> str:
    """Names the data for a title. A user's graph has the name of its file, often just "edges"."""
    name = content["dataset"]["name"]
    if name in catalog.DATASETS:
        return name
    return f"the {'collection' if tables.item(content) == 'graph' else 'graph'} “{name}”"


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
    from robustgraph.models.degree_features import as_recorded

    try:
        usual = hyperparameters.flattened(hyperparameters.as_dict(as_recorded(build(name), values)))
    except InputError:
        return None
    used = hyperparameters.flattened(values)
    if used.keys() != usual.keys():
        return None
    return {f"{name}.{path}": value for path, value in used.items() if value != usual[path]}
