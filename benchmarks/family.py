"""Generated graphs that vary classes, imbalance, homophily, degree, feature noise and direction.

Graphs that differ only in their edges or their noise have one shape, and so share compiled programs.
"""

from typing import Any

import numpy as np
import scipy.sparse

import robustgraph as rg
from robustgraph.data.dataset import Column
from robustgraph.data.splits import stratified_split
from robustgraph.data.synthetic import synthetic_dataset
from robustgraph.metrics.decisions import Accuracy, BalancedAccuracy

_BASE = {"num_nodes": 2000, "num_classes": 5, "mean_degree": 6.0}
_VOCABULARY, _WORDS = 600, 16
FAMILY: dict[str, dict[str, Any]] = {
    "plain": {},
    "homophily-0.5": {"homophily": 0.5},
    "homophily-0.4-dense": {"homophily": 0.4, "mean_degree": 16, "on_topic": 0.2},
    "random-edges": {"homophily": 0.2},
    "homophily-0": {"homophily": 0.0, "mean_degree": 16},
    "ring": {"homophily": 0.1, "rivals": 1},
    "sparse": {"mean_degree": 2},
    "clear": {"on_topic": 0.6, "homophily": 0.5},
    "noisy": {"on_topic": 0.1},
    "noisy-dense": {"on_topic": 0.08, "mean_degree": 16, "homophily": 0.7},
    "noise-only": {"on_topic": 0.0, "mean_degree": 10},
    "20-classes": {"num_classes": 20},
    "20-classes-noisy": {"num_classes": 20, "on_topic": 0.15, "mean_degree": 12},
    "20-classes-ring": {"num_classes": 20, "homophily": 0.1, "rivals": 2, "mean_degree": 12},
    "19-uneven-long-texts": {"num_classes": 19, "num_nodes": 6000, "rarest": 0.06, "long_texts": True}
    | {"homophily": 0.6, "mean_degree": 24},
    "directed": {"directed": True},
    "ring-directed": {"homophily": 0.1, "rivals": 1, "directed": True},
    "numbers": {"signal": 0.25},
    "numbers-noisy": {"signal": 0.1, "mean_degree": 15},
    "numbers-noisy-ring": {"signal": 0.15, "homophily": 0.1, "rivals": 1, "mean_degree": 15},
    "rare-class": {"num_classes": 2, "num_nodes": 4000, "rarest": 0.08, "mean_degree": 12},
    "rare-class-camouflaged": {"num_classes": 2, "num_nodes": 4000, "rarest": 0.08, "homophily": 0.3},
    "no-features": {"featureless": True, "mean_degree": 10},
    "no-features-ring": {"featureless": True, "homophily": 0.1, "rivals": 1, "mean_degree": 15},
    "small": {"num_nodes": 400, "num_classes": 4, "on_topic": 0.4, "mean_degree": 4},
    "small-noisy": {"num_nodes": 400, "num_classes": 4, "on_topic": 0.15, "mean_degree": 10},
}
"""How each graph differs from `_BASE`."""


def member(name: str) -> rg.Dataset:
    """Draws one graph of the family, with a 10/10/80 split."""
    return _drawn(list(FAMILY).index(name), **_BASE | FAMILY[name]).replace(name=name)


def _drawn(
    seed: int,
    rarest: float = 1,
    on_topic: float = 0.3,
    signal: float = 0,
    long_texts: bool = False,
    featureless: bool = False,
    **settings: Any,
) -> rg.Dataset:
    """Passes `settings` to `synthetic_dataset`.

    Args:
      rarest: the classes are thinned out, so that the last has this share of the nodes of the first.
      on_topic: the chance that one of a node's 16 words comes from its class's part of the vocabulary.
      signal: if given, the features are 32 standard normal numbers about class centres of this spread.
      long_texts: if so, the features are counts of 400 words, whose frequencies follow Zipf's law.
    """
    dataset, rng = synthetic_dataset(seed=seed, **settings), np.random.default_rng([seed, 1])
    shares = np.geomspace(1, rarest, dataset.num_classes)
    dataset = dataset.without(np.linspace(0, 1, dataset.num_nodes, endpoint=False) >= shares[dataset.classes])
    classes, count, columns = dataset.classes, dataset.num_nodes, ()
    if featureless:
        features = scipy.sparse.eye_array(count, format="csr")
        columns = (Column("id", count, tuple(dataset.ids)),)
    elif signal:
        features = signal * rng.normal(size=(len(shares), 32))[classes] + rng.normal(size=(count, 32))
    else:
        features = _long_texts(rng, classes) if long_texts else _words(rng, classes, on_topic)
    return dataset.replace(
        features=features.astype(np.float32),
        columns=columns,
        has_features=not featureless,
        split=stratified_split(classes, seed),
        metric=BalancedAccuracy() if np.bincount(classes).max() > 2 / 3 * count else Accuracy(),
    )


def _words(rng: np.random.Generator, classes: np.ndarray, on_topic: float) -> scipy.sparse.csr_array:
    """Gives each node the same number of different words."""
    count = classes.max() + 1
    own = np.arange(_VOCABULARY) % count == classes[:, None]
    noisy = np.log(on_topic * count * own + 1 - on_topic) + rng.gumbel(size=own.shape)
    return scipy.sparse.csr_array(noisy >= np.sort(noisy, axis=1)[:, -_WORDS, None])


def _long_texts(rng: np.random.Generator, classes: np.ndarray) -> scipy.sparse.csr_array:
    topics = rng.lognormal(size=(classes.max() + 1, 3000))
    mixed = 0.1 * topics[classes] + 0.2 * rng.dirichlet(np.full(len(topics), 0.2), len(classes)) @ topics + 1
    mixed /= np.arange(10, 3010)
    return scipy.sparse.csr_array(rng.multinomial(400, mixed / mixed.sum(axis=1, keepdims=True)))
