"""Time and peak memory on large graphs, each job in a fresh process. See README.md."""

import argparse
import json
import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import graphs
import jax
from measure import gpu_peak_mib, peak_mib

import attacks
import res_jax
import robustgraph as rg
import sfr_jax

Figures = dict[str, float | str | None]


def _sfr(dataset: rg.Dataset, samples: int = 0) -> Figures:
    graph, labels, method, key = dataset.graph(), dataset.labels(), sfr_jax.SFR(), jax.random.key(0)
    fit, start = jax.jit(method.fit).lower(key, graph, labels).compile(), time.perf_counter()
    params, stages = jax.block_until_ready(fit(key, graph, labels))
    figures: Figures = {"graph": str(dataset), "fit_s": time.perf_counter() - start}
    figures["val_accuracy"] = float(stages.finetuning.val_accuracy.max())
    if samples:
        start = time.perf_counter()
        certificates = res_jax.certify(key, res_jax.Smoothed(method), params, graph, samples)
        figures["certified_at_1"] = float(certificates.accuracy(dataset.test_labels(), radius=1))
        figures["certify_s"] = time.perf_counter() - start
    return figures


def arxiv(arguments: argparse.Namespace) -> Figures:
    return _sfr(graphs.arxiv_edges(arguments.data), samples=200)


def products(arguments: argparse.Namespace, share: float) -> Figures:
    return _sfr(graphs.generated(graphs.PRODUCTS.times(share)))


def mettack(arguments: argparse.Namespace) -> Figures:
    dataset, attack, key = rg.load_dataset("pubmed"), attacks.Mettack(), jax.random.key(0)
    graph, labels, start = dataset.graph(), dataset.labels(), time.perf_counter()
    knowledge = attacks.Knowledge(labels, attacks.guess_classes(key, graph, labels, dataset.split.test))
    flips, _ = attack(key, graph, knowledge, attack.threat(arguments.flips))
    return {"graph": str(dataset), "flips": len(flips), "attack_s": time.perf_counter() - start}


JOBS = {
    "mettack": mettack,
    "arxiv": arxiv,
    "products-tenth": partial(products, share=0.1),
    "products": partial(products, share=1),
}


def run(name: str, arguments: argparse.Namespace) -> Figures:
    return {"job": name} | JOBS[name](arguments) | {"peak_mib": peak_mib(), "gpu_peak_mib": gpu_peak_mib()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--flips", type=int, default=10, help="for Mettack; 5%% of Pubmed's edges is 2216")
    parser.add_argument(
        "--data",
        type=Path,
        default=os.environ.get("ROBUSTGRAPH_DATA", "."),
        help="for arxiv, the folder with netbenchmark/adj_full.npz and OGB's ogb/arxiv/",
    )
    arguments = parser.parse_args()
    if "arxiv" in arguments.jobs and not (arguments.data / "netbenchmark/adj_full.npz").exists():
        parser.error(f"{arguments.data} has no netbenchmark/adj_full.npz. Pass --data, or other --jobs.")
    for name in arguments.jobs:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            print(json.dumps(process.submit(run, name, arguments).result()), flush=True)


if __name__ == "__main__":
    main()
