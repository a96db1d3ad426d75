"""ROC-AUC, the score of choice where one class is rare."""

import numpy as np


def area_under_roc(scores: np.ndarray, positive: np.ndarray) -> float:
    """Returns the chance that a positive outranks a negative. A tie counts a half."""
    negatives = np.sort(scores[~positive])
    below, not_above = (negatives.searchsorted(scores[positive], side) for side in ("left", "right"))
    return float(np.mean(below + not_above) / (2 * len(negatives)))
