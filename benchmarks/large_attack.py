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

import attacks
import robustgraph as rg


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--effort", type=float, default=0.1, help="of the search")
    given = parser.parse_args()
    dataset = arxiv_edges(given.folder)
    graph, labels, test, key = dataset.graph(), dataset.labels(), dataset.test_labels(), jax.random.key(0)
    victim = rg.GCN(hidden=32, epochs=100)
    params, _ = victim.fit(key, graph, labels)
    knowledge = attacks.Knowledge(labels, test, rg.evasion(victim, params, test, "probability-margin"))
    threat = attacks.Threat(attacks.budget_for(0.01, dataset.num_edges), mode="evasion")

    def accuracy(graph: rg.Graph) -> float:
        return float(np.mean(victim.apply(params, graph)[test.nodes].argmax(axis=1) == test.classes))

    print(f"{dataset}\nclean: {accuracy(graph):.1%}", flush=True)
    for attack in (
        attacks.Anneal(given.effort, chains=1),
        attacks.PRBCD(steps=50, block_size=1_000_000),
        attacks.Dice(),
    ):
        start, cpu = time.perf_counter(), time.process_time()
        flips, _ = attack(key, graph, knowledge, threat)
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        left = accuracy(flips.apply(graph))
        print(
            f"{type(attack).__name__}: {left:.1%} after {len(flips):,} flips",
            f"in {seconds:.0f} s ({cpu:.0f} s of CPU), with a peak of {peak:.1f} GiB so far",
            flush=True,
        )


if __name__ == "__main__":
    main()
