"""Shows progress and the time left: live bars on a terminal, and a line now and then anywhere else."""

import contextlib
import datetime
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TaskProgressColumn, TextColumn
from rich.text import Text

from robustgraph import progress

_SECONDS_BETWEEN_LINES = 10
_TELLING_SHARE, _TELLING_STEPS, _TELLING_SECONDS = 0.05, 20, 2
_MOST_UNEVEN = 2


def _seconds_left(task: Task) -> float | None:
    """Returns rich's estimate, counted down since the last step, if the steps so far bear it out.

    rich measures the rate from the end of the first step, which leaves out the longest compilation.
    """
    if len(marks := task.fields["marks"]) < 2 or task.time_remaining is None:
        return None
    work, times = np.array(marks).T
    timed, waited = times[-1] - times[0], task.get_time() - times[-1]
    telling = work[-1] - work[0] >= _TELLING_SHARE * (task.total or 0) or len(work) > _TELLING_STEPS
    # The halves differ if one step held a whole attack, or if stored results came first.
    first_half = np.interp((work[0] + work[-1]) / 2, work, times) - times[0]
    quicker, slower = sorted((first_half, timed - first_half))
    steady = slower <= _MOST_UNEVEN * quicker and waited <= _MOST_UNEVEN * timed
    left = task.time_remaining - waited
    return left if telling and timed >= _TELLING_SECONDS and steady and left > 0 else None


class _TimeLeft(ProgressColumn):
    """Blank is better than wrong. A task cannot end before one that runs inside it."""

    def __init__(self, tasks: Callable[[], list[Task]]) -> None:
        super().__init__()
        self.tasks = tasks

    def render(self, task: Task) -> Text:
        inner = (_seconds_left(other) or 0 for other in self.tasks() if other.id > task.id)
        if (left := _seconds_left(task)) is None or _MOST_UNEVEN * left < max(inner, default=0):
            return Text()
        return Text(f"{datetime.timedelta(seconds=round(left))} left", "progress.remaining")


class _Display:
    def __init__(self, bars: Progress) -> None:
        self.bars, self.last_line = bars, bars.get_time()
        self.lock = threading.Lock()  # fits report their epochs from threads of their own

    def __call__(self, name: str, done: float, total: float) -> None:
        with self.lock:
            self._update(name, done, total)
            now = self.bars.get_time()
            if self.bars.disable and done < total and now - self.last_line > _SECONDS_BETWEEN_LINES:
                say(" | ".join(map(self._status, self.bars.tasks)))
                self.last_line = now

    def _update(self, name: str, done: float, total: float) -> None:
        task = next((task for task in self.bars.tasks if task.description == name), None)
        if task and (done >= total or not done or total != task.total):
            self.bars.remove_task(task.id)
            task = None
        if task is None and done < total:
            self.bars.add_task(name, total=total, completed=int(done), marks=[])
        elif task and done > task.completed:
            task.fields["marks"].append((done, self.bars.get_time()))
            self.bars.update(task.id, completed=done)

    def _status(self, task: Task) -> str:
        left = _TimeLeft(lambda: self.bars.tasks).render(task).plain
        return f"{task.description} {int(task.percentage)}% {left}".strip()


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


@contextlib.contextmanager
def showing_progress(clock: Callable[[], float] = time.monotonic) -> Iterator[None]:
    bars: Progress = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        _TimeLeft(lambda: bars.tasks),
        console=Console(stderr=True, force_jupyter=False),
        transient=True,
        refresh_per_second=2,
        speed_estimate_period=math.inf,  # one step can outlast any window
        get_time=clock,
        disable=not sys.stderr.isatty(),
    )
    with contextlib.nullcontext() if bars.disable else bars, progress.listening(_Display(bars), say):
        yield
