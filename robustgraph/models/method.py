"""The interface that every model shares. Attacks, smoothing and the audit see nothing else of it."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast, final

import jax
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from robustgraph.errors import InputError
from robustgraph.graphs.graph import Edges, Graph, Labels
from robustgraph.models import bias
from robustgraph.models.abstention import majority
from robustgraph.models.layers import Params
from robustgraph.models.local_updates import Convolution
from robustgraph.models.tally import Tally
from robustgraph.precision import precise
from robustgraph.settings import Settings, check_number
from robustgraph.sizes import Sizes

F = TypeVar("F", bound=Callable[..., Any])
Logits = Float[Array, "nodes classes"]
Votes = Int[np.ndarray, "nodes classes"]
MAX_SAMPLES = 10**9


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
    smoothed: bool = False
    """It is a vote over graphs that lose each edge by chance, so its predictions can be certified."""
    trains_with_noise: bool = False
    """Its noise is part of its training too, so its parameters are not those of the plain method."""
    hops: int | None = None
    """How many hops away the features that a node's logits depend on can lie. None if that is not known."""
    takes_direction: bool = True
    """It is defined on a directed graph, whether it follows the arcs or makes them undirected itself."""
    takes_weights: bool = True
    """It is defined on a graph whose whole edges have weights other than 1."""
    reads_edge_features: bool = False
    """It reads the edges' features where they have any. Its saved form then holds their encoding."""
    tallies: bool = False
    """Its logits are those of its `tally`, so the rule `bound` can certify it."""


