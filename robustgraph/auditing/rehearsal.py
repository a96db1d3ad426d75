"""Computes an audit's cells side by side, ahead of the loop that reads them in order.

On a small graph an audit spends its time compiling, and running programs that fill one core. So a plan first
rehearses its steps in threads, and keeps nothing of that but the runner's records. Its own loop then finds
them there. A cell depends on its inputs alone, so the results are those of a run without a rehearsal.
"""

import contextvars
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from robustgraph import devices, progress
from robustgraph.data.dataset import Dataset
from robustgraph.threats.attack import ShortBudgetWarning

_MOST_NODES, _MOST_EDGES = 1000, 5000
"""Beyond these one cell keeps the cores busy, and the memory of many at once would count."""
_THREADS = 12
"""More than there are cores, since a step often waits for a cell that another one computes."""
_REPORT_SECONDS = 0.5

ALLOWED = contextvars.ContextVar("rehearsals allowed", default=False)
"""The command line sets it. A library call may stand in a `with jax...` block, which no thread would see."""


def pays(dataset: Dataset) -> bool:
    small = dataset.num_nodes <= _MOST_NODES and dataset.num_edges <= _MOST_EDGES
    return ALLOWED.get() and small and devices.threads() > 1


class Locks:
    """One lock a key, so that threads which need the same thing make it once."""

    def __init__(self) -> None:
        self._locks: dict[Hashable, threading.Lock] = {}

    def __getitem__(self, key: Hashable) -> threading.Lock:
        return self._locks.setdefault(key, threading.Lock())


def rehearse(
    name: str, steps: Sequence[Callable[[], object]], costs: Sequence[float], stop: threading.Event
) -> None:
    """Runs the steps, the dearest first. It ends early if one fails, which the plan's own loop will report.

    A long step may be a generator that yields the share of its work that is done.
    `stop` is set while the steps that are under way should end.
    """
    pool, done = ThreadPoolExecutor(_THREADS), [0.0] * len(steps)

    def run(number: int) -> None:
        outcome = steps[number]()
        for share in outcome if isinstance(outcome, Iterator) else ():
            done[number] = share * costs[number]
        done[number] = costs[number]

    # Each attack sets this filter too, and restores what it found. That is only safe if all find the same.
    with warnings.catch_warnings(action="ignore", category=ShortBudgetWarning):
        try:
            waiting = {pool.submit(run, n) for n in sorted(range(len(steps)), key=lambda n: -costs[n])}
            while waiting:
                progress.report(name, sum(done), sum(costs))
                ended, waiting = wait(waiting, _REPORT_SECONDS, FIRST_EXCEPTION)
                if any(future.exception() for future in ended):
                    break
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)
            stop.clear()
            progress.report(name, sum(costs), sum(costs))
