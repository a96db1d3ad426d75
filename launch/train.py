"""Trains one method. Writes model.safetensors, predictions.csv and the results."""

from typing import Any

from absl import flags

from launch import cli, shared_flags
from launch.shared_flags import Values


def define_flags(values: Values) -> None:
    flags.DEFINE_string("method", None, "The method. By default sfr-auto, or gcn for whole graphs.", values)
    flags.DEFINE_bool("embeddings", False, "Also write an encoder's embeddings.csv.", values)
    shared_flags.define_predictions(values)
    shared_flags.define_graph_and_output(values)
    shared_flags.define_training(values)


def run(values: Values, command_line: str) -> Any:
    from launch.api import train

    return train(
        method=values.method,
        embeddings=values.embeddings,
        probabilities=values.probabilities,
        show_split=values.show_split,
        **shared_flags.training(values),
        **shared_flags.graph_and_output(values, command_line),
    )


if __name__ == "__main__":
    cli.main_of("train")
