"""The named data sets. Listing them imports nothing heavy."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from robustgraph.errors import InputError, unknown_name
from robustgraph.files import PathLike
from robustgraph.notes import VARIANT, Note

if TYPE_CHECKING:
    from robustgraph.data.dataset import Dataset
    from robustgraph.data.edge_features import InsertedEdge

DATASETS = {
    "synthetic": "a generated graph of 400 nodes, for use offline",
    "cora": "2,485 papers; largest component, Pro-GNN's split",
    "citeseer": "2,110 papers; largest component, Pro-GNN's split",
    "cora-ml": "2,810 papers; largest component, Pro-GNN's split",
    "polblogs": "1,222 blogs without features; largest component, Pro-GNN's split",
    "pubmed": "19,717 papers; Pro-GNN's split",
    "cora-planetoid": "2,708 papers; the public split",
    "citeseer-planetoid": "3,327 papers; the public split",
    "pubmed-planetoid": "19,717 papers; the public split",
    "chameleon": "2,277 Wikipedia pages; heterophilous, with duplicates",
    "chameleon-directed": "2,277 Wikipedia pages, with the direction of their links",
    "chameleon-filtered": "890 Wikipedia pages; heterophilous",
    "chameleon-filtered-directed": "the same pages, with the direction of their links",
    "squirrel": "5,201 Wikipedia pages; heterophilous, with duplicates",
    "squirrel-directed": "5,201 Wikipedia pages, with the direction of their links",
    "squirrel-filtered": "2,223 Wikipedia pages; heterophilous",
    "tolokers": "11,758 crowd workers, of whom 22% were banned",
    "bitcoin-otc": "5,881 traders without features, some known as fraudsters; directed",
    "telegram": "245 channels without features; directed and weighted",
    "coauthor-physics": "34,493 authors",
    "ogbn-arxiv": "169,343 papers; OGB's split",
    "ogbn-products": "2,449,029 products; OGB's split; unpack it by hand",
    "mutag": "188 molecules, classified whole",
    "proteins": "1,113 proteins, classified whole",
    "ogbg-molhiv": "41,127 molecules, classified whole; OGB's split",
}
COLLECTIONS = ("mutag", "proteins", "ogbg-molhiv")
_TEN_SPLITS = ("chameleon", "squirrel", "tolokers", "bitcoin-otc", "telegram")
"""How the names begin of the data sets that take a `split_index`."""
_NO_WEIGHTS = {
    "bitcoin-otc": "Its ratings can be negative, unlike a weight, and their signs give the labels away."
}


def load_dataset(
    name: str = "synthetic",
    data_dir: PathLike | None = None,
    *,
    split_index: int | None = None,
    directed: bool | None = None,
    weight: str | None = None,
    inserted_weight: float | None = None,
    edge_features: Sequence[str] | str | None = None,
    inserted_edge: "InsertedEdge" = None,
) -> "Dataset":
    """Loads a named data set from `data_dir` or ROBUSTGRAPH_DATA, and downloads what is not there.

    Args:
      split_index: which of its ten splits to use, from 0, if it has ten.
      directed: by default a graph keeps the direction that it has. False ignores that, and True turns each
        edge of an undirected graph into two arcs.
      weight: by default a graph keeps the weights that it has, whose name is "weight". "" ignores them.
      edge_features: by default a graph keeps those that it has. Names keep only some, and "" none.
      inserted_weight, inserted_edge: as in `read_dataset`.
    """
    if name not in DATASETS:
        raise unknown_name("data set", name, DATASETS)
    from robustgraph.data.listed_edges import ListedEdges, settled
    from robustgraph.settings import check_number

    if split_index is not None:
        if not name.startswith(_TEN_SPLITS):
            able = ", ".join(other for other in DATASETS if other.startswith(_TEN_SPLITS))
            raise InputError(f"{name} has one split, so it takes no `split_index`. These have ten: {able}.")
        check_number("split_index", split_index, whole=True, at_least=0, at_most=9)
    dataset = _as_published(name, data_dir, split_index)
    if weight and not (dataset.weighted and weight.lower() == "weight"):
        why = (
            "Its weights are used without that."
            if dataset.weighted
            else _NO_WEIGHTS.get(name, "Its edges all weigh 1.")
        )
        raise InputError(f"{name} has no weights called {weight!r}, which `weight` names. {why}")
    directed = dataset.directed if directed is None else directed
    changes = {
        "split_index": split_index,
        "directed": None if directed == dataset.directed else directed,
        "weight": "" if weight == "" and dataset.weighted else None,
        "inserted_weight": inserted_weight,
        "edge_features": edge_features,
        "inserted_edge": inserted_edge,
    }
    if not (chosen := [f"`{key}={value!r}`" for key, value in changes.items() if value is not None]):
        return dataset
    listed = ListedEdges(dataset.pairs, dataset.weights, ordered=dataset.directed)
    listed = listed._replace(features=_edge_values(dataset, edge_features))
    fields, notes = settled(name, listed, directed, weight, inserted_weight, inserted_edge)
    return dataset.replace(**fields).noting(
        Note(VARIANT, f"{name} was loaded with {', '.join(chosen)}."), *notes
    )


def _edge_values(dataset: "Dataset", chosen: Sequence[str] | str | None) -> dict[str, Any]:
    from robustgraph.data.readers.choices import Listed

    carried = dataset.edge_features
    values = {} if carried is None else {name: kinds[carried.of_edge] for name, kinds in carried.raw.items()}
    names = values if chosen is None else Listed.of(chosen).names
    if missing := [name for name in names if name not in values]:
        raise InputError(
            f"`edge_features` names {missing[0]!r}, but the edges of {dataset.name} have "
            f"{', '.join(map(repr, values)) or 'none'}."
        )
    return {name: column for name, column in values.items() if name in names}


def _as_published(name: str, data_dir: PathLike | None, split_index: int | None) -> "Dataset":
    from robustgraph.data import applied
    from robustgraph.metrics.decisions import Accuracy
    from robustgraph.metrics.ranking import RocAuc

    loaders = {
        "tolokers": applied.load_tolokers,
        "bitcoin-otc": applied.load_bitcoin,
        "telegram": applied.load_telegram,
    }
    if name in loaders:
        return loaders[name](data_dir, split_index or 0)
    if name == "ogbg-molhiv":  # calling every molecule inactive has an accuracy of 97%
        return _benchmark(name, data_dir, split_index).replace(metric=RocAuc(1))
    # The others' published figures are accuracies, whatever the sizes of the classes.
    return _benchmark(name, data_dir, split_index).replace(metric=Accuracy())


def _benchmark(name: str, data_dir: PathLike | None, split_index: int | None) -> "Dataset":
    from robustgraph.data import planetoid, pro_gnn, synthetic, unsplit

    if name == "synthetic":
        return synthetic.synthetic_dataset()
    if name.endswith("-planetoid"):
        return planetoid.load_planetoid(name.removesuffix("-planetoid"), data_dir)
    if name.startswith(("chameleon", "squirrel")):
        return unsplit.load_wikipedia(name, data_dir, split_index)
    if name == "coauthor-physics":
        return unsplit.load_physics(data_dir)
    if name in COLLECTIONS:
        from robustgraph.data import molecules

        return (
            molecules.load_molhiv(data_dir)
            if name == "ogbg-molhiv"
            else molecules.load_tu(name.upper(), data_dir)
        )
    if name.startswith("ogbn-"):
        from robustgraph.data import ogb  # pandas is slow to import

        return ogb.load_ogbn(name.removeprefix("ogbn-"), data_dir)
    return pro_gnn.load_pro_gnn(name, data_dir)
