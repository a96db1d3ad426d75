"""What it takes to call an attack or to write one. It is defined in the core, where audits use it too."""

from robustgraph.settings import option
from robustgraph.threats.attack import Attack, Knowledge, ShortBudgetWarning
from robustgraph.threats.budget import budget_for
from robustgraph.threats.ledger import Ledger
from robustgraph.threats.objectives import Objective
from robustgraph.threats.surrogate import guess_classes
from robustgraph.threats.threat import Threat
from robustgraph.threats.victim import Victim

__all__ = [
    "Attack",
    "Knowledge",
    "Ledger",
    "Objective",
    "ShortBudgetWarning",
    "Threat",
    "Victim",
    "budget_for",
    "guess_classes",
    "option",
]
