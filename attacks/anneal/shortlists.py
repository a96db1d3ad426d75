"""Lists the flips that are worth trying against one target, the most promising first."""

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from attacks.anneal.aim import Aim
from attacks.anneal.inquiry import Inquiry
from attacks.anneal.questions import Flip
from robustgraph.graphs import pairs as pair_sets
from robustgraph.models.local_updates import Around, Convolution
from robustgraph.threats.ledger import Ledger

_POOL, _RIVALS, _HELPERS, _SHUFFLE = 4096, 3, 6, 32


class Shortlist(NamedTuple):
    options: list[Flip]
    ladder: tuple[Flip, ...]
    """Insertions at the target that all push it towards one class."""


@jax.jit
def _linearised(guide: Convolution, aim: Aim, board: Any, scores: Any) -> tuple[Any, Any, Any]:
    """Returns each node's margins with one more edge, how a partner's voice moves them, and its own voice."""
    nodes = jnp.arange(len(scores))
    nobody = Around(nodes[:, None], jnp.zeros((len(nodes), 1)))
    linear = guide.linearised(guide.on(board.pairs, board.weights), nodes, board.inserted, nobody)
    margins, ways = aim.ways(scores + linear.alone.own, nodes, _RIVALS)
    return margins.T, linear.own(ways.swapaxes(0, 1)), linear.voice


class Shortlists:
    """Ranks partners by the guide, on the clean graph. No target's list depends on the others."""

    def __init__(self, inquiry: Inquiry, guide: Convolution, aim: Aim, start: Ledger) -> None:
        self.start, found = start, _linearised(guide, aim, inquiry.board, inquiry.clean)
        self.margins, self.hearing, self.voice = jax.device_get(found)
        self.starts, self.incident = np.asarray(inquiry.board.starts), np.asarray(inquiry.board.incident)
        self.codes = pair_sets.encode(start.clean, start.directed)
        self.leads, self.follows = (np.asarray(mask) for mask in start.rules.ends(False))
        lightest = np.argsort(start.degrees + inquiry.rng.random(start.num_nodes))
        pools = [lightest[mask[lightest]][: _POOL // 2] for mask in (self.leads, self.follows)]
        self.pool = np.union1d(*pools)

    def __call__(self, rng: np.random.Generator, target: int, length: int) -> Shortlist:
        """Interleaves flips of several kinds, up to `length` of each: at the target, near it, and random."""
        cuts = self._edges_at(target)
        helpers = np.unique(cuts[cuts != target])
        helpers = helpers[np.argsort(self.start.degrees[helpers], kind="stable")][:_HELPERS]
        moved = self.margins[target][:, None] + self.hearing[target] @ self.voice[self.pool].T
        ranked = self.pool[np.argsort(moved, axis=1)[np.argsort(moved.min(axis=1, initial=np.inf))]]
        direct = [self._links(row[:, None], np.array([[target]]))[:length] for row in ranked[:, : 8 * length]]
        nearby = self._links(ranked[0, :length, None], helpers[None])
        strangers = self._links(rng.choice(self.start.num_nodes, (length, 1)), np.array([[target]]))
        outward = self._links(np.array([[target]]), ranked[0, :length, None])
        pulls = self.voice[cuts.sum(axis=1) - target] @ self.hearing[target, 0]
        near_cuts = np.vstack([cuts[:0], *map(self._edges_at, helpers)])
        first = [
            direct[0][0::3],
            cuts[np.argsort(-pulls, kind="stable")],
            direct[0][1::3],
            direct[1],
            direct[0][2::3],
        ]
        kinds = [*first, direct[2], nearby, rng.permutation(near_cuts), strangers, outward]
        kinds = [self.listed(pairs[self.start.allows(pairs)][:length]) for pairs in kinds]
        mixed = itertools.chain.from_iterable(itertools.zip_longest(*kinds))
        # Targets with the very same partners could not share a pass.
        ladder = direct[0][np.argsort(np.arange(len(direct[0])) + _SHUFFLE * rng.random(len(direct[0])))]
        return Shortlist(
            [flip for flip in dict.fromkeys(mixed) if flip is not None], tuple(self.listed(ladder))
        )

    def listed(self, pairs: np.ndarray) -> list[Flip]:
        codes = pair_sets.encode(pairs, self.start.directed)
        edges = np.where(self.start.is_clean_edge(pairs), np.searchsorted(self.codes, codes), -1)
        return list(map(tuple, np.column_stack([pair_sets.decode(codes), edges]).tolist()))

    def _edges_at(self, node: int) -> np.ndarray:
        return self.start.clean[np.sort(self.incident[self.starts[node] : self.starts[node + 1]])]

    def _links(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Lists the allowed insertions between all of two sets of nodes."""
        pairs = np.stack(np.broadcast_arrays(sources, targets), axis=-1).reshape(-1, 2)
        return pairs[self.start.allows(pairs) & ~self.start.is_clean_edge(pairs)]
