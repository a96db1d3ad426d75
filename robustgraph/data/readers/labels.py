"""A node table's classes and split."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from robustgraph.data.dataset import UNLABELLED, Split
from robustgraph.data.readers.cells import TEXT, Cells, categories, look_up, name_key, sorted_order
from robustgraph.data.readers.choices import Choices
from robustgraph.data.readers.class_names import check_classes, real_classes
from robustgraph.data.readers.problems import gather
from robustgraph.data.readers.split_columns import NO_PART, given_parts
from robustgraph.data.readers.table import Table
from robustgraph.data.readers.wording import listed, quoted
from robustgraph.data.splits import stratified_split
from robustgraph.errors import InputError, counted
from robustgraph.notes import Note

_RARE_BELOW = 5


class Labelling(NamedTuple):
    classes: np.ndarray
    class_names: tuple[str, ...]
    split: Split
    split_drawn: bool
    notes: tuple[Note, ...]


def label_column(table: Table, choices: Choices) -> int | None:
    name = choices.label_column
    return table.find("label") if name is None else table.chosen(name, "label_column")


def read_classes(table: Table, choices: Choices) -> tuple[np.ndarray, tuple[str, ...]]:
    """Returns each row's class, and the classes' names, as yet unchecked."""
    if (column := label_column(table, choices)) is None:
        return np.full(len(table), UNLABELLED), ()
    if not table.is_plain(column):
        raise InputError(
            f"{table.origin} has a list in each cell of {table.title(column)}. Several labels a node are not "
            "supported: give each one class, as a name or a number."
        )
    labels = table.text(column)
    names = real_classes(categories(labels).to_pylist(), choices)
    return look_up(labels, pa.array(names, TEXT)).astype(np.int64), tuple(names)


def _class_notes(classes: np.ndarray, names: tuple[str, ...], item: str) -> list[Note]:
    sizes, notes = np.bincount(classes[classes != UNLABELLED], minlength=len(names)), []
    if unlabelled := len(classes) - int(sizes.sum()):
        left = f"Left {counted(unlabelled, 'unlabelled ' + item)} out of training and scoring."
        notes.append(Note("unlabelled", left))
    if rare := [name for name, size in zip(names, sizes, strict=True) if size < _RARE_BELOW]:
        notes.append(
            Note("rare-classes", f"Rare classes, with fewer than {_RARE_BELOW} {item}s: {listed(rare)}.")
        )
    spellings: dict[str, str] = {}
    for name in names:
        if (other := spellings.setdefault(name_key(name.replace("-", "−").rstrip(".")), name)) != name:
            alike = f"{quoted(other)} and {quoted(name)} are spelt alike, but count as two classes."
            return [*notes, Note("similar-classes", alike)]
    return notes


def _given_split(parts: np.ndarray, classes: np.ndarray, item: str) -> tuple[Split, list[Note]]:
    labelled = classes != UNLABELLED
    split = Split(*(np.flatnonzero(labelled & (parts == index)) for index in range(3)))
    empty = [name for name, nodes in zip(Split._fields, split, strict=True) if not len(nodes)]
    notes = [Note("split-taken", f"The split has no labelled {' or '.join(empty)} {item}s.")] if empty else []
    if unused := int((labelled & (parts == NO_PART)).sum()):
        notes.append(Note("split-taken", f"The split leaves out {counted(unused, 'labelled ' + item)}."))
    return split, notes


def _drawn_split(ids: Cells, classes: np.ndarray, seed: int) -> tuple[Split, list[Note]]:
    if seed < 0:
        raise InputError(f"`split_seed` must be 0 or more; got {seed}.")
    order = sorted_order(ids)
    split = Split(*(order[part] for part in stratified_split(classes[order], seed)))
    sizes = ", ".join(f"{len(nodes):,} {name}" for name, nodes in zip(Split._fields, split, strict=True))
    return split, [
        Note("split-drawn", f"No split was given, so a stratified one was drawn with seed {seed}: {sizes}.")
    ]


def _checked_classes(
    table: Table, choices: Choices, training: bool, item: str
) -> tuple[np.ndarray, tuple[str, ...]]:
    classes, names = read_classes(table, choices)
    column, labelled = label_column(table, choices), int((classes != UNLABELLED).sum())
    if training and column is None:
        raise InputError(
            f"{table.origin} has no labels to train on: 'label' is not among {listed(table.names, 10)}. Name "
            "the column of classes with `label_column`."
        )
    if training and column is not None:
        title = table.title(column)
        if not names:
            raise InputError(f"{table.origin} has no labels to train on: {title} is empty or all unknown.")
        if len(names) == 1:
            raise InputError(
                f"{table.origin} has a single class, {quoted(names[0])}. Training needs two or more."
            )
        if len(names) > max(labelled / 2, 20):
            raise InputError(
                f"{table.origin} has {len(names):,} different labels on {labelled:,} {item}s, such as "
                f"{quoted(names[0])}. {title} must hold a {item}'s class, not its name or a measurement. "
                "Name another column with `label_column`."
            )
    check_classes(table.origin, names, choices)
    return classes, names


def read_labels(table: Table, ids: Cells, choices: Choices, training: bool, item: str = "node") -> Labelling:
    """Reads the classes and the split. For `training` there must be two classes to learn from."""
    (classes, names), parts = gather(
        lambda: _checked_classes(table, choices, training, item), lambda: given_parts(table)
    )
    drawn = not (parts != NO_PART).any()
    if not names:
        return Labelling(classes, names, Split(*np.zeros((3, 0), np.int64)), drawn, ())
    split, notes = (
        _drawn_split(ids, classes, choices.split_seed) if drawn else _given_split(parts, classes, item)
    )
    trained = set(np.unique(classes[split.train]).tolist())
    if training and len(trained) < 2:
        raise InputError(
            f"{table.origin} needs labelled {item}s of two or more classes in the split 'train'."
        )
    if training and (untrained := [name for index, name in enumerate(names) if index not in trained]):
        notes.append(Note("untrained-classes", f"Classes with no training {item}: {listed(untrained)}."))
    return Labelling(classes, names, split, drawn, (*_class_notes(classes, names, item), *notes))
