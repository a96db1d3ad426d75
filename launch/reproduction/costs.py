"""Rough running times on two CPU cores, scaled from Cora. They only feed the estimate of a run's length."""

from launch import search_spaces
from launch.reproduction.design import Case, Cell
from robustgraph import Dataset

_CORA_NODES, _CORA_EDGES = 2485, 5069
_COMPILING = 1.0
_OWN_ATTACK = 3e-4
"""Seconds a node for PRBCD aimed at one model."""
# Seconds a fit on Cora with the default settings. Any other method counts as one second.
_FITS = {
    "gcn": 0.25,
    "mlp": 0.15,
    "sfr": 0.25,
    "gcn-jaccard": 0.25,
    "noisy-gcn": 0.4,
    "gcn-svd": 3,
    "simp-gcn": 2.5,
    "hang-quad": 4,
    "stable": 8,
    "soft-medoid-gdc": 30,
    "soft-median-gdc": 40,
    "pro-gnn": 3000,
    **dict.fromkeys(("grace", "gcl-jaccard", "dgi", "res-dgi", "gae"), 10),
    **dict.fromkeys(("res-grace", "bgrl", "res-bgrl", "node2vec"), 15),
    **dict.fromkeys(("ariel", "flip-grace"), 60),
}
# Seconds a flip on Cora, and the power of the nodes with which that grows.
_FLIPS = {"mettack": (0.09, 2.3), "grad": (0.09, 2.3), "clga-fast": (0.2, 1), "prbcd": (0.03, 0)}


def fit_seconds(cell: Cell, dataset: Dataset) -> float:
    if cell.variant.method == "pro-gnn":
        epochs = getattr(getattr(cell.method, "network", None), "epochs", 1000)
        return _FITS["pro-gnn"] * epochs / 1000 * (dataset.num_nodes / _CORA_NODES) ** 3
    size = (dataset.num_nodes / _CORA_NODES * 3 + dataset.num_edges / _CORA_EDGES) / 4
    return size if dataset.task == "graphs" else _FITS.get(cell.variant.method, 1.0) * size


def cell_seconds(cell: Cell, dataset: Dataset, seeds: int) -> float:
    tried = len(search_spaces.candidates(cell.method, cell.variant.search, 20)) if cell.variant.search else 0
    retrained = cell.case.mode == "poisoning" or cell.case.attack == "none"
    fits = retrained * fit_seconds(cell, dataset) * (seeds + tried * min(seeds, 3))
    own_attacks = seeds * (cell.case.attack == "prbcd" and not cell.case.aimed_at)
    samples = getattr(cell.method, "relaxed_samples", 1)
    return _COMPILING + fits + own_attacks * samples * _OWN_ATTACK * dataset.num_nodes


def attack_seconds(case: Case, dataset: Dataset, flips: int) -> float:
    seconds, power = _FLIPS.get(case.attack, (0, 0)) if not case.published else (0, 0)
    return flips * seconds * (dataset.num_nodes / _CORA_NODES) ** power
