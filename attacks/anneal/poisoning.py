"""Poisoning by the search: it evades the model that the poison so far has trained, and retrains to judge.

Flips at the training nodes harm what a model learns, and flips at the targets harm what it then sees. The
search finds only the second kind. So each round keeps a part of the best flips known, those at training nodes
first, and spends the rest of the budget against the model that this part trains.
"""

import dataclasses
from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from attacks.anneal.inquiry import taken
from robustgraph import progress
from robustgraph.graphs.graph import Graph
from robustgraph.notes import Note
from robustgraph.threats.attack import Info, Knowledge
from robustgraph.threats.ledger import Ledger

KEPT_SHARES = (0.0, 0.5, 0.9)
JUDGES = 3
"""A poison is judged by so many retrainings, as it has to work on any seed."""
OWN_QUERIES = JUDGES * (len(KEPT_SHARES) + 1)
_WEAKER = Note.warning(
    "weak-poison",
    "meta-gradients find stronger poison than the search, and this victim has them. Try `attack='meta-pgd'`.",
)

Evade = Callable[[PRNGKeyArray, Graph, Knowledge, Ledger], Info]


def search_poison(
    key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, start: Ledger, hint: Ledger, evade: Evade
) -> tuple[Ledger, Info]:
    """Returns the most harmful flips, which are those of `hint` unless it finds better."""
    objective = knowledge.objective
    assert objective is not None
    judge_key, key = jax.random.split(key)
    judges, train = jax.random.split(judge_key, JUDGES), np.asarray(knowledge.labels.train.nodes)

    def harm(found: Ledger) -> tuple[float, ...]:
        poisoned = found.graph()
        return tuple(np.mean([objective.harm(judge, poisoned) for judge in judges], axis=0))

    best, most, queries = hint, harm(hint), JUDGES
    for number, share in enumerate(progress.track(KEPT_SHARES, "rounds of poisoning")):
        fit_key, search_key = jax.random.split(jax.random.fold_in(key, number))
        flips = np.random.default_rng(number).permutation(best.flips)
        flips = flips[np.argsort(~np.isin(flips, train).any(axis=1), kind="stable")]
        found = taken(start, flips[: int(share * min(len(flips), start.budget))])
        trained = objective.replace(victim=objective.victim.refit(fit_key, found.graph()))
        threat = dataclasses.replace(start.threat, mode="evasion", budget=found.remaining)
        rest = Ledger(graph, threat, targets=knowledge.targets.nodes)
        info = evade(search_key, graph, knowledge._replace(objective=trained, hint=None), rest)
        found.take(np.concatenate([rest.flips, flips]))
        queries += info["queries"] + JUDGES
        if (new := harm(found)) > most:
            best, most = found, new
    notes = [_WEAKER] if objective.victim.abilities.gradient and not len(hint.flips) else []
    return best, {"queries": queries, "notes": notes}
