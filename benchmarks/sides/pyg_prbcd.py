"""PyTorch Geometric's PRBCD, unchanged, on a victim that leaves it only the work that edges affect."""

import warnings

import numpy as np
import torch
from measure import Work
from problem import PRBCD_BLOCK, PRBCD_STEPS, Problem
from torch import Tensor, nn
from torch_geometric.nn import SimpleConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from sides.tensors import entries, tensors

with warnings.catch_warnings(action="ignore"):  # the whole of `contrib` warns that it is experimental
    from torch_geometric.contrib.nn import PRBCDAttack


class _Victim(nn.Module):
    """A GCN that is given X·W1, and normalises once for both layers."""

    def __init__(self, problem: Problem) -> None:
        super().__init__()
        first, second = problem.params["first"], problem.params["second"]
        self.bias, self.weight, self.last_bias = tensors(
            problem, first["bias"], second["weight"], second["bias"]
        )
        self.propagate = SimpleConv()

    def forward(self, projected: Tensor, arcs: Tensor, weights: Tensor) -> Tensor:
        operator = gcn_norm(arcs, weights, len(projected))
        hidden = (self.propagate(projected, *operator) + self.bias).relu()
        return self.propagate(hidden @ self.weight, *operator) + self.last_bias


def attack(problem: Problem) -> Work:
    projected = problem.features @ problem.params["first"]["weight"]
    projected, classes, test = tensors(problem, projected, problem.classes, problem.test)
    arcs, _ = entries(problem, problem.adjacency)
    # Early stopping would cost it one more forward pass an epoch.
    prbcd = PRBCDAttack(
        _Victim(problem), PRBCD_BLOCK, PRBCD_STEPS, 3 * PRBCD_STEPS // 4, log=False, with_early_stopping=False
    )

    def call(seed: int) -> np.ndarray:
        torch.manual_seed(seed)
        return prbcd.attack(projected, arcs, classes, problem.prbcd_budget, test)[1].T.cpu().numpy()

    return Work(call, PRBCD_STEPS)
