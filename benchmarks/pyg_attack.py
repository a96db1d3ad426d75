"""Scores a model of pyg_models.py in plain PyG: after PyG's own PRBCDAttack, or after a flips file.

python benchmarks/pyg_attack.py NAME [flips.csv]
"""

import sys
import warnings

import pyg_models
import torch

import robustgraph as rg

with warnings.catch_warnings(action="ignore"):  # the whole of `contrib` warns that it is experimental
    from torch_geometric.contrib.nn import PRBCDAttack

RATE, BLOCK = 0.05, 250_000
"""The block is that of PyG's example. Every other setting is the attack's default."""


def main(name: str, flips: str | None = None) -> None:
    dataset = rg.load_dataset("cora")
    model, data = getattr(pyg_models, name)(dataset), rg.to_pyg(dataset)
    if flips is None:
        attack, test = PRBCDAttack(model, BLOCK, log=False), data.test_mask.nonzero()[:, 0]
        edge_index, _ = attack.attack(data.x, data.edge_index, data.y, int(RATE * dataset.num_edges), test)
    else:
        edge_index = rg.to_pyg(dataset.perturbed(rg.read_flips(flips, dataset))).edge_index
    with torch.no_grad():
        for stage, arcs in (("clean", data.edge_index), ("attacked", edge_index)):
            correct = (model(data.x, arcs).argmax(dim=1) == data.y)[data.test_mask]
            print(f"{name} {stage}: {int(correct.sum()) / len(correct):.6f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
