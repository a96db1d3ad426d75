"""What every side of a job is given, in NumPy and SciPy alone, so that no peer's process loads JAX."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

EPOCHS = 200
HIDDEN = 16
BETA = 0.9
SAMPLES = 500


class Problem(NamedTuple):
    name: str
    features: scipy.sparse.csr_matrix
    adjacency: scipy.sparse.csr_matrix
    classes: np.ndarray
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray
    params: Any = None
    """For smoothing, the trained encoder and probe that both sides use."""

    @property
    def num_classes(self) -> int:
        return int(self.classes.max()) + 1

    def accuracy(self, predictions: np.ndarray) -> float:
        return float(np.mean(predictions[self.test] == self.classes[self.test]))
