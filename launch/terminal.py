"""Shows progress and the time left: live bars on a terminal, and a line now and then anywhere else."""

import contextlib
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, Task, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.text import Text

from robustgraph import progress

_SECONDS_BETWEEN_LINES = 10
_TELLING_SHARE, _TELLING_STEPS = 0.05, 20


class _TimeLeft(TimeRemainingColumn):
    """Stays blank until enough of the work was timed, since a few early steps may still be compiling.

    rich measures the rate from the end of the first step, which leaves out the longest compilation.
    """

    def render(self, task: Task) -> Text:
        timed = task.completed - task.fields["first"]
        telling = timed >= _TELLING_SHARE * (task.total or 0) or task.fields["steps"] > _TELLING_STEPS
        return super().render(task).append(" left") if telling and task.speed else Text()


class _Display:
    def __init__(self, bars: Progress) -> None:
        self.bars, self.last_line = bars, bars.get_time()
        self.lock = threading.Lock()  # fits report their epochs from threads of their own

    def __call__(self, name: str, done: float, total: float) -> None:
        with self.lock:
            self._update(name, done, total)
            now = self.bars.get_time()
            if self.bars.disable and done < total and now - self.last_line > _SECONDS_BETWEEN_LINES:
                say(" | ".join(map(_status, self.bars.tasks)))
                self.last_line = now

    def _update(self, name: str, done: float, total: float) -> None:
        task = next((task for task in self.bars.tasks if task.description == name), None)
        if task and (done >= total or not done or total != task.total):
            self.bars.remove_task(task.id)
            task = None
        if task is None and done < total:
            self.bars.add_task(name, total=total, completed=int(done), first=done, steps=0)
        elif task and done > task.completed:
            steps = task.fields["steps"]
            self.bars.update(
                task.id, completed=done, steps=steps + 1, first=task.fields["first"] if steps else done
            )


def _status(task: Task) -> str:
    return f"{task.description} {int(task.percentage)}% {_TimeLeft().render(task).plain}".strip()


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


@contextlib.contextmanager
def showing_progress(clock: Callable[[], float] = time.monotonic) -> Iterator[None]:
    bars = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        _TimeLeft(),
        console=Console(stderr=True, force_jupyter=False),
        transient=True,
        refresh_per_second=2,
        speed_estimate_period=math.inf,  # one step can outlast any window
        get_time=clock,
        disable=not sys.stderr.isatty(),
    )
    with contextlib.nullcontext() if bars.disable else bars, progress.listening(_Display(bars), say):
        yield
