"""The two ways in which a trained model from outside JAX becomes a victim."""

from collections.abc import Callable
from typing import Any

from robustgraph.adapters.outside.calls import Caller
from robustgraph.adapters.outside.model import OutsideModel
from robustgraph.errors import InputError
from robustgraph.plugins import NEEDS_TORCH


def is_torch_module(model: Any) -> bool:
    """Tells without importing PyTorch."""
    return any(
        f"{kind.__module__}.{kind.__name__}" == "torch.nn.modules.module.Module"
        for kind in type(model).__mro__
    )


def from_torch(
    model: Any,
    *,
    retrain: Callable[..., Any] | None = None,
    name: str | None = None,
    returns: str | None = None,
    random: bool = False,
    uses_edges: bool = True,
) -> OutsideModel:
    """Returns a trained `torch.nn.Module` as a victim, for the `model` of a job.

    A copy of it runs in eval mode, as `model(x, edge_index)`, so the module itself stays as it is. The other
    arguments are those of `black_box`, with tensors in place of arrays.
    """
    try:
        from robustgraph.adapters.outside.torch_modules import TorchCaller
    except ImportError as error:
        raise InputError(NEEDS_TORCH) from error
    if not is_torch_module(model):
        raise InputError(
            f"Expected a torch.nn.Module; got a {type(model).__name__}. For a function, see black_box."
        )
    label = name or type(model).__name__
    return OutsideModel(TorchCaller.of(model), label, retrain, returns, random, uses_edges)


def black_box(
    model: Callable[..., Any],
    *,
    retrain: Callable[..., Any] | None = None,
    name: str | None = None,
    returns: str | None = None,
    random: bool = False,
    uses_edges: bool = True,
) -> OutsideModel:
    """Returns any function from features and edges to scores as a victim, for the `model` of a job.

    Args:
      model: is called with NumPy arrays, as `model(x, edge_index)`. A weighted graph adds `edge_weight`,
        and a collection the keyword `batch`. It returns one row a node, or one a graph.
      retrain: takes the same arguments, and returns the model trained afresh on them. It allows poisoning.
      name: what the results call it.
      returns: "logits", "probabilities" or "classes". By default that is read from its first answer.
      random: says that it is meant to answer differently each time. Otherwise that is refused.
      uses_edges: False says that it is meant to ignore the edges. Otherwise that is refused.
    """
    if not callable(model):
        raise InputError(
            f"A trained model is a saved one, a Method with its parameters, a torch.nn.Module or a function; "
            f"got a {type(model).__name__}."
        )
    label = name or getattr(model, "__name__", type(model).__name__).strip("<>")
    return OutsideModel(Caller(model), label, retrain, returns, random, uses_edges)
