"""Classifies the nodes of a graph with a saved model that has the same features. Writes predictions.csv."""

from typing import Any

from absl import flags

from launch import cli, shared_flags
from launch.shared_flags import Values
from robustgraph.errors import InputError


def define_flags(values: Values) -> None:
    shared_flags.define_model("use", values)
    flags.DEFINE_bool("embeddings", False, "Also write an encoder's embeddings.csv.", values)
    flags.DEFINE_integer(
        "seed", None, "Repeat a smoothed model's noise. By default it is fresh.", flag_values=values
    )
    flags.DEFINE_float("beta", None, "Smooth a FILE.py:NAME model, as certify did.", flag_values=values)
    flags.DEFINE_integer("samples", 1000, "Noisy graphs behind a smoothed model's vote.", flag_values=values)
    flags.DEFINE_float(
        "alpha", 0.001, "The chance that such a vote names the wrong class.", flag_values=values
    )
    shared_flags.define_predictions(values)
    shared_flags.define_graph_and_output(values)


def run(values: Values, command_line: str) -> Any:
    if values.model is None:
        raise InputError("predict needs --model, the model.safetensors that train wrote.")
    from launch.api import predict

    return predict(
        embeddings=values.embeddings,
        probabilities=values.probabilities,
        show_split=values.show_split,
        seed=values.seed,
        beta=values.beta,
        samples=values.samples,
        alpha=values.alpha,
        **shared_flags.model_and_graph(values, command_line),
    )


if __name__ == "__main__":
    cli.main_of("predict")
