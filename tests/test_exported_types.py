"""Whoever gets a value from a public function can name its type without a private import."""

import importlib
import inspect
import typing

import robustgraph as rg

PACKAGES = ("robustgraph", "sfr_jax", "res_jax", "attacks")
INTERFACES = (rg.Method, rg.Supervised, rg.Attack)
EXPORTED = [getattr(x, name) for x in map(importlib.import_module, PACKAGES) for name in x.__all__]
BY_NAME = {getattr(value, "__name__", ""): value for value in EXPORTED}


def is_ours(value):
    return getattr(value, "__module__", "").partition(".")[0] in PACKAGES


def public_functions():
    """Yields the exported functions, and the methods and properties of the exported classes.

    Of one particular method or attack, only the entry point counts. Its other steps are its own business.
    """
    for value in EXPORTED:
        members = inspect.getmembers_static(value) if inspect.isclass(value) else [("", value)]
        if inspect.isclass(value) and issubclass(value, rg.Method | rg.Attack) and value not in INTERFACES:
            members = [(name, member) for name, member in members if name in ("fit", "__call__")]
        for name, member in members:
            function = inspect.unwrap(getattr(member, "fget", None) or getattr(member, "__func__", member))
            if inspect.isfunction(function) and is_ours(function) and (name == "__call__" or name[:1] != "_"):
                yield function


def classes_in(annotation, namespace):
    if isinstance(annotation, str | typing.ForwardRef):
        annotation = eval(getattr(annotation, "__forward_arg__", annotation), BY_NAME | namespace)
    if inspect.isclass(annotation) and is_ours(annotation):
        yield annotation
    if typing.get_origin(annotation) is not typing.Literal:
        for part in annotation if isinstance(annotation, list) else typing.get_args(annotation):
            yield from classes_in(part, namespace)


def test_every_type_that_a_public_function_returns_is_exported():
    returned = {
        kind: function.__qualname__
        for function in public_functions()
        for kind in classes_in(function.__annotations__.get("return"), function.__globals__)
    }
    assert "History" in {kind.__name__ for kind in returned}
    missing = [
        f"{x.__module__}.{x.__name__}, from {source}" for x, source in returned.items() if x not in EXPORTED
    ]
    assert not missing, "Add these to their package's __init__.pyi:\n" + "\n".join(sorted(missing))
