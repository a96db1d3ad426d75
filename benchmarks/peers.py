"""Runs robustgraph beside DeepRobust and PyTorch Geometric, on a GPU if there is one. See README.md."""

import argparse
import importlib
import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import metadata
from itertools import chain
from pathlib import Path
from typing import Any

import psutil
from jobs import BANDWIDTH, JOBS, Job, Side
from measure import Measurement, Work, measure, measure_by_cpu_time, measure_together
from problem import Problem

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


def in_turn(sides: list[Callable[[], Work]], arguments: argparse.Namespace) -> Iterator[Measurement]:
    for prepare in sides:
        # Scoring the previous side leaves this process's own threads spinning for a moment.
        time.sleep(1)
        if (busy := psutil.cpu_percent(interval=0.5)) > QUIET_PERCENT:
            print(f"Warning: other work is using {busy:.0f}% of the CPU, so do not quote the next line.")
        yield measure(prepare, arguments.repeats, arguments.limit)


def chosen(job: Job, arguments: argparse.Namespace) -> Job:
    """Returns the job with the peers that were asked for."""
    peers = [side for side in job.peers if any(part in side.name for part in arguments.peers)]
    if checkout := arguments.beside:
        peers.append(job.ours._replace(name=checkout.resolve().name, checkout=checkout.resolve()))
    return job._replace(peers=tuple(peers))


def sides_of(job: Job) -> tuple[Side, ...]:
    return (BANDWIDTH,) * (job.unit == "product") + (job.ours, *job.peers)


def rows_of(
    name: str, job: Job, graph: str, problem: Problem, measured: Iterator[Measurement]
) -> list[dict[str, Any]]:
    """Takes the measurements of `sides_of` the job, and scores and prints each."""
    judge = importlib.import_module("judge")
    print(f"\n{f'{name}, {graph}':26}{'first call':>12}{f'ms a {job.unit}':>14}{'peak MiB':>10}{'ratio':>8}")
    bandwidth = 1 / next(measured).unit_s if job.unit == "product" else None
    rows, ours = [], None
    for side in (job.ours, *job.peers):
        found = next(measured)
        ours, scores = ours or found, {}
        if found.calls and ours.calls:
            answers = ([call.answer for call in each.calls] for each in (found, ours))
            scores = getattr(judge, job.score)(problem, *answers)
        if bandwidth:
            moved = judge.product_bytes(problem, side.options["width"]) / found.unit_s
            scores |= {"bandwidth_gb_s": bandwidth / 1e9, "share_of_bandwidth": moved / bandwidth}
        row = {"job": name, "graph": graph, "side": side.name, "unit": job.unit}
        rows.append(row | figures(found, ours) | scores)
        print(line(rows[-1], scores), flush=True)
    return rows


def run_jobs(names: list[str], graph: str, arguments: argparse.Namespace) -> Iterator[list[dict[str, Any]]]:
    judge = importlib.import_module("judge")
    kinds = {JOBS[name].problem for name in names}
    made = {kind: getattr(judge, kind)(graph)._replace(device=arguments.device) for kind in kinds}
    jobs = [chosen(JOBS[name], arguments) for name in names]
    by_job = [[partial(side.prepare, made[job.problem]) for side in sides_of(job)] for job in jobs]
    sides, calls = list(chain.from_iterable(by_job)), (arguments.repeats, arguments.limit)
    if arguments.one_core:
        measured = chain.from_iterable(measure_by_cpu_time(each, *calls) for each in by_job)
    elif arguments.together and sides:
        measured = measure_together(sides, *calls, arguments.together)
    else:
        measured = in_turn(sides, arguments)
    for name, job in zip(names, jobs, strict=True):
        yield rows_of(name, job, graph, made[job.problem], measured)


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
    parser.add_argument(
        "--peers",
        nargs="*",
        default=[""],
        metavar="TEXT",
        help="keep the peers with one of these in their names",
    )
    parser.add_argument(
        "--beside", type=Path, metavar="FOLDER", help="add the robustgraph of another checkout as a peer"
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--one-core",
        action="store_true",
        help="give every side one thread, and count CPU seconds. For a busy machine",
    )
    mode.add_argument(
        "--together",
        type=float,
        metavar="SECONDS",
        help="start a graph's sides at once, and give their first calls this long. For many cores",
    )
    parser.add_argument("--out", type=Path, default=Path("benchmark.json"), help="where the figures go")
    arguments = parser.parse_args()
    if arguments.repeats < 1 or arguments.limit <= 0:
        parser.error("--repeats and --limit must be above 0.")
    if arguments.beside and not (arguments.beside / "benchmarks" / "sides").exists():
        parser.error(f"--beside needs a checkout of robustgraph, and {arguments.beside} is none.")
    if arguments.one_core:
        if arguments.device == "cuda" or not hasattr(os, "sched_setaffinity"):
            parser.error("--one-core needs Linux, and runs on the CPU.")
        # The sides inherit the core, and XLA sizes its pool of threads by it.
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
        arguments.device = "cpu"
    sides = (side.function for name in arguments.jobs for side in chosen(JOBS[name], arguments).peers)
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
    if gpu:
        os.environ.update(JAX_DEFAULT_MATMUL_PRECISION="highest", XLA_PYTHON_CLIENT_PREALLOCATE="false")
    importlib.import_module("jax").config.update("jax_platforms", "cpu")  # for the driver alone
    results: dict[str, Any] = {"hardware": hardware() | {"gpu": gpu}, "versions": versions, "rows": []}
    results["first_calls"] = "together" if arguments.together else "alone"
    results["seconds"] = "of one core" if arguments.one_core else "on the clock"
    print(results["hardware"], versions, sep="\n")
    for graph in arguments.graphs:
        names = [name for name in arguments.jobs if graph in JOBS[name].graphs]
        for rows in run_jobs(names, graph, arguments):
            results["rows"] += rows
            arguments.out.write_text(json.dumps(results, indent=2) + "\n")
    print(f"\nA ratio is a side's warm time over ours, for the same work. Wrote {arguments.out}")
    if any(row.get("stopped") == "an error" for row in results["rows"]):
        raise SystemExit("A side failed.")


if __name__ == "__main__":
    main()
