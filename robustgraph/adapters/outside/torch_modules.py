"""Runs a copy of a PyTorch module, and takes gradients in its arcs."""

import contextlib
import copy
import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from robustgraph.adapters.outside import pyg_layers
from robustgraph.adapters.outside.calls import Caller, Inputs, Relaxation
from robustgraph.errors import InputError
from robustgraph.notes import Note
from robustgraph.plugins import users_traceback
from robustgraph.sizes import Sizes


def _copy(module: torch.nn.Module) -> torch.nn.Module:
    """A tensor that the last training step left on a layer still has its history, and cannot be copied."""
    held = (value for layer in module.modules() for value in vars(layer).values())
    memo = {id(value): value.detach() for value in held if torch.is_tensor(value) and not value.is_leaf}
    try:
        return copy.deepcopy(module, memo)
    except Exception as error:
        raise InputError(
            f"{type(module).__name__} cannot be copied, and the audit never runs the module itself. Wrap a "
            f"call of it in black_box.\n{users_traceback(error)}"
        ) from error


def _uncached(module: torch.nn.Module) -> list[str]:
    """Makes PyG's layers forget the first graph that they saw. Returns the kinds that had kept it."""
    layers = [layer for layer in module.modules() if getattr(layer, "cached", None) is True]
    for layer in layers:
        kept = [name for name in vars(layer) if name.startswith("_cached")]
        vars(layer).update(dict.fromkeys(kept), cached=False)
    return sorted({type(layer).__name__ for layer in layers})


@contextlib.contextmanager
def _seeded(seed: int | None) -> Iterator[None]:
    """The user's own stream of random numbers goes on afterwards as if nothing had been drawn."""
    with torch.random.fork_rng(enabled=seed is not None):
        if seed is not None:
            torch.manual_seed(seed)
        yield


@dataclasses.dataclass(eq=False)
class _Tensors:
    """Converts arrays for a module. It keeps the features' tensor, unless a call has changed that."""

    device: torch.device
    dtype: torch.dtype
    _x: tuple[np.ndarray, torch.Tensor] | None = None

    @classmethod
    def like(cls, module: torch.nn.Module) -> "_Tensors":
        held = itertools.chain(module.parameters(), module.buffers())
        first = next((tensor for tensor in held if tensor.is_floating_point()), torch.zeros(0))
        return cls(first.device, first.dtype)

    def new(self, array: np.ndarray) -> torch.Tensor:
        return torch.tensor(array, device=self.device, dtype=self.dtype if array.dtype.kind == "f" else None)

    @contextlib.contextmanager
    def standing_for(self, x: np.ndarray, leaf: torch.Tensor) -> Iterator[None]:
        """Hands out a copy of `leaf` for the features, so that a module may change it in place."""
        self._x = x, leaf.clone()
        try:
            yield
        finally:
            self._x = None

    def call(self, function: Callable[..., Any], inputs: Inputs, **more: Any) -> Any:
        if self._x is None or self._x[0] is not inputs.x or self._x[1]._version:
            self._x = inputs.x, self.new(inputs.x)
        x = self._x[1]
        return inputs.given_to(function, lambda array: x if array is inputs.x else self.new(array), **more)


@dataclasses.dataclass(frozen=True, eq=False)
class TorchCaller(Caller):
    model: torch.nn.Module
    tensors: _Tensors
    were_cached: list[str]

    @classmethod
    def of(cls, module: torch.nn.Module) -> "TorchCaller":
        own = _copy(module)
        own.eval()
        for parameter in own.parameters():
            parameter.requires_grad = False
        return cls(own, _Tensors.like(own), _uncached(own))

    def __call__(self, inputs: Inputs, seed: int | None) -> Any:
        with torch.no_grad(), _seeded(seed):
            return self.tensors.call(self.model, inputs)

    @property
    def _function(self) -> Callable[..., Any]:
        return self.model.forward

    def retrained(self, retrain: Callable[..., Any], inputs: Inputs, seed: int) -> "TorchCaller":
        with torch.enable_grad(), _seeded(seed):
            module = inputs.given_to(retrain, self.tensors.new)
        if not isinstance(module, torch.nn.Module):
            raise TypeError(f"It must return the trained module; got a {type(module).__name__}.")
        return TorchCaller.of(module)

    def relaxations(self) -> Iterator[Relaxation]:
        yield _Relaxed("its argument edge_weight", self._with_weights, self.tensors)
        layers = pyg_layers.SoftArcs(_copy(self.model))

        def in_layers(inputs: Inputs, presence: torch.Tensor) -> Any:
            with layers.weighing(self.tensors.new(inputs.edge_index), presence):
                return self.tensors.call(layers.model, inputs)

        yield _Relaxed("the messages of its layers", in_layers, self.tensors, layers.fuses)

    def _with_weights(self, inputs: Inputs, presence: torch.Tensor) -> Any:
        if inputs.edge_weight is None:
            return self.tensors.call(self.model, inputs, edge_weight=presence)
        weights = presence * self.tensors.new(inputs.edge_weight)
        return self.tensors.call(
            lambda x, edge_index, _, **more: self.model(x, edge_index, weights, **more), inputs
        )

    def notes(self, name: str) -> list[Note]:
        text = (
            f"{name} has cached=True in {' and '.join(self.were_cached)}, which would keep the first graph "
            "and hide every edit. It was run with the cache off, as it must be wherever the graph can change."
        )
        return [Note("cache-off", text)] * bool(self.were_cached)

    def seconds(self, sizes: Sizes) -> float:
        weights = sum(parameter.numel() for parameter in self.model.parameters())
        return 0.002 + 6e-11 * weights * sizes.nodes + 1e-6 * sizes.edges


@dataclasses.dataclass(frozen=True)
class _Relaxed:
    route: str
    run: Callable[[Inputs, torch.Tensor], Any]
    tensors: _Tensors
    is_quicker: bool = False

    def __call__(self, inputs: Inputs, presence: np.ndarray, seed: int | None) -> np.ndarray:
        with torch.no_grad(), _seeded(seed):
            return self.run(inputs, self.tensors.new(presence)).float().cpu().numpy()

    def with_slopes(
        self, inputs: Inputs, presence: np.ndarray, seed: int | None, in_x: bool = False
    ) -> tuple[np.ndarray, Callable[[np.ndarray], list[np.ndarray]]]:
        leaves = [self.tensors.new(array).requires_grad_() for array in (presence, inputs.x)[: 1 + in_x]]
        features = self.tensors.standing_for(inputs.x, leaves[1]) if in_x else contextlib.nullcontext()
        with torch.enable_grad(), _seeded(seed), features:
            output = self.run(inputs, leaves[0])

        def pull_back(in_output: np.ndarray) -> list[np.ndarray]:
            given = self.tensors.new(in_output).view_as(output)
            found = torch.autograd.grad(output, leaves, given, materialize_grads=in_x)
            return [slopes.float().cpu().numpy() for slopes in found]

        return output.detach().float().cpu().numpy(), pull_back