@dataclasses.dataclass(frozen=True)
class Method(Settings, abc.ABC):
    """A classifier and its training, as a frozen dataclass of hyperparameters.

    A subclass writes `fit` and `forward`, and `prepare` if some work does not depend on the edges. All are
    pure, written for one seed, and work under `jit`, `vmap` and `grad`. The other hooks have defaults. What
    is marked `final` is built from the hooks, and runs the model at `precision.PRECISION`.
    """

    @property
    def traits(self) -> Traits:
        return Traits()

    @property
    @final
    def registered_as(self) -> str:
        """Its kind in the registry."""
        return self.traits.task

    @abc.abstractmethod
    def fit(self, key: PRNGKeyArray, graph: Graph, labels: Labels) -> tuple[Params, Any]:
        """Returns the trained parameters, and diagnostics such as a `History`."""

    def prepare(self, params: Params, features: Any) -> Any:
        """Does the work that no edge affects, such as X·W1, on `Graph.inputs`."""
        return features

    @abc.abstractmethod
    def forward(self, params: Params, prepared: Any, adjacency: Edges, key: PRNGKeyArray | None) -> Logits:
        """Returns logits from the result of `prepare`. Dropout is off: `key` is for noise at test time."""

    @final
    def prepared(self, params: Params, features: Any) -> Any:
        """Is `prepare` for trained parameters, which may carry a threshold."""
        return self.prepare(self._split(params)[0], features)

    @final
    def logits_from(
        self, params: Params, prepared: Any, adjacency: Edges, key: PRNGKeyArray | None
    ) -> Logits:
        """Is `forward` for trained parameters: it adds their threshold, if they carry one."""
        own, offsets = self._split(params)
        logits = self.forward(own, prepared, adjacency, key)
        return logits if offsets is None else logits + offsets[None]

    def _split(self, params: Params) -> tuple[Params, Array | None]:
        """A smoothed model hands the threshold on to the classifier that votes."""
        return (params, None) if self.traits.smoothed else bias.split(params)

    @final
    @compiled
    @precise
    def apply(self, params: Params, graph: Graph, key: PRNGKeyArray | None = None) -> Logits:
        """Returns every node's logits.

        Only a method that is random at test time reads `key`. Without one it draws fresh noise at each call,
        since an attacker who knows the noise can undo it.
        """
        check_graph(self, graph)
        return self.logits_from(params, self.prepared(params, graph.inputs), graph.adjacency, key)

    @final
    def bind(
        self, params: Params, features: Any, key: PRNGKeyArray | None = None
    ) -> Callable[[Edges], Logits]:
        """Returns `apply` as a function of the edges alone, with `prepare` done once."""
        prepared = precise(self.prepared)(params, features)
        return lambda adjacency: precise(self.logits_from)(params, prepared, adjacency, key)

    @final
    def predict(
        self, key: PRNGKeyArray, params: Params, graph: Graph, samples: int = 1000, alpha: float = 0.001
    ) -> Int[np.ndarray, "nodes"]:
        """Returns the class of each node or graph, as it should be deployed. Not for use in `jit`.

        A method that votes draws `samples` noisy graphs, and returns -1 where the vote is too close: it then
        names a class other than its most probable one with probability at most `alpha`. That takes a key
        which the attacker cannot know, such as `key_from(fresh_seed())`. Any other method never abstains.
        """
        check_graph(self, graph)
        check_sampling(samples, alpha)
        votes = self.votes(key, params, graph, samples)
        if votes is None:
            return np.asarray(self.apply(params, graph, key)).argmax(axis=1)
        return majority(votes, alpha)

    @final
    def scores(
        self, key: PRNGKeyArray, params: Params, graph: Graph, samples: int = 1000
    ) -> Float[np.ndarray, "nodes classes"]:
        """Returns the logarithms of the class probabilities, for ranking. Not for use in `jit`.

        A method that votes averages its probabilities over the very graphs that `predict` draws from this
        key. The counts would not do, since a rare class may win no vote at all.
        """
        check_sampling(samples)
        return np.asarray(jax.nn.log_softmax(self.averaged(samples).apply(params, graph, key)))

    def votes(self, key: PRNGKeyArray, params: Params, graph: Graph, samples: int) -> Votes | None:
        """Counts each class's wins over noisy graphs, or returns None if the method does not vote."""
        return None

    def averaged(self, samples: int) -> "Method":
        """Returns the method that averages probabilities over `samples` graphs where this one votes."""
        return self

    def typical_logits(self, key: PRNGKeyArray, params: Params, graph: Graph, nodes: Array) -> Logits:
        """Returns the logits of `nodes` on which a threshold is chosen. For a vote they are medians."""
        return self.apply(params, graph, key)[nodes]

    def with_bias(self, params: Params, offsets: Float[Array, "classes"]) -> Params:
        """Returns parameters whose logits are higher by `offsets`, from those that `fit` returned."""
        return bias.attach(params, offsets)

    def with_beta(self, beta: float) -> "Method":
        """Returns the method with another chance of dropping each edge, if it is smoothed."""
        return self

    def with_degrees(self, beside: str = "features") -> "Method":
        """Returns the method that also reads each node's degree statistics: see `WithDegrees`."""
        from robustgraph.models.degree_features import WithDegrees  # it is built on this module

        return WithDegrees(self, beside)

    def adapted_to(self, features: Any) -> "Method":
        """Returns the method with the settings that suit a feature matrix. Call it before `fit`, not after.

        The matrix is that of a `Dataset` or a `Graph`. Not for use in `jit`.
        """
        return self

    def remarks(self, features: Any, pairs: np.ndarray) -> list[str]:
        """Says where the method misses its point on a `Dataset`'s graph. Not for use in `jit`."""
        return []

    def embedder(self) -> Callable[[Params, Graph], Array] | None:
        """Returns the function that gives each node's or graph's embedding without noise, if there is one."""
        return None

    def unwrapped(self) -> "Method":
        """Returns the method inside all wrappers, which takes the same parameters."""
        return self

    def memory(self, sizes: Sizes) -> int:
        """Estimates the bytes that a fit needs beyond those of a GCN of its width."""
        return 0

    def seconds(self, sizes: Sizes) -> float:
        """Roughly estimates a fit on two CPU cores, without compiling."""
        return 0.25 * sizes.coras

    def forward_seconds(self, sizes: Sizes) -> float:
        """Roughly estimates one `forward` on a CPU core. A search asks a slower model fewer questions."""
        return 0.002 * sizes.coras

    def local_updates(self, params: Params, prepared: Any) -> Convolution | None:
        """Returns `forward` as a two-layer GCN, if it is one. A search can then score flips without it."""
        return None

    def tally(self, params: Params, prepared: Any) -> Tally | None:
        """Returns `forward` as a sum of bounded votes, if the method declares `tallies`."""
        return None

    def provable_form(self) -> "Method":
        """Returns the setting of the method that `tallies`, if it has one. It takes the same parameters."""
        return self

    def in_training(self, params: Params, features: Any, adjacency: Edges, key: PRNGKeyArray) -> Logits:
        """Returns the logits as another trainer should see them: with dropout, and with no gradient in those
        parameters that are measured and not learnt."""
        return self.forward(params, self.prepare(params, features), adjacency, key)

    def relaxed(self) -> "Method":
        """Returns a differentiable stand-in for attackers, which takes the same parameters."""
        return self

    def teacher(self) -> "Method | None":
        """Returns the method whose predictions this one learns from, if any. Evading that poisons this."""
        return None


