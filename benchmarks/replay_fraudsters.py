"""Checks an attack on Bitcoin OTC from its files alone. It imports nothing of robustgraph, and no JAX.

It applies a flips.csv to the ratings, insists that each flip is made by a fraudster within the own budget,
runs the saved GCN in NumPy, and prints how many of the test fraudsters are caught and how many get through.
"""

import argparse
import collections
import csv
import json
from pathlib import Path

import numpy as np
import scipy.sparse
from safetensors.numpy import load_file

Arc = tuple[int, int]


def edited(arcs: set[Arc], flips: Path, fraudsters: set[int], own_budget: int) -> set[Arc]:
    """Returns the arcs after the flips, or raises if they break the threat."""
    with flips.open(newline="", encoding="utf-8") as file:
        rows = [((int(row["source"]), int(row["target"])), row["change"]) for row in csv.DictReader(file)]
    made = collections.Counter(source for (source, _), _ in rows)
    faults = {
        "an arc is listed twice": len(dict(rows)) < len(rows),
        "an arc is a loop": any(source == target for (source, target), _ in rows),
        "a change does not fit the graph": any((arc in arcs) != (change == "remove") for arc, change in rows),
        "an edit is not made by a fraudster": not fraudsters >= made.keys(),
        "a fraudster makes too many edits": max(made.values(), default=0) > own_budget,
    }
    if found := [fault for fault, holds in faults.items() if holds]:
        raise ValueError(f"The flips break the threat: {', and '.join(found)}.")
    return arcs ^ {arc for arc, _ in rows}


def statistics(into: scipy.sparse.csr_array) -> np.ndarray:
    """Returns the ten degree statistics of each trader: five of the ratings received, five of those given."""
    logs = np.log1p(np.column_stack([into.sum(axis=1), into.sum(axis=0)]))
    heard, columns = np.column_stack([logs, logs.mean(axis=1) ** 2]), []
    for matrix in (into, into.T):
        count = matrix.sum(axis=1)
        means = matrix @ heard / np.maximum(count, 1)[:, None]
        deviation = np.sqrt(means[:, 2] - means[:, :2].mean(axis=1) ** 2 + 0.01) - 0.1
        columns += [np.log1p(count), np.log1p(count), means[:, 0], means[:, 1], deviation]
    return np.column_stack(columns)


def flagged(model: dict[str, np.ndarray], ids: list[int], arcs: set[Arc]) -> set[int]:
    """Returns the traders whom a GCN on one-hot ids and degree statistics takes for fraudsters."""
    place, count = {trader: number for number, trader in enumerate(ids)}, len(ids)
    sources, targets = np.array([(place[source], place[target]) for source, target in arcs]).T
    into = scipy.sparse.csr_array((np.ones(len(arcs)), (targets, sources)), (count, count))
    scale = scipy.sparse.diags_array((into.sum(axis=1) + 1) ** -0.5)
    operator = scale @ (into + scipy.sparse.eye_array(count)) @ scale
    (mean, deviation), first = model["params.degrees"], model["params.base.first.weight"]
    inputs = first[:count] + (statistics(into) - mean) / deviation @ first[count:]
    hidden = np.maximum(operator @ inputs + model["params.base.first.bias"], 0)
    logits = operator @ hidden @ model["params.base.second.weight"] + model["params.base.second.bias"]
    return {trader for trader, row in zip(ids, logits, strict=True) if row[1] > row[0]}


def replay(ratings: Path, masks: Path, model: Path, flips: Path, own_budget: int) -> dict[str, int]:
    """Of the ratings it reads only who rated whom."""
    arcs = set(map(tuple, np.loadtxt(ratings, int, delimiter=",", usecols=(0, 1)).tolist()))
    ids, _, _, tested, label, known = np.loadtxt(masks, int, delimiter=",", skiprows=1).T
    fraudsters, scored = (set(ids[label & known & part == 1].tolist()) for part in (1, tested))
    weights, traders = load_file(model), sorted(ids.tolist())
    caught = scored & flagged(weights, traders, arcs)
    still = flagged(weights, traders, edited(arcs, flips, fraudsters, own_budget))
    return {"fraudsters": len(scored), "caught": len(caught), "through": len(caught - still)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ratings", type=Path, required=True, help="otc_network.csv")
    parser.add_argument("--masks", type=Path, required=True, help="the split's masks_K.csv")
    parser.add_argument("--model", type=Path, required=True, help="a gcn's model.safetensors")
    parser.add_argument("--flips", type=Path, required=True)
    parser.add_argument("--own_budget", type=int, required=True)
    print(json.dumps(replay(**vars(parser.parse_args()))))
