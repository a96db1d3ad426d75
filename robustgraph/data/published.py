"""The attacked graphs that the authors of Pro-GNN and SFR-GNN published, each with its own split."""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from robustgraph.data.dataset import Dataset
from robustgraph.data.download import checksums, fetch
from robustgraph.data.pro_gnn import load_pro_gnn, read_split
from robustgraph.errors import InputError, unknown_name
from robustgraph.files import PathLike
from robustgraph.graphs import pairs as pair_sets
from robustgraph.notes import Note
from robustgraph.threats.perturbation import Perturbation

# For each source, our name for each of its attacks and the name in its files.
_ATTACKS = {
    "pro-gnn": {"mettack": "meta", "nettack": "nettack"},
    "sfr-gnn": {"mettack": "meta", "grad": "grad"},
}


class Published(NamedTuple):
    """A published attack: the clean graph that it was made for, and its flips."""

    dataset: Dataset
    """The clean graph with the attack's own split. For Nettack the test nodes are its targets."""
    perturbation: Perturbation


def published_files(name: str, source: str, attack: str) -> dict[float, str]:
    """Maps the rates at which `source` attacked a data set to their files. Nettack's are flips a target."""
    if source not in _ATTACKS:
        raise unknown_name("source of published attacks", source, _ATTACKS)
    if attack not in _ATTACKS[source]:
        raise unknown_name(f"attack published by {source}", attack, _ATTACKS[source])
    prefix = f"{source}/{name.replace('-', '_')}_{_ATTACKS[source][attack]}_adj_"
    paths = [path for path in checksums() if path.startswith(prefix)]
    if not paths:
        raise InputError(f"{source} published no {attack} graphs for {name}. Attack it without `published`.")
    return dict(sorted((float(path.removeprefix(prefix).removesuffix(".npz")), path) for path in paths))


def load_published(
    dataset: Dataset, source: str, attack: str, rate: float, data_dir: PathLike | None = None
) -> Published:
    """Loads a published attack on a named data set. Rate 0 has no flips, and the lowest rate's split."""
    files = published_files(dataset.name, source, attack)
    if rate and rate not in files:
        rates = ", ".join(f"{known:g}" for known in files)
        raise InputError(f"{source} has {attack} graphs for {dataset.name} at {rates}, but not at {rate:g}.")
    # A user's cora.npz has the name, but neither the node order nor the split that the files assume.
    original = load_pro_gnn(dataset.name, data_dir)
    if dataset.num_nodes != original.num_nodes or not np.array_equal(dataset.pairs, original.pairs):
        raise InputError(f"The published attacks were made for the data set {dataset.name}, not this graph.")
    dataset = dataset.replace(split=original.split)

    other_split = f"pro-gnn/{dataset.name}_nettacked_nodes.json"
    if attack == "nettack":
        split, targets = read_split(other_split, data_dir)
        dataset = dataset.replace(split=split._replace(test=targets)).noting(
            Note(
                "published-attack",
                f"Pro-GNN piled the Nettack flips for {len(targets)} targets onto one graph. Accuracy is "
                "over those targets, and a rate is the number of flips a target.",
            )
        )
    elif attack == "grad":
        dataset = dataset.noting(
            Note.warning(
                "published-attack",
                "the split behind the published GraD graphs is unknown. They are used with Pro-GNN's "
                "split, which their flips do not aim at, so they understate the attack.",
            )
        )
    elif (source, dataset.name) == ("sfr-gnn", "pubmed") and rate < 0.25:
        dataset = dataset.replace(split=read_split(other_split, data_dir)[0]).noting(
            Note(
                "published-attack",
                "SFR-GNN's Mettack graphs for Pubmed below 25% were made for Pro-GNN's second Pubmed split, "
                "which they and the clean graph get here.",
            )
        )

    attacked = dataset.pairs
    if rate:
        matrix = scipy.sparse.load_npz(fetch(files[rate], data_dir))
        attacked = pair_sets.canonical(np.column_stack(matrix.nonzero()), dataset.num_nodes)
    return Published(dataset, dataset.perturbation(pair_sets.toggled(dataset.pairs, attacked)))
