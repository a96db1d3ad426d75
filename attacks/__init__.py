"""Attacks on a graph's edges, and the threats that bound them."""

from attacks.approximate_mettack import ApproximateMettack
from attacks.base import Attack, Knowledge, ShortBudgetWarning
from attacks.clga import CLGA
from attacks.clga_fast import FastCLGA
from attacks.dice import Dice
from attacks.grad import GraD
from attacks.grbcd import GRBCD
from attacks.meta_pgd import MetaPGD
from attacks.mettack import Mettack
from attacks.nettack import Nettack
from attacks.pgd import PGD
from attacks.prbcd import PRBCD
from attacks.random import Random
from attacks.surrogate import guess_classes
from attacks.threat import Threat, budget_for

__all__ = [
    "CLGA",
    "GRBCD",
    "PGD",
    "PRBCD",
    "ApproximateMettack",
    "Attack",
    "Dice",
    "FastCLGA",
    "GraD",
    "Knowledge",
    "MetaPGD",
    "Mettack",
    "Nettack",
    "Random",
    "ShortBudgetWarning",
    "Threat",
    "budget_for",
    "guess_classes",
]
