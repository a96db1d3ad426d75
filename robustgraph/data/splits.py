"""Seeded, stratified splits."""

import numpy as np

from robustgraph.data.dataset import UNLABELLED, Split


def stratified_split(classes: np.ndarray, seed: int = 0, train: float = 0.1, val: float = 0.1) -> Split:
    """Splits the labelled nodes of each class in the given shares, and leaves the rest for testing.

    However rare a class is, its first node goes to training, its second to testing, its third to validation.
    """
    order = np.random.default_rng(seed).permutation(len(classes))
    order = order[classes[order] != UNLABELLED]
    order = order[np.argsort(classes[order], kind="stable")]
    _, starts, sizes = np.unique(classes[order], return_index=True, return_counts=True)
    trained = np.maximum(np.round(train * sizes), 1)
    validated = np.where(sizes > 2, np.maximum(np.round(val * sizes), 1), 0)
    rank = np.arange(len(order)) - np.repeat(starts, sizes)
    part = (rank >= np.repeat(trained, sizes)).astype(int) + (rank >= np.repeat(trained + validated, sizes))
    return Split(*(np.sort(order[part == index]) for index in range(3)))
