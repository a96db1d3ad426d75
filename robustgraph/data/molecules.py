"""The named collections, whose graphs are classified whole."""

import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from robustgraph.data.dataset import Column, Dataset
from robustgraph.data.download import fetch, fetch_ogb
from robustgraph.data.edge_features import EdgeFeatures
from robustgraph.data.ogb import read_member, read_split, split_members
from robustgraph.data.readers.collections import read_collection
from robustgraph.data.valences import with_valences
from robustgraph.errors import InputError
from robustgraph.files import PathLike
from robustgraph.notes import Note

_MUTAG_ELEMENTS = {f"type {label}": number for label, number in enumerate((6, 7, 8, 9, 53, 17, 35))}
_MUTAG_BONDS = ("aromatic", "single", "double", "triple")
_OGB_BONDS = {
    "bond": ("single", "double", "triple", "aromatic", "other"),
    "stereo": ("none", "Z", "E", "cis", "trans", "any"),
    "conjugated": ("no", "yes"),
}


def _named(codes: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
    if not np.isin(codes, range(len(names))).all():
        raise InputError(
            f"A bond has a code outside 0 to {len(names) - 1}, which stand for {', '.join(names)}."
        )
    return np.array(names, object)[codes]


def load_tu(name: str, data_dir: PathLike | None = None) -> Dataset:
    """Loads MUTAG or PROTEINS with a stratified 10/10/80 split, as the RES paper describes it."""
    with (
        zipfile.ZipFile(fetch(f"tu/{name}.zip", data_dir)) as archive,
        tempfile.TemporaryDirectory() as folder,
    ):
        archive.extractall(folder)
        dataset = read_collection(Path(folder, name))
    if name == "MUTAG":
        labels = dataset.raw_features["node label 1"]
        dataset = with_valences(dataset, np.array([_MUTAG_ELEMENTS.get(label, 0) for label in labels]))
        bonds: Any = dataset.edge_features
        codes = bonds.raw["edge label 1"].astype(int)[bonds.of_edge]
        named = {"bond": _named(codes, _MUTAG_BONDS)}
        dataset = dataset.replace(edge_features=EdgeFeatures.create(dataset.pairs, named))
    return dataset.replace(name=name.lower(), node_ids=None, graph_ids=None, notes=(), split_drawn=False)


def load_molhiv(data_dir: PathLike | None = None) -> Dataset:
    """Loads ogbg-molhiv with its scaffold split. The codes of its atoms and bonds are categories."""
    raw = ["node-feat", "edge", "edge-feat", "num-node-list", "num-edge-list", "graph-label"]
    raw = [f"raw/{part}.csv.gz" for part in raw]
    folder = fetch_ogb("hiv", raw + split_members("hiv"), data_dir)
    codes, pairs, bonds, *lists = (read_member(folder / member, np.int32) for member in raw)
    nodes, edges, classes = (values[:, 0] for values in lists)
    if (nodes.sum(), edges.sum(), len(edges), bonds.shape) != (
        len(codes),
        len(pairs),
        len(nodes),
        (len(pairs), 3),
    ):
        raise InputError(f"The files in {folder} disagree on the numbers of nodes, edges or graphs.")
    pairs = pairs + np.repeat(np.cumsum(nodes) - nodes, edges)[:, None]
    named = {name: _named(bonds[:, at], names) for at, (name, names) in enumerate(_OGB_BONDS.items())}
    kinds = [np.unique(column) for column in codes.T]
    hot = np.hstack([column[:, None] == values for column, values in zip(codes.T, kinds, strict=True)])
    dataset = Dataset(
        name="ogbg-molhiv",
        features=hot.astype(np.float32),
        pairs=pairs,
        edge_features=EdgeFeatures.create(pairs, named),
        classes=classes.astype(np.int64),
        split=read_split(folder, len(nodes)),
        class_names=("0", "1"),
        columns=tuple(
            Column(f"atom code {number}", len(values), tuple(map(str, values)))
            for number, values in enumerate(kinds, 1)
        ),
        notes=(
            Note(
                "features-from-edges",
                "Some atom codes, such as the degree, describe the bonds. Attacks, certificates and the "
                "control without edges all keep those codes as they are.",
            ),
        ),
        graph_index=np.repeat(np.arange(len(nodes)), nodes),
    )
    return with_valences(dataset, codes[:, 0] + 1)
