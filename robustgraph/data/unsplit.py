"""The benchmark graphs that both papers split at random, 10/10/80."""

from typing import Any

import numpy as np
import scipy.sparse

from robustgraph.data.dataset import Column, Dataset, Split
from robustgraph.data.download import fetch
from robustgraph.data.pro_gnn import csr_in
from robustgraph.data.splits import stratified_split
from robustgraph.files import PathLike
from robustgraph.notes import Note


def _dataset(name: str, words: str, features: Any, pairs: np.ndarray, classes: np.ndarray) -> Dataset:
    classes = classes.astype(np.int64)
    return Dataset(
        name=name,
        features=scipy.sparse.csr_array(features, dtype=np.float32),
        pairs=pairs,
        classes=classes,
        split=stratified_split(classes, seed=0),
        class_names=tuple(map(str, range(classes.max() + 1))),
        columns=(Column(f"{words} words", features.shape[1]),),
    )


def published_split(arrays: Any, index: int) -> Split:
    """Returns one of the splits in a file of Platonov et al. (2023)."""
    return Split(*(np.flatnonzero(arrays[f"{part}_masks"][index]) for part in Split._fields))


def load_wikipedia(name: str, data_dir: PathLike | None = None, split_index: int | None = None) -> Dataset:
    """Loads Chameleon or Squirrel, or the `-filtered` version without its duplicated nodes."""
    words, _, form = name.partition("-")
    stem = words if form == "directed" else name.replace("-", "_")
    with np.load(fetch(f"heterophilous-graphs/{stem}.npz", data_dir)) as arrays:
        dataset = _dataset(name, words, arrays["node_features"], arrays["edges"], arrays["node_labels"])
        if form == "directed":
            links = np.loadtxt(fetch(f"geom-gcn/{words}/out1_graph_edges.txt", data_dir), int, skiprows=1)
            dataset = dataset.replace(pairs=links, directed=True)
        elif form == "filtered-directed":
            dataset, split_index = dataset.replace(pairs=arrays["edges"], directed=True), split_index or 0
        if split_index is not None:
            dataset = dataset.replace(split=published_split(arrays, split_index))
    if "-filtered" in name:
        return dataset
    return dataset.noting(
        Note(
            "duplicate-nodes",
            f"Many nodes of {name} are duplicates, which leak labels into the test set (Platonov et al., "
            f"2023). {words}-filtered has none.",
        )
    )


def load_physics(data_dir: PathLike | None = None) -> Dataset:
    with np.load(fetch("gnn-benchmark/ms_academic_phy.npz", data_dir)) as arrays:
        pairs = np.column_stack(csr_in(arrays, "adj").nonzero())
        return _dataset("coauthor-physics", "physics", csr_in(arrays, "attr"), pairs, arrays["labels"])
