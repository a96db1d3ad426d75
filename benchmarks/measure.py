"""Times work in a fresh process, which is stopped if it takes too long or fills the memory."""

import contextlib
import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple, Self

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
    """Of all the process's threads, and its commands. On a shared machine it is the steadier figure."""
    answer: np.ndarray
    peak_mib: float
    gpu_peak_mib: float | None


class Measurement(NamedTuple):
    units: float
    calls: list[Call]
    stopped: str | None = None
    """Why not even the first call ended, such as "time", "memory" or "an error"."""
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


def _cpu_seconds() -> float:
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def timed(work: Work, seed: int) -> Call:
    start, cpu_start = time.perf_counter(), _cpu_seconds()
    answer = work.call(seed)
    seconds, cpu_seconds = time.perf_counter() - start, _cpu_seconds() - cpu_start
    return Call(seconds, cpu_seconds, answer, peak_mib(), gpu_peak_mib())


def _serve(prepare: Callable[[], Work], driver: Connection) -> None:
    work = prepare()
    driver.send(work.units)
    while True:
        driver.send(timed(work, driver.recv()))


class _StoppedError(Exception):
    """Its argument says why."""


class _Process:
    """A side in a process of its own, which makes one call whenever it is asked."""

    def __init__(self, prepare: Callable[[], Work]) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(prepare, theirs), daemon=True)
        self.process.start()
        theirs.close()
        self.found = Measurement(1, [])

    def _reply(self, limit: float) -> Any:
        start = time.perf_counter()
        while not self.pipe.poll(0.2):
            if psutil.virtual_memory().available < _SPARE_BYTES:
                raise _StoppedError("memory")
            if time.perf_counter() - start > limit:
                raise _StoppedError("time")
        try:
            return self.pipe.recv()
        except EOFError:
            raise _StoppedError("an error") from None

    def _call(self, limit: float) -> None:
        self.pipe.send(len(self.found.calls))
        self.found.calls.append(self._reply(limit))

    def first_call(self, limit: float) -> Self:
        try:
            self.found = Measurement(self._reply(float("inf")), [])
            self._call(limit)
        except _StoppedError as why:
            self.found = self.found._replace(stopped=str(why), stopped_after_s=limit)
            self._end()
        return self

    def warm_calls(self, repeats: int, limit: float) -> Measurement:
        """Makes one call, and more for as long as the next should end within `limit` seconds of the start."""
        calls, end = self.found.calls, time.perf_counter() + limit
        with contextlib.suppress(_StoppedError):
            while 0 < len(calls) <= repeats:
                self._call(float("inf"))
                if time.perf_counter() + calls[-1].seconds > end:
                    break
        self._end()
        return self.found

    def call_by_cpu_time(self, limit: float) -> None:
        """Makes another call, unless those so far have used `limit` CPU seconds."""
        if self.found.calls and sum(call.cpu_seconds for call in self.found.calls) < limit:
            self._call(float("inf"))

    def _end(self) -> None:
        if self.process.is_alive():
            for child in psutil.Process(self.process.pid).children(recursive=True):
                child.kill()
            self.process.kill()
        self.process.join()


def measure(prepare: Callable[[], Work], repeats: int, limit: float) -> Measurement:
    """Makes a first call and up to `repeats` warm ones, as many as fit in `limit` seconds."""
    side = _Process(prepare).first_call(limit)
    left = limit - side.found.unit_s * side.found.units
    return side.warm_calls(repeats if left >= limit / 2 else 0, left)


def measure_together(
    sides: list[Callable[[], Work]], repeats: int, limit: float, first_limit: float
) -> Iterator[Measurement]:
    """Like `measure` for each side, but all start up and make their first calls at once.

    The warm calls take turns, and `limit` is theirs alone. A first call that waited for the others says
    nothing of its side, so one that is stopped gives no bound on its time.
    """
    with ThreadPoolExecutor(len(sides)) as pool:
        ready = list(pool.map(lambda prepare: _Process(prepare).first_call(first_limit), sides))
    for side in ready:
        found = side.warm_calls(repeats, limit)
        yield found._replace(stopped="a crowded start") if found.stopped == "time" else found


def measure_by_cpu_time(sides: list[Callable[[], Work]], repeats: int, limit: float) -> list[Measurement]:
    """Gives CPU seconds in place of the clock's. The sides alternate, so other work disturbs all alike."""
    ready = [_Process(prepare).first_call(float("inf")) for prepare in sides]
    for side in ready * repeats:
        side.call_by_cpu_time(limit)
    return [
        found._replace(calls=[call._replace(seconds=call.cpu_seconds) for call in found.calls])
        for found in (side.warm_calls(0, 0) for side in ready)
    ]
