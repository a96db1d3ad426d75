"""Certifies a trained model's smoothed predictions against edits at test time."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from res_jax import bounds, enumeration, paper_rule
from res_jax.sampling import edgeless_classes
from res_jax.smoothed_victim import SmoothedVictim
from res_jax.smoothing import Smoothed
from res_jax.voting import count_votes
from robustgraph.adapters.soundness import check_edge_weights
from robustgraph.certifier import Edits as Edits
from robustgraph.certifier import certified_accuracy
from robustgraph.errors import InputError, unknown_name
from robustgraph.graphs import pairs as pair_sets
from robustgraph.graphs.graph import Graph, Labelled
from robustgraph.models.layers import Params
from robustgraph.models.method import Method, check_sampling
from robustgraph.settings import check_number, is_built_in

RULES = ("tight", "paper", "exact")
_FIRST_CHECKPOINT = 100
_SUM_SLACK = 1e-9
"""More than the rounding in a sum of millions of probabilities."""


class Certificates(NamedTuple):
    """One entry a node or graph, in NumPy arrays. Each is wrong with probability at most `alpha`."""

    prediction: np.ndarray
    votes_top: np.ndarray
    votes_runner_up: np.ndarray
    insertion_radius: np.ndarray
    """The prediction survives this many edits of any kind, anywhere in the graph. -1 abstains."""
    deletion_radius: np.ndarray
    no_edge_prediction: np.ndarray
    """The control: the same model's class with no edges at all, which no edit can change."""
    samples: int
    beta: float
    alpha: float
    margin: np.ndarray
    """A lower bound on the prediction's probability, minus an upper bound on any other class's."""
    rule: str = "tight"
    simultaneous: bool = False
    """Whether `alpha` bounds the chance that any of them is wrong."""

    def holds(self, edits: Edits) -> np.ndarray:
        """Says which predictions survive a mixed budget."""
        if self.rule == "paper":
            return self.insertion_radius >= sum(edits)
        return bounds.survives(self.margin, self.beta, *edits)

    def accuracy(self, test: Labelled, radius: int = 0, deletions: int = 0) -> float:
        """Returns the share of `test` that is both correct and certified against these `Edits`."""
        return certified_accuracy(self, test, Edits(radius, deletions))


def check_certifiable(
    method: Method | None,
    samples: int,
    alpha: float,
    rule: str = "tight",
    early_stop: float | None = None,
    edits: Edits | None = None,
) -> None:
    """Raises if `certify` would refuse, so that a caller can ask before it trains."""
    check_sampling(samples, alpha)
    if edits is not None:
        edits.check()
    if rule not in RULES:
        raise unknown_name("rule", rule, RULES)
    if early_stop is not None:
        check_number("early_stop", early_stop, at_least=0, below=1)
        if rule != "tight":
            raise InputError("Early stopping goes with the tight rule alone.")
    base = method.base if isinstance(method, Smoothed) else method
    if base is not None and base.traits.stores_graph:
        raise InputError(
            f"{type(base).__name__} keeps the training graph in its parameters, outside the noise, so a "
            "certificate for it would say nothing about edits."
        )
    if base is not None and rule == "exact" and not base.traits.local:
        raise InputError(
            f"An exact certificate lists a node's possible components, and {type(base).__name__} reads more "
            "than its component. Use the tight rule."
        )


def check_sound(method: Method, params: Params, graph: Graph) -> Smoothed:
    """Raises unless the noise reaches all that this trained model sees of this graph. Returns the method."""
    if not isinstance(method, Smoothed):
        raise InputError("Only a smoothed method can be certified. Wrap it: Smoothed(method, beta=0.9).")
    # The contract suite holds our own methods to this. The base is tested, as a vote would hide small faults.
    if not is_built_in(method.base):
        check_edge_weights(method.base, params, graph)
    return method


class Voter(NamedTuple):
    """All that a certificate needs of a model on one graph, be it compiled or on the host."""

    votes: Callable[[PRNGKeyArray, float, int, int], np.ndarray]
    """Counts the votes, given the key, β, the number of samples and the first one's number."""
    no_edges: np.ndarray
    known: Callable[[float], np.ndarray] | None = None
    """Given β, returns the probabilities that can be had without sampling."""

    @classmethod
    def of_method(
        cls, method: Method, params: Params, graph: Graph, batch_size: int | None = None, most_edges: int = 3
    ) -> "Voter":
        base = check_sound(method, params, graph).base
        return cls(
            lambda key, beta, count, first: count_votes(
                base, params, graph, key, beta, count, batch_size, first=first
            ),
            edgeless_classes(base, params, graph),
            lambda beta: enumeration.known_probabilities(base, params, graph, beta, most_edges),
        )

    @classmethod
    def of_victim(cls, victim: SmoothedVictim, graph: Graph) -> "Voter":
        if victim.abilities.stores_graph:
            raise InputError(
                f"{victim.name} keeps a graph of its own, which no noise reaches. It cannot be certified."
            )
        return cls(
            lambda key, beta, count, first: victim.with_beta(beta).votes(graph, key, count, first),
            np.asarray(victim.base.scores(graph.without_edges(), jax.random.key(0))).argmax(axis=1),
        )


