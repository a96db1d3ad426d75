"""Times work in a fresh process, which is stopped if it takes too long or fills the memory."""

import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

_SPARE_BYTES = 2**30


class Work(NamedTuple):
    """One side of a job, ready to be timed. `call` takes a seed, and returns once its work is finished."""

    call: Callable[[int], np.ndarray]
    units: float = 1
    """How many fits, flips or samples one call makes."""


class Call(NamedTuple):
    seconds: float
    cpu_seconds: float
    """Of all the process's threads. On a shared machine it is the steadier figure."""
    answer: np.ndarray
    peak_mib: float
    gpu_peak_mib: float | None


class Measurement(NamedTuple):
    units: float
    calls: list[Call]
    stopped: str | None = None
    """Why not even the first call ended: "time" or "memory"."""
    stopped_after_s: float = 0.0

    @property
    def unit_s(self) -> float:
        """The median warm call; or the first, if there was no time for more; or how long that one got."""
        seconds = [call.seconds for call in self.calls[1:] or self.calls] or [self.stopped_after_s]
        return statistics.median(seconds) / self.units


def peak_mib() -> float:
    """Returns the peak resident set of this process, or of a command that it ran."""
    scale = 2**20 if sys.platform == "darwin" else 2**10
    own, children = (
        resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    # On Linux, getrusage starts from the parent's peak, which would charge each side for the driver.
    if (status := Path("/proc/self/status")).exists():
        own = int(status.read_text().partition("VmHWM:")[2].split()[0])
    return max(own, children) / scale


def gpu_peak_mib() -> float | None:
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        return torch.cuda.max_memory_allocated() / 2**20
    if (jax := sys.modules.get("jax")) and jax.default_backend() != "cpu":
        return jax.local_devices()[0].memory_stats()["peak_bytes_in_use"] / 2**20
    return None


def timed(work: Work, seed: int) -> Call:
    start, cpu_start = time.perf_counter(), time.process_time()
    answer = work.call(seed)
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    return Call(seconds, cpu_seconds, answer, peak_mib(), gpu_peak_mib())


def _serve(prepare: Callable[[], Work], repeats: int, limit: float, driver: Connection) -> None:
    work, spent = prepare(), 0.0
    driver.send(work.units)
    for seed in range(1 + repeats):
        call = timed(work, seed)
        driver.send(call)
        if (spent := spent + call.seconds) + call.seconds > limit:
            break


def measure(prepare: Callable[[], Work], repeats: int, limit: float) -> Measurement:
    """Makes a first call and up to `repeats` warm ones, as many as fit in `limit` seconds."""
    context = multiprocessing.get_context("spawn")
    inbox, outbox = context.Pipe(duplex=False)
    process = context.Process(target=_serve, args=(prepare, repeats, limit, outbox))
    process.start()
    outbox.close()
    received, start = [], time.perf_counter()
    try:
        while True:
            if inbox.poll(0.2):
                received.append(inbox.recv())
                start = time.perf_counter()
                continue
            waited, full = time.perf_counter() - start, psutil.virtual_memory().available < _SPARE_BYTES
            if full or (received and waited > limit):
                units, *calls = received or [1]
                return Measurement(units, calls, None if calls else "memory" if full else "time", waited)
    except EOFError:
        process.join()
        if process.exitcode:
            raise SystemExit(f"A side failed with the status {process.exitcode}.") from None
        return Measurement(received[0], received[1:])
    finally:
        if process.is_alive():
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()
            process.kill()
        process.join()
