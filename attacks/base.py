"""The interface that every attack shares."""

import abc
import dataclasses
import warnings
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from attacks.ledger import Ledger
from attacks.threat import Threat
from robustgraph import progress
from robustgraph.errors import InputError
from robustgraph.graph import Graph, Labelled, Labels
from robustgraph.objectives import Objective
from robustgraph.perturbation import Perturbation
from robustgraph.settings import Settings
from robustgraph.sizes import Sizes

Info = dict[str, Any]


class Knowledge(NamedTuple):
    """What the attacker has.

    Attributes:
      labels: the training and validation labels.
      targets: the nodes to hurt, with the classes that the attacker takes for theirs. Those are the true
        classes only if the threat says that test labels are known: see `attacks.guess_classes`.
      objective: the victim, for the attacks that aim at one.
      hint: pairs from which the projected attacks start, such as another attack's flips.
      surrogate: what the attack learnt in `study`.
    """

    labels: Labels
    targets: Labelled
    objective: Objective | None = None
    hint: np.ndarray | None = None
    surrogate: Any = None

    def aimed_at(self, index: int) -> "Knowledge":
        """Keeps one of the targets."""
        target = jax.tree.map(lambda x: np.asarray(x)[index : index + 1], self.targets)
        return self._replace(
            targets=target, objective=self.objective and self.objective.replace(targets=target)
        )


class ShortBudgetWarning(UserWarning):
    """An attack made fewer flips than its budget, because the threat allowed no more."""


@dataclasses.dataclass(frozen=True)
class Attack(Settings, abc.ABC):
    """A way to choose flips, as a frozen dataclass of hyperparameters.

    An attack is a loop on the host around compiled steps, so it is not itself for use in `jit`. A subclass
    writes `run`, and makes its flips through the ledger, which enforces the threat.
    """

    modes: ClassVar[tuple[str, ...]] = ("poisoning", "evasion")
    """The modes in which it makes sense. The first is its usual one."""
    scopes: ClassVar[tuple[str, ...]] = ("global", "targeted")
    tasks: ClassVar[tuple[str, ...]] = ("nodes",)
    """With "graphs" it also works inside each graph of a collection, by global evasion."""
    knows_test_labels: ClassVar[bool] = False
    """Whether it usually knows the test labels."""
    victim_loss: ClassVar[str | None] = None
    """For an attack that aims at a victim's objective, the loss that suits it. None for the others."""
    keeps_connected: ClassVar[bool] = False
    """Whether it obeys the singleton rule."""
    greedy: ClassVar[bool] = False
    """Whether its first k flips are also its answer for a budget of k."""

    @abc.abstractmethod
    def run(self, key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, ledger: Ledger) -> Info:
        """Spends the ledger's budget, which is at least 1, and returns diagnostics."""

    def study(self, key: PRNGKeyArray, graph: Graph, labels: Labels) -> Any:
        """Does the work that all targets share, once. The result becomes `knowledge.surrogate`."""
        return None

    def memory(self, sizes: Sizes) -> int:
        """Estimates the peak bytes that it needs beyond the graph itself."""
        return 200 * sizes.edges

    def threat(self, budget: int, **changes: Any) -> Threat:
        """Returns the threat under which this attack is usually run, with `changes` to it."""
        usual: dict[str, Any] = {
            "mode": self.modes[0],
            "targeted": self.scopes[0] == "targeted",
            "knows_test_labels": self.knows_test_labels,
        }
        return Threat(budget, **(usual | changes))

    def check(self, threat: Threat, task: str = "nodes") -> None:
        """Raises if the attack has no meaning under `threat`."""
        name, scope = type(self).__name__, "targeted" if threat.targeted else "global"
        if task not in self.tasks:
            raise InputError(
                f"{name} is not defined for classifying {task}. Use prbcd, grbcd, pgd or random."
            )
        if task == "graphs" and (threat.mode != "evasion" or threat.targeted):
            raise InputError("A collection is attacked by evasion, inside all of its test graphs at once.")
        if threat.mode not in self.modes:
            raise InputError(f"{name} is an attack by {self.modes[0]}, and cannot be used for {threat.mode}.")
        if scope not in self.scopes:
            raise InputError(f"{name} is a {self.scopes[0]} attack, and has no {scope} form.")

    def __call__(
        self, key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, threat: Threat
    ) -> tuple[Perturbation, Info]:
        """Returns the flips and diagnostics. `info["shortfall"]` is the unspent budget, which also warns."""
        self.check(threat, graph.task)
        if self.victim_loss and knowledge.objective is None:
            raise InputError(f"{type(self).__name__} needs a victim: give its Knowledge an objective.")
        if not len(knowledge.targets):
            raise InputError("The attack has no target. Mark some labelled nodes as test nodes.")
        start = Ledger(graph, threat, self.keeps_connected, knowledge.targets.nodes)
        study_key, key = jax.random.split(key)
        if start.budget:
            knowledge = knowledge._replace(surrogate=self.study(study_key, graph, knowledge.labels))

        def attempt(key: PRNGKeyArray, knowledge: Knowledge) -> tuple[np.ndarray, Info]:
            ledger = start.fork()
            info = self.run(key, graph, knowledge, ledger) if ledger.budget else {}
            return ledger.flips, info

        attacked_nodes, allowed = None, threat.budget
        if threat.targeted:
            nodes = np.asarray(knowledge.targets.nodes)
            each = [
                attempt(jax.random.fold_in(key, nodes[index]), knowledge.aimed_at(index))[0]
                for index in progress.track(range(len(nodes)), "targets")
            ]
            flips, info, allowed = np.concatenate(each), {}, threat.budget * len(nodes)
            attacked_nodes = np.repeat(nodes, [len(own) for own in each])
        else:
            flips, info = attempt(key, knowledge)
        if len(flips) < allowed:
            message = f"{type(self).__name__} made {len(flips)} of {allowed} flips: no allowed pair is left."
            warnings.warn(message, ShortBudgetWarning, stacklevel=2)
        train = knowledge.labels.train.nodes
        perturbation = Perturbation.create(flips, start.clean, graph.num_nodes, train, attacked_nodes)
        return perturbation, info | {"shortfall": allowed - len(flips)}
