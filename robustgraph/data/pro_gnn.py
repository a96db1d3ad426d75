"""The benchmark graphs as Pro-GNN (Jin et al., 2020) prepared them: the largest component, a fixed split."""

import json
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse import csgraph

from robustgraph.data.dataset import Column, Dataset, Split
from robustgraph.data.download import fetch
from robustgraph.data.planetoid import load_planetoid
from robustgraph.files import PathLike


def read_split(path: str, data_dir: PathLike | None) -> tuple[Split, np.ndarray]:
    """Returns the split in one of Pro-GNN's JSON files, and the attacked nodes if it lists any."""
    listed = json.loads(fetch(path, data_dir).read_bytes())
    split = Split(*(np.array(listed[f"idx_{part}"]) for part in Split._fields))
    return split, np.array(listed.get("attacked_test_nodes", []), np.int64)


def csr_in(arrays: Any, prefix: str) -> Any:
    """Assembles the matrix that an `.npz` file holds as `prefix`_data, _indices, _indptr and _shape."""
    parts = tuple(arrays[f"{prefix}_{part}"] for part in ("data", "indices", "indptr"))
    return scipy.sparse.csr_array(parts, shape=tuple(arrays[f"{prefix}_shape"]))


def load_pro_gnn(name: str, data_dir: PathLike | None = None) -> Dataset:
    """Loads a graph in the node order that every published attack on it uses."""
    stem = name.replace("-", "_")
    split, _ = read_split(f"pro-gnn/{stem}_prognn_splits.json", data_dir)
    if name == "pubmed":
        return load_planetoid(name, data_dir).replace(name=name, split=split)

    # Only plain arrays are read: the pickled members of these files are never opened.
    with np.load(fetch(f"gnn-meta-attack/{stem}.npz", data_dir)) as arrays:
        adjacency, classes = csr_in(arrays, "adj"), arrays["labels"].astype(np.int64)
        has_features = "attr_data" in arrays
        features: Any = (
            csr_in(arrays, "attr") if has_features else scipy.sparse.eye_array(len(classes)).tocsr()
        )
    _, component = csgraph.connected_components(adjacency, directed=False)
    kept = np.flatnonzero(component == np.bincount(component).argmax())
    return Dataset(
        name=name,
        features=features[kept].astype(np.float32),
        pairs=np.column_stack(adjacency[kept][:, kept].nonzero()),
        classes=classes[kept],
        split=split,
        class_names=tuple(map(str, range(classes.max() + 1))),
        columns=(Column(f"{name} {'words' if has_features else 'nodes'}", features.shape[1]),),
        has_features=has_features,
    )
