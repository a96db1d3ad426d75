"""A suite of attacks, as data. An audit runs them all on each method, and keeps the worst case."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple


class Member(NamedTuple):
    """One attack of a suite.

    Attributes:
      attack: its name in the registry, or in the audit that it joins.
      loss: replaces the attack's own.
      step_factor: multiplies its step size.
      on_large: the attack that takes its place on a large graph, or for a slow victim.
      start: "best" starts it from the most harmful flips known at this budget, and "below" from its own at
        the next lower budget.
      most_nodes: on a larger graph it is no part of the suite, since it would take hours.
      again: marks the second run that a self-check calls for.
    """

    attack: str
    loss: str | None = None
    step_factor: float = 1.0
    on_large: str | None = None
    start: Literal["best", "below"] | None = None
    most_nodes: int | None = None
    again: bool = False

    @property
    def label(self) -> str:
        step = [f"step-x{self.step_factor:g}"] if self.step_factor != 1 else []
        return "_".join([self.attack, *([self.loss] if self.loss else []), *step, *["again"] * self.again])


@dataclasses.dataclass(frozen=True)
class Suite:
    """Each method faces every member, and the most harmful flips that were aimed at the other methods.

    Attributes:
      version: the name under which its figures compare. Changing a member or its effort makes a new one.
      members: for "evasion" and for "poisoning", in the order in which they run.
      at_teacher: evades the model from whose predictions a method learns, which poisons the method.
      search: the member that is run once more, from the best flips known, wherever a self-check fires.
      shares_poison: whether a method is also retrained on the flips that were found against the others.
      beyond_flips: the attacks that add nodes or edit features, where the threat allows that.
      exposure: the hyperparameters with which `search` finds the fewest edits that turn each node alone.
        Without them the audit lists no such edits.
      settings: the hyperparameters that it fixes, such as {"prbcd.steps": 50}. The user's own go on top.
      rates: the budgets, unless the user gives others.
      plain_gcn_up_to: for a task, the most nodes at which a plain GCN is trained and attacked for transfers.
    """

    registered_as: ClassVar[str] = "suite"

    version: str
    members: Mapping[str, tuple[Member, ...]]
    at_teacher: Member
    search: str | None = None
    shares_poison: bool = True
    exposure: Mapping[str, Any] | None = None
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    rates: tuple[float, ...] = (0, 0.025, 0.05, 0.1, 0.15)
    beyond_flips: tuple[str, ...] = ()
    plain_gcn_up_to: Mapping[str, int] = dataclasses.field(default_factory=dict)

    @property
    def attacks(self) -> list[str]:
        """The names of the attacks that it may run."""
        listed = [member for members in self.members.values() for member in members]
        names = (name for member in (*listed, self.at_teacher) for name in (member.attack, member.on_large))
        return list(dict.fromkeys(filter(None, (*names, *self.beyond_flips))))

    def joined_by(self, name: str, modes: tuple[str, ...], edits: str = "edges") -> "Suite":
        """Returns the suite with one more attack, which makes it another version."""
        if edits != "edges":
            others = tuple(dict.fromkeys([*self.beyond_flips, name]))
            return dataclasses.replace(self, version=f"{self.version}+{name}", beyond_flips=others)
        members = {mode: (*own, *[Member(name)] * (mode in modes)) for mode, own in self.members.items()}
        return dataclasses.replace(self, version=f"{self.version}+{name}", members=members)
