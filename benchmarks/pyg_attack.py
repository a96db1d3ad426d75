"""Audits the models of pyg_models.py on Cora, beside PyG's own PRBCDAttack. See docs/results/pytorch.md.

The standard suite runs without its attack on each node alone, which changes no accuracy.
"""

import argparse
import dataclasses
import warnings
from typing import Any

import numpy as np
import pyg_models
import torch
from stored import save, spread

import robustgraph as rg
from attacks.suites import STANDARD

with warnings.catch_warnings(action="ignore"):  # the whole of `contrib` warns that it is experimental
    from torch_geometric.contrib.nn import PRBCDAttack

RATE, BLOCK = 0.05, 250_000
"""The block is that of PyG's example. Every other setting is the attack's default."""
MODELS = ("gcn", "cached_gcn", "sage", "gat", "gin", "appnp", "gcn_in_jax", "gcn_in_numpy")
WITH_WEIGHTS = ("gcn", "appnp")
"""PyG's attack needs a gradient in `edge_weight`, which only these have."""


def left_by_pyg(model: torch.nn.Module, dataset: rg.Dataset) -> float:
    data, budget = rg.to_pyg(dataset), int(RATE * dataset.num_edges)
    attack, test = PRBCDAttack(model, BLOCK, log=False), data.test_mask.nonzero()[:, 0]
    edge_index, _ = attack.attack(data.x, data.edge_index, data.y, budget, test)
    with torch.no_grad():
        return float((model(data.x, edge_index).argmax(dim=1) == data.y)[test].float().mean())


def audited(name: str, dataset: rg.Dataset, seed: int) -> tuple[dict[str, float], int]:
    """Returns the accuracies, and how many self-checks fired."""
    model: Any = getattr(pyg_models, name)(dataset, seed)
    suite = dataclasses.replace(STANDARD, exposure=None)
    results = rg.Audit(dataset, attack=suite, model=model, rates=(0, RATE), seed=seed, floor=0).run()
    clean, worst = (row["accuracy_mean"] for row in results.rows)
    found = {"clean": clean, "the standard audit": worst}
    for trial in results.content["trials"]:
        if trial["direct"] and trial["attack"].startswith("prbcd"):
            found["our prbcd within it"] = trial["accuracy_mean"]
    if name in WITH_WEIGHTS:
        found["PyG's PRBCDAttack"] = left_by_pyg(model, dataset)
    return found, sum(note.level == "self-check" for note in results.notes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", default="pyg-audits.json")
    given, dataset, lines = parser.parse_args(), rg.load_dataset("cora"), []
    for name in given.models:
        runs, checks = zip(*(audited(name, dataset, seed) for seed in range(given.seeds)), strict=True)
        line = {"model": name, "seeds": given.seeds, "self-checks that fired": np.sum(checks)}
        lines.append(line | {column: spread([run[column] for run in runs]) for column in runs[0]})
        print(lines[-1], flush=True)
        save(given.out, {"Test accuracy (%)": lines})


if __name__ == "__main__":
    main()
