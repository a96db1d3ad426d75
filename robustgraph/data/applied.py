"""Graphs from applications, with a rare class, direction or weights: crowd workers, traders and channels."""

from typing import Any

import numpy as np
import scipy.sparse

from robustgraph.data.dataset import UNLABELLED, Column, Dataset, Split
from robustgraph.data.download import fetch
from robustgraph.data.splits import stratified_split
from robustgraph.data.unsplit import published_split
from robustgraph.files import PathLike
from robustgraph.metrics.decisions import Accuracy
from robustgraph.notes import Note


def load_tolokers(data_dir: PathLike | None, split_index: int) -> Dataset:
    """Class 1 is a worker who was banned (Platonov et al., 2023)."""
    with np.load(fetch("heterophilous-graphs/tolokers.npz", data_dir)) as arrays:
        features = arrays["node_features"]
        return Dataset(
            name="tolokers",
            features=features,
            pairs=arrays["edges"],
            classes=arrays["node_labels"].astype(np.int64),
            split=published_split(arrays, split_index),
            class_names=("0", "1"),
            columns=(Column("tolokers profile", features.shape[1]),),
        )


def _without_features(name: str, ids: np.ndarray) -> dict[str, Any]:
    features = scipy.sparse.eye_array(len(ids), format="csr").astype(np.float32)
    columns = (Column("id", len(ids), tuple(map(str, ids))),)
    return {"name": name, "features": features, "columns": columns, "has_features": False}


def load_bitcoin(data_dir: PathLike | None, split_index: int) -> Dataset:
    """Who rated whom (Kumar et al., 2016). Class 1 is a fraudster, and most traders have no label."""
    rated = np.loadtxt(fetch("tgbase/otc_network.csv", data_dir), np.int64, delimiter=",", usecols=(0, 1))
    table = np.loadtxt(
        fetch(f"tgbase/masks/masks_{split_index}.csv", data_dir), np.int64, delimiter=",", skiprows=1
    )
    ids, *masks, labels, known = table[np.argsort(table[:, 0])].T
    return Dataset(
        **_without_features("bitcoin-otc", ids),
        pairs=np.searchsorted(ids, rated),
        directed=True,
        classes=np.where(known, labels, UNLABELLED),
        split=Split(*(np.flatnonzero(mask & known) for mask in masks)),
        class_names=("0", "1"),
        node_ids=ids.astype(str).astype(object),
        metric=Accuracy(positive=1),  # the fraudsters are the larger class here
    ).noting(
        Note(
            "ratings-ignored",
            "An arc says who rated whom. The ratings would give the labels away, and are left out.",
        )
    )


def load_telegram(data_dir: PathLike | None, split_index: int) -> Dataset:
    """Influence between channels (Bovet & Grindrod, 2020). No split is published, so the index seeds one."""
    folder = "pytorch-geometric-signed-directed"
    arcs: Any = scipy.sparse.load_npz(fetch(f"{folder}/telegram_adj.npz", data_dir)).tocoo()
    classes = np.load(fetch(f"{folder}/telegram_labels.npy", data_dir))
    return Dataset(
        **_without_features("telegram", np.arange(len(classes))),
        pairs=np.column_stack([arcs.row, arcs.col]),
        directed=True,
        weights=arcs.data,
        classes=classes,
        split=stratified_split(classes, split_index, train=0.6, val=0.2),
        class_names=tuple(map(str, range(classes.max() + 1))),
    )
