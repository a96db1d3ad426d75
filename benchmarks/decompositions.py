"""Fits pro-gnn with each `decomposition`, and prints an epoch's time and how the learned graphs differ."""

import argparse
import dataclasses
import time

import jax
import numpy as np

import robustgraph as rg
import sfr_jax
from robustgraph.graphs.sparse import dense
from sfr_jax.baselines.singular_values import ROUTES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="cora")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--decompositions", nargs="+", choices=ROUTES, default=["svd", "eigh", "products"])
    arguments = parser.parse_args()
    dataset, key = rg.load_dataset(arguments.dataset), jax.random.key(0)
    graph, labels = dataset.graph(), dataset.labels()
    network = dataclasses.replace(sfr_jax.ProGNN().network, epochs=arguments.epochs, keep="last")
    given, first = np.asarray(dense(graph.adjacency.matrix())), None
    print(f"{jax.devices()[0].device_kind}. A distance is from the first fit, over how far that one moved.")
    for name in arguments.decompositions:
        fit = jax.jit(sfr_jax.ProGNN(network, decomposition=name).fit).lower(key, graph, labels).compile()
        wall, cpu = time.perf_counter(), time.process_time()
        learned = np.asarray(fit(key, graph, labels)[0]["structure"])
        wall, cpu = np.array([time.perf_counter() - wall, time.process_time() - cpu]) / arguments.epochs
        first = learned if first is None else first
        distance = np.linalg.norm(learned - first) / np.linalg.norm(first - given)
        print(f"{name:10}{wall:8.3f} s an epoch,{cpu:8.3f} CPU s, distance {distance:.1e}", flush=True)


if __name__ == "__main__":
    main()
