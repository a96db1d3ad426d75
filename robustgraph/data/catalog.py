"""The named data sets. Listing them imports nothing heavy."""

from typing import TYPE_CHECKING

from robustgraph.errors import unknown_name
from robustgraph.files import PathLike

if TYPE_CHECKING:
    from robustgraph.data.dataset import Dataset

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
    "chameleon-filtered": "890 Wikipedia pages; heterophilous",
    "squirrel": "5,201 Wikipedia pages; heterophilous, with duplicates",
    "squirrel-filtered": "2,223 Wikipedia pages; heterophilous",
    "coauthor-physics": "34,493 authors",
    "ogbn-arxiv": "169,343 papers; OGB's split",
    "ogbn-products": "2,449,029 products; OGB's split; unpack it by hand",
    "mutag": "188 molecules, classified whole",
    "proteins": "1,113 proteins, classified whole",
    "ogbg-molhiv": "41,127 molecules, classified whole; OGB's split",
}
COLLECTIONS = ("mutag", "proteins", "ogbg-molhiv")


def load_dataset(name: str = "synthetic", data_dir: PathLike | None = None) -> "Dataset":
    """Loads a named data set from `data_dir` or ROBUSTGRAPH_DATA, and downloads what is not there."""
    if name not in DATASETS:
        raise unknown_name("data set", name, DATASETS)
    from robustgraph.metrics.decisions import Accuracy

    # Published figures are accuracies, whatever the sizes of the classes.
    return _loaded(name, data_dir).replace(metric=Accuracy())


def _loaded(name: str, data_dir: PathLike | None) -> "Dataset":
    from robustgraph.data import planetoid, pro_gnn, synthetic, unsplit

    if name == "synthetic":
        return synthetic.synthetic_dataset()
    if name.endswith("-planetoid"):
        return planetoid.load_planetoid(name.removesuffix("-planetoid"), data_dir)
    if name.startswith(("chameleon", "squirrel")):
        return unsplit.load_wikipedia(name, data_dir)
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