@dataclasses.dataclass(frozen=True)
class Wrapper(Method):
    """A method around `base`, with the same parameters. Every hook that it does not write is that of `base`.

    One that changes the logits of a `base` that votes must write `votes` as well as `forward`,
    and one that changes any logits must write `typical_logits` for its threshold to be chosen on them.
    """

    base: Method

    @property
    def traits(self) -> Traits:
        return self.base.traits

    def fit(self, key: PRNGKeyArray, graph: Graph, labels: Labels) -> tuple[Params, Any]:
        return self.base.fit(key, graph, labels)

    def prepare(self, params: Params, features: Any) -> Any:
        return self.base.prepare(params, features)

    def forward(self, params: Params, prepared: Any, adjacency: Edges, key: PRNGKeyArray | None) -> Logits:
        return self.base.forward(params, prepared, adjacency, key)

    def votes(self, key: PRNGKeyArray, params: Params, graph: Graph, samples: int) -> Votes | None:
        return self.base.votes(key, params, graph, samples)

    def averaged(self, samples: int) -> Method:
        return dataclasses.replace(self, base=self.base.averaged(samples))

    def typical_logits(self, key: PRNGKeyArray, params: Params, graph: Graph, nodes: Array) -> Logits:
        return self.base.typical_logits(key, params, graph, nodes)

    def with_bias(self, params: Params, offsets: Float[Array, "classes"]) -> Params:
        return self.base.with_bias(params, offsets)

    def with_beta(self, beta: float) -> Method:
        return dataclasses.replace(self, base=self.base.with_beta(beta))

    def with_degrees(self, beside: str = "features") -> Method:
        return dataclasses.replace(self, base=self.base.with_degrees(beside))

    def adapted_to(self, features: Any) -> Method:
        return dataclasses.replace(self, base=self.base.adapted_to(features))

    def remarks(self, features: Any, pairs: np.ndarray) -> list[str]:
        return self.base.remarks(features, pairs)

    def embedder(self) -> Callable[[Params, Graph], Array] | None:
        return self.base.embedder()

    def unwrapped(self) -> Method:
        return self.base.unwrapped()

    def memory(self, sizes: Sizes) -> int:
        return self.base.memory(sizes)

    def seconds(self, sizes: Sizes) -> float:
        return self.base.seconds(sizes)

    def forward_seconds(self, sizes: Sizes) -> float:
        return self.base.forward_seconds(sizes)

    def local_updates(self, params: Params, prepared: Any) -> Convolution | None:
        """A wrapper that writes its own `forward` is no longer the network that `base` describes."""
        return self.base.local_updates(params, prepared) if type(self).forward is Wrapper.forward else None

    def tally(self, params: Params, prepared: Any) -> Tally | None:
        return self.base.tally(params, prepared) if type(self).forward is Wrapper.forward else None

    def provable_form(self) -> Method:
        return dataclasses.replace(self, base=self.base.provable_form())

    def in_training(self, params: Params, features: Any, adjacency: Edges, key: PRNGKeyArray) -> Logits:
        same = type(self).forward is Wrapper.forward
        return (self.base if same else super()).in_training(params, features, adjacency, key)

    def relaxed(self) -> Method:
        return dataclasses.replace(self, base=self.base.relaxed())

    def teacher(self) -> Method | None:
        return self.base.teacher()


def check_sampling(samples: int, alpha: float | None = None) -> None:
    check_number("samples", samples, whole=True, at_least=1, at_most=MAX_SAMPLES)
    if alpha is not None:
        check_number("alpha", alpha, above=0, below=1)


def edge_refusal(method: Method, directed: bool, weighted: bool) -> str | None:
    """Says why the method cannot use such edges, if it cannot, in words that follow its name."""
    unfit = [("direction", "`directed=False`")] * (directed and not method.traits.takes_direction)
    unfit += [("weights", "`weight=''`")] * (weighted and not method.traits.takes_weights)
    if not unfit:
        return None
    what, remedy = (" and ".join(words) for words in zip(*unfit, strict=True))
    return f"is not defined on edges with {what}. Choose another method, or read the graph with {remedy}."


def check_graph(method: Method, graph: Graph) -> None:
    check_task(method, graph.task)
    if reason := edge_refusal(method, graph.adjacency.directed, graph.adjacency.weighted):
        raise InputError(f"{type(method).__name__} {reason}")


def check_task(method: Method, task: str) -> None:
    if method.traits.task != task:
        raise InputError(
            f"{type(method).__name__} classifies {method.traits.task}, but here the {task} have the labels."
        )
