"""The interface that every model shares. Attacks, smoothing and the audit see nothing else of it."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import jax
from jaxtyping import Array, Float, PRNGKeyArray

from robustgraph.errors import InputError
from robustgraph.graph import Edges, Graph, Labels
from robustgraph.layers import Params
from robustgraph.settings import Settings
from robustgraph.sizes import Sizes

F = TypeVar("F", bound=Callable[..., Any])
Logits = Float[Array, "nodes classes"]


def compiled(function: F) -> F:
    """Jits a function whose first argument, often `self`, is a frozen dataclass of settings."""
    return cast(F, jax.jit(function, static_argnums=0))


class Traits(NamedTuple):
    """What a method declares of itself, so that whatever does not apply to it can be refused."""

    differentiable: bool = True
    """Its relaxed form has useful gradients in the edge weights."""
    local: bool = False
    """A node's logits depend only on its connected component, and `prepare` returns one row a node."""
    stores_graph: bool = False
    """Its parameters hold the training graph, so it only looks immune to edits at test time."""
    retrains: bool = True
    """`fit` learns from the graph. A model that comes already trained cannot be poisoned."""
    uses_edges: bool = True
    needs_features: bool = False
    """It loses its point on a graph without node features."""
    random: bool = False
    """Its predictions depend on the key given to `apply`."""
    slow: bool = False
    """A fit takes much longer than compiling it, even on a small graph."""
    task: str = "nodes"
    """With "graphs" it takes a collection, and returns one row of logits a graph."""


@dataclasses.dataclass(frozen=True)
class Method(Settings, abc.ABC):
    """A classifier and its training, as a frozen dataclass of hyperparameters.

    A subclass writes `fit` and `forward`, and `prepare` if some work does not depend on the edges. All are
    pure, written for one seed, and work under `jit`, `vmap` and `grad`.
    """

    @property
    def traits(self) -> Traits:
        return Traits()

    @abc.abstractmethod
    def fit(self, key: PRNGKeyArray, graph: Graph, labels: Labels) -> tuple[Params, Any]:
        """Returns the trained parameters, and diagnostics such as a `History`."""

    def prepare(self, params: Params, features: Any) -> Any:
        """Does the work that no edge affects, such as X·W1, on `Graph.inputs`."""
        return features

    @abc.abstractmethod
    def forward(self, params: Params, prepared: Any, adjacency: Edges, key: PRNGKeyArray | None) -> Logits:
        """Returns logits from the result of `prepare`. Dropout is off: `key` is for noise at test time."""

    @compiled
    def apply(self, params: Params, graph: Graph, key: PRNGKeyArray | None = None) -> Logits:
        """Returns every node's logits. Only a method that is random at test time reads `key`."""
        check_task(self, graph.task)
        return self.forward(params, self.prepare(params, graph.inputs), graph.adjacency, key)

    def bind(self, params: Params, features: Any) -> Callable[[Edges], Logits]:
        """Returns the model as a function of the edges alone, with `prepare` done once."""
        prepared = self.prepare(params, features)
        return lambda adjacency: self.forward(params, prepared, adjacency, None)

    def memory(self, sizes: Sizes) -> int:
        """Estimates the bytes that a fit needs beyond those of a GCN of its width."""
        return 0

    def seconds(self, sizes: Sizes) -> float:
        """Roughly estimates a fit on two CPU cores, without compiling."""
        return 0.25 * sizes.coras

    def relaxed(self) -> "Method":
        """Returns a differentiable stand-in for attackers, which takes the same parameters."""
        return self

    def teacher(self) -> "Method | None":
        """Returns the method whose predictions this one learns from, if any. Evading that poisons this."""
        return None


def check_task(method: Method, task: str) -> None:
    if method.traits.task != task:
        raise InputError(
            f"{type(method).__name__} classifies {method.traits.task}, but here the {task} have the labels."
        )
