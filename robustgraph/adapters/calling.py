"""Calls users' functions with the arguments that their signatures ask for."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter
from typing import Any

from robustgraph.errors import InputError
from robustgraph.graphs.graph import Edges
from robustgraph.graphs.graph_index import Collection
from robustgraph.graphs.sparse import Matrix

Inputs = Matrix | Collection
"""The nodes' features, which in a collection come with the nodes' graphs."""

_HINTS = {
    "edge_attr": " It gets edge_attr only where the graph is read with `edge_features`.",
    "batch": " It gets batch only with task='graphs'.",
}


def mode(training: bool) -> dict[str, bool]:
    """Returns the usual spellings of the flag that turns dropout and batch statistics on."""
    return {"train": training, "training": training, "is_training": training, "deterministic": not training}


def rows(inputs: Inputs) -> Matrix:
    return inputs.rows if isinstance(inputs, Collection) else inputs


def on_request(inputs: Inputs, edges: Edges) -> dict[str, Any]:
    """Returns what a model may ask for by name, where the graph has it."""
    named: dict[str, Any] = {} if edges.kinds is None else {"edge_attr": edges.arc_features()}
    if isinstance(inputs, Collection):
        named |= {"batch": inputs.owners.of_node, "num_graphs": inputs.owners.num_graphs}
    return named


def arguments(
    function: Callable[..., Any],
    positional: Sequence[Any],
    named: Mapping[str, Any],
    usage: str,
    *,
    may_skip: bool = False,
) -> tuple[list[Any], dict[str, Any]]:
    """Gives each parameter of `function` its entry in `named`, or else the next of `positional`.

    Args:
      usage: the signature to suggest if this one does not fit.
      may_skip: whether `function` may leave some of `positional` untaken. Parameters with a default then keep
        it, so that `init(key, hidden=16)` does not get the features for a width.
    """
    signature = inspect.signature(function)
    left, args, kwargs = list(positional), [], {}
    in_order, fits = True, True
    for name, parameter in signature.parameters.items():
        optional = parameter.default is not Parameter.empty
        in_order &= parameter.kind not in (Parameter.KEYWORD_ONLY, Parameter.VAR_KEYWORD)
        if parameter.kind is Parameter.VAR_POSITIONAL:
            if in_order:
                args, left = args + left, []
        elif name in named or (left and in_order and not (optional and may_skip)):
            value = named[name] if name in named else left.pop(0)
            if in_order:
                args.append(value)
            else:
                kwargs[name] = value
        else:
            in_order = False
            fits &= optional or parameter.kind is Parameter.VAR_KEYWORD
    if not fits or (left and not may_skip):
        found = f"{getattr(function, '__name__', type(function).__name__)}({', '.join(signature.parameters)})"
        hints = (hint for name, hint in _HINTS.items() if name in signature.parameters and name not in named)
        told = f"Cannot call {found}. Write it as {usage}, with defaults for any other arguments."
        raise InputError(told + "".join(hints))
    return args, kwargs
