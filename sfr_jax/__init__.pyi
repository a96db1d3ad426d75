from .baselines.gcn_jaccard import GCNJaccard as GCNJaccard
from .baselines.mlp import MLP as MLP
from .sfr import SFR as SFR
