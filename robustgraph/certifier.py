"""The interface that every kind of certificate shares. The jobs and their tables see nothing else of it."""

import abc
import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, Self, TypeVar

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from robustgraph.errors import InputError
from robustgraph.graphs.graph import Graph, Labelled
from robustgraph.models.layers import Params
from robustgraph.models.method import Method
from robustgraph.settings import Settings, check_number
from robustgraph.threats.method_victim import MethodVictim
from robustgraph.threats.victim import Victim

UNBOUNDED = 2**31 - 1
"""The radius of a prediction that no number of edits can change."""


class Edits(NamedTuple):
    """A budget of `radius` edits of either kind, and `deletions` more that only delete.

    This is the threat that a certificate answers. The edits come after training and may lie anywhere, so a
    proof also holds against an attacker with the same budget and further constraints.
    """

    radius: int = 0
    deletions: int = 0

    def check(self) -> None:
        for name, count in self._asdict().items():
            check_number(name, count, whole=True, at_least=0, at_most=UNBOUNDED)


class Proof(Protocol):
    """What is proved for each node or graph: a named tuple of NumPy arrays and plain values, like `Radii`."""

    @property
    def prediction(self) -> np.ndarray: ...
    @property
    def insertion_radius(self) -> np.ndarray: ...
    @property
    def deletion_radius(self) -> np.ndarray: ...
    @property
    def no_edge_prediction(self) -> np.ndarray: ...
    def holds(self, edits: Edits) -> np.ndarray: ...
    def _asdict(self) -> dict[str, Any]: ...


class Radii(NamedTuple):
    """The plainest `Proof`. A radius of -1 abstains."""

    prediction: np.ndarray
    insertion_radius: np.ndarray
    """The prediction survives this many edits of any kind, anywhere in the graph."""
    deletion_radius: np.ndarray
    no_edge_prediction: np.ndarray
    """The control: the same model's class with no edges at all."""

    @classmethod
    def of(cls, victim: Victim, graph: Graph, insertion_radius: Any, deletion_radius: Any) -> Self:
        """Adds the predictions of a victim that is not random. A radius may be one number for all."""
        if victim.abilities.random:
            raise InputError(f"{victim.name} is random, so one run of it is not its prediction.")
        with_edges, without = (
            np.asarray(victim.scores(each, jax.random.key(0))).argmax(axis=1)
            for each in (graph, graph.without_edges())
        )
        insertions, deletions = (
            np.full(graph.num_items, radius, np.int64) for radius in (insertion_radius, deletion_radius)
        )
        return cls(with_edges, insertions, deletions, without)

    def holds(self, edits: Edits) -> np.ndarray:
        """Says which predictions survive a mixed budget."""
        return (self.insertion_radius if edits.radius else self.deletion_radius) >= sum(edits)


def certified_accuracy(proof: Proof, test: Labelled, edits: Edits) -> float:
    """Returns the share of `test` that is both correct and certified against `edits`."""
    nodes = np.asarray(test.nodes)
    return float(np.mean((proof.prediction[nodes] == np.asarray(test.classes)) & proof.holds(edits)[nodes]))


class Tradeoff(NamedTuple):
    """Accuracies of a smoothed method on the validation nodes."""

    certified: dict[float, float]
    """For each β, an estimate of the share that is correct and certified."""
    no_edges: float
    metric: str = "accuracy"
    """How the nodes were counted."""

    @property
    def beta(self) -> float:
        return max(self.certified, key=self.certified.__getitem__)

    @property
    def pays(self) -> bool:
        return self.certified[self.beta] > self.no_edges

    def applied_to(self, method: Method) -> Method:
        return method.with_beta(self.beta)


P = TypeVar("P", bound=Proof)


@dataclasses.dataclass(frozen=True)
class Certifier(Settings, abc.ABC, Generic[P]):
    """A way to prove that predictions survive edits to the edges, as a frozen dataclass of its options.

    A subclass writes `covers` and `prove`. The other hooks have defaults that suit a proof which cannot fail.
    The jobs set those fields that are named like their own arguments, such as `samples` and `alpha`.
    """

    registered_as: ClassVar[str] = "certifier"
    record: ClassVar[type] = Radii
    """The class that `prove` returns, with which a stored proof is rebuilt."""
    bounds_accuracy: ClassVar[bool] = True
    """Whether its proofs cannot fail, and so add up to a `proved_accuracy`."""

    @abc.abstractmethod
    def covers(self, method: Method) -> bool:
        """Says whether the method can be certified as it is. An audit certifies all those that can."""

    @abc.abstractmethod
    def prove(self, key: PRNGKeyArray, victim: Victim, graph: Graph, threat: Edits | None) -> P:
        """Returns what is proved for each node or graph. Not for use in `jit`.

        The proof must hold for any budget that it claims. `threat` only says where effort pays, if known.
        """

    def classifier(self, method: Method) -> Method:
        """Returns the form of `method` that `certify` certifies and saves. It takes the same parameters."""
        return method

    def refusal(self, method: Method | None) -> str:
        """Says in whole sentences why a method is not covered. None stands for a model from outside."""
        return "Choose another `rule` or `method`."

    def covers_victim(self, victim: Victim) -> bool:
        """Is `covers` for a model that came trained. By default that has to be a `Method`."""
        return isinstance(victim, MethodVictim) and self.covers(victim.method)

    def victim_classifier(self, victim: Victim) -> Victim:
        """Is `classifier` for a model that came trained."""
        if not isinstance(victim, MethodVictim):
            return victim
        return MethodVictim(self.classifier(victim.method), victim.params)

    def check(self, method: Method | None, threat: Edits | None) -> None:
        """Raises if `prove` would refuse, so that a job can ask before it trains or has a method."""

    def proved_accuracy(self, proof: P, test: Labelled, budget: int) -> float:
        """Returns an accuracy below which no `budget` edits in all can push the victim.

        By default the attacker may spend the whole budget on each node anew. A certifier that knows how few
        nodes one edit reaches can prove more.
        """
        return certified_accuracy(proof, test, Edits(budget))

    def columns(self, proof: P) -> dict[str, np.ndarray]:
        """Returns the columns of `certificates.csv` that follow the prediction."""
        return {"insertion_radius": proof.insertion_radius, "deletion_radius": proof.deletion_radius}

    def described(self, proof: P) -> dict[str, Any]:
        """Says for `results.json` how the proof was made. `alpha` is the chance that a certificate fails."""
        return {"alpha": 0.0}

    def remarks(self, proof: P) -> Sequence[str]:
        """Returns what the user of `certify` should be told about this proof."""
        return []

    def check_choice(self, threat: Edits, num_items: int) -> None:
        """Raises if `choose_beta` would refuse."""
        raise InputError("This rule cannot choose β. Give `beta`.")

    def choose_beta(
        self, key: PRNGKeyArray, victim: Victim, graph: Graph, validation: Labelled, threat: Edits
    ) -> Tradeoff:
        """Tries a smoothed victim under several β. Write it together with `check_choice`."""
        raise NotImplementedError

    def check_anchors(self, method: Method, count: int) -> None:
        """Raises if `fit_anchors` would refuse."""
        raise InputError("This rule cannot certify `anchors`.")

    def fit_anchors(
        self, key: PRNGKeyArray, method: Method, graph: Graph, count: int, params: Params
    ) -> Params:
        """Returns parameters whose classes need no labels. Write it together with `check_anchors`."""
        raise NotImplementedError
