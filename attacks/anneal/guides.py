"""The two-layer GCN that proposes moves: the victim itself, or a stand-in made from two of its answers."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from flax import struct
from jaxtyping import PRNGKeyArray

from attacks.anneal.board import Board, Flips
from attacks.anneal.oracle import Oracle
from robustgraph.graphs.graph import Graph
from robustgraph.models.local_updates import Convolution
from robustgraph.threats.victim import Abilities, Scores, Victim

_WIDTH = 16
"""A stand-in is padded to the usual GCN's width, so that both run the same compiled steps."""
_WIDEST_SPREAD = 3


class Guess(Victim, struct.PyTreeNode):
    """A guide as a victim, corrected by what it misses on the clean graph. Asking it is no query."""

    guide: Convolution
    correction: Any

    @property
    def abilities(self) -> Abilities:
        return Abilities(on_host=False)

    def scores(self, graph: Graph, key: PRNGKeyArray) -> Scores:
        return self.guide.on(graph.adjacency.pairs, graph.adjacency.weights).logits + self.correction


def guessing(oracle: Oracle, guide: Convolution, correction: np.ndarray) -> Oracle:
    return oracle.replace(victim=jax.device_put(Guess(guide, correction)))


def own_guide(
    oracle: Oracle, graph: Graph, ask: Callable[..., np.ndarray], clean: np.ndarray
) -> Convolution | None:
    """Returns the victim's local updates, if it has some and they give its scores on this graph."""
    guide = None if oracle.board.directed else oracle.victim.local_updates(graph)
    if guide is None:
        return None
    found = ask(guessing(oracle, guide, np.zeros_like(clean)))
    return jax.device_put(guide) if np.allclose(found, clean, atol=1e-3 * np.abs(clean).max()) else None


def stand_in(oracle: Oracle, ask: Callable[..., np.ndarray], clean: np.ndarray, probe: Flips) -> Convolution:
    """Returns the linear GCN Â² z, where z is what the victim says of each node without its edges.

    One query gives z, and the clean scores give its scale. A second, with the `probe`'s random insertions,
    gives its sign: a victim for heterophilous graphs moves a node away from its new neighbour.
    """
    alone = _centred(ask(oracle.nearly_edgeless()))
    seen = _centred(clean)
    if not np.ptp(alone, axis=0).max() > 1e-3 * np.abs(seen).max():  # it reads only the graph's structure
        alone = seen
    zero = np.zeros_like(clean)
    smoothed, probed = (ask(guessing(oracle, _linear(alone), zero), flips) for flips in (None, probe))
    ends = probe.listed().ravel()
    agreement = np.sum((probed - smoothed)[ends] * (_centred(ask(oracle, probe)) - seen)[ends])
    scale = np.sqrt(np.sum(seen**2) / max(np.sum(smoothed**2), 1e-12))
    return _linear(alone * np.float32(scale if agreement >= 0 else -scale))


def random_probe(rng: np.random.Generator, board: Board, moves: int) -> Flips:
    """Draws insertions that share no node."""
    count = min(moves, max(board.num_nodes // 8, 1))
    return board.holding(rng.choice(board.num_nodes, (count, 2), replace=False), moves)


def _centred(scores: np.ndarray) -> np.ndarray:
    """Takes the mean from each row, after cutting scores that lie absurdly far behind."""
    behind = np.nan_to_num(scores - scores.max(axis=1, keepdims=True))
    behind = np.maximum(behind, _WIDEST_SPREAD * (np.median(behind.min(axis=1)) or behind.min()))
    return behind - behind.mean(axis=1, keepdims=True)


def _linear(inputs: np.ndarray) -> Convolution:
    classes = inputs.shape[1]
    width = max(classes, _WIDTH)
    padded = np.pad(inputs, ((0, 0), (0, width - classes)))
    arrays = padded, np.zeros(width), np.eye(width, classes), np.zeros(classes), -np.inf
    return jax.device_put(Convolution(*(np.asarray(x, np.float32) for x in arrays)))  # pyright: ignore[reportArgumentType]
