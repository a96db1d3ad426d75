"""Times a call, and reads the process's peak memory."""

import resource
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Work(NamedTuple):
    """One side of a job, ready to be timed. `call` takes a seed, and returns once its work is finished."""

    call: Callable[[int], np.ndarray]
    units: int = 1
    """How many fits, flips or samples one call makes."""


class Measurement(NamedTuple):
    units_a_call: int
    first_call_s: float
    warm_calls_s: list[float]
    peak_mib: float
    answers: list[np.ndarray]

    @property
    def warm_unit_s(self) -> float:
        return statistics.median(self.warm_calls_s) / self.units_a_call


def peak_mib() -> float:
    # On Linux, getrusage starts from the parent's peak, which would charge each side for the driver.
    if (status := Path("/proc/self/status")).exists():
        for line in status.read_text().splitlines():
            if line.startswith("VmHWM:"):
                return int(line.split()[1]) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def measure(work: Work, repeats: int) -> Measurement:
    seconds, answers = [], []
    for seed in range(1 + repeats):
        start = time.perf_counter()
        answers.append(work.call(seed))
        seconds.append(time.perf_counter() - start)
    return Measurement(work.units, seconds[0], seconds[1:], peak_mib(), answers)
