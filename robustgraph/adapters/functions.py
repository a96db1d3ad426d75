"""A bare `(init, apply)` pair as a Method."""

import inspect
from collections.abc import Callable
from typing import Any

from jaxtyping import PRNGKeyArray

from robustgraph.adapters.calling import Inputs, arguments, mode, on_request, rows
from robustgraph.adapters.wrapped import Model, wrap
from robustgraph.errors import InputError
from robustgraph.graphs.graph import Edges
from robustgraph.models.layers import Params
from robustgraph.models.method import Method
from robustgraph.models.training import State


def from_functions(
    init: Callable[..., Any] | None,
    apply: Callable[..., Any],
    *,
    params: Params = None,
    sparse_features: bool = False,
    uses_edges: bool = True,
    task: str = "nodes",
    **training_settings: Any,
) -> Method:
    """Returns a Method that trains and runs a pair of pure functions.

    Args:
      init: `init(key, features, edges) -> params`. It may leave out the last two, and may ask by name for
        `num_features` and `num_classes`. It may be None if `params` is given.
      apply: `apply(params, features, edges) -> logits`. It may ask by name for `train`, `training` or
        `deterministic`, and for `key` or `rng`, which is None outside training. If it asks for `state`, it
        returns `(logits, state)`, and `init` returns `(params, state)`.
      params: what `init` would return, but already trained. `fit` then returns it unchanged.
      sparse_features: hand over a `Sparse` if the graph holds one, instead of a dense array.
      uses_edges: False declares a model that ignores the graph, which is otherwise refused.
      task: as in `from_flax`. Both functions may ask for `edge_attr`, `batch` and `num_graphs` as there.
      **training_settings: `epochs`, `learning_rate`, `weight_decay` and `keep`, as in `Supervised`.
        `optimizer`, any optax optimiser, takes the place of Adam and its two settings.
    """
    if not callable(apply) or not (callable(init) or params is not None):
        raise InputError("from_functions takes two functions, init and apply. With params, init may be None.")
    return wrap(_Functions(init, apply), params, sparse_features, uses_edges, training_settings, task)


class _Functions(Model):
    def __init__(self, init: Any, apply: Callable[..., Any]) -> None:
        super().__init__(apply, init)
        self._init, self._apply = init, apply
        self._stateful = "state" in inspect.signature(apply).parameters

    def init(self, key: PRNGKeyArray, features: Inputs, edges: Edges, num_classes: int) -> Params:
        named = {"num_features": rows(features).shape[1], "num_classes": num_classes} | mode(True)
        named |= on_request(features, edges)
        usage = "init(key, features, edges) or init(key, num_features, num_classes)"
        args, kwargs = arguments(self._init, (key, rows(features), edges), named, usage, may_skip=True)
        return self._init(*args, **kwargs)

    def call(
        self, variables: Params, features: Inputs, edges: Edges, key: PRNGKeyArray | None
    ) -> tuple[Any, State]:
        weights, state = self.split(variables)
        named = {"state": state, "key": key, "rng": key} | mode(key is not None) | on_request(features, edges)
        usage = "apply(params, features, edges)"
        args, kwargs = arguments(self._apply, (weights, rows(features), edges), named, usage)
        output = self._apply(*args, **kwargs)
        return _pair(output, "apply must return (logits, state)") if self._stateful else (output, None)

    def split(self, variables: Params) -> tuple[Params, State]:
        if not self._stateful:
            return variables, None
        return _pair(variables, "init's result and params must be (params, state)")

    def join(self, weights: Params, state: State) -> Params:
        return (weights, state) if self._stateful else weights


def _pair(value: Any, rule: str) -> tuple[Any, Any]:
    if not (isinstance(value, tuple) and len(value) == 2):
        raise InputError(f"Since apply takes a state, {rule}; got a {type(value).__name__}.")
    return value
