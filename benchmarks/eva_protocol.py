"""The search on Cora-ML under the protocol of EvA (Akhondzadeh et al., ICLR 2026).

A random tenth of the nodes is the test set, which training never sees. The budget is a share of the edges
with an end among them. We train our usual GCN on a tenth of the nodes, and validate on another.
"""

import argparse

import jax
import numpy as np
from stored import save, spread

import attacks
import robustgraph as rg


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rates", nargs="+", type=float, default=[0.05])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", default="eva.json")
    given, whole, method, attack = parser.parse_args(), rg.load_dataset("cora-ml"), rg.GCN(), attacks.Anneal()
    found = {rate: [] for rate in given.rates}
    for seed in range(given.seeds):
        key, tenths = (
            jax.random.key(seed),
            np.array_split(np.random.default_rng(seed).permutation(whole.num_nodes), 10),
        )
        dataset = whole.replace(split=rg.Split(*map(np.sort, tenths[:3])))
        graph, labels, test = dataset.graph(), dataset.labels(), dataset.test_labels()
        at_test = np.isin(graph.adjacency.pairs, test.nodes).any(axis=1) & (
            np.asarray(graph.adjacency.weights) > 0
        )
        # Without their edges, the test nodes cannot reach the loss.
        params, _ = method.fit(key, graph.with_weights(graph.adjacency.weights * ~at_test), labels)
        knowledge = attacks.Knowledge(labels, test, rg.evasion(method, params, test))
        for rate in given.rates:
            flips, _ = attack(
                key, graph, knowledge, attack.threat(attacks.budget_for(rate, int(at_test.sum())))
            )
            clean, left = (
                np.mean(np.asarray(method.apply(params, own)).argmax(axis=1)[test.nodes] == test.classes)
                for own in (graph, flips.apply(graph))
            )
            found[rate].append((len(flips), clean, left))
    lines = []
    for rate, runs in found.items():
        counts, clean, left = np.transpose(runs)
        line = {"budget": f"{rate:.0%}", "flips": f"{counts.min():.0f} to {counts.max():.0f}"}
        lines.append(line | {"seeds": given.seeds, "clean": spread(clean), "anneal": spread(left)})
        print(lines[-1])
    save(given.out, {"Test accuracy (%) on Cora-ML": lines})


if __name__ == "__main__":
    main()
