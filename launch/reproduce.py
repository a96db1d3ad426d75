"""Reruns a table of one of the two papers, and prints our figures beside the printed ones.

Writes table.md, table.tex, results.csv, results.json and the figures. A killed run resumes, and a cell that
cannot be run is marked with the reason.
"""

from typing import Any

from absl import flags

from launch import cli, shared_flags
from launch.reproduction.catalog import TABLES
from launch.shared_flags import Values


def define_flags(values: Values) -> None:
    flags.DEFINE_string("table", None, f"One of {', '.join(TABLES)}.", values)
    flags.DEFINE_list("datasets", None, "Only these data sets. One that the table lacks is added.", values)
    flags.DEFINE_list("methods", None, "Only these methods. One that the table lacks is added.", values)
    flags.DEFINE_list("attacks", None, "Only these attacks, beside the clean graph.", values)
    flags.DEFINE_list("rates", None, "Only the cells at these rates of attack.", values)
    flags.DEFINE_integer(
        "seeds", None, "How many times to train each. By default as in the paper.", flag_values=values
    )
    flags.DEFINE_string(
        "preset",
        None,
        "For RES's tables, ours (the default), paper (its authors' settings) or hosts.",
        values,
    )
    flags.DEFINE_string("record", None, "A small file that gathers the cells of several runs.", values)
    flags.DEFINE_float(
        "limit", None, "Give up an attack, a vote or a fit that takes more seconds.", flag_values=values
    )
    flags.DEFINE_integer("workers", 1, "How many methods to run side by side.", flag_values=values)
    shared_flags.define_places(values)
    shared_flags.define_training(values)


def run(values: Values, command_line: str) -> Any:
    from launch.api import reproduce

    return reproduce(
        values.table,
        datasets=values.datasets,
        methods=values.methods,
        attacks=values.attacks,
        rates=shared_flags.numbers("rates", values.rates, float),
        seeds=values.seeds,
        preset=values.preset,
        data_dir=shared_flags.path(values.data_dir),
        record=shared_flags.path(values.record),
        limit=values.limit,
        workers=values.workers,
        **shared_flags.training(values),
        **shared_flags.output(values, command_line),
    )


if __name__ == "__main__":
    cli.main_of("reproduce")
