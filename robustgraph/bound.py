"""The rule `bound`: certificates in closed form, for a method whose logits are a `Tally` or read no edges."""

import dataclasses
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.sparse
from jaxtyping import PRNGKeyArray

from robustgraph import devices
from robustgraph.certifier import UNBOUNDED, Certifier, Edits, Radii
from robustgraph.errors import InputError
from robustgraph.graphs.graph import Graph, Labelled
from robustgraph.models.method import Method
from robustgraph.models.tally import Tally
from robustgraph.threats.method_victim import MethodVictim
from robustgraph.threats.victim import Victim

_LONGEST = 1000
"""No finite radius is larger. That limits the terms of a node's sum, and so its rounding."""
_EPSILON = float(np.finfo(np.float32).eps)
_RECOMPUTED = 1e-4
"""The share of its size by which a term may differ where another program or machine computes it."""


class Bounds(NamedTuple):
    """The fields of `Radii`, and how many nodes one edit can reach."""

    prediction: np.ndarray
    insertion_radius: np.ndarray
    deletion_radius: np.ndarray
    no_edge_prediction: np.ndarray
    reach: int

    def holds(self, edits: Edits) -> np.ndarray:
        return Radii(*self[:4]).holds(edits)


class _Terms(NamedTuple):
    """A tally on one graph, in float64. Node i's logits are `own[i] + heard[i] @ said`."""

    own: np.ndarray
    heard: Any
    """A sparse matrix with one entry for each edge at each node that hears it."""
    said: np.ndarray
    loudness: np.ndarray
    """The size of each row of `said`, before any cancellation."""
    reach: int

    @classmethod
    def of(cls, tally: Tally, graph: Graph) -> "_Terms":
        edges, count = tally.counted(graph.adjacency), graph.num_nodes
        pairs, shares = edges.present()
        along = scipy.sparse.csr_array(
            (shares.astype(float), (pairs[:, 1], pairs[:, 0])), shape=(count, count)
        )
        own, *said = (devices.on_host(rows).astype(float) for rows in tally[:3] if rows is not None)
        loudness = np.abs(said).max(axis=2)
        if not edges.directed:
            return cls(own, along + along.T, np.sum(said, axis=0), loudness.sum(axis=0), 2)
        heard = scipy.sparse.hstack([along, along.T][: len(said)], "csr")
        return cls(own, heard, np.concatenate(said), loudness.ravel(), len(said))


@dataclasses.dataclass(frozen=True)
class BoundCertifier(Certifier[Bounds]):
    """Counts the fewest edits that could close each node's lead over any other class. It draws no sample.

    A deletion takes away that neighbour's vote. An insertion is granted the worst vote that any node casts,
    at full weight. A lead that rounding could close is not certified.
    """

    record: ClassVar[type] = Bounds

    def covers(self, method: Method) -> bool:
        traits = method.traits
        return not traits.random and (traits.tallies or not traits.uses_edges)

    def classifier(self, method: Method) -> Method:
        return method.provable_form()

    def refusal(self, method: Method | None) -> str:
        if method is not None and self.covers(self.classifier(method)):
            return "Only its provable form has a bound, which its setting provable=true gives."
        return (
            "Nothing bounds what one edit does to it. The rule takes a method that reads no edges, or one "
            "that adds up bounded votes, as sfr-auto does with provable=true."
        )

    def prove(self, key: PRNGKeyArray, victim: Victim, graph: Graph, threat: Edits | None) -> Bounds:
        if not (isinstance(victim, MethodVictim) and self.covers(victim.method)):
            method = victim.method if isinstance(victim, MethodVictim) else None
            raise InputError(f"The rule bound cannot certify {victim.name}. {self.refusal(method)}")
        scores, alone = (
            np.asarray(victim.scores(each, key), float) for each in (graph, graph.without_edges())
        )
        terms = _terms(victim, graph, alone)
        sizes = np.abs(terms.own).max(axis=1) + terms.heard @ terms.loudness
        # A float32 sum of n terms, in any order, is off by less than n ε of the sum of their sizes.
        error = _RECOMPUTED + _EPSILON * (np.diff(terms.heard.indptr) + _LONGEST)
        logits = terms.own + terms.heard @ terms.said
        apart = np.maximum(np.abs(scores - logits), np.abs(alone - terms.own)).max(axis=1)
        if (apart > 10 * error * (sizes + 1)).any():
            raise InputError(
                f"The logits of {victim.name} depend on the edges in a way that it does not declare, so "
                "nothing is proved. Its `forward` must give the logits of its `tally`."
            )
        predicted = scores.argmax(axis=1)
        edits, deletions = _radii(terms, logits, predicted, 2 * (error * sizes + apart), 2 * error)
        return Bounds(predicted, edits, deletions, alone.argmax(axis=1), terms.reach)

    def proved_accuracy(self, proof: Bounds, test: Labelled, budget: int) -> float:
        """Each edit is counted at both of its ends, and these are spent on the cheapest nodes first."""
        nodes = np.asarray(test.nodes)
        costs = np.sort(
            proof.insertion_radius[nodes][proof.prediction[nodes] == np.asarray(test.classes)] + 1
        )
        turned = (costs <= budget) & (np.cumsum(costs) <= proof.reach * budget)
        return float(np.sum(~turned) / len(nodes))


