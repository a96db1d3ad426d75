"""Runs robustgraph beside DeepRobust and PyTorch Geometric, on Cora and on the CPU. See README.md."""

import argparse
import importlib
import json
import multiprocessing
import os
import platform
from concurrent.futures import ProcessPoolExecutor
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from measure import Measurement, measure
from problem import Problem

OURS = "robustgraph"
PACKAGES = ("robustgraph", "jax", "torch", "torch-geometric", "deeprobust")
# PyTorch's threads wait on one another, so a busy machine slows the peers far more than us.
QUIET_PERCENT = 20


class Side(NamedTuple):
    name: str
    module: str
    options: dict[str, bool] | None = None


class Job(NamedTuple):
    """`problem` and `score` name functions of judge.py, which only the driver may import: it loads JAX."""

    unit: str
    problem: str
    score: str
    peers: tuple[Side, ...]


JOBS = {
    "fit": Job(
        "fit",
        "cora",
        "score_fits",
        (
            Side("DeepRobust", "deep_robust"),
            Side("PyG, GCNConv", "pyg", {"edge_index": False}),
            Side("PyG, EdgeIndex.matmul", "pyg", {"edge_index": True}),
        ),
    ),
    "mettack": Job(
        "flip",
        "cora",
        "score_flips",
        (
            Side("DeepRobust, dense features", "deep_robust", {"sparse_features": False}),
            Side("DeepRobust, sparse features", "deep_robust", {"sparse_features": True}),
        ),
    ),
    "smoothing": Job("sample", "cora_with_encoder", "score_votes", (Side("PyG", "pyg"),)),
}


def run_side(job: str, side: Side, problem: Problem, repeats: int) -> Measurement:
    prepare = getattr(importlib.import_module(f"sides.{side.module}"), job)
    return measure(prepare(problem, **side.options or {}), repeats)


def run_job(name: str, repeats: int) -> list[dict[str, Any]]:
    job, judge = JOBS[name], importlib.import_module("judge")
    problem, measured, rows = getattr(judge, job.problem)(), {}, []
    columns = f"{'first call':>12}{'warm call':>12}{f'ms a {job.unit}':>13}{'peak MiB':>10}{'ratio':>8}"
    print(f"\n{name:30}{columns}", flush=True)
    for side in (Side(OURS, "ours"), *job.peers):
        if (busy := psutil.cpu_percent(interval=1)) > QUIET_PERCENT:
            print(f"Warning: other work is using {busy:.0f}% of the CPU, so do not quote the next line.")
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            found = measured[side.name] = process.submit(run_side, name, side, problem, repeats).result()
        ratio = found.warm_unit_s / measured[OURS].warm_unit_s
        scores = getattr(judge, job.score)(problem, found.answers, measured[OURS].answers)
        print(
            f"{side.name:30}{found.first_call_s:10.2f} s{found.warm_unit_s * found.units_a_call:10.2f} s"
            f"{1000 * found.warm_unit_s:13.2f}{found.peak_mib:10.0f}{ratio:8.1f} ",
            ", ".join(f"{score} {value:.3f}" for score, value in scores.items()),
            flush=True,
        )
        figures = {field: value for field, value in found._asdict().items() if field != "answers"}
        speed = {"warm_unit_s": found.warm_unit_s, "units_a_second": 1 / found.warm_unit_s, "ratio": ratio}
        rows.append({"side": side.name, "unit": job.unit, "busy_percent": busy} | figures | speed | scores)
    return rows


def hardware() -> dict[str, Any]:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return {
        "cpu": next(models, platform.processor()),
        "cores": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
        "memory_gib": round(psutil.virtual_memory().total / 2**30, 1),
        "system": f"{platform.system()} {platform.machine()}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", default=",".join(JOBS), help="default: %(default)s")
    parser.add_argument("--repeats", type=int, default=3, help="warm calls a side; default: %(default)s")
    parser.add_argument("--out", type=Path, default=Path("benchmark.json"), help="default: %(default)s")
    arguments = parser.parse_args()
    jobs = arguments.jobs.split(",")
    if not set(jobs) <= set(JOBS) or arguments.repeats < 1:
        parser.error(f"--jobs takes some of {', '.join(JOBS)}, and --repeats at least 1.")
    try:
        versions = {name: metadata.version(name) for name in PACKAGES} | {"python": platform.python_version()}
    except metadata.PackageNotFoundError as error:
        parser.error(f"{error.name} is not installed. See benchmarks/README.md.")

    # The sides inherit these. With a persistent cache, our first calls would skip their compilation.
    os.environ.update(JAX_PLATFORMS="cpu", JAX_ENABLE_COMPILATION_CACHE="false")
    results: dict[str, Any] = {"hardware": hardware(), "versions": versions, "jobs": {}}
    print(results["hardware"], versions, sep="\n")
    for name in jobs:
        results["jobs"][name] = run_job(name, arguments.repeats)
        arguments.out.write_text(json.dumps(results, indent=2) + "\n")
    print(f"\nA ratio is a side's warm time over ours, for the same work. Wrote {arguments.out}")


if __name__ == "__main__":
    main()
