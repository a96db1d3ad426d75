"""The `reproduce` job."""

import contextlib
import datetime
from collections.abc import Mapping, Sequence
from typing import Any

import jax

from launch import terminal
from launch.reproduction import catalog, costs, layouts
from launch.reproduction.design import Cell, Experiment, Row
from launch.reproduction.lab import Lab, MeasureCell
from robustgraph import InputError, progress, registry
from robustgraph.auditing import choices, inputs
from robustgraph.auditing.named import Named, described
from robustgraph.auditing.results import Results
from robustgraph.auditing.runner import Destination, Out, Runner
from robustgraph.data.catalog import DATASETS
from robustgraph.errors import unknown_name
from robustgraph.files import PathLike
from robustgraph.notes import NOT_RUN, Note

_LONGEST_FIT = 900
"""On a CPU, a method whose one fit would take more seconds than this runs only if it is asked for by name."""


@terminal.showing_progress()
def reproduce(
    table: str,
    *,
    datasets: str | Sequence[str] | None = None,
    methods: choices.Methods | None = None,
    rates: Sequence[float] | None = None,
    seeds: int | None = None,
    preset: str | None = None,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    data_dir: PathLike | None = None,
    out: Out = None,
    overwrite: bool = False,
) -> Results:
    """Reruns one of the papers' tables, or the part with some `datasets`, `methods` and `rates`.

    A data set or method that the table lacks is added to it. A cell that cannot be run does not stop the
    rest: its row has a `status` and a `reason`, and it is tried again when the run resumes. RES's tables use
    our defaults unless `preset` is "paper". Other arguments are as in `audit`.
    """
    table = table and table.strip().lower()
    experiment = catalog.experiment(table)
    names = _dataset_names(experiment.datasets if datasets is None else datasets)
    if other := [name for name in names if inputs.task(name) != experiment.task]:
        raise InputError(f"{table} classifies {experiment.task}, and {other[0]} is not a data set for that.")
    preset = next(iter(experiment.presets)) if preset is None else preset.strip().lower()
    if preset not in experiment.presets:
        raise unknown_name("preset", preset, experiment.presets)
    named = choices.methods(
        [variant.method for variant in experiment.variants] if methods is None else methods, experiment.task
    )
    all_seeds = inputs.seeds(seed, experiment.seeds if seeds is None else seeds)
    usual = {
        case.attack: registry.attack(case.attack)
        for name in names
        for case in experiment.cases(name)
        if case.rate
    }
    attacks = {part.name: part for part in choices.configured(named, usual, settings)[1]}
    parts = [Named(*pair) for pair in named.items()]
    if not (cells := experiment.cells(names, named, rates, settings or {}, preset)):
        raise InputError("Give at least one rate, such as 0.05.")
    run = {
        "table": table,
        "preset": preset,
        "datasets": names,
        "methods": described(parts),
        "attacks": described(attacks.values()),
    }
    run |= {"rates": rates and sorted(set(rates)), "seeds": all_seeds, "changes": dict(settings or {})}
    runner = Runner("reproduce", Destination.of(out, overwrite), None, run, ["table.md", "table.tex"], parts)

    lab = Lab(runner, cells, attacks, all_seeds, data_dir)
    rows = _rows(lab, experiment, patient=methods is not None or jax.default_backend() != "cpu")
    notes = [
        *experiment.notes_for(named, settings or {}),
        *(note for row in rows for note in row.pop("notes", ())),
        *_omissions(rows),
    ]
    shown = [
        part
        for name in names
        for part in experiment.layout(name, [row for row in rows if row["dataset"] == name])
    ]
    notes = list(dict.fromkeys(notes))

    def pages(_: Any) -> dict[str, bytes]:
        texts = {
            "table.md": layouts.markdown(experiment.title, shown, notes),
            "table.tex": layouts.latex(shown, notes),
        }
        return {name: text.encode() for name, text in texts.items()} | {
            f"plots/{plot.name}.{suffix}": plot.encoded(suffix)
            for plot in experiment.figures(rows)
            for suffix in ("png", "svg")
        }

    sections = {"title": experiment.title, "tables": [part._asdict() for part in shown]}
    return runner.finish(rows, notes, sections, pages)


def _dataset_names(chosen: str | Sequence[str]) -> list[str]:
    names = [name.strip().lower() for name in (chosen.split(",") if isinstance(chosen, str) else chosen)]
    for name in names or [""]:
        if name not in DATASETS:
            raise unknown_name("data set", name, DATASETS)
    return list(dict.fromkeys(names))


def _too_slow(lab: Lab, cell: Cell) -> bool:
    return costs.fit_seconds(cell, lab.dataset(cell.case.dataset)) > _LONGEST_FIT


def _estimates(lab: Lab, patient: bool) -> list[float]:
    """Returns each cell's seconds. A shared attack counts once, with the first cell that needs it."""
    seconds, attacked = [0.0] * len(lab.cells), {}
    for number, cell in enumerate(lab.cells):
        with contextlib.suppress(InputError):  # such a cell fails at once
            if lab.runner.has(MeasureCell(lab, cell)) or (not patient and _too_slow(lab, cell)):
                continue
            dataset, case, flips = lab.dataset(cell.case.dataset), cell.case, lab.budget(cell.case)
            made = attacked.get((case.dataset, case.attack), 0)
            attacked[case.dataset, case.attack] = max(flips, made)
            seconds[number] = costs.cell_seconds(cell, dataset, len(lab.seeds))
            seconds[number] += costs.attack_seconds(case, dataset, max(flips - made, 0))
    return seconds


def _rows(lab: Lab, experiment: Experiment, patient: bool) -> list[Row]:
    seconds, rows = _estimates(lab, patient), []
    estimate = datetime.timedelta(seconds=round(sum(seconds)))
    progress.announce(
        f"{sum(map(bool, seconds))} of {len(seconds)} cells to run. Estimated time: "
        f"{estimate} on two CPU cores."
    )
    for cell in progress.track(lab.cells, "reproduce", seconds):
        case = cell.case
        row = {
            "dataset": case.dataset,
            "method": cell.variant.label,
            "attack": case.attack,
            "rate": case.rate,
        }
        row |= {"flips": None, "seeds": len(lab.seeds), "accuracy_mean": None, "accuracy_std": None}
        row |= {
            "case": case.label,
            "mode": case.mode,
            "published": case.published,
            "measure": cell.measure.__name__,
            "targeted": bool(case.flips_a_target),
            "uses_edges": cell.method.traits.uses_edges,
            "usual_certificate": not cell.variant.certify,
        }
        rows.append(row | {"paper": experiment.printed(row)} | _outcome(lab, cell, patient))
    return rows


def _outcome(lab: Lab, cell: Cell, patient: bool) -> Row:
    try:
        if not patient and not lab.runner.has(MeasureCell(lab, cell)) and _too_slow(lab, cell):
            raise InputError("One fit takes too long on a CPU. To run it anyway, name it in `methods`.")
        return lab.runner.run(MeasureCell(lab, cell)) | {"status": "done"}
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
