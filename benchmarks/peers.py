"""Runs robustgraph beside DeepRobust and PyTorch Geometric, on a GPU if there is one. See README.md."""

import argparse
import importlib
import json
import os
import platform
import subprocess
import sys
import time
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil
from jobs import BANDWIDTH, JOBS, Job
from measure import Measurement, measure

PACKAGES = ("robustgraph", "jax", "torch", "torch-geometric")
GRAPHS = ("cora", "pubmed", "arxiv-size")
# PyTorch's threads wait on one another, so a busy machine slows the peers far more than us.
QUIET_PERCENT = 20


def figures(found: Measurement, ours: Measurement) -> dict[str, Any]:
    """A side that was stopped for time has only a lower bound. One stopped for memory has no figure."""
    if found.stopped or ours.stopped:
        bounded = found.stopped == "time" and not ours.stopped
        bound = {"ratio_at_least": found.unit_s / ours.unit_s} if bounded else {}
        if found.stopped:
            return {"stopped": found.stopped, "stopped_after_s": found.stopped_after_s} | bound
    first, *warm = found.calls
    return {
        "first_call_s": first.seconds,
        "warm_calls_s": [call.seconds for call in warm],
        "cpu_s": [call.cpu_seconds for call in found.calls],
        "units_a_call": found.units,
        "unit_s": found.unit_s,
        "ratio": None if ours.stopped else found.unit_s / ours.unit_s,
        "peak_mib": found.calls[-1].peak_mib,
        "gpu_peak_mib": found.calls[-1].gpu_peak_mib,
    }


def line(row: dict[str, Any], scores: dict[str, float]) -> str:
    if "stopped" in row:
        bound = f", so the ratio is over {row['ratio_at_least']:.0f}" if "ratio_at_least" in row else ""
        return f"{row['side']:26}stopped for {row['stopped']} after {row['stopped_after_s']:.0f} s{bound}"
    return (
        f"{row['side']:26}{row['first_call_s']:10.2f} s{1000 * row['unit_s']:14.2f}{row['peak_mib']:10.0f}"
        f"{row['ratio'] or float('nan'):8.1f}  " + ", ".join(f"{name} {x:.3g}" for name, x in scores.items())
    )


def run_job(name: str, job: Job, graph: str, arguments: argparse.Namespace) -> list[dict[str, Any]]:
    judge = importlib.import_module("judge")
    problem = getattr(judge, job.problem)(graph)._replace(device=arguments.device)
    print(f"\n{f'{name}, {graph}':26}{'first call':>12}{f'ms a {job.unit}':>14}{'peak MiB':>10}{'ratio':>8}")
    bandwidth = None
    if job.unit == "product":
        bandwidth = 1 / measure(partial(BANDWIDTH.prepare, problem), 5, arguments.limit).unit_s
    rows, ours = [], None
    for side in (job.ours, *job.peers):
        # Scoring the previous side leaves this process's own threads spinning for a moment.
        time.sleep(1)
        if (busy := psutil.cpu_percent(interval=0.5)) > QUIET_PERCENT:
            print(f"Warning: other work is using {busy:.0f}% of the CPU, so do not quote the next line.")
        found = measure(partial(side.prepare, problem), arguments.repeats, arguments.limit)
        ours, scores = ours or found, {}
        if found.calls and ours.calls:
            answers = ([call.answer for call in each.calls] for each in (found, ours))
            scores = getattr(judge, job.score)(problem, *answers)
        if bandwidth:
            moved = judge.product_bytes(problem, side.options["width"]) / found.unit_s
            scores |= {"bandwidth_gb_s": bandwidth / 1e9, "share_of_bandwidth": moved / bandwidth}
        row = {"job": name, "graph": graph, "side": side.name, "unit": job.unit, "busy_percent": busy}
        rows.append(row | figures(found, ours) | scores)
        print(line(rows[-1], scores), flush=True)
    return rows


def gpu_name() -> str | None:
    """Asks another process, so that the driver holds none of the GPU's memory."""
    code = "import torch; print(torch.cuda.get_device_name() if torch.cuda.is_available() else '')"
    return subprocess.check_output([sys.executable, "-c", code], text=True).strip() or None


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
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS), help="the jobs to run")
    parser.add_argument(
        "--graphs", nargs="+", choices=GRAPHS, default=GRAPHS, help="the graphs to run them on"
    )
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto", help="for all sides")
    parser.add_argument("--repeats", type=int, default=3, help="warm calls a side")
    parser.add_argument("--limit", type=float, default=90, help="seconds of calls a side")
    parser.add_argument("--out", type=Path, default=Path("benchmark.json"), help="where the figures go")
    arguments = parser.parse_args()
    if arguments.repeats < 1 or arguments.limit <= 0:
        parser.error("--repeats and --limit must be above 0.")
    sides = (side.function for name in arguments.jobs for side in JOBS[name].peers)
    packages = PACKAGES + ("deeprobust",) * any(side.startswith("deep_robust.") for side in sides)
    try:
        versions = {name: metadata.version(name) for name in packages} | {"python": platform.python_version()}
    except metadata.PackageNotFoundError as error:
        parser.error(f"{error.name} is not installed. See benchmarks/README.md.")
    gpu = None if arguments.device == "cpu" else gpu_name()
    if arguments.device == "cuda" and not gpu:
        parser.error("PyTorch finds no GPU.")
    arguments.device = "cuda" if gpu else "cpu"

    # The sides inherit these. With a persistent cache, our first calls would skip their compilation. On a
    # GPU, JAX would multiply in TF32 where PyTorch uses float32.
    os.environ.update(JAX_PLATFORMS=arguments.device, JAX_ENABLE_COMPILATION_CACHE="false")
    os.environ.update({"JAX_DEFAULT_MATMUL_PRECISION": "highest"} if gpu else {})
    importlib.import_module("jax").config.update("jax_platforms", "cpu")  # for the driver alone
    results: dict[str, Any] = {"hardware": hardware() | {"gpu": gpu}, "versions": versions, "rows": []}
    print(results["hardware"], versions, sep="\n")
    for graph in arguments.graphs:
        for name in (name for name in arguments.jobs if graph in JOBS[name].graphs):
            results["rows"] += run_job(name, JOBS[name], graph, arguments)
            arguments.out.write_text(json.dumps(results, indent=2) + "\n")
    print(f"\nA ratio is a side's warm time over ours, for the same work. Wrote {arguments.out}")


if __name__ == "__main__":
    main()
