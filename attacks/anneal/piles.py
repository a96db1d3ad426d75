"""Sets that pile many flips on a few targets, which a search by single flips is slow to find.

Under smoothing that drops nine edges in ten, a target turns only once it has about seven new ones.
"""

import jax
import numpy as np

from attacks.anneal.aim import Aim, leads
from attacks.anneal.inquiry import Inquiry, taken
from robustgraph.threats.ledger import Ledger

_HEIGHTS = (3, 5, 8, 11, 15, 24)
_CONFIDENT_SHARE = 0.2

_closest_rival = jax.jit(lambda aim, scores: aim.ways(scores, jax.numpy.arange(len(scores)), 1))


def best_pile(inquiry: Inquiry, start: Ledger, aim: Aim, scores_only: bool) -> Ledger:
    """Tries each height once, or twice on a random victim, and returns the most harmful set."""
    scores = inquiry.clean
    if inquiry.random and not scores_only:  # a unanimous vote hides which nodes are close to turning
        relaxed = inquiry.oracle.victim.relaxed().prepared(inquiry.graph)
        scores = inquiry.ask(inquiry.oracle.nearly_edgeless().replace(victim=relaxed))
        inquiry.queries += relaxed is not inquiry.oracle.victim
    margins, ways = (np.asarray(x[0]) for x in _closest_rival(aim, scores))
    weights, lightness = np.asarray(aim.weights), (start.degrees + 1) ** -0.25
    targets = np.flatnonzero((weights > 0) & (np.asarray(aim.margins(inquiry.clean)) > 0))
    targets = targets[np.argsort((margins + 1e-3)[targets] / (weights * lightness)[targets], kind="stable")]
    order = np.argsort(-leads(scores) * lightness, kind="stable")
    order = order[np.asarray(start.rules.ends(False)[0])[order]]
    partners = [order[scores.argmax(axis=1)[order] == label] for label in range(scores.shape[1])]

    def pile(height: int) -> Ledger:
        pairs, used = [np.zeros((0, 2), int)], np.zeros(len(partners), int)
        for target in targets[: 2 * start.budget // height + 1]:
            own = partners[rival := ways[target].argmin()]
            if len(own := own[: max(round(_CONFIDENT_SHARE * len(own)), height)]):
                sources = own[(used[rival] + np.arange(height)) % len(own)]
                pairs.append(np.column_stack([sources, np.full(height, target)]))
                used[rival] += height
        return taken(start, np.vstack(pairs))

    def harm(ledger: Ledger) -> float:
        flips = inquiry.slotted(ledger.flips)
        answers = (inquiry.ask(inquiry.oracle, flips=flips, noise=k) for k in range(1 + inquiry.random))
        return sum(float(inquiry.tally.harm(answer)) for answer in answers)

    return max(map(pile, _HEIGHTS), key=harm)
