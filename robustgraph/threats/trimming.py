"""A budget is an upper limit. This drops the flips without which the victim does worse."""

from collections.abc import Iterator

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from robustgraph.threats.ledger import Ledger
from robustgraph.threats.objectives import Objective
from robustgraph.threats.victim import jit_unless_on_host

_ONE_BY_ONE = 48
"""Up to this many flips, each is tried on its own. A longer list is cut at a few lengths."""
_CUTS = 8
_CONFIRMATIONS = 3

_harm = jit_unless_on_host(lambda objective, key, graph: objective.harm(key, graph))


def harm(objective: Objective, key: PRNGKeyArray, ledger: Ledger) -> tuple[float, float]:
    """Returns `objective.harm` after the ledger's flips. Logits that are not finite show no harm."""
    error, closeness = map(float, _harm(objective, key, ledger.graph()))
    return (error, closeness) if np.isfinite(closeness) else (-np.inf, -np.inf)


def steady_error(objective: Objective, key: PRNGKeyArray, ledger: Ledger) -> float:
    """Returns the exact victim's error rate. For a random one it is the mean over a few fresh keys."""
    keys = list(jax.random.split(key, _CONFIRMATIONS)) if objective.victim.abilities.random else [key]
    return float(np.mean([harm(objective, own, ledger)[0] for own in keys]))


def trimmed(
    key: PRNGKeyArray, objective: Objective, start: Ledger, found: Ledger, hint: np.ndarray | None
) -> Ledger:
    """Returns `found`, unless a part of its flips, or the `hint`, makes the exact victim err more.

    `start` is the ledger before any flip. The flips of `found` are in the order of their promise.
    """

    def making(flips: np.ndarray) -> Ledger:
        ledger = start.fork()
        ledger.adopt(flips)
        return ledger

    flips, few = found.flips, len(found.flips) <= _ONE_BY_ONE
    best, most = found, harm(objective, key, found)
    whole_error = most[0]

    def rivals() -> Iterator[np.ndarray]:
        if hint is not None:
            yield hint
        for length in range(len(flips)) if few else np.arange(_CUTS) * len(flips) // _CUTS:
            yield flips[:length]
        for pair in best.flips[::-1] if few else ():
            yield best.flips[(best.flips != pair).any(axis=1)]

    for rival in map(making, rivals()):
        if most[0] == 1:
            break
        if (score := harm(objective, key, rival)) > most:
            best, most = rival, score
    if most[0] <= whole_error:
        return found
    # The best of many noisy scores is partly luck, so it has to win again on fresh noise.
    return max((found, best), key=lambda ledger: steady_error(objective, key, ledger))
