"""How much an attacker may edit."""

import dataclasses
import math
from fractions import Fraction
from typing import Any, NamedTuple

from robustgraph.errors import counted
from robustgraph.settings import Settings, check_number, option


class EditKind(NamedTuple):
    unit: str
    """What its budget counts."""
    in_budget: str
    in_threat: str
    """The fields that hold the count."""


EDITS = {
    "edges": EditKind("flip", "flips", "budget"),
    "nodes": EditKind("new node", "injected_nodes", "injected_nodes"),
    "features": EditKind("feature edit", "feature_edits", "feature_edits"),
}


@dataclasses.dataclass(frozen=True)
class Budget(Settings):
    """One number for each kind of edit: what a threat allows, or what a perturbation spends.

    Attributes:
      feature_edits: cells of the node table. Another category is one edit, though it changes two entries.
      injected_degree: the most edges at one injected node. Those edges are no flips.
    """

    flips: int = option(0, at_least=0)
    feature_edits: int = option(0, at_least=0)
    injected_nodes: int = option(0, at_least=0)
    injected_degree: int = option(0, at_least=0)

    def of(self, kind: str) -> int:
        """Returns the count for one of `EDITS`."""
        return getattr(self, EDITS[kind].in_budget)

    def covers(self, spent: "Budget") -> bool:
        return all(used <= getattr(self, kind) for kind, used in vars(spent).items())

    def beyond_flips(self) -> list[str]:
        """States in words the edits other than flips."""
        edited = counted(self.feature_edits, "feature edit")
        injected = (
            f"{counted(self.injected_nodes, 'injected node')} of degree {self.injected_degree:,} or less"
        )
        return [edited] * bool(self.feature_edits) + [injected] * bool(self.injected_nodes)


def share_of(share: float, count: int) -> int:
    """Returns floor(share × count) for the share as it is written: 0.29 × 100 is 29, not 28."""
    return math.floor(Fraction(str(float(share))) * count)


def budget_for(rate: float, num_edges: int) -> int:
    """Returns floor(rate × edges), counting each undirected edge once."""
    check_number("rate", rate, at_least=0, at_most=1)
    return share_of(rate, num_edges)


def flips_worth_trying(edges: Any) -> Any:
    """Returns after how many flips a search for the fewest gives up on a target with so many edges."""
    return edges + 2
