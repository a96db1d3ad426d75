"""The search, PRBCD and DICE on the real edges and labels of ogbn-arxiv, with generated features.

The features are noisy class centres, so the accuracies compare the attacks and say nothing of arxiv.
The folder holds netbenchmark/adj_full.npz and OGB's ogb/arxiv/.
"""

import argparse
import resource
import time
from pathlib import Path

import jax
import numpy as np
from graphs import arxiv_edges
from stored import save, spread

import attacks
import robustgraph as rg


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--effort", type=float, default=0.1, help="of the search")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", default="large-attack.json")
    given = parser.parse_args()
    dataset, victim = arxiv_edges(given.folder), rg.GCN(hidden=32, epochs=100)
    graph, labels, test = dataset.graph(), dataset.labels(), dataset.test_labels()
    threat = attacks.Threat(attacks.budget_for(0.01, dataset.num_edges), mode="evasion")
    keys = [jax.random.key(seed) for seed in range(given.seeds)]
    models = [victim.fit(key, graph, labels)[0] for key in keys]

    def accuracy(params: object, graph: rg.Graph) -> float:
        return float(np.mean(victim.apply(params, graph)[test.nodes].argmax(axis=1) == test.classes))

    runs = {
        f"anneal, one chain at an effort of {given.effort:g}": attacks.Anneal(given.effort, chains=1),
        "prbcd, 50 steps on a block of a million pairs": attacks.PRBCD(steps=50, block_size=1_000_000),
        "dice": attacks.Dice(),
    }
    lines, clean = [], spread([accuracy(params, graph) for params in models])
    for name, attack in runs.items():
        left, seconds = [], []
        for key, params in zip(keys, models, strict=True):
            objective, start = rg.evasion(victim, params, test, "probability-margin"), time.process_time()
            flips, _ = attack(key, graph, attacks.Knowledge(labels, test, objective), threat)
            seconds.append(time.process_time() - start)
            left.append(accuracy(params, flips.apply(graph)))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        line = {"attack": name, "seeds": given.seeds, "clean": clean, "left": spread(left)}
        lines.append(line | {"CPU seconds": f"{np.median(seconds):.0f}", "peak GiB so far": f"{peak:.1f}"})
        print(lines[-1], flush=True)
        save(given.out, {f"Test accuracy (%) after {threat.budget:,} flips": lines})


if __name__ == "__main__":
    main()
