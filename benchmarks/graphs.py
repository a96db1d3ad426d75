"""The large graphs. Their features are noisy class centres, so accuracy on them says nothing of real data."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.sparse

import robustgraph as rg


class Size(NamedTuple):
    nodes: int
    edges: int
    features: int
    classes: int
    train_share: float
    val_share: float

    def times(self, share: float) -> "Size":
        return self._replace(nodes=round(share * self.nodes), edges=round(share * self.edges))


ARXIV = Size(169_343, 1_157_799, 128, 40, 0.537, 0.176)
PRODUCTS = Size(2_449_029, 61_859_140, 100, 47, 0.08, 0.016)


def _dataset(name: str, pairs: np.ndarray, classes: np.ndarray, split: rg.Split, width: int) -> rg.Dataset:
    rng, count = np.random.default_rng(0), classes.max() + 1
    features = rng.standard_normal((len(classes), width), np.float32)
    features += (0.15 * rng.standard_normal((count, width), np.float32))[classes]
    return rg.Dataset(
        f"{name}, generated features", features, pairs, classes, split, tuple(map(str, range(count)))
    )


def arxiv_edges(folder: Path) -> rg.Dataset:
    """The real edges, labels and split, from netbenchmark/adj_full.npz and OGB's ogb/arxiv/."""

    def integers(path: str) -> np.ndarray:
        return np.loadtxt(folder / "ogb/arxiv" / f"{path}.csv.gz", dtype=np.int64)

    pairs = np.column_stack(scipy.sparse.load_npz(folder / "netbenchmark/adj_full.npz").nonzero())
    split = rg.Split(*(integers(f"split/time/{part}") for part in ("train", "valid", "test")))
    return _dataset("ogbn-arxiv's edges", pairs, integers("raw/node-label"), split, ARXIV.features)


def generated(size: Size) -> rg.Dataset:
    """Two edges in three stay within a class. Node numbers have no locality, the worst case for a cache."""
    rng = np.random.default_rng(1)
    pairs = rng.integers(size.nodes - size.classes, size=(size.edges, 2), dtype=np.int32)
    within = pairs[: 2 * size.edges // 3]
    within[:, 1] += (within[:, 0] - within[:, 1]) % size.classes
    ends = np.cumsum([size.train_share, size.val_share]) * size.nodes
    split = rg.Split(*np.split(rng.permutation(size.nodes), ends.astype(int)))
    return _dataset("generated edges", pairs, np.arange(size.nodes) % size.classes, split, size.features)
