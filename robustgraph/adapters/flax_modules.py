"""Flax modules, linen and NNX, as Methods.

The variables of both are a plain dictionary of collections, of which the optimiser updates "params".
NNX rests on JAX's private names and fails to import beside some releases, so only an NNX model imports it.
"""

import dataclasses
import inspect
import sys
import types
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen
from flax.core import meta, unfreeze
from jaxtyping import Array, PRNGKeyArray

from robustgraph.adapters.calling import Inputs, arguments, mode, on_request, rows
from robustgraph.adapters.wrapped import Model, wrap
from robustgraph.errors import InputError
from robustgraph.graphs.graph import Edges
from robustgraph.models.layers import Params
from robustgraph.models.method import Method
from robustgraph.models.training import State

# A factory is called again to predict, when no labels are at hand. Under `jit` only a shape can carry the
# number of classes there, so its variables include an array of that length.
_CLASSES = "num_classes"
_NOT_TUNED = ("parent", "name", "num_features", "num_classes", "rngs")


def from_flax(
    module_or_factory: Any,
    *,
    params: Params = None,
    sparse_features: bool = False,
    uses_edges: bool = True,
    task: str = "nodes",
    **training_settings: Any,
) -> Method:
    """Returns a Method that trains and runs a flax module.

    The module is called as `module(features, edges)`, with `train`, `training` or `deterministic` if it takes
    one. An NNX module is also put in `train()` or `eval()` mode, and gets `rngs` if it takes that. Where
    edges have features, it may ask for `edge_attr`, which has a row for each of `edges.arcs()`.

    Args:
      module_or_factory: a linen module, or a class or function that builds a linen or NNX module. A factory
        may ask by name for `num_features`, `num_classes` and `rngs`. Training an NNX module takes a factory,
        since a built one has forgotten how to draw its weights.
      params: a trained module's linen variables or `nnx.state(module)`. `fit` then does not train.
      sparse_features: hand over a `Sparse` if the graph holds one. Flax's own layers cannot take it.
      uses_edges: False declares a model that ignores the graph, which is otherwise refused.
      task: "graphs" declares a model that returns one row for each graph of a collection. It may ask for
        `batch`, which gives each node's graph, and for `num_graphs`.
      **training_settings: `epochs`, `learning_rate`, `weight_decay` and `keep`, as in `Supervised`.
        `optimizer`, any optax optimiser, takes the place of Adam and its two settings.
    """
    source, identity = module_or_factory, (module_or_factory,)
    if _is_nnx(source):
        from robustgraph.adapters import nnx_modules

        source = nnx_modules.trained(source, params)
        params, identity = nnx_modules.variables_of(source), nnx_modules.structure(source)
    elif isinstance(source, linen.Module):
        params = None if params is None else linen_variables(params)
    elif not callable(source):
        raise InputError(f"from_flax takes a flax module or a factory of one; got a {type(source).__name__}.")
    elif params is not None:
        raise InputError("With params, pass the module itself instead of its class or factory.")
    return wrap(FlaxModel(source, identity), params, sparse_features, uses_edges, training_settings, task)


