"""Trains methods with their defaults on the ten splits of tolokers, or with and without a graph's direction.

Each fit is that of `robustgraph train --dataset=NAME --method=METHOD --split_index=K --seed=K`.
"""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np
from stored import save, spread

import robustgraph as rg
from robustgraph import registry
from robustgraph.auditing.jobs.train import Training

SPLITS = 10


def scores(name: str, method: str, metric: str, split: int, directed: bool | None = None) -> list[float]:
    """Returns the validation and the test figure."""
    dataset = rg.load_dataset(name, split_index=split, directed=directed)
    chances: Any = (
        Training(dataset, method, metric=metric, seed=split, probabilities=True).run().probabilities
    )
    value = type(registry.build("metric", metric))(positive=1).of_logits
    logits = np.log(np.maximum(chances, 1e-30))
    return [float(value(logits[part], dataset.classes[part])) for part in dataset.split[1:]]


def ranking(name: str, method: str) -> Iterator[dict[str, Any]]:
    """Yields the method's line after each split."""
    found = []
    for split in range(SPLITS):
        found.append(scores(name, method, "roc-auc", split))
        val, test = np.transpose(found)
        line = {
            "method": method,
            "splits": len(found),
            "validation": spread(val),
            "test": spread(test),
        }
        yield line | {"worst split": f"{100 * test.min():.1f}"}


def direction(name: str, method: str) -> Iterator[dict[str, Any]]:
    """Yields the method's line after each split but the first, which has no standard error."""
    found = []
    for split in range(SPLITS):
        found.append([scores(name, method, "accuracy", split, directed)[1] for directed in (False, True)])
        merged, kept = np.transpose(found)
        if split:
            gain = 100 * (kept - merged)
            line = {"graph": name, "method": method, "splits": len(found)}
            line |= {"undirected": spread(merged), "directed": spread(kept)}
            yield line | {"gain": f"{gain.mean():+.1f} ± {gain.std(ddof=1) / np.sqrt(len(gain)):.1f}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", choices=("tolokers", "telegram", "chameleon-filtered-directed"))
    parser.add_argument("methods", nargs="+")
    parser.add_argument("--out", default="applied_graphs.json")
    arguments, lines = parser.parse_args(), {}
    title, measure, keys = ("Test accuracy (%)", direction, 2)
    if arguments.dataset == "tolokers":
        title, measure, keys = "ROC-AUC (%)", ranking, 1
    for method in arguments.methods:
        for line in measure(arguments.dataset, method):
            lines[method] = line
            print(*line.values(), sep="  ", flush=True)
            save(arguments.out, {title: list(lines.values())}, keys)


if __name__ == "__main__":
    main()
