"""Runs the victim on the graph after some flips."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Int, PRNGKeyArray

from attacks.anneal.board import Board, Flips
from robustgraph.graphs.graph import Edges, Graph
from robustgraph.threats.victim import Scores, Victim

LARGEST = 1e4
"""The logarithm of a probability of 0 is cut to this size."""


class Oracle(struct.PyTreeNode):
    """A victim with the graph that it is asked about. It works under `jit` if the victim does."""

    victim: Victim
    graph: Graph
    board: Board
    key: PRNGKeyArray

    @classmethod
    def create(cls, victim: Victim, graph: Graph, board: Board, key: PRNGKeyArray) -> Self:
        adjacency = graph.adjacency.with_pairs(board.pairs, board.weights)
        return cls(victim.prepared(graph), graph.replace(adjacency=adjacency), board, key)

    def __call__(self, flips: Flips, more: Flips, noise: Int[Array, ""] | np.integer) -> Scores:
        """Makes one query. A random victim draws the same noise wherever `noise` is the same."""
        if not self.victim.abilities.on_host:
            return _traced(self, flips, more, noise)
        adjacency, key = _question(self.graph.adjacency, self.board, self.key, flips, more, noise)
        scores: Any = self.victim.scores(self.graph.replace(adjacency=adjacency), key)
        return jax.device_put(np.clip(np.asarray(scores, np.float32), -LARGEST, LARGEST))

    def nearly_edgeless(self) -> Self:
        """Drops the clean edges. One stays, since a user's code may not expect an empty list."""
        weights = np.asarray(self.board.weights)
        weights = jax.device_put(weights * (np.arange(len(weights)) == 0))
        return self.replace(board=self.board.replace(weights=weights))


@jax.jit
def _question(
    clean: Edges, board: Board, key: PRNGKeyArray, flips: Flips, more: Flips, noise: Array
) -> tuple[Edges, PRNGKeyArray]:
    return clean.with_pairs(*board.edited(flips.joined(more))), jax.random.fold_in(key, noise)


@jax.jit
def _traced(oracle: Oracle, flips: Flips, more: Flips, noise: Array) -> Scores:
    adjacency, key = _question(oracle.graph.adjacency, oracle.board, oracle.key, flips, more, noise)
    scores = oracle.victim.scores(oracle.graph.replace(adjacency=adjacency), key)
    return jnp.clip(scores.astype(jnp.float32), -LARGEST, LARGEST)
