"""Finds the classes, nodes and columns that a threat names in a data set."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from robustgraph.data.dataset import Dataset
from robustgraph.data.encoding import is_text
from robustgraph.errors import InputError

_SHOWN = 10


def _shown(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:_SHOWN])) + " and more" * (len(names) > _SHOWN)


def class_index(dataset: Dataset, name: str, argument: str) -> int:
    names = [unicodedata.normalize("NFC", known) for known in dataset.class_names]
    if (name := unicodedata.normalize("NFC", name.strip())) not in names:
        raise InputError(f"`{argument}` names {name!r}, which is no class. They are {_shown(names)}.")
    return names.index(name)


def degree_limits(dataset: Dataset, given: Any) -> Any:
    """Returns a whole number as it is, and for a column's name each node's value."""
    if not isinstance(given, str) or given.strip().lstrip("-").isdecimal():
        return int(given) if isinstance(given, str) else given
    from robustgraph.data.readers.cells import name_key

    columns = dict(dataset.set_aside)
    if given not in columns:  # decoding the features of a large collection takes a while
        columns |= dataset.raw_features
    numeric = [name for name, values in columns.items() if values.ndim == 1 and not is_text(values)]
    found = [given] if given in numeric else [name for name in numeric if name_key(name) == name_key(given)]
    if len(found) != 1:
        raise InputError(
            f"`max_degree` takes a whole number or a numeric column of the nodes, and {given!r} is neither. "
            f"The numeric columns of {dataset.name} are {_shown(numeric) or 'none'}. An ignored column "
            "counts only if each cell is empty or a plain number, without thousands separators."
        )
    limits = columns[found[0]]
    if len(bad := np.flatnonzero((limits < 0) | (limits > np.floor(limits)))):
        raise InputError(
            f"`max_degree` needs whole numbers of at least 0 in {found[0]!r}, but node "
            f"{dataset.ids[bad[0]]!r} has {limits[bad[0]]:g}. An empty cell sets no limit."
        )
    return limits


def check_ids_differ(dataset: Dataset) -> None:
    if dataset.local_ids and len(set(dataset.ids)) < dataset.num_nodes:
        raise InputError(
            f"The graphs of {dataset.name} use the same ids for their nodes, so `protected` and `controlled` "
            "cannot name one. Give each node an id of its own."
        )


def node_indices(dataset: Dataset, ids: Sequence[str | int], kind: str) -> np.ndarray:
    if not len(ids):
        return np.zeros(0, np.int64)
    check_ids_differ(dataset)
    return _indices(dataset.ids, ids, kind, f"node of {dataset.name}")


def item_indices(dataset: Dataset, ids: Sequence[str | int], kind: str) -> np.ndarray:
    """Finds what is classified: nodes, or in a collection graphs."""
    return _indices(dataset.item_ids, ids, kind, f"{dataset.task[:-1]} of {dataset.name}")


def _indices(known: np.ndarray, ids: Sequence[str | int], kind: str, what: str) -> np.ndarray:
    def plain(name: str | int) -> str:
        """Matches an accent however it is stored, as the readers do."""
        return unicodedata.normalize("NFC", str(name))

    index = {plain(name): place for place, name in enumerate(known)}
    if missing := [name for name in ids if plain(name) not in index]:
        raise InputError(f"The {kind} {missing[0]!r} is not a {what}.")
    return np.unique(np.array([index[plain(name)] for name in ids], np.int64))
