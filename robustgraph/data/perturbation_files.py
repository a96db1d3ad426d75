"""A whole perturbation as up to three files: its flips, its injected nodes and its feature edits."""

import functools
from collections.abc import Callable, Collection
from pathlib import Path

from robustgraph.data.dataset import Dataset
from robustgraph.data.flips import read_links, write_links
from robustgraph.data.node_files import read_feature_edits, read_injected, write_feature_edits, write_injected
from robustgraph.errors import InputError
from robustgraph.files import PathLike
from robustgraph.threats.node_edits import InjectedNodes
from robustgraph.threats.perturbation import Perturbation

FILES = {"edges": "flips.csv", "nodes": "injected.csv", "features": "feature_edits.csv"}


def writers(
    dataset: Dataset, perturbation: Perturbation, edits: Collection[str] = ()
) -> dict[str, Callable[[Path], None]]:
    """Returns what writes each file, by its kind of edit. Those of `edits` are written even if empty."""
    each = {
        "edges": functools.partial(write_links, dataset=dataset, perturbation=perturbation),
        "nodes": functools.partial(write_injected, dataset=dataset, injected=perturbation.injected),
        "features": functools.partial(write_feature_edits, dataset=dataset, edits=perturbation.feature_edits),
    }
    return {
        kind: write
        for kind, write in each.items()
        if kind in ("edges", *edits) or perturbation.spent.of(kind)
    }


def write_perturbation(folder: PathLike, dataset: Dataset, perturbation: Perturbation) -> None:
    """Writes `flips.csv` into a folder, and `injected.csv` and `feature_edits.csv` if there are such edits.

    `dataset` is the graph before the attack. `flips.csv` also lists the edges of the injected nodes.
    """
    for kind, write in writers(dataset, perturbation).items():
        write(Path(folder, FILES[kind]))


def read_perturbation(
    dataset: Dataset,
    flips: PathLike | None = None,
    injected: PathLike | None = None,
    feature_edits: PathLike | None = None,
    *,
    encoding: str = "utf-8",
) -> Perturbation:
    """Reads any of the files of `write_perturbation`, or the user's own tables with the same columns.

    Raises:
      InputError: if an edit does not fit `dataset`, or a file says that it is for another graph or split.
    """
    if dataset.task == "graphs" and (injected or feature_edits):
        raise InputError("`injected` and `feature_edits` are for one graph, and not for a collection.")
    if injected is not None and flips is None:
        raise InputError("`injected` needs `flips` too, since that file lists the edges of the new nodes.")
    ids, rows = ((), None) if injected is None else read_injected(injected, dataset, encoding)
    found, links = (
        (dataset.perturbation(()), ()) if flips is None else read_links(flips, dataset, encoding, ids)
    )
    edits = None if feature_edits is None else read_feature_edits(feature_edits, dataset, encoding)
    if edits is None and not ids:
        return found
    new = (
        InjectedNodes.among(dataset.num_nodes, rows, links, dataset.directed)._replace(ids=ids)
        if ids
        else None
    )
    return found.with_node_edits(edits, new)
