"""SFR-GNN and the supervised defences that it is compared with."""

from robustgraph.gcn import GCN
from sfr_jax.baselines.gcn_jaccard import GCNJaccard
from sfr_jax.baselines.mlp import MLP
from sfr_jax.sfr import SFR

__all__ = ["GCN", "MLP", "SFR", "GCNJaccard"]
