"""Other forms of a data set: the splits and the preprocessing that the papers' authors may have used."""

import numpy as np
import scipy.sparse
from sklearn.model_selection import train_test_split

from launch.reproduction.design import Form
from robustgraph import Dataset, Split


def _as_loaded(dataset: Dataset, loaded: Dataset) -> Dataset:
    return dataset.replace(split=loaded.split, notes=loaded.notes)


def own_split(label: str) -> Form:
    """The data set's own split, in place of the one for which a published attack was made."""
    return Form(label, _as_loaded)


def drawn_split(classes: np.ndarray, seed: int) -> Split:
    """Draws DeepRobust's stratified 10/10/80 split. Its usual seed, 15, gives Pro-GNN's split of Cora."""
    state, nodes = np.random.RandomState(seed), np.flatnonzero(classes >= 0)
    share = 1 - 0.1 - 0.8  # a little under 0.1, and the sizes depend on that rounding

    def parted(nodes: np.ndarray, first: float, second: float) -> list:
        return train_test_split(
            nodes, train_size=first, test_size=second, stratify=classes[nodes], random_state=state
        )

    known, test = parted(nodes, share + 0.1, 0.8)
    train, val = parted(known, share / (share + 0.1), 0.1 / (share + 0.1))
    return Split(*map(np.sort, (train, val, test)))


def _prepared(dataset: Dataset, loaded: Dataset, seed: int, *steps: str) -> Dataset:
    dataset = dataset.replace(split=drawn_split(dataset.classes, seed))
    if "reversed" in steps:
        dataset = dataset.replace(pairs=dataset.pairs[:, ::-1])
    if "weights" in steps:
        degrees = np.maximum(np.bincount(dataset.pairs[:, 1], minlength=dataset.num_nodes), 1)
        dataset = dataset.replace(weights=degrees[dataset.pairs].prod(axis=1) ** -0.5)
    if "rows" in steps:
        sums = np.asarray(abs(dataset.features).sum(axis=1)).ravel()
        scaled = scipy.sparse.diags_array(1 / np.where(sums > 0, sums, 1)) @ dataset.features
        dataset = dataset.replace(features=scaled.astype(np.float32), columns=())
    return dataset


def deeprobust(label: str, *steps: str, seed: int = 15) -> Form:
    """DeepRobust's split, and any of three steps from the loader of SFR-GNN's first author.

    With "reversed" a page reads the pages that it links to, "weights" normalises the adjacency before the
    model does so again, and "rows" scales each node's features to sum to 1.
    """
    return Form(label, _prepared, (seed, *steps))
