"""The interface that every attack shares."""

import abc
import dataclasses
import functools
import warnings
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from robustgraph.errors import CannotAttackError, InputError
from robustgraph.graphs.graph import Graph, Labelled, Labels
from robustgraph.notes import distinct
from robustgraph.settings import Settings
from robustgraph.sizes import Sizes
from robustgraph.threats import notes
from robustgraph.threats.attempts import Attempt, across_targets, on_all_targets, on_each_target
from robustgraph.threats.budget import EDITS
from robustgraph.threats.candidates import count_allowed
from robustgraph.threats.domain import FeatureDomain
from robustgraph.threats.goals import Goal
from robustgraph.threats.ledger import Ledger
from robustgraph.threats.narrowing import on_targets_only
from robustgraph.threats.objectives import Objective
from robustgraph.threats.perturbation import Perturbation
from robustgraph.threats.threat import Threat
from robustgraph.threats.victim import Victim, check_gradient

Info = dict[str, Any]


class Knowledge(NamedTuple):
    """What the attacker has.

    Attributes:
      labels: the training and validation labels.
      targets: the nodes to hurt, with the classes that the attacker takes for theirs. Those are the true
        classes only if the threat says that test labels are known: see `attacks.guess_classes`.
      objective: the victim and a loss on it, for the attacks that aim at one.
      hint: pairs from which the projected attacks start, such as another attack's flips. An attack that
        aims at a victim returns these if it finds nothing better.
      surrogate: what the attack learnt in `study`.
      domain: the values that features can have. By default it is measured on the graph's matrix.
      base: edits that are made already, to which an attack on features or by new nodes adds its own.
      hint_kinds: the kind of edge that each flip of the `hint` inserts, where edges have features.
    """

    labels: Labels
    targets: Labelled
    objective: Objective | None = None
    hint: np.ndarray | None = None
    surrogate: Any = None
    domain: FeatureDomain | None = None
    base: Perturbation | None = None
    hint_kinds: np.ndarray | None = None

    @property
    def victim(self) -> Victim:
        """The model under attack. Under poisoning it is retrained on each graph that it scores."""
        if self.objective is None:
            raise InputError("This attack needs a victim: give its Knowledge an objective.")
        return self.objective.victim

    def aimed_at(self, chosen: int | np.ndarray) -> "Knowledge":
        """Keeps one of the targets, or those of a mask."""
        targets = jax.tree.map(lambda x: np.asarray(x)[np.atleast_1d(chosen)], self.targets)
        return self._replace(
            targets=targets, objective=self.objective and self.objective.replace(targets=targets)
        )

    def pursuing(self, goal: Goal) -> "Knowledge":
        """Keeps the targets that the goal concerns, and makes the objective serve it."""
        goal.check(self.labels.num_classes)
        concerned = np.asarray(goal.concerns(self.targets.classes))
        if not concerned.any():
            raise InputError(f"The goal, {goal.describe()}, concerns none of the targets.")
        kept = self if concerned.all() else self.aimed_at(concerned)
        return kept._replace(objective=kept.objective and kept.objective.replace(goal=goal))


class ShortBudgetWarning(UserWarning):
    """An attack made fewer flips than its budget, because the threat or its own rules allowed no more."""


