"""How much an attacker may edit."""

import math
from fractions import Fraction

from robustgraph.settings import check_number


def share_of(share: float, count: int) -> int:
    """Returns floor(share × count) for the share as it is written: 0.29 × 100 is 29, not 28."""
    return math.floor(Fraction(str(float(share))) * count)


def budget_for(rate: float, num_edges: int) -> int:
    """Returns floor(rate × edges), counting each undirected edge once."""
    check_number("rate", rate, at_least=0, at_most=1)
    return share_of(rate, num_edges)
