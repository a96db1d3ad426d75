"""What an attacker may do, as data."""

import dataclasses
import math
from fractions import Fraction

from robustgraph.errors import InputError
from robustgraph.settings import Settings, check_number, option

MODES = ("evasion", "poisoning")
CHANGES = ("both", "add", "remove")


def budget_for(rate: float, num_edges: int) -> int:
    """Returns floor(rate × edges), counting each undirected edge once. 0.29 × 100 is 29, not 28."""
    check_number("rate", rate, at_least=0, at_most=1)
    return math.floor(Fraction(str(float(rate))) * num_edges)


@dataclasses.dataclass(frozen=True)
class Threat(Settings):
    """The limits on an attack.

    Attributes:
      budget: how many undirected pairs may be flipped. In a targeted attack, for each target.
      mode: "evasion" edits the graph under a trained model; "poisoning" edits it before training.
      targeted: attack each target on its own, from the clean graph, instead of all of them at once.
      node_budget: the most flips that may touch any one node, or None for no limit.
      changes: "add" allows only insertions, and "remove" only deletions.
      protected: nodes that no flip may touch: a flip is banned if either end is one of them.
      knows_test_labels: whether the attacker sees the targets' true classes, or has to predict them.
    """

    budget: int = option(0, at_least=0)
    mode: str = option("evasion", choices=MODES)
    targeted: bool = False
    node_budget: int | None = None
    changes: str = option("both", choices=CHANGES)
    protected: tuple[int, ...] = ()
    knows_test_labels: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "protected", tuple(sorted({int(node) for node in self.protected})))
        if self.node_budget is not None:
            check_number("node_budget", self.node_budget, whole=True, at_least=0)
        if self.protected and self.protected[0] < 0:
            raise InputError(f"Protected nodes are indices from 0; got {self.protected[0]}.")

    def describe(self) -> str:
        """States everything but the budget in words."""
        parts = [self.mode, "targeted" if self.targeted else "global"]
        parts.append("test labels known" if self.knows_test_labels else "test labels unknown")
        if self.changes != "both":
            parts.append("insertions only" if self.changes == "add" else "deletions only")
        if self.node_budget is not None:
            parts.append(f"at most {self.node_budget} flips a node")
        if self.protected:
            parts.append(f"{len(self.protected)} protected nodes")
        return ", ".join(parts)
