"""What an attack sees of a model. A new kind of model becomes attackable by subclassing `Victim`."""

import abc
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import jax
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from robustgraph.errors import CannotAttackError, InputError
from robustgraph.graphs.graph import Graph
from robustgraph.models.local_updates import Convolution
from robustgraph.sizes import Sizes

F = TypeVar("F", bound=Callable[..., Any])
Scores = Float[Array, "nodes classes"]
ScoreLoss = Callable[[Scores], Float[Array, ""]]


class Abilities(NamedTuple):
    """What a victim declares of itself. The defaults describe a black box."""

    on_host: bool = True
    """It runs outside JAX, so it is never traced. Otherwise it is a pytree, and works under `jit`."""
    gradient: bool = False
    """`Victim.gradient` has useful slopes in the edge weights."""
    refits: bool = False
    """`Victim.refit` trains it again, so it can be poisoned."""
    hops: int | None = None
    """How many hops away the features that a node's scores depend on can lie. None if that is not known."""
    random: bool = False
    """Its scores depend on the key."""
    uses_edges: bool = True
    stores_graph: bool = False
    """It holds its training graph, so it only looks immune to edits at test time."""
    smoothed: bool = False
    """It is a vote over graphs that lose each edge by chance, so its predictions can be certified."""
    most_queries: int | None = None
    """How often one run of a search may call `scores`, if that is limited."""
    graphs_apart: bool = False
    """It scores each graph of a collection on its own, so it may be shown any of them, and copies of them."""


class Victim(abc.ABC):
    """A trained model, as an attack sees it.

    A subclass writes `scores`, and declares in `abilities` whatever else it offers. One that runs in JAX also
    derives from `flax.struct.PyTreeNode`.
    """

    @property
    def name(self) -> str:
        """What messages call it."""
        return type(self).__name__

    @property
    def abilities(self) -> Abilities:
        return Abilities()

    @property
    def queries(self) -> int | None:
        """How often it has been called, if it counts that."""
        return None

    @abc.abstractmethod
    def scores(self, graph: Graph, key: PRNGKeyArray) -> Scores:
        """Returns the untouched model's logits: one row a node, or in a collection one row a graph.

        The edges may be padded, and need no layout. One of weight 0 is absent, so a victim on the host reads
        them with `graph.adjacency.present()`.
        """

    def predict(
        self, graph: Graph, key: PRNGKeyArray, samples: int, alpha: float
    ) -> Int[np.ndarray, "nodes"]:
        """Returns the classes as deployed. A victim that votes may abstain, as in `Method.predict`."""
        return np.asarray(self.scores(graph, key)).argmax(axis=1)

    def log_probabilities(
        self, graph: Graph, key: PRNGKeyArray, samples: int
    ) -> Float[np.ndarray, "nodes classes"]:
        """Returns what ranks the nodes. A victim that votes averages its probabilities over `samples`."""
        return np.asarray(jax.nn.log_softmax(self.scores(graph, key)))

    def rationed(self, runs: int) -> "Victim":
        """Returns the victim that shares any limit on its queries among so many runs of a search."""
        return self

    def with_beta(self, beta: float) -> "Victim":
        """Returns the victim with another chance of dropping each edge, if it is smoothed."""
        return self

    def unsmoothed(self) -> "Victim":
        """Returns the model that a smoothed victim votes on, and any other victim as it is."""
        return self

    def prepared(self, graph: Graph) -> "Victim":
        """Returns a quicker victim, which serves only graphs that differ from this one in their edges."""
        return self

    def relaxed(self) -> "Victim":
        """Returns the differentiable stand-in that gradients come from. It only ever proposes edits."""
        return self

    def gradient(
        self, graph: Graph, key: PRNGKeyArray, loss: ScoreLoss
    ) -> tuple[Float[Array, ""], Float[Array, "edges"]]:
        """Returns a loss on the relaxed scores, and its gradient in the weights of all listed pairs.

        `loss` is a JAX function. A victim on the host that declares a gradient writes this itself: it takes
        `jax.value_and_grad(loss)` at its scores, and pulls that back by its own means.
        """
        check_gradient(self.name, self.abilities)
        if self.abilities.on_host:
            raise InputError(
                f"{self.name} runs on the host and declares a gradient, so write its `gradient`."
            )
        relaxed = self.relaxed()
        slope = jax.value_and_grad(lambda weights: loss(relaxed.scores(graph.with_weights(weights), key)))
        return slope(graph.adjacency.weights)

    def input_gradient(self, graph: Graph, key: PRNGKeyArray, loss: ScoreLoss) -> tuple[Any, Any] | None:
        """Returns a loss's gradient in the whole feature matrix and in the weights, or None if it has none.

        Only a victim on the host is asked. One in JAX is differentiated through `relaxed`.
        """
        return None

    def local_updates(self, graph: Graph) -> Convolution | None:
        """Returns what updates its scores around a flip without a whole pass, or None if it has no such."""
        return None

    def for_meta_gradients(self) -> "Victim":
        """Returns the victim whose `refit` is smooth enough to differentiate."""
        return self

    def seconds(self, sizes: Sizes) -> float:
        """Roughly estimates one call of `scores` on a CPU core. A search asks a slower victim less often."""
        return 0.002 * sizes.coras

    def refit(self, key: PRNGKeyArray, graph: Graph) -> "Victim":
        """Returns the victim trained afresh on `graph`, with the labels that it was given."""
        raise InputError(f"{self.name} cannot be trained again, so it cannot be poisoned.")


def check_gradient(name: str, abilities: Abilities) -> None:
    if not abilities.gradient:
        raise CannotAttackError(f"{name} has no gradient in the edges. Use an attack that needs none.")


def check_mode(name: str, abilities: Abilities, mode: str) -> None:
    """Raises if a victim would only seem to resist this mode of attack."""
    if mode == "poisoning" and not abilities.refits:
        raise InputError("A model that is already trained cannot be poisoned. Attack it by evasion.")
    if mode == "evasion" and abilities.stores_graph:
        raise InputError(f"{name} keeps its training graph, so it only looks immune to evasion. Poison it.")


def jit_unless_on_host(function: F) -> F:
    """Compiles a function whose first argument has a `victim`, for those victims that can be traced."""
    traced = jax.jit(function)

    @functools.wraps(function)
    def either(holder: Any, *arguments: Any) -> Any:
        return (function if holder.victim.abilities.on_host else traced)(holder, *arguments)

    return cast(F, either)
