"""Smooths a method, and certifies how many edited edges each prediction survives. Writes certificates.csv."""

from typing import Any

from absl import flags

import robustgraph
from launch import cli, shared_flags
from launch.shared_flags import Values
from robustgraph.errors import InputError


def define_flags(values: Values) -> None:
    flags.DEFINE_string("method", None, "The method to train and certify. By default res-grace.", values)
    flags.DEFINE_string("model", None, "A model.safetensors to certify instead.", values)
    shared_flags.define_certification(values)
    flags.DEFINE_integer(
        "batch_size", None, "Noisy graphs at once. It changes no result.", flag_values=values
    )
    shared_flags.define_graph_and_output(values)
    shared_flags.define_training(values)


def run(values: Values, command_line: str) -> Any:
    if values.method is not None and values.model is not None:
        raise InputError("Give either --method or --model, not both.")
    from launch.jobs.certify import certify

    model = None if values.model is None else robustgraph.load_model(shared_flags.path(values.model))
    return certify(
        method=values.method,
        model=model,
        beta=values.beta,
        samples=values.samples,
        alpha=values.alpha,
        batch_size=values.batch_size,
        **shared_flags.training(values),
        **shared_flags.graph_and_output(values, command_line, model and model.columns),
    )


if __name__ == "__main__":
    cli.main_of("certify")