class FlaxModel(Model):
    usage = "__call__(self, features, edges)"

    def __init__(self, source: Any, identity: tuple[Any, ...], chosen: dict[str, Any] | None = None) -> None:
        super().__init__(*identity)
        self._source, self._chosen = source, chosen or {}
        self._is_factory = not _is_module(source)

    def fields(self) -> dict[str, Any]:
        """Returns a linen module's fields, or the arguments of a factory that have defaults."""
        if isinstance(self._source, linen.Module):
            return {
                field.name: getattr(self._source, field.name)
                for field in dataclasses.fields(self._source)
                if field.name not in _NOT_TUNED
            }
        parameters = inspect.signature(self._signed).parameters.values() if self._is_factory else ()
        return {part.name: part.default for part in parameters if part.name not in _NOT_TUNED} | self._chosen

    def with_fields(self, **changes: Any) -> "FlaxModel":
        if isinstance(self._source, linen.Module):
            return FlaxModel(module := self._source.clone(**changes), (module,))
        chosen = self._chosen | changes
        return FlaxModel(self._source, (self._source, tuple(sorted(chosen.items()))), chosen)

    def inputs(self, features: Inputs, edges: Edges) -> tuple[Any, ...]:
        """Returns what the module is called with."""
        return rows(features), edges

    def _arguments(self, module: Any, features: Inputs, edges: Edges, named: dict[str, Any]) -> Any:
        named = named | on_request(features, edges)
        return arguments(module.__call__, self.inputs(features, edges), named, self.usage)

    @property
    def _signed(self) -> Any:
        """The signature of an NNX class is that of its metaclass, which names nothing."""
        is_class = isinstance(self._source, type)
        return types.MethodType(self._source.__init__, self._source) if is_class else self._source

    def init(self, key: PRNGKeyArray, features: Inputs, edges: Edges, num_classes: int) -> Params:
        module = self._build(key, rows(features).shape[1], num_classes)
        if _is_nnx(module):
            from robustgraph.adapters import nnx_modules

            variables = nnx_modules.variables_of(module)
        else:
            args, kwargs = self._arguments(module, features, edges, mode(True))
            variables = _plain(module.init(_linen_keys(key), *args, **kwargs))
        return variables | ({_CLASSES: jnp.zeros(num_classes)} if self._is_factory else {})

    def call(
        self, variables: Params, features: Inputs, edges: Edges, key: PRNGKeyArray | None
    ) -> tuple[Any, State]:
        training = key is not None
        build_key, call_key = jax.random.split(key if training else jax.random.key(0))
        # Building with this step's key gives NNX's dropout fresh streams. XLA drops the unused weights.
        module = self._build(build_key, rows(features).shape[1], len(variables.get(_CLASSES, ())))
        _, state = self.split(variables)
        if _is_nnx(module):
            from robustgraph.adapters import nnx_modules

            module = nnx_modules.loaded(module, variables)
            module.train() if training else module.eval()
            named = mode(training) | {"rngs": nnx_modules.streams(call_key)}
            args, kwargs = self._arguments(module, features, edges, named)
            output = module(*args, **kwargs)
            updated = nnx_modules.variables_of(module)["state"]
            return output, state | {"state": {name: updated[name] for name in state["state"]}}
        args, kwargs = self._arguments(module, features, edges, mode(training))
        collections = {name: value for name, value in variables.items() if name != _CLASSES}
        rngs = _linen_keys(call_key) if training else None
        mutable = [name for name in collections if name != "params"]
        output, updated = module.apply(collections, *args, rngs=rngs, mutable=mutable, **kwargs)
        return output, state | _plain(updated)

    def split(self, variables: Params) -> tuple[Params, State]:
        state = dict(variables)
        return state.pop("params", {}), state

    def join(self, weights: Params, state: State) -> Params:
        return {"params": weights} | state

    def _build(self, key: PRNGKeyArray, num_features: int, num_classes: int) -> Any:
        if not self._is_factory:
            return self._source
        named: dict[str, Any] = {"num_features": num_features, "num_classes": num_classes}
        if "rngs" in inspect.signature(self._signed).parameters:
            from robustgraph.adapters import nnx_modules

            named["rngs"] = nnx_modules.streams(key)
        args, kwargs = arguments(
            self._signed, (), named, "factory(num_features, num_classes, rngs), or with fewer"
        )
        module = self._source(*args, **kwargs | self._chosen)
        if not _is_module(module):
            raise InputError(f"The factory returned a {type(module).__name__}. It must return a flax module.")
        if _is_nnx(module) and "rngs" not in named:
            raise InputError(
                "An NNX factory must take an argument named rngs, or all seeds would start alike."
            )
        return module


def _is_nnx(value: Any) -> bool:
    """Whoever holds an NNX module has imported NNX already."""
    nnx = sys.modules.get("flax.nnx")
    return nnx is not None and isinstance(value, nnx.Module)


def _is_module(value: Any) -> bool:
    return isinstance(value, linen.Module) or _is_nnx(value)


def linen_variables(params: Any) -> dict[str, Any]:
    """Takes a module's variables, or their collection "params" alone."""
    if not isinstance(params, Mapping):
        raise InputError(f"params must be the module's variables; got a {type(params).__name__}.")
    return _plain(params if "params" in params else {"params": params})


def _plain(variables: Any) -> dict[str, Any]:
    """Strips linen's frozen dictionaries and partitioning boxes, which a saved model cannot hold."""
    return unfreeze(meta.unbox(dict(variables)))


def _linen_keys(key: PRNGKeyArray) -> dict[str, Array]:
    """Linen draws any stream that it is not given from "params", so these two serve every name."""
    return dict(zip(("params", "dropout"), jax.random.split(key), strict=True))
