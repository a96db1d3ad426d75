"""The `reproduce` job."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax

from launch.reproduction import catalog, measures, records, rows
from launch.reproduction.design import Experiment, Measurement, Row
from launch.reproduction.plan import RowCell, TablePlan
from launch.reproduction.schedule import Schedule
from launch.reproduction.testbeds import Testbeds
from robustgraph import Attack, InputError, Method, registry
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
from robustgraph.settings import check_number


@dataclasses.dataclass(frozen=True, eq=False)
class Reproduction(Spec):
    """Reruns one of the papers' tables, or the part with some `datasets`, `methods`, `attacks` and `rates`.

    A data set or method that the table lacks is added to it. A cell that cannot be run does not stop the
    rest: its row has a `status` and a `reason`, and it is tried again when the run resumes. RES's tables use
    our defaults unless `preset` is "paper". Other arguments are as in `audit`.

    Attributes:
      record: a small file to which each cell is added as soon as it ends. It gathers the parts of one table
        that are run one after another, and keeps what a killed run has finished. `load_results` opens it.
      limit: gives up an attack, a vote or a search whose pace shows that it would take more seconds than
        this. The cell's reason then has the measured cost. With one worker on a CPU these are CPU seconds,
        and a long fit is given up too.
      workers: how many methods to run side by side. It pays on an accelerator, where most of the time goes
        to compiling, and needs that many times the memory.
    """

    table: str
    _: dataclasses.KW_ONLY
    datasets: str | Sequence[str] | None = None
    methods: choices.Methods | None = None
    attacks: str | Sequence[str] | None = None
    rates: Sequence[float] | None = None
    seeds: int | None = None
    preset: str | None = None
    seed: int = 0
    settings: Mapping[str, Any] | None = None
    data_dir: PathLike | None = None
    record: PathLike | None = None
    limit: float | None = None
    workers: int = 1

    def _run(self, destination: Destination) -> Results:
        experiment, changes = self._experiment, dict(self.settings or {})
        names, preset, methods = self._datasets(), self._preset(), self._methods()
        seeds = inputs.seeds(self.seed, experiment.seeds if self.seeds is None else self.seeds)
        attacks, parts = self._attacks(names, methods), [Named(*pair) for pair in methods.items()]
        only = None if self.attacks is None else _names(self.attacks)
        if not (measurements := experiment.measurements(names, methods, self.rates, changes, preset, only)):
            raise InputError("The table has no such cell. Give at least one of its rates, such as 0.05.")
        schedule = self._schedule(measurements)
        if self.record is not None:
            records.check(self.record, {"table": self._table, "preset": preset})
        settings = {
            "table": self._table,
            "preset": preset,
            "datasets": names,
            "methods": described(parts),
            "attacks": described(attacks.values()),
            "only_attacks": only,
            "rates": self.rates and sorted(set(self.rates)),
            "seeds": seeds,
            "changes": changes,
        }
        runner = Runner("reproduce", destination, None, settings, ["table.md", "table.tex"], parts)

        testbeds = Testbeds([measurement.case for measurement in measurements], seeds, self.data_dir)
        plan = TablePlan(runner, testbeds, attacks)
        found = [rows.blank(experiment, measurement) | {"seeds": len(seeds)} for measurement in measurements]

        def finished(number: int, outcome: Row) -> None:
            found[number] |= outcome
            if self.record is not None and jax.process_index() == 0:
                _add_to_record(self.record, runner, experiment, found[number])

        schedule.run([RowCell(plan, measurement) for measurement in measurements], finished)
        return _finish(runner, experiment, found, experiment.notes_for(methods, changes))

    def _schedule(self, measurements: Sequence[Measurement]) -> Schedule:
        check_number("workers", self.workers, whole=True, at_least=1)
        if self.limit is not None:
            check_number("limit", self.limit, above=0)
        if jax.process_count() > 1 and (self.workers > 1 or self.limit):
            raise InputError("Several hosts must stay in step, so they take neither `workers` nor `limit`.")
        if self.workers > 1 and any(each.measure is measures.speed for each in measurements):
            raise InputError("This table times its methods, so they must run alone. Leave out `workers`.")
        patient = self.methods is not None or jax.default_backend() != "cpu"
        return Schedule(patient, self.limit, self.workers)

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


def _finish(runner: Runner, experiment: Experiment, found: list[Row], notes: list[Note]) -> Results:
    said = [note for row in found for note in row.pop("notes", ())]
    omitted = [Note.warning(NOT_RUN, text) for text in rows.omissions(found)]
    notes, shown = list(dict.fromkeys([*notes, *said, *omitted])), rows.laid_out(experiment, found)
    sections = {"title": experiment.title, "tables": [table._asdict() for table in shown]}
    return runner.finish(found, notes, sections, lambda _: _pages(experiment, found, shown, notes))


def _add_to_record(path: PathLike, runner: Runner, experiment: Experiment, row: Row) -> None:
    """The record's tables hold all its rows, so that a table that was run in parts prints as one."""
    own = records.of(runner.content([row], (), {"title": experiment.title}))
    record = records.merged(records.read(path), own)
    datasets = {row["dataset"] for row in record["rows"]}
    whole = rows.whole(experiment, record["settings"]["preset"], record["rows"])
    shown = rows.laid_out(experiment, [row for row in whole if row["dataset"] in datasets])
    records.write(path, record | {"tables": [table._asdict() for table in shown]})


def _pages(
    experiment: Experiment, found: list[Row], shown: list[Table], notes: list[Note]
) -> dict[str, bytes]:
    texts = {
        "table.md": exports.markdown(experiment.title, shown, notes),
        "table.tex": exports.latex(shown, notes),
    }
    return {name: text.encode() for name, text in texts.items()} | {
        f"plots/{plot.name}.{suffix}": plot.encoded(suffix)
        for plot in experiment.figures(found)
        for suffix in ("png", "svg")
    }


def _names(chosen: str | Sequence[str]) -> list[str]:
    return [name.strip().lower() for name in (chosen.split(",") if isinstance(chosen, str) else chosen)]


def _dataset_names(chosen: str | Sequence[str]) -> list[str]:
    names = _names(chosen)
    for name in names or [""]:
        if name not in DATASETS:
            raise unknown_name("data set", name, DATASETS)
    return list(dict.fromkeys(names))
