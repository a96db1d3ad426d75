"""Times `read_dataset` on generated CSV files with text ids, each size in a fresh process.

Usage: python benchmarks/reading.py [EDGES ...]
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

EDGES_PER_NODE = 10
_BATCH = 100_000


def write_graph(folder: Path, num_edges: int) -> None:
    """Writes edges in random order, the worst case for looking up ids, and nodes with four features."""
    rng, num_nodes = np.random.default_rng(0), num_edges // EDGES_PER_NODE
    with (folder / "edges.csv").open("w") as file:
        file.write("source,target\n")
        for start in range(0, num_edges, _BATCH):
            pairs = rng.integers(num_nodes, size=(min(_BATCH, num_edges - start), 2)).tolist()
            file.writelines(f"user-{source:08},user-{target:08}\n" for source, target in pairs)
    with (folder / "nodes.csv").open("w") as file:
        file.write("id,label,age,score,active,region\n")
        file.writelines(
            f"user-{node:08},class-{node % 7},{18 + node % 61},{node % 97 / 97:.4f},{node % 2},r{node % 11}\n"
            for node in range(num_nodes)
        )


def peak_megabytes() -> float:
    # macOS counts in bytes, Linux in kibibytes.
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    )


def measure(folder: Path) -> tuple[float, float, float]:
    """Returns the seconds taken, the peak memory, and how much of that the imports had taken before."""
    from robustgraph.data.readers import read_dataset

    imported, start = peak_megabytes(), time.perf_counter()
    read_dataset(folder / "edges.csv", folder / "nodes.csv")
    return time.perf_counter() - start, peak_megabytes(), imported


def main() -> None:
    print("| edges | nodes | files (MB) | seconds | peak memory (MB) | above the imports (MB) |")
    print("|--:|--:|--:|--:|--:|--:|")
    for num_edges in map(int, sys.argv[1:] or (1_000_000, 10_000_000)):
        with tempfile.TemporaryDirectory() as name:
            write_graph(Path(name), num_edges)
            size = sum(path.stat().st_size for path in Path(name).iterdir()) / 1e6
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                seconds, peak, imported = pool.submit(measure, Path(name)).result()
        print(
            f"| {num_edges:,} | {num_edges // EDGES_PER_NODE:,} | {size:.0f} | {seconds:.1f} | {peak:,.0f} "
            f"| {peak - imported:,.0f} |"
        )


if __name__ == "__main__":
    main()
