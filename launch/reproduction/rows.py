"""A table's rows before they are measured, and its whole layout around those that were."""

from collections.abc import Sequence

from launch.reproduction import records
from launch.reproduction.design import Experiment, Measurement, Row
from robustgraph import registry
from robustgraph.report.tables import Table


def blank(experiment: Experiment, measurement: Measurement) -> Row:
    """Returns what a row says even if its cell cannot be run."""
    case, variant, method, measure = measurement
    row = {
        "dataset": case.dataset,
        "method": variant.label,
        "attack": case.attack,
        "rate": case.rate,
        "flips": None,
        "seeds": None,
        "accuracy_mean": None,
        "accuracy_std": None,
        "case": case.label,
        "form": case.form,
        "mode": case.mode,
        "published": case.published,
        "measure": measure.__name__,
        "targeted": bool(case.flips_a_target),
        "uses_edges": method.traits.uses_edges,
        "usual_certificate": not variant.certify,
    }
    return row | {"paper": experiment.printed(row), "status": "not run"}


def whole(experiment: Experiment, preset: str, measured: Sequence[Row]) -> list[Row]:
    """Returns every row of the table in its order, with the measured ones in their places."""
    datasets = list(dict.fromkeys([*experiment.datasets, *(row["dataset"] for row in measured)]))
    methods = {each.method: registry.method(each.method, experiment.task) for each in experiment.variants}
    cells = experiment.measurements(datasets, methods, None, {}, preset)
    rows = {records.identity(row): row for row in (blank(experiment, cell) for cell in cells)}
    for row in measured:
        rows[records.identity(row)] = rows.get(records.identity(row), {}) | row
    return list(rows.values())


def laid_out(experiment: Experiment, rows: Sequence[Row]) -> list[Table]:
    return [
        table
        for name in dict.fromkeys(row["dataset"] for row in rows)
        for table in experiment.layout(name, [row for row in rows if row["dataset"] == name])
    ]


def omissions(rows: Sequence[Row]) -> list[str]:
    """Returns one sentence for each reason why cells have no figure, with the cells that it concerns."""
    groups: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        if "reason" in row:
            groups.setdefault((row["status"], row["reason"]), []).append(row)

    def listed(group: list[Row], key: str) -> str:
        return ", ".join(dict.fromkeys(row[key] for row in group))

    return [
        f"{status} on {listed(group, 'dataset')} ({listed(group, 'case')}): "
        f"{listed(group, 'method')}. {reason}"
        for (status, reason), group in groups.items()
    ]
