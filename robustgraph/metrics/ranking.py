"""ROC-AUC, the score of choice where one class is rare."""

import numpy as np


def area_under_roc(scores: np.ndarray, positive: np.ndarray) -> float:
    """Returns the chance that a positive outranks a negative. A tie counts a half."""
    from scipy.stats import rankdata
    from sklearn.metrics import roc_auc_score

    # Log-odds can be infinite, which scikit-learn refuses. Their ranks have the same area.
    return float(roc_auc_score(positive, rankdata(scores)))
