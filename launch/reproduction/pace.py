"""Gives up a loop whose measured pace shows that it would take too long, and says how long."""

import dataclasses
import datetime
from collections.abc import Callable
from typing import NamedTuple

from robustgraph import InputError

_TELLING_SHARE, _TELLING_STEPS = 0.1, 5


class Clock(NamedTuple):
    now: Callable[[], float]
    unit: str


class SlowFitError(InputError):
    """The loop was a fit, so the method's other cells on that data set need not be tried."""


@dataclasses.dataclass(frozen=True)
class Pace:
    """Watches the progress of one cell. A loop's first step is not timed, since it compiles."""

    limit: float
    clock: Clock
    error: type[InputError] = InputError
    _starts: dict[str, tuple[float, float]] = dataclasses.field(default_factory=dict)

    def __call__(self, name: str, done: float, total: float) -> None:
        if not 0 < done < total:
            self._starts.pop(name, None)
            return
        now = self.clock.now()
        started, before = self._starts.setdefault(name, (now, done))
        seconds, steps = now - started, done - before
        if seconds < _TELLING_SHARE * self.limit or steps < _TELLING_STEPS:
            return
        if (whole := seconds * total / steps) > self.limit:
            raise self.error(
                f"{name} did {steps:,.0f} of its {total:,.0f} steps in {seconds:.1f} {self.clock.unit}, so "
                f"all would take {datetime.timedelta(seconds=round(whole))}, which is over the limit."
            )
