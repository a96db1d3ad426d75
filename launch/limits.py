"""Refuses work that cannot fit in memory, before it starts."""

import contextlib
import math
import os
from collections.abc import Mapping
from pathlib import Path

import jax
import numpy as np
import psutil

from attacks import Attack
from launch import hyperparameters, registry
from robustgraph import Dataset, InputError, Method

_GIB = 2**30
_BYTES_AN_EDGE = 120
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_memory() -> float:
    """Returns the bytes of the device, or what ROBUSTGRAPH_MEMORY_GB says."""
    if stated := os.environ.get("ROBUSTGRAPH_MEMORY_GB"):
        with contextlib.suppress(ValueError):
            if float(stated) > 0:
                return float(stated) * _GIB
        raise InputError(f"ROBUSTGRAPH_MEMORY_GB must be a number above 0; got {stated!r}.")
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit") or _host_memory()


def _host_memory() -> int:
    """Inside a container the machine's memory is not all ours."""
    found = [psutil.virtual_memory().total]
    for file in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            found.append(int(Path(file).read_text(encoding="ascii")))
    return min(found)


def _size(count: float) -> str:
    return f"{count / _GIB:,.1f} GiB" if count >= _GIB else f"{count / 2**20:,.2f} MiB"


def method_memory(method: Method, dataset: Dataset) -> int:
    """Estimates a fit's bytes: about 16 activations a node, 8 copies of the weights, the indexed graph."""
    settings = hyperparameters.flattened(hyperparameters.as_dict(method))
    widths = [value for path, value in settings.items() if path.split(".")[-1] in ("hidden", "width")]
    width, num_features = max(16, dataset.num_classes, *widths), dataset.features.shape[1]
    # `size` counts only the stored entries of a sparse matrix. A user's model gets dense features.
    sparse = (
        hyperparameters.is_built_in(method) or settings.get("sparse_features")
    ) and dataset.task == "nodes"
    stored = min(24 * dataset.features.size, 4 * dataset.num_nodes * num_features)
    features = stored if sparse else 4 * dataset.num_nodes * num_features
    return (
        4 * width * (16 * dataset.num_nodes + 8 * num_features)
        + _BYTES_AN_EDGE * dataset.num_edges
        + features
        + method.memory(dataset.sizes)
    )


def attack_memory(attack: Attack, dataset: Dataset) -> int:
    nodes = dataset.num_nodes
    if dataset.graph_index is not None:
        # One graph of this size has as many pairs as the test graphs have.
        nodes = math.ceil(np.linalg.norm(np.bincount(dataset.graph_index)[dataset.split.test]))
    return attack.memory(dataset.sizes._replace(nodes=nodes))


def fits(attack: Attack, dataset: Dataset) -> bool:
    return attack_memory(attack, dataset) <= available_memory()


def shards(dataset: Dataset, method: Method) -> bool:
    """Whether a fit is too large for one device, but fits when all of them share the edges."""
    spared = _BYTES_AN_EDGE * dataset.num_edges * (1 - 1 / jax.device_count())
    excess = method_memory(method, dataset) - available_memory()
    return 0 < excess <= spared and dataset.task == "nodes" and hyperparameters.is_built_in(method)


def check_memory(dataset: Dataset, work: Mapping[str, Method | Attack], flips: int = 0) -> None:
    """Raises with the estimate, and with the methods or attacks that would fit. `flips` may add edges."""
    available, inserted = available_memory(), _BYTES_AN_EDGE * min(flips, dataset.num_nodes**2 // 2)

    def needs(part: Method | Attack) -> int:
        if isinstance(part, Attack):
            return attack_memory(part, dataset)
        return method_memory(part, dataset) + inserted

    for name, part in work.items():
        if needs(part) > available:
            entries = registry.ATTACKS if isinstance(part, Attack) else registry.BY_TASK[dataset.task]
            others = {other: entry.build() for other, entry in entries.items()}
            fitting = [
                other
                for other, built in others.items()
                if needs(built) <= available and dataset.task in getattr(built, "tasks", [dataset.task])
            ]
            advice = (
                f"With their defaults these would fit: {', '.join(fitting)}."
                if fitting
                else "Use a smaller graph or budget."
            )
            raise InputError(
                f"{name} needs about {_size(needs(part))} on {dataset.num_nodes:,} nodes and "
                f"{dataset.num_edges:,} edges, but there are {_size(available)}. {advice}"
            )
