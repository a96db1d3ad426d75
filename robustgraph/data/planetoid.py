"""Planetoid's Cora, Citeseer and Pubmed (Yang, Cohen & Salakhutdinov, 2016), with the public split."""

import collections
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from robustgraph.data.dataset import UNLABELLED, Column, Dataset, Split
from robustgraph.data.download import fetch
from robustgraph.errors import InputError
from robustgraph.files import PathLike

_VALIDATION_NODES = 500
_ALLOWED = {
    ("scipy.sparse.csr", "csr_matrix"): scipy.sparse.csr_matrix,
    ("numpy.core.multiarray", "_reconstruct"): np.empty(0).__reduce__()[0],
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): np.dtype,
    ("collections", "defaultdict"): collections.defaultdict,
    ("__builtin__", "list"): list,
}


class _AllowListUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ALLOWED:
            raise InputError(f"A Planetoid file asks for {module}.{name}, which is not plain data.")
        return _ALLOWED[module, name]


def read_pickle(path: Path) -> Any:
    """Reads a Python 2 pickle that may hold only arrays, CSR matrices, lists and dictionaries."""
    with path.open("rb") as file:
        return _AllowListUnpickler(file, encoding="latin1").load()


def load_planetoid(stem: str, data_dir: PathLike | None = None) -> Dataset:
    """Loads the whole graph. Citeseer has 15 nodes with neither features nor a label."""
    y, allx, ally, tx, ty, neighbours = (
        read_pickle(fetch(f"planetoid/ind.{stem}.{part}", data_dir))
        for part in ("y", "allx", "ally", "tx", "ty", "graph")
    )
    test = np.loadtxt(fetch(f"planetoid/ind.{stem}.test.index", data_dir), dtype=np.int64)
    num_nodes = int(test.max()) + 1
    node_of_row = np.concatenate([np.arange(len(ally)), test])
    stacked: Any = scipy.sparse.vstack([allx, tx], format="coo")
    shape = (num_nodes, stacked.shape[1])
    classes = np.full(num_nodes, UNLABELLED)
    classes[node_of_row] = np.concatenate([ally, ty]).argmax(axis=1)
    return Dataset(
        name=f"{stem}-planetoid",
        features=scipy.sparse.csr_array((stacked.data, (node_of_row[stacked.row], stacked.col)), shape),
        pairs=np.array([(node, other) for node, others in neighbours.items() for other in others]),
        classes=classes,
        split=Split(np.arange(len(y)), len(y) + np.arange(_VALIDATION_NODES), test),
        class_names=tuple(map(str, range(y.shape[1]))),
        columns=(Column(f"Planetoid's {stem} words", shape[1]),),
    )
