"""Runs a table's cells: which may run, in what order, and how many side by side."""

import contextlib
import dataclasses
import datetime
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed

import jax

from launch.reproduction import costs
from launch.reproduction.design import Row
from launch.reproduction.pace import Clock, Pace, SlowFitError
from launch.reproduction.plan import RowCell
from robustgraph import InputError, Method, progress

_LONGEST_FIT = 900
"""On a CPU, a method whose one fit would take more seconds than this runs only if it is asked for by name."""


@dataclasses.dataclass(frozen=True)
class Schedule:
    """Attributes:
    patient: whether to run a method however long its fit is expected to take.
    """

    patient: bool
    limit: float | None = None
    workers: int = 1
    _slow_fits: dict[tuple[str, Method], str] = dataclasses.field(default_factory=dict)

    def run(self, cells: Sequence[RowCell], finished: Callable[[int, Row], None]) -> None:
        """Tells `finished` each cell's number and outcome as soon as there is one."""
        seconds = self._estimates(cells)
        progress.announce(
            f"{sum(map(bool, seconds))} of {len(seconds)} cells to run. Estimated time: "
            f"{datetime.timedelta(seconds=round(sum(seconds)))} on two CPU cores."
        )
        if self.workers == 1:
            for number in progress.track(range(len(cells)), "reproduce", seconds):
                finished(number, self._outcome(cells[number]))
            return
        with contextlib.closing(self._side_by_side(cells)) as outcomes:
            for _ in progress.track(cells, "reproduce"):
                finished(*next(outcomes))

    def _side_by_side(self, cells: Sequence[RowCell]) -> Generator[tuple[int, Row], None, None]:
        """One thread takes all the cells of a variant, since they share compiled programs."""
        stop, futures = threading.Event(), [Future[tuple[int, Row]]() for _ in cells]

        def run(lane: list[int]) -> None:
            for number in lane:
                if not stop.is_set():
                    futures[number].set_result((number, self._outcome(cells[number])))

        with ThreadPoolExecutor(self.workers) as pool:
            try:
                for lanes in _stages(cells):
                    for lane in lanes:
                        pool.submit(run, lane)
                    stage = [futures[number] for lane in lanes for number in lane]
                    yield from (future.result() for future in as_completed(stage))
            finally:
                stop.set()

    def _skips(self, cell: RowCell) -> bool:
        dataset = cell.plan.testbeds.dataset(cell.measurement.case.dataset)
        return not self.patient and costs.fit_seconds(cell.measurement, dataset) > _LONGEST_FIT

    def _estimates(self, cells: Sequence[RowCell]) -> list[float]:
        """Returns each cell's seconds. A shared attack counts once, with the first cell that needs it."""
        seconds, attacked = [0.0] * len(cells), {}
        for number, cell in enumerate(cells):
            case, testbeds = cell.measurement.case, cell.plan.testbeds
            with contextlib.suppress(InputError):  # such a cell fails at once
                if cell.plan.runner.has(cell) or self._skips(cell):
                    continue
                dataset, flips = testbeds.dataset(case.dataset), testbeds.budget(case)
                made = attacked.get((case.dataset, case.attack), 0)
                attacked[case.dataset, case.attack] = max(flips, made)
                seconds[number] = costs.own_seconds(cell.measurement, dataset, len(testbeds.seeds))
                seconds[number] += costs.attack_seconds(case, dataset, max(flips - made, 0))
        return seconds

    @contextlib.contextmanager
    def _paced(self) -> Iterator[None]:
        """Side by side, neither the processor's time nor an epoch can be told from another cell's."""
        alone = self.workers == 1 and jax.default_backend() == "cpu"
        clock = Clock(time.process_time, "CPU s") if alone else Clock(time.monotonic, "s")
        with contextlib.ExitStack() as stack:
            if self.limit:
                stack.enter_context(progress.watching(Pace(self.limit, clock)))
            if self.limit and alone:
                stack.enter_context(progress.watching_epochs(Pace(self.limit, clock, SlowFitError)))
            yield

    def _outcome(self, cell: RowCell) -> Row:
        runner, fit = cell.plan.runner, (cell.measurement.case.dataset, cell.measurement.method)
        try:
            if fit in self._slow_fits and not runner.has(cell):
                raise InputError(self._slow_fits[fit])
            if self._skips(cell) and not runner.has(cell):
                raise InputError("One fit takes too long on a CPU. To run it anyway, name it in `methods`.")
            with self._paced():
                return runner.run(cell) | {"status": "done"}
        except InputError as error:
            if isinstance(error, SlowFitError):
                self._slow_fits[fit] = str(error)
            return {"status": "not run", "reason": str(error)}
        except Exception as error:  # hours of other cells must not be lost to one
            said = " ".join(str(error).split())[:300]
            return {"status": "failed", "reason": f"{type(error).__name__}: {said}"}


def _stages(cells: Sequence[RowCell]) -> list[list[list[int]]]:
    """Groups the cells by data set, whose models are kept meanwhile, and then into lanes.

    A targeted attack is scored once for each target, so its cells come after all the others.
    """
    stages: dict[str, dict[tuple[bool, str], list[int]]] = {}
    for number, (case, variant, *_) in enumerate(cell.measurement for cell in cells):
        lanes = stages.setdefault(case.dataset, {})
        lanes.setdefault((bool(case.flips_a_target), variant.label), []).append(number)
    return [[lanes[key] for key in sorted(lanes, key=lambda key: key[0])] for lanes in stages.values()]
