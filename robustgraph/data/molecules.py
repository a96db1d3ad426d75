"""The named collections, whose graphs are classified whole."""

import tempfile
import zipfile
from pathlib import Path

import numpy as np

from robustgraph.data.dataset import Column, Dataset
from robustgraph.data.download import fetch, fetch_ogb
from robustgraph.data.ogb import read_member, read_split, split_members
from robustgraph.data.readers.tu import read_collection
from robustgraph.errors import InputError
from robustgraph.files import PathLike
from robustgraph.notes import Note


def load_tu(name: str, data_dir: PathLike | None = None) -> Dataset:
    """Loads MUTAG or PROTEINS with a stratified 10/10/80 split, as the RES paper describes it."""
    with (
        zipfile.ZipFile(fetch(f"tu/{name}.zip", data_dir)) as archive,
        tempfile.TemporaryDirectory() as folder,
    ):
        archive.extractall(folder)
        dataset = read_collection(Path(folder, name))
    return dataset.replace(name=name.lower(), node_ids=None, graph_ids=None, notes=(), split_drawn=False)


def load_molhiv(data_dir: PathLike | None = None) -> Dataset:
    """Loads ogbg-molhiv with its scaffold split. The atoms' codes are one-hot, and the bonds' are unused."""
    raw = ["node-feat", "edge", "num-node-list", "num-edge-list", "graph-label"]
    raw = [f"raw/{part}.csv.gz" for part in raw]
    folder = fetch_ogb("hiv", raw + split_members("hiv"), data_dir)
    codes, pairs, *lists = (read_member(folder / member, np.int32) for member in raw)
    nodes, edges, classes = (values[:, 0] for values in lists)
    if (nodes.sum(), edges.sum(), len(edges)) != (len(codes), len(pairs), len(nodes)):
        raise InputError(f"The files in {folder} disagree on the numbers of nodes, edges or graphs.")
    kinds = [np.unique(column) for column in codes.T]
    hot = np.hstack([column[:, None] == values for column, values in zip(codes.T, kinds, strict=True)])
    return Dataset(
        name="ogbg-molhiv",
        features=hot.astype(np.float32),
        pairs=pairs + np.repeat(np.cumsum(nodes) - nodes, edges)[:, None],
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