def _terms(victim: MethodVictim, graph: Graph, alone: np.ndarray) -> _Terms:
    if not victim.method.traits.uses_edges:
        return _Terms(
            alone, scipy.sparse.csr_array((len(alone), 1)), np.zeros_like(alone[:1]), np.zeros(1), 0
        )
    if (tally := victim.tally(graph)) is None:
        raise InputError(f"{victim.name} declares `tallies`, but its `tally` returns nothing.")
    return _Terms.of(tally, graph)


def _radii(
    terms: _Terms, logits: np.ndarray, predicted: np.ndarray, slack: np.ndarray, error: np.ndarray
) -> np.ndarray:
    """Returns the radii for any edits and for deletions. An insertion adds `error` of a vote to `slack`."""
    heard, said, nodes = terms.heard, terms.said, np.arange(len(logits))
    listeners, loudest = np.repeat(nodes, np.diff(heard.indptr)), terms.loudness.max()
    support = said[heard.indices, predicted[listeners]]
    radii = np.full((2, len(nodes)), UNBOUNDED)
    for rival in range(logits.shape[1]):
        leads = logits[nodes, predicted] - logits[:, rival] - slack
        worst_vote = np.maximum(said[:, [rival]] - said, 0).max(axis=0)[predicted] + error * loudest
        harms = heard.data * (support - said[heard.indices, rival])
        harms = harms[np.lexsort((-harms, listeners))]
        found = [_withstood(leads, harms, listeners, other) for other in (worst_vote, 0 * worst_vote)]
        radii = np.where(predicted == rival, radii, np.minimum(radii, found))
    return np.where(np.isfinite(logits).all(axis=1) & np.isfinite(slack + loudest), radii, -1)


def _withstood(leads: np.ndarray, harms: np.ndarray, owners: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Counts the edits after which each lead is still positive, or returns -1 if it is not to begin with.

    Each edit takes the next of a node's `harms`, which fall from its largest, or `other` if that is more.
    """
    steps = np.maximum(harms, other[owners])
    totals = np.bincount(owners, steps, len(leads))
    spent = np.cumsum(steps) - (np.cumsum(totals) - totals)[owners]
    among_edges, left = np.bincount(owners, spent < leads[owners], len(leads)), leads - totals
    with np.errstate(divide="ignore", invalid="ignore"):
        count = np.minimum(among_edges + np.where(left > 0, np.ceil(left / other) - 1, 0), _LONGEST)
    return np.select([(left > 0) & (other == 0), leads > 0], [UNBOUNDED, np.nan_to_num(count)], -1).astype(
        int
    )
