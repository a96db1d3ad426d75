"""Moves the arrays of an NNX module in and out of plain dictionaries. Nothing else imports NNX."""

from typing import Any

import jax
from flax import nnx
from jaxtyping import Array, PRNGKeyArray

from robustgraph.errors import InputError
from robustgraph.models.layers import Params


def streams(key: PRNGKeyArray) -> nnx.Rngs:
    return nnx.Rngs(key)


def trained(module: nnx.Module, params: Params) -> nnx.Module:
    """Returns a copy of a built module that holds `params`, its `nnx.state`."""
    if not isinstance(params, nnx.State):
        raise InputError(
            "This NNX module is already built, so seeds cannot redraw its weights. To train it, pass its "
            "class or `lambda rngs: Model(..., rngs=rngs)`. "
            "To use it as it is, add params=nnx.state(model)."
        )
    copy = nnx.clone(module)
    nnx.update(copy, params)
    return copy


def structure(module: nnx.Module) -> tuple[Any, ...]:
    """Returns what to compare modules by. A module equals only itself, but its arrays arrive as variables."""
    return type(module), nnx.graphdef(module)


def variables_of(module: Any) -> dict[str, dict[str, Array]]:
    """Returns a module's arrays by path. Random streams are left out, since every step has its own."""
    _, weights, _, state = nnx.split(module, nnx.Param, nnx.RngState, ...)
    return {
        collection: {_name(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}
        for collection, tree in (("params", weights), ("state", state))
    }


def loaded(module: Any, variables: Params) -> Any:
    """Returns a copy of `module` that holds `variables`, and that the current trace may change."""
    graphdef, random, held = nnx.split(module, nnx.RngState, ...)
    given = variables["params"] | variables["state"]
    filled = jax.tree.map_with_path(lambda path, _: given[_name(path)], held)
    return nnx.merge(graphdef, random, filled, copy=True)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/").removesuffix("/value")
