"""Turns votes into classes, and abstains where chance could have decided the vote."""

import numpy as np
from jaxtyping import Int
from scipy.special import betainc

ABSTAIN = -1
"""Stands in place of a class where a smoothed model's vote is too close to call."""


def majority(votes: Int[np.ndarray, "items classes"], alpha: float) -> Int[np.ndarray, "items"]:
    """Returns each row's winner, or `ABSTAIN`: PREDICT of Cohen, Rosenfeld & Kolter (ICML 2019).

    The winner must beat the runner-up in a two-sided binomial test at level `alpha`. A class other than the
    most probable one is then returned with probability at most `alpha` (their Proposition 1).
    """
    runner_up, top = np.sort(np.pad(votes, ((0, 0), (1, 0))), axis=1)[:, -2:].T
    # The chance of at least `top` heads in `top + runner_up` tosses of a fair coin.
    tail = betainc(top, runner_up + 1, 0.5)
    return np.where(2 * tail <= alpha, votes.argmax(axis=1), ABSTAIN)
