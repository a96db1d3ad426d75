"""A node table's classes and split."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from robustgraph.data.dataset import UNLABELLED, Split
from robustgraph.data.readers.cells import (
    TEXT,
    Cells,
    categories,
    compute,
    first,
    is_filled,
    look_up,
    name_key,
    positions,
    sorted_order,
)
from robustgraph.data.readers.table import Table
from robustgraph.data.readers.wording import counted, listed, quoted
from robustgraph.data.splits import stratified_split
from robustgraph.errors import InputError

_PARTS = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "test": 2, "testing": 2}
_RARE_BELOW = 5


class Labelling(NamedTuple):
    classes: np.ndarray
    class_names: tuple[str, ...]
    split: Split
    notes: tuple[str, ...]


def _class_notes(classes: np.ndarray, names: tuple[str, ...], item: str) -> list[str]:
    sizes, notes = np.bincount(classes[classes != UNLABELLED], minlength=len(names)), []
    if unlabelled := len(classes) - int(sizes.sum()):
        notes.append(f"Left {counted(unlabelled, 'unlabelled ' + item)} out of training and scoring.")
    if rare := [name for name, size in zip(names, sizes, strict=True) if size < _RARE_BELOW]:
        notes.append(f"Rare classes, with fewer than {_RARE_BELOW} {item}s: {listed(rare)}.")
    spellings: dict[str, str] = {}
    for name in names:
        if (other := spellings.setdefault(name_key(name.replace("-", "−").rstrip(".")), name)) != name:
            return [*notes, f"{quoted(other)} and {quoted(name)} are spelt alike, but count as two classes."]
    return notes


def _given_split(table: Table, text: Cells, classes: np.ndarray, item: str) -> tuple[Split, list[str]]:
    spelling = positions(compute.utf8_lower(text), pa.array(list(_PARTS), TEXT))
    if (row := first(is_filled(text) & (spelling < 0))) is not None:
        found = quoted(text[row].as_py())
        raise table.error(row, f"has the split {found}. Write train, val or test, or leave it empty.")
    part, labelled = np.array([*_PARTS.values(), -1])[spelling], classes != UNLABELLED
    split = Split(*(np.flatnonzero(labelled & (part == index)) for index in range(3)))
    empty = [name for name, nodes in zip(Split._fields, split, strict=True) if not len(nodes)]
    notes = [f"The split has no labelled {' or '.join(empty)} {item}s."] if empty else []
    if unused := int((labelled & (part < 0)).sum()):
        notes.append(f"The split leaves out {counted(unused, 'labelled ' + item)}.")
    return split, notes


def _generated_split(ids: Cells, classes: np.ndarray, seed: int) -> tuple[Split, list[str]]:
    if seed < 0:
        raise InputError(f"The split seed must be 0 or more; got {seed}.")
    order = sorted_order(ids)
    split = Split(*(order[part] for part in stratified_split(classes[order], seed)))
    sizes = ", ".join(f"{len(nodes):,} {name}" for name, nodes in zip(Split._fields, split, strict=True))
    return split, [f"No split was given, so a stratified one was drawn with seed {seed}: {sizes}."]


def _check_trainable(table: Table, names: tuple[str, ...], labelled: int, item: str) -> None:
    if not names:
        found = "is empty" if table.find("label") is not None else f"is not among {listed(table.names)}"
        raise InputError(f"{table.origin} has no labels to train on: 'label' {found}.")
    if len(names) == 1:
        raise InputError(
            f"{table.origin} has a single class, {quoted(names[0])}. Training needs two or more."
        )
    if len(names) > max(labelled / 2, 20):
        raise InputError(
            f"{table.origin} has {len(names):,} different labels on {labelled:,} {item}s, such as "
            f"{quoted(names[0])}. 'label' must hold a {item}'s class, not its name or a measurement."
        )


def read_labels(table: Table, ids: Cells, split_seed: int, training: bool, item: str = "node") -> Labelling:
    """Reads the columns `label` and `split`. For `training` there must be two classes to learn from."""
    labels, parts = (
        pa.repeat(pa.scalar("", TEXT), len(table)) if column is None else table.text(column)
        for column in (table.find("label"), table.find("split"))
    )
    known = categories(labels)
    names, classes = tuple(known.to_pylist()), look_up(labels, known).astype(np.int64)
    if training:
        _check_trainable(table, names, int((classes != UNLABELLED).sum()), item)
    if not names:
        return Labelling(classes, names, Split(*np.zeros((3, 0), np.int64)), ())
    given = is_filled(parts).any()
    split, notes = (
        _given_split(table, parts, classes, item) if given else _generated_split(ids, classes, split_seed)
    )
    trained = set(np.unique(classes[split.train]).tolist())
    if training and len(trained) < 2:
        raise InputError(
            f"{table.origin} needs labelled {item}s of two or more classes in the split 'train'."
        )
    if training and (untrained := [name for index, name in enumerate(names) if index not in trained]):
        notes.append(f"Classes with no training {item}: {listed(untrained)}.")
    return Labelling(classes, names, split, (*_class_notes(classes, names, item), *notes))
