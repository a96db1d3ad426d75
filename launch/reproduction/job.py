"""The `reproduce` job."""

import contextlib
import dataclasses
import datetime
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax

from launch.reproduction import catalog, costs
from launch.reproduction.design import Experiment, Measurement, Row
from launch.reproduction.plan import RowCell, TablePlan
from launch.reproduction.testbeds import Testbeds
from robustgraph import Attack, InputError, Method, progress, registry
from robustgraph.auditing import choices, inputs
from robustgraph.auditing.jobs.job import Spec
from robustgraph.auditing.named import Named, described
from robustgraph.auditing.results import Results
from robustgraph.auditing.runner import Destination, Runner
from robustgraph.data.catalog import DATASETS
from robustgraph.errors import unknown_name
from robustgraph.files import PathLike
from robustgraph.notes import NOT_RUN, Note
from robustgraph.report import exports
from robustgraph.report.tables import Table

_LONGEST_FIT = 900
"""On a CPU, a method whose one fit would take more seconds than this runs only if it is asked for by name."""


@dataclasses.dataclass(frozen=True, eq=False)
class Reproduction(Spec):
    """Reruns one of the papers' tables, or the part with some `datasets`, `methods` and `rates`.

    A data set or method that the table lacks is added to it. A cell that cannot be run does not stop the
    rest: its row has a `status` and a `reason`, and it is tried again when the run resumes. RES's tables use
    our defaults unless `preset` is "paper". Other arguments are as in `audit`.
    """

    table: str
    _: dataclasses.KW_ONLY
    datasets: str | Sequence[str] | None = None
    methods: choices.Methods | None = None
    rates: Sequence[float] | None = None
    seeds: int | None = None
    preset: str | None = None
    seed: int = 0
    settings: Mapping[str, Any] | None = None
    data_dir: PathLike | None = None

    def _run(self, destination: Destination) -> Results:
        experiment, changes = self._experiment, dict(self.settings or {})
        names, preset, methods = self._datasets(), self._preset(), self._methods()
        seeds = inputs.seeds(self.seed, experiment.seeds if self.seeds is None else self.seeds)
        attacks, parts = self._attacks(names, methods), [Named(*pair) for pair in methods.items()]
        if not (measurements := experiment.measurements(names, methods, self.rates, changes, preset)):
            raise InputError("Give at least one rate, such as 0.05.")
        settings = {
            "table": self._table,
            "preset": preset,
            "datasets": names,
            "methods": described(parts),
            "attacks": described(attacks.values()),
            "rates": self.rates and sorted(set(self.rates)),
            "seeds": seeds,
            "changes": changes,
        }
        runner = Runner("reproduce", destination, None, settings, ["table.md", "table.tex"], parts)

        testbeds = Testbeds([measurement.case for measurement in measurements], seeds, self.data_dir)
        patient = self.methods is not None or jax.default_backend() != "cpu"
        rows = _rows(TablePlan(runner, testbeds, attacks), experiment, measurements, patient)
        return _finish(runner, experiment, names, rows, experiment.notes_for(methods, changes))

    @property
    def _table(self) -> str:
        return self.table and self.table.strip().lower()

    @functools.cached_property
    def _experiment(self) -> Experiment:
        return catalog.experiment(self._table)

    def _datasets(self) -> list[str]:
        task = self._experiment.task
        names = _dataset_names(self._experiment.datasets if self.datasets is None else self.datasets)
        if other := [name for name in names if inputs.task(name) != task]:
            raise InputError(f"{self._table} classifies {task}, and {other[0]} is not a data set for that.")
        return names

    def _preset(self) -> str:
        presets = self._experiment.presets
        preset = next(iter(presets)) if self.preset is None else self.preset.strip().lower()
        if preset not in presets:
            raise unknown_name("preset", preset, presets)
        return preset

    def _methods(self) -> dict[str, Method]:
        usual = [variant.method for variant in self._experiment.variants]
        return choices.methods(usual if self.methods is None else self.methods, self._experiment.task)

    def _attacks(self, datasets: Sequence[str], methods: Mapping[str, Method]) -> dict[str, Named[Attack]]:
        cases = (case for name in datasets for case in self._experiment.cases(name))
        usual = {case.attack: registry.attack(case.attack) for case in cases if case.rate}
        return {part.name: part for part in choices.configured(methods, usual, self.settings)[1]}


def _finish(
    runner: Runner, experiment: Experiment, datasets: Sequence[str], rows: list[Row], notes: list[Note]
) -> Results:
    said = [note for row in rows for note in row.pop("notes", ())]
    notes = list(dict.fromkeys([*notes, *said, *_omissions(rows)]))
    shown = [
        table
        for name in datasets
        for table in experiment.layout(name, [row for row in rows if row["dataset"] == name])
    ]
    sections = {"title": experiment.title, "tables": [table._asdict() for table in shown]}
    return runner.finish(rows, notes, sections, lambda _: _pages(experiment, rows, shown, notes))


