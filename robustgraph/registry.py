"""The names of methods, attacks and the other parts of an audit. Users add their own with `register`.

The registry is lazy: a name stands for a factory, and the packages behind it load only when it is used.
"""

import functools
import importlib
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, overload

from robustgraph.errors import InputError, unknown_name

if TYPE_CHECKING:
    import robustgraph

T = TypeVar("T")
SMOOTHED = "smoothed-"
ENTRY_POINTS = "robustgraph.plugins"
"""The group of entry points whose modules are imported for what they register."""
TASKS = ("nodes", "graphs")
KINDS = (*TASKS, "attack", "suite", "metric", "certifier", "prefix")
"""A method's kind is its task. A prefix stands for a function that wraps the method named after it."""
_BUILT_IN = ("robustgraph", "sfr_jax", "res_jax", "attacks")
_NAME = re.compile(r"[a-z0-9][a-z0-9_+-]*")


class Defaults(NamedTuple):
    """What a job uses where it is told nothing. Of the methods, it takes those that can use the graph."""

    audited: tuple[str, ...]
    trained: tuple[str, ...]
    certified: tuple[str, ...]
    attacked: tuple[str, ...] = ("gcn", "gine")
    audit_attack: str = "standard"
    attack: str = "anneal"
    poisoning: str = "mettack"


DEFAULTS = {
    "nodes": Defaults(
        ("gcn", "mlp", "sfr", "sfr-auto", "res-grace", "gine"),
        ("sfr-auto", "sfr", "gcn", "gine"),
        ("res-grace", "sfr-auto"),
    ),
    "graphs": Defaults(
        ("gcn", "mlp", "graphcl", "res-graphcl", "gine"), ("gcn", "gine"), ("res-graphcl", "res-gine")
    ),
}


class Entry(NamedTuple):
    summary: str
    build: Callable[[], Any]


_added: dict[str, dict[str, Entry]] = {kind: {} for kind in KINDS}


@overload
def register(
    name: str, part: None = None, summary: str = "", *, kind: str | None = None
) -> Callable[[T], T]: ...
@overload
def register(name: str, part: T, summary: str = "", *, kind: str | None = None) -> T: ...
def register(name: str, part: Any = None, summary: str = "", *, kind: str | None = None) -> Any:
    """Gives a name to your own method, attack, suite, metric or certifier, for use wherever ours work.

    Without `part` it is a decorator. Registering one of your names again replaces what it stood for.

    Args:
      name: lower-case letters, digits, hyphens and underscores.
      part: the object itself, or a class or function that returns it when called without arguments.
      summary: one line for `robustgraph list`. By default the first line of the docstring.
      kind: "nodes" or "graphs" for a method, or "attack", "suite", "metric" or "certifier". With it, `part`
        is not called until the name is used.

    Returns:
      `part`, unchanged.
    """
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise InputError(f"A name has lower-case letters, digits, hyphens and underscores; got {name!r:.60}.")
    if part is None:
        return lambda part: register(name, part, summary, kind=kind)
    is_factory = isinstance(part, type) or (callable(part) and not hasattr(part, "registered_as"))
    factory = part if is_factory else lambda: part
    if kind is None:
        kind = getattr(built := factory(), "registered_as", None)
        if kind is None:
            raise InputError(
                f"Cannot register {name}: a {type(built).__name__} is no method, attack, suite, metric or "
                "certifier. Wrap your own model with from_flax or from_functions."
            )
    if kind not in KINDS:
        raise unknown_name("kind", kind, KINDS)
    rivals = ("attack", "suite") if kind in ("attack", "suite") else (kind,)
    if any(name in _built_in(rival) for rival in rivals) or name.startswith(tuple(_built_in("prefix"))):
        raise InputError(f"The name {name} is one of robustgraph's own. Choose another.")
    _added[kind][name] = Entry(summary or (part.__doc__ or "").strip().partition("\n")[0], factory)
    return part


@functools.cache
def _built_in(kind: str) -> dict[str, Entry]:
    tables = (importlib.import_module(f"{package}.names").ENTRIES.get(kind, {}) for package in _BUILT_IN)
    return {name: entry for table in tables for name, entry in table.items()}


@functools.cache
def _load_entry_points() -> None:
    from importlib import metadata

    for point in metadata.entry_points(group=ENTRY_POINTS):
        point.load()


def entries(kind: str) -> dict[str, Entry]:
    """Returns every name of one kind: ours, and then the users'."""
    _load_entry_points()
    return _built_in(kind) | _added[kind]


def build(kind: str, name: str) -> Any:
    if (entry := _built_in(kind).get(name) or entries(kind).get(name)) is None:
        raise unknown_name("method" if kind in TASKS else kind, name, entries(kind))
    return entry.build()


def without_prefixes(name: str) -> str:
    prefix = next((prefix for prefix in entries("prefix") if name.startswith(prefix)), None)
    return name if prefix is None else without_prefixes(name.removeprefix(prefix))


def method(name: str, task: str = "nodes") -> "robustgraph.Method":
    for prefix, entry in entries("prefix").items():
        if name.startswith(prefix):
            return entry.build()(method(name.removeprefix(prefix), task))
    if name not in entries(task) and any(name in entries(other) for other in TASKS):
        raise InputError(
            f"Here the {task} have the labels, and {name} does not classify {task}. "
            f"Use one of: {', '.join(entries(task))}."
        )
    return build(task, name)


def smoothed(method: "robustgraph.Method") -> "robustgraph.Method":
    """Returns what the prefix `SMOOTHED` makes of a method."""
    return build("prefix", SMOOTHED)(method)


def attack(name: str) -> "robustgraph.Attack":
    return build("attack", name)
