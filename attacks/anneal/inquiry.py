"""One run's access to the victim from the host, with a count of its queries."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from attacks.anneal import guides
from attacks.anneal.aim import Aim, Tally, usual_margin
from attacks.anneal.board import Board, Flips, no_flips
from attacks.anneal.effort import Shape
from attacks.anneal.oracle import Oracle
from robustgraph.errors import CannotAttackError
from robustgraph.graphs.graph import Graph
from robustgraph.models.local_updates import Convolution
from robustgraph.threats.candidates import host_generator
from robustgraph.threats.ledger import Ledger
from robustgraph.threats.objectives import Objective
from robustgraph.threats.victim import Victim

_CONFIRMATIONS = 3
_FINAL_NOISE = 2**30
"""The finalists are judged on noise that the search never saw."""


class Found(NamedTuple):
    ledger: Ledger
    late_gain: float
    """The harm that the last tenth of the search added."""
    cut_off: bool = False
    """The set was still growing when the search ended."""


class Inquiry:
    """The victim, the graph and the targets of one run. Making it costs one query.

    Attributes:
      clean: the victim's scores on the clean graph.
      unit: their usual margin.
      queries: how often the victim has been run.
    """

    def __init__(self, key: PRNGKeyArray, graph: Graph, objective: Objective, shape: Shape) -> None:
        self.graph, self.shape, self.rng, self.queries = graph, shape, host_generator(key), 0
        adjacency, scored = graph.adjacency, np.zeros(graph.num_nodes, bool)
        scored[np.asarray(objective.targets.nodes)] = True
        self.board = Board.create(*adjacency.present(), adjacency.inserted_weight, scored, adjacency.directed)
        self.oracle, self.tally = Oracle.create(objective.victim, graph, self.board, key), Tally.of(objective)
        self.random = objective.victim.abilities.random
        self.clean = self.ask(self.oracle)
        check_numbers(objective.victim, self.clean[np.asarray(objective.targets.nodes)])
        self.unit = usual_margin(self.clean)

    def ask(
        self, oracle: Oracle, more: Flips | None = None, flips: Flips | None = None, noise: int = 0
    ) -> Any:
        """Returns scores in NumPy. It is a query if the oracle holds the victim."""
        self.queries += oracle.victim is self.oracle.victim
        flips, more = flips or no_flips(self.shape.slots), more or no_flips(self.shape.moves)
        return np.asarray(oracle(flips, more, np.int32(noise)))

    @functools.cached_property
    def own_guide(self) -> Convolution | None:
        return guides.own_guide(self.oracle, self.graph, self.ask, self.clean)

    def guide(self, scores_only: bool) -> tuple[Convolution, bool]:
        """Returns what proposes moves, and whether it is the victim itself. A stand-in costs two queries."""
        if not scores_only and (own := self.own_guide) is not None:
            return own, True
        probe = guides.random_probe(self.rng, self.board, self.shape.moves)
        return guides.stand_in(self.oracle, self.ask, self.clean, probe), False

    def aim(self) -> Aim:
        return self.tally.aim(jax.device_put(self.clean), self.unit)

    def slotted(self, pairs: np.ndarray) -> Flips:
        return self.board.holding(pairs, self.shape.slots)

    def harm(self, pairs: np.ndarray) -> float:
        """Returns the exact harm that the victim suffers. For a random one it is a mean over fresh noise."""
        noises = range(_FINAL_NOISE, _FINAL_NOISE + (_CONFIRMATIONS if self.random else 1))
        scores = (self.ask(self.oracle, flips=self.slotted(pairs), noise=noise) for noise in noises)
        return float(np.mean([self.tally.harm(jax.device_put(own)) for own in scores]))


def check_numbers(victim: Victim, clean: np.ndarray) -> None:
    if np.isnan(clean).any():
        raise CannotAttackError(
            f"{victim.name} gives scores that are not numbers on the clean graph, so there is "
            "nothing to search by. Look for a division by 0 in it, or for training that diverged."
        )


def busy_nodes(inquiry: Inquiry, start: Ledger) -> float:
    """Estimates at how many nodes flips are worth making at once: some targets, or all that may act."""
    acting = np.asarray(start.rules.ends(False)[0]) | np.asarray(start.rules.ends(True)[0])
    return min(len(inquiry.tally.items) / 4, int(acting.sum()))


def taken(start: Ledger, pairs: np.ndarray) -> Ledger:
    """Makes a set of flips on a copy of `start`, or as many of them as the threat allows."""
    ledger = start.fork()
    ledger.adopt(pairs)
    return ledger