def _pages(
    experiment: Experiment, rows: list[Row], shown: list[Table], notes: list[Note]
) -> dict[str, bytes]:
    texts = {
        "table.md": exports.markdown(experiment.title, shown, notes),
        "table.tex": exports.latex(shown, notes),
    }
    return {name: text.encode() for name, text in texts.items()} | {
        f"plots/{plot.name}.{suffix}": plot.encoded(suffix)
        for plot in experiment.figures(rows)
        for suffix in ("png", "svg")
    }


def _dataset_names(chosen: str | Sequence[str]) -> list[str]:
    names = [name.strip().lower() for name in (chosen.split(",") if isinstance(chosen, str) else chosen)]
    for name in names or [""]:
        if name not in DATASETS:
            raise unknown_name("data set", name, DATASETS)
    return list(dict.fromkeys(names))


def _too_slow(cell: RowCell) -> bool:
    dataset = cell.plan.testbeds.dataset(cell.measurement.case.dataset)
    return costs.fit_seconds(cell.measurement, dataset) > _LONGEST_FIT


def _estimates(cells: Sequence[RowCell], patient: bool) -> list[float]:
    """Returns each cell's seconds. A shared attack counts once, with the first cell that needs it."""
    seconds, attacked = [0.0] * len(cells), {}
    for number, cell in enumerate(cells):
        case, testbeds = cell.measurement.case, cell.plan.testbeds
        with contextlib.suppress(InputError):  # such a cell fails at once
            if cell.plan.runner.has(cell) or (not patient and _too_slow(cell)):
                continue
            dataset, flips = testbeds.dataset(case.dataset), testbeds.budget(case)
            made = attacked.get((case.dataset, case.attack), 0)
            attacked[case.dataset, case.attack] = max(flips, made)
            seconds[number] = costs.own_seconds(cell.measurement, dataset, len(testbeds.seeds))
            seconds[number] += costs.attack_seconds(case, dataset, max(flips - made, 0))
    return seconds


def _rows(
    plan: TablePlan, experiment: Experiment, measurements: Sequence[Measurement], patient: bool
) -> list[Row]:
    cells = [RowCell(plan, measurement) for measurement in measurements]
    seconds, rows = _estimates(cells, patient), []
    estimate = datetime.timedelta(seconds=round(sum(seconds)))
    progress.announce(
        f"{sum(map(bool, seconds))} of {len(seconds)} cells to run. Estimated time: "
        f"{estimate} on two CPU cores."
    )
    for cell in progress.track(cells, "reproduce", seconds):
        row = _blank_row(cell.measurement, len(plan.testbeds.seeds))
        rows.append(row | {"paper": experiment.printed(row)} | _outcome(cell, patient))
    return rows


def _blank_row(measurement: Measurement, seeds: int) -> Row:
    """Returns what a row says even if its cell cannot be run."""
    case, variant, method, measure = measurement
    return {
        "dataset": case.dataset,
        "method": variant.label,
        "attack": case.attack,
        "rate": case.rate,
        "flips": None,
        "seeds": seeds,
        "accuracy_mean": None,
        "accuracy_std": None,
        "case": case.label,
        "mode": case.mode,
        "published": case.published,
        "measure": measure.__name__,
        "targeted": bool(case.flips_a_target),
        "uses_edges": method.traits.uses_edges,
        "usual_certificate": not variant.certify,
    }


def _outcome(cell: RowCell, patient: bool) -> Row:
    runner = cell.plan.runner
    try:
        if not patient and not runner.has(cell) and _too_slow(cell):
            raise InputError("One fit takes too long on a CPU. To run it anyway, name it in `methods`.")
        return runner.run(cell) | {"status": "done"}
    except InputError as error:
        return {"status": "not run", "reason": str(error)}
    except Exception as error:  # hours of other cells must not be lost to one
        return {"status": "failed", "reason": f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"}


def _omissions(rows: list[Row]) -> list[Note]:
    """Returns one warning for each reason, with the cells that it concerns."""
    groups: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        if row["status"] != "done":
            groups.setdefault((row["status"], row["reason"]), []).append(row)

    def listed(group: list[Row], key: str) -> str:
        return ", ".join(dict.fromkeys(row[key] for row in group))

    return [
        Note.warning(
            NOT_RUN,
            f"{status} on {listed(group, 'dataset')} ({listed(group, 'case')}): "
            f"{listed(group, 'method')}. {reason}",
        )
        for (status, reason), group in groups.items()
    ]
