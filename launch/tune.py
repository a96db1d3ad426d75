"""Searches a method's hyperparameters on validation data. Writes best.flags for --flagfile."""

from typing import Any

from absl import flags

from launch import cli, shared_flags
from launch.shared_flags import Values
from robustgraph.errors import InputError


def define_flags(values: Values) -> None:
    flags.DEFINE_string("method", None, "The method. By default sfr-auto, or gcn for whole graphs.", values)
    flags.DEFINE_multi_string(
        "space",
        [],
        "Values to try, such as hidden=16,64 or learning_rate=0.001..0.1. May repeat. "
        "By default the method's preset.",
        values,
    )
    flags.DEFINE_integer(
        "trials", 20, "The most settings to try beside the method's own.", flag_values=values
    )
    flags.DEFINE_integer("seeds", 3, "How many times to train each setting.", flag_values=values)
    shared_flags.define_graph_and_output(values)
    shared_flags.define_training(values)


def run(values: Values, command_line: str) -> Any:
    from launch.api import tune

    if bad := [text for text in values.space if text.count("=") != 1]:
        raise InputError(
            f"Each --space takes one HYPERPARAMETER=VALUES, such as hidden=16,64; got {bad[0]!r}."
        )
    return tune(
        method=values.method,
        space={name.strip(): tried for name, tried in (text.split("=") for text in values.space)},
        trials=values.trials,
        seeds=values.seeds,
        **shared_flags.training(values),
        **shared_flags.graph_and_output(values, command_line),
    )


if __name__ == "__main__":
    cli.main_of("tune")
