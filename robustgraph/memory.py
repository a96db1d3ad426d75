"""How much memory there is, and how much a compiled program takes."""

import contextlib
import os
from pathlib import Path
from typing import Any

import jax
import psutil

from robustgraph.errors import InputError

GIB = 2**30
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_memory() -> float:
    """Returns the bytes of the device, or what ROBUSTGRAPH_MEMORY_GB says."""
    if stated := os.environ.get("ROBUSTGRAPH_MEMORY_GB"):
        with contextlib.suppress(ValueError):
            if float(stated) > 0:
                return float(stated) * GIB
        raise InputError(f"ROBUSTGRAPH_MEMORY_GB must be a number above 0; got {stated!r}.")
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit") or _host_memory()


def _host_memory() -> int:
    """Inside a container the machine's memory is not all ours."""
    found = [psutil.virtual_memory().total]
    for file in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            found.append(int(Path(file).read_text(encoding="ascii")))
    return min(found)


def peak_memory(program: Any) -> int:
    """Returns the bytes that XLA has planned for one run of a compiled program, on each device."""
    plan = program.memory_analysis()
    return plan.argument_size_in_bytes + plan.temp_size_in_bytes + plan.output_size_in_bytes
