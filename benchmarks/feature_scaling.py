"""Judges, on validation nodes alone, what `adapted_to` changes where the features are not words.

    python benchmarks/feature_scaling.py [--out=scaling.json]

It turns off the scaling of each row to a sum of 1, and gives GADC the transition "mean". The generated graphs
have three kinds of measurements and two densities. Cora stands for the words, on which nothing is changed.
"""

import argparse
import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from stored import save

import res_jax
import robustgraph as rg
import sfr_jax
from robustgraph.auditing import fitting
from robustgraph.data.synthetic import synthetic_dataset
from robustgraph.models.word_counts import is_bag_of_words
from robustgraph.threats.method_victim import MethodVictim

NODES, CLASSES, WIDTH, SEEDS = 1000, 4, 8, [0, 1, 2]
DGI = res_jax.DGI(hidden=32, epochs=100)
METHODS = {
    "gadc, scaled": sfr_jax.GADC(),
    "gadc, unscaled": sfr_jax.GADC(normalized=False),
    "gadc, unscaled, mean": sfr_jax.GADC(normalized=False, transition="mean"),
    "dgi, scaled": DGI,
    "dgi, unscaled": dataclasses.replace(DGI, normalized=False),
}


def generated() -> Iterator[tuple[rg.Dataset, int]]:
    """Yields each graph with a capacity for edges. All have one shape, and so share their programs."""
    for degree in (4, 16):
        graph = synthetic_dataset(NODES, CLASSES, mean_degree=degree, seed=degree)
        rng = np.random.default_rng(degree)
        signal = 0.4 * rng.normal(size=(CLASSES, WIDTH))[graph.classes] + rng.normal(size=(NODES, WIDTH))
        sizes = np.exp(0.3 * graph.classes[:, None] + 0.5 * rng.normal(size=(NODES, WIDTH)))
        kinds = {"centred": signal, "far from 0": signal + 3, "classes differ in size": sizes}
        for kind, features in kinds.items():
            name = f"{kind}, degree {degree}"
            yield graph.replace(name=name, features=features.astype(np.float32), columns=()), 8 * NODES


def line(dataset: rg.Dataset, capacity: int) -> dict[str, str]:
    graph, labels, val = dataset.graph(capacity), dataset.labels(), dataset.split.val
    found = {"graph": dataset.name, "taken for words": "yes" if is_bag_of_words(dataset.features) else "no"}
    for name, method in METHODS.items():
        accuracies = [
            np.mean(fitting.classes(MethodVictim(method, params), graph, seed)[val] == dataset.classes[val])
            for seed, params in zip(SEEDS, fitting.fit(method, SEEDS, graph, labels), strict=True)
        ]
        found[name] = f"{100 * np.mean(accuracies):.1f}"
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("scaling.json"))
    out, lines, cora = parser.parse_args().out, [], rg.load_dataset("cora")
    for dataset, capacity in [*generated(), (cora, cora.num_edges)]:
        lines.append(line(dataset, capacity))
        print(lines[-1], flush=True)
        save(out, {f"validation accuracy (%), {len(SEEDS)} seeds": lines})


if __name__ == "__main__":
    main()