@dataclasses.dataclass(frozen=True)
class Attack(Settings, abc.ABC):
    """A way to choose flips, as a frozen dataclass of hyperparameters.

    An attack is a loop on the host around compiled steps, so it is not itself for use in `jit`. A subclass
    writes `run`, and makes its flips through the ledger, which enforces the threat.
    """

    registered_as: ClassVar[str] = "attack"
    edits: ClassVar[str] = "edges"
    """What it edits: "edges", or as a `NodeAttack` "nodes" or "features"."""
    modes: ClassVar[tuple[str, ...]] = ("poisoning", "evasion")
    """The modes in which it makes sense. The first is its usual one."""
    scopes: ClassVar[tuple[str, ...]] = ("global", "targeted")
    tasks: ClassVar[tuple[str, ...]] = ("nodes",)
    """With "graphs" it also works inside each graph of a collection, by evasion."""
    knows_test_labels: ClassVar[bool] = False
    """Whether it usually knows the test labels."""
    victim_loss: ClassVar[str | None] = None
    """For an attack that aims at a victim's objective, the loss that suits it. None for the others."""
    needs_gradient: ClassVar[bool] = False
    """Whether it takes the victim's gradient. One that aims by scores alone serves every victim."""
    keeps_connected: ClassVar[bool] = False
    """Whether it obeys the singleton rule."""
    greedy: ClassVar[bool] = False
    """Whether its first k flips are also its answer for a budget of k."""
    direct: ClassVar[bool] = False
    """Whether its targeted form flips only pairs that hold the target."""
    takes_direction: ClassVar[bool] = False
    """Whether it considers arcs both ways. One that does not would flatter a victim on a directed graph."""
    takes_weights: ClassVar[bool] = True
    """Whether it reckons with edges whose weight is not 1."""
    takes_goal: ClassVar[bool] = False
    """Whether it serves the threat's goal without a victim. One that aims at a victim always does."""

    @property
    def aims_at_victim(self) -> bool:
        """Whether it looks at the victim, so that each victim needs a run of its own."""
        return self.victim_loss is not None

    @property
    def frugal(self) -> bool:
        """Whether it gives up on a target after `flips_worth_trying`, whatever the budget."""
        return False

    def reaches(self, uses_edges: bool) -> bool:
        """Says whether its edits can matter to a victim that does or does not read the edges."""
        return uses_edges or self.edits == "features"

    @abc.abstractmethod
    def run(self, key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, ledger: Ledger) -> Info:
        """Spends the ledger's budget, which is at least 1, and returns diagnostics.

        They may hold sentences under "notes", and any of the counts in `robustgraph.threats.notes.COUNTS`.
        """

    def attempts(self, key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, start: Ledger) -> list[Attempt]:
        """Returns the flips and diagnostics for all targets, or for each: by default `run`'s, trimmed.

        An attack that chooses what its edges carry lists the kind of each flip under "kinds".
        """
        return (on_each_target if start.threat.targeted else on_all_targets)(
            self, key, graph, knowledge, start
        )

    def study(self, key: PRNGKeyArray, graph: Graph, labels: Labels) -> Any:
        """Does the work that all targets share, once. The result becomes `knowledge.surrogate`."""
        return None

    def memory(self, sizes: Sizes) -> int:
        """Estimates the peak bytes that it needs beyond the graph itself. Here, those of a small GCN."""
        return 200 * sizes.edges + 32 * max(16, sizes.classes) * sizes.nodes + 512 * sizes.features

    def seconds(self, sizes: Sizes, budget: int) -> float:
        """Roughly estimates one run on two CPU cores, without compiling. Any victim is taken for a GCN."""
        return 1e-6 * sizes.edges + 1e-5 * budget

    def threat(self, budget: int, **changes: Any) -> Threat:
        """Returns the threat under which this attack is usually run, with `changes` to it.

        `budget` counts the kind of edit that it makes.
        """
        usual: dict[str, Any] = {
            "mode": self.modes[0],
            "targeted": self.scopes[0] == "targeted",
            "knows_test_labels": self.knows_test_labels,
        }
        usual[EDITS[self.edits].in_threat] = budget
        return Threat(**(usual | changes))

    def check(self, threat: Threat, task: str = "nodes") -> None:
        """Raises if the attack has no meaning under `threat`."""
        name, scope = type(self).__name__, "targeted" if threat.targeted else "global"
        if task not in self.tasks:
            raise InputError(
                f"{name} is not defined for classifying {task}. Use prbcd, grbcd, pgd or random."
            )
        if task == "graphs" and threat.mode != "evasion":
            raise InputError("A collection is attacked by evasion. Poisoning is only built for one graph.")
        if threat.mode not in self.modes:
            raise InputError(f"{name} is an attack by {self.modes[0]}, and cannot be used for {threat.mode}.")
        if unused := threat.at(self.edits, 0).full_budget.beyond_flips():
            own = "flips edges" if self.edits == "edges" else f"makes {EDITS[self.edits].unit}s"
            raise InputError(
                f"{name} only {own}, so its figure would ignore the threat's {unused[0]}. An audit with "
                "`attack='standard'` covers every kind of edit."
            )
        if scope not in self.scopes:
            raise InputError(f"{name} is a {self.scopes[0]} attack, and has no {scope} form.")
        if reason := self.goal_refusal(threat.goal):
            raise InputError(reason)

    def goal_refusal(self, goal: Goal) -> str | None:
        """Says why the attack cannot serve the goal, if it cannot."""
        if goal == Goal() or self.takes_goal or self.aims_at_victim:
            return None
        return f"{type(self).__name__} cannot pursue a `goal`, as `attack='anneal'` can."

    def edge_refusal(self, directed: bool, weighted: bool) -> str | None:
        """Says why the attack cannot act on such edges, if it cannot."""
        unfit = ["direction"] * (directed and not self.takes_direction)
        if not (unfit := unfit + ["weights"] * (weighted and not self.takes_weights)):
            return None
        return (
            f"{type(self).__name__} is not defined on edges with {' and '.join(unfit)}, as `attack='prbcd'` "
            "and `attack='meta-ridge'` are."
        )

    def checked(self, graph: Graph, knowledge: Knowledge, threat: Threat) -> Knowledge:
        """Raises unless the attack can run, and returns the knowledge as it serves the threat's goal."""
        self.check(threat, graph.task)
        if reason := self.edge_refusal(graph.adjacency.directed, graph.adjacency.weighted):
            raise CannotAttackError(reason)
        name = type(self).__name__
        if self.aims_at_victim and knowledge.objective is None:
            raise InputError(f"{name} needs a victim: give its Knowledge an objective.")
        if self.needs_gradient:
            check_gradient(knowledge.victim.name, knowledge.victim.abilities)
        if not len(knowledge.targets):
            raise InputError("The attack has no target. Mark some labelled nodes as test nodes.")
        return knowledge.pursuing(threat.goal)

    def __call__(
        self, key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, threat: Threat
    ) -> tuple[Perturbation, Info]:
        """Returns the flips and diagnostics, or raises `CannotAttackError` if it has no way to act.

        `info["notes"]` holds `Note`s for the user. `info["shortfall"]` is the budget that it was not
        allowed to spend, which also warns, and `info["spared"]` the budget that would do no further harm.
        """
        knowledge, name = self.checked(graph, knowledge, threat), type(self).__name__
        nodes = np.asarray(knowledge.targets.nodes)
        start = Ledger(graph, threat, self.keeps_connected, nodes, self.frugal)
        targeted, threat = threat.targeted, start.threat  # a collection's targets are attacked all at once
        allowed = threat.budget * (len(nodes) if threat.targeted else 1)

        each: list[Attempt]
        if not allowed or (self.aims_at_victim and not knowledge.victim.abilities.uses_edges):
            each = [(start.flips, {"spared": threat.budget})] * (len(nodes) if threat.targeted else 1)
        else:
            self._check_room(start, nodes)
            study_key, key = jax.random.split(key)
            knowledge = knowledge._replace(surrogate=self.study(study_key, graph, knowledge.labels))
            each = on_targets_only(functools.partial(self.attempts, key), graph, knowledge, start)

        for own, _ in each:
            start.check(own)
        flips = np.concatenate([own for own, _ in each])
        counts = {count: sum(info.get(count, 0) for _, info in each) for count in notes.COUNTS}
        shortfall = allowed - len(flips) - counts["spared"] - counts["failed_targets"] * threat.budget
        if shortfall and not len(flips) and not counts["spared"]:
            raise self._no_flip(counts)
        if shortfall:
            cause = "it stopped early" if counts["left_over"] else "no allowed pair is left"
            message = f"{name} made {len(flips)} of {allowed} flips: {cause}."
            warnings.warn(message, ShortBudgetWarning, stacklevel=2)
        said = [note for _, info in each for note in info.get("notes", ())]
        said += notes.on_counts(name, counts, len(flips), allowed) + (
            notes.on_protection(start, nodes) if allowed else []
        )
        info = across_targets(each) if threat.targeted else each[0][1]
        attacked_nodes = np.repeat(nodes, [len(own) for own, _ in each]) if threat.targeted else None
        if targeted and start.rules.groups:
            attacked_nodes = start.rules.groups.group_of[flips[:, 0]]
        train, kinds = knowledge.labels.train.nodes, info.pop("kinds", None)
        perturbation = Perturbation.create(
            flips, start.clean, graph.num_nodes, train, attacked_nodes, start.directed, kinds
        )
        return perturbation, info | counts | {"shortfall": shortfall, "notes": distinct(said)}

    def _check_room(self, start: Ledger, targets: np.ndarray) -> None:
        threat = start.threat
        if threat.targeted and self.direct and np.isin(targets, threat.protected).any():
            raise CannotAttackError(
                f"{type(self).__name__} flips only pairs that hold the target, and a flip is banned if "
                "either end is protected, so it cannot attack a protected target. Take the targets out of "
                "`protected`, or use `attack='prbcd'`, which also works through a target's neighbours."
            )
        if not start.budget or not count_allowed(start):
            raise CannotAttackError(
                "The threat allows no flip on this graph, so no attack can act. A flip is banned if either "
                "end is protected. Loosen `protected`, `changes`, `node_budget`, `degree_share`, "
                "`controlled`, `own_budget`, `max_degree` or `keep_connected`."
            )

    def _no_flip(self, counts: dict[str, int]) -> CannotAttackError:
        if counts["barred_by_degree_test"]:
            cause = "the degree test bars every harmful flip (its setting degree_test=false lifts the test)"
        else:
            cause = "its own rules bar every flip that the threat allows"
        return CannotAttackError(
            f"{type(self).__name__} cannot attack here, since {cause}. `attack='prbcd'` has no such rule."
        )
