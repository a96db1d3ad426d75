"""Shows progress and the time left: live bars on a terminal, and a line now and then anywhere else."""

import contextlib
import datetime
import sys
import time
from collections.abc import Iterator
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from robustgraph import progress

_SECONDS_BETWEEN_LINES = 10


class _Display:
    def __init__(self, bars: Progress) -> None:
        self.bars, self.last_line = bars, time.monotonic()
        self.tasks: dict[str, Any] = {}
        self.started: dict[str, float] = {}
        self.status: dict[str, str] = {}

    def __call__(self, name: str, done: int, total: int) -> None:
        now = time.monotonic()
        if done >= total:
            if name in self.tasks:
                self.bars.remove_task(self.tasks.pop(name))
                del self.started[name], self.status[name]
            return
        if name not in self.tasks:
            self.tasks[name], self.started[name] = self.bars.add_task(name, total=total, left=""), now
        seconds = (now - self.started[name]) * (total - done) / max(done, 1)
        left = f"{datetime.timedelta(seconds=round(seconds))} left" if done else ""
        self.bars.update(self.tasks[name], completed=done, total=total, left=left)
        self.status[name] = f"{name} {done}/{total} {left}".strip()
        if self.bars.disable and now - self.last_line > _SECONDS_BETWEEN_LINES:
            say(" | ".join(self.status.values()))
            self.last_line = now


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


@contextlib.contextmanager
def showing_progress() -> Iterator[None]:
    console = Console(stderr=True, force_jupyter=False)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        "{task.fields[left]}",
    )
    bars = Progress(
        *columns, console=console, transient=True, refresh_per_second=2, disable=not sys.stderr.isatty()
    )
    with contextlib.nullcontext() if bars.disable else bars, progress.listening(_Display(bars)):
        yield
