"""The Open Graph Benchmark's node sets (Hu et al., 2020), from its folders of gzipped CSV files."""

import zlib
from pathlib import Path

import numpy as np
import pandas as pd

from robustgraph.data.dataset import UNLABELLED, Column, Dataset, Split
from robustgraph.data.download import fetch_ogb
from robustgraph.errors import InputError
from robustgraph.files import PathLike

_SPLITS = {"arxiv": "time", "products": "sales_ranking", "hiv": "scaffold"}


def split_members(name: str) -> list[str]:
    return [f"split/{_SPLITS[name]}/{part}.csv.gz" for part in ("train", "valid", "test")]


def read_member(file: Path, dtype: type) -> np.ndarray:
    try:
        return pd.read_csv(file, header=None, dtype=dtype, skip_blank_lines=dtype is not float).to_numpy()
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise InputError(f"{file} is damaged, or not a table of numbers without a header: {error}") from error


def read_split(folder: Path, count: int) -> Split:
    """Returns the official split of `count` nodes or graphs."""
    split = Split(*(read_member(folder / member, np.int64)[:, 0] for member in split_members(folder.name)))
    if any(part.min() < 0 or part.max() >= count for part in split):
        raise InputError(f"The split in {folder} has an index outside 0 to {count - 1}.")
    return split


def load_ogbn(name: str, data_dir: PathLike | None = None) -> Dataset:
    """Loads "arxiv" or "products" with its official split. Citations become undirected."""
    raw = [f"raw/{part}.csv.gz" for part in ("node-feat", "node-label", "edge")]
    folder = fetch_ogb(name, raw + split_members(name), data_dir)
    features = np.ascontiguousarray(read_member(folder / raw[0], np.float32))
    classes = np.nan_to_num(read_member(folder / raw[1], float)[:, 0], nan=UNLABELLED).astype(np.int64)
    return Dataset(
        name=f"ogbn-{name}",
        features=features,
        pairs=read_member(folder / raw[2], np.int32),
        classes=classes,
        split=read_split(folder, len(features)),
        class_names=tuple(map(str, range(classes.max() + 1))),
        columns=(Column(f"ogbn-{name} features", features.shape[1]),),
    )
