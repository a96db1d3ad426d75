"""The names of the tables. Listing them imports nothing heavy."""

import importlib
from typing import TYPE_CHECKING

from robustgraph.errors import unknown_name

if TYPE_CHECKING:
    from launch.reproduction.design import Experiment

TABLES = {
    "sfr-robustness": "SFR-GNN's Table 2: accuracy under Mettack and GraD",
    "sfr-large": "SFR-GNN's Table 3: ogbn-arxiv and ogbn-products under PRBCD",
    "sfr-speed": "SFR-GNN's Table 4 and Figure 1: the time of an epoch",
    "sfr-heterophily": "SFR-GNN's Table 6: Chameleon and Squirrel under Mettack",
    "sfr-causes": "what may explain the gaps in Table 6: splits, preprocessing and attacks",
    "sfr-ablation": "SFR-GNN's Figure 3: without each part, and with other augmentations",
    "sfr-paired": "SFR-GNN's Lemma 2: one attacked graph with other features",
    "sfr-harsher": "SFR-GNN and the older baselines on the Mettack graphs of Pro-GNN's authors",
    "res-robustness": "RES: node accuracy of ten encoders under four attacks",
    "res-tuned": "RES's baselines, tuned on validation nodes, beside their published figures",
    "res-certified": "RES: certified accuracy, for several β, μ, α and rules",
    "res-graphs": "RES: whole graphs under attack, and certified",
    "res-ablation": "RES: FLIP, RES_iSjS, the training noise, β and the attack's rate",
}


def experiment(name: str | None) -> "Experiment":
    if name not in TABLES:
        raise unknown_name("table", str(name or ""), TABLES)
    paper, _, part = name.partition("-")
    return importlib.import_module(f"launch.reproduction.{paper}").EXPERIMENTS[part]