def _checkpoints(samples: int) -> list[int]:
    """Halves the samples down to a hundred or so. The list is fixed before any vote is seen."""
    return sorted(
        samples >> halvings for halvings in range(max((samples // _FIRST_CHECKPOINT).bit_length(), 1))
    )


def _lead(scores: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each row's score for its chosen class, and its highest for any other."""
    is_chosen = np.arange(scores.shape[1]) == chosen[:, None]
    return scores[is_chosen], np.where(is_chosen, 0, scores).max(axis=1)


def _undecided(
    top: np.ndarray, runner_up: np.ndarray, samples: int, level: float, beta: float, edits: Edits | None
) -> float:
    """Returns the share of the items whose lowest and highest plausible margins would certify differently."""
    low, high = (
        bounds.radii(margin, beta)[0] if edits is None else bounds.survives(margin, beta, *edits)
        for margin in (
            bounds.margin(top, runner_up, samples, level),
            -bounds.margin(runner_up, top, samples, level),
        )
    )
    return float(np.mean(low != high))


def _degrees(graph: Graph) -> np.ndarray:
    owners = None if graph.graph_index is None else np.asarray(graph.graph_index.of_node)
    return pair_sets.at_each_item(graph.adjacency.present_pairs(), graph.num_items, owners)


def certify(
    key: PRNGKeyArray,
    method: Method,
    params: Params,
    graph: Graph,
    samples: int = 200,
    alpha: float = 0.001,
    selection_samples: int = 100,
    batch_size: int | None = None,
    *,
    rule: str = "tight",
    simultaneous: bool = False,
    early_stop: float | None = None,
    edits: Edits | None = None,
    most_edges: int = 3,
) -> Certificates:
    """Chooses each item's class on one set of noisy graphs, and bounds its lead on a fresh set.

    A certificate is about the smoothed classifier with these parameters. It covers edges inserted or deleted
    after training, but neither poisoning nor changed features. Running it again until a node passes voids it.
    Not for use in `jit`.

    Args:
      rule: "tight"; "paper" for the RES paper's looser rule; or "exact", which draws no sample and cannot
        fail, but knows only the cases in which a node's component has at most `most_edges` edges.
      simultaneous: divides `alpha` among the items, so that all certificates hold together.
      early_stop: stops sampling once at most this share of the items could still gain: in whether they
        survive `edits`, or else in their insertion radius. `alpha` is divided among the checkpoints.
    """
    check_certifiable(method, samples, alpha, rule, early_stop, edits)
    check_number("selection_samples", selection_samples, whole=True, at_least=1)
    check_number("most_edges", most_edges, whole=True, at_least=1, at_most=10)
    voter = Voter.of_method(method, params, graph, batch_size, most_edges)
    assert isinstance(method, Smoothed)
    options = {"rule": rule, "simultaneous": simultaneous, "early_stop": early_stop, "edits": edits}
    return from_votes(key, voter, method.beta, graph, samples, alpha, selection_samples, **options)


def from_votes(
    key: PRNGKeyArray,
    voter: Voter,
    beta: float,
    graph: Graph,
    samples: int,
    alpha: float,
    selection_samples: int = 100,
    *,
    rule: str = "tight",
    simultaneous: bool = False,
    early_stop: float | None = None,
    edits: Edits | None = None,
) -> Certificates:
    """Does the work of `certify`, whose arguments these are, for any model that can vote."""
    level = alpha / graph.num_items if simultaneous else alpha

    def votes_of(key: PRNGKeyArray, count: int, first: int = 0) -> np.ndarray:
        return voter.votes(key, beta, count, first)

    if rule == "exact":
        if voter.known is None:
            raise InputError(
                "An exact certificate needs a `Method` that reads only its component. Use the tight rule."
            )
        known = voter.known(beta)
        chosen, samples, alpha = known.argmax(axis=1), 0, 0.0
        margin = np.subtract(*_lead(known, chosen)) - np.maximum(1 - known.sum(axis=1), 0) - _SUM_SLACK
        top = runner_up = np.zeros_like(chosen)
    elif rule == "paper":
        votes = votes_of(jax.random.split(key)[1], samples)
        top, runner_up = _lead(votes, chosen := votes.argmax(axis=1))
        margin = bounds.margin(top, runner_up, samples, 2 * level / votes.shape[1])
    else:
        selection_key, count_key = jax.random.split(key)
        chosen = votes_of(selection_key, selection_samples).argmax(axis=1)
        checkpoints = [samples] if early_stop is None else _checkpoints(samples)
        samples, level = checkpoints[0], level / len(checkpoints)
        votes = votes_of(count_key, samples)
        for following in checkpoints[1:]:
            if _undecided(*_lead(votes, chosen), samples, level, beta, edits) <= (early_stop or 0):
                break
            votes, samples = votes + votes_of(count_key, following - samples, first=samples), following
        top, runner_up = _lead(votes, chosen)
        margin = bounds.margin(top, runner_up, samples, level)

    if rule == "paper":
        insertions = deletions = paper_rule.radius(margin, beta, _degrees(graph))
    else:
        insertions, deletions = bounds.radii(margin, beta)
    return Certificates(
        chosen,
        top,
        runner_up,
        insertions,
        deletions,
        voter.no_edges,
        samples,
        beta,
        alpha,
        margin,
        rule,
        simultaneous,
    )
