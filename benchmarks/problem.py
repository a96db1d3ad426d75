"""What every side of a job is given, in NumPy and SciPy alone, so that no peer's process loads JAX."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

BETA = 0.9
SAMPLES = 500
PRBCD_STEPS, PRBCD_BLOCK, PRBCD_RATE = 100, 100_000, 0.05
NETTACK_TARGETS, NETTACK_FLIPS = 3, 5
PRO_GNN_EPOCHS, PRO_GNN_ROWS = 4, 200
PRODUCTS = 10
AUDIT_IN_FITS = 15


class Problem(NamedTuple):
    features: scipy.sparse.csr_matrix | np.ndarray
    adjacency: scipy.sparse.csr_matrix
    classes: np.ndarray
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray
    epochs: int = 200
    hidden: int = 16
    params: Any = None
    """A trained model that all sides use: an attack's victim, or the encoder and probe that vote."""
    device: str = "cpu"
    """PyTorch's name for it."""

    @property
    def num_classes(self) -> int:
        return int(self.classes.max()) + 1

    @property
    def prbcd_budget(self) -> int:
        return int(PRBCD_RATE * (self.adjacency.nnz // 2))

    @property
    def targets(self) -> np.ndarray:
        return self.test[:NETTACK_TARGETS]

    def accuracy(self, predictions: np.ndarray) -> float:
        return float(np.mean(predictions[self.test] == self.classes[self.test]))
