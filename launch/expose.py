"""Finds the fewest edits that change a trained model's prediction for each graph or node. Needs no labels."""

from typing import Any

from absl import flags

from launch import cli, shared_flags
from launch.shared_flags import Values
from robustgraph.errors import InputError


def define_flags(values: Values) -> None:
    shared_flags.define_model("attack", values)
    flags.DEFINE_integer(
        "seed", None, "The search's seed. For a smoothed model it is by default fresh.", flag_values=values
    )
    flags.DEFINE_multi_string("set", [], "A setting of the search, such as anneal.effort=4.", values)
    shared_flags.define_graph_and_output(values)
    shared_flags.define_threat(values)
    shared_flags.define_certification(values)


def run(values: Values, command_line: str) -> Any:
    if values.model is None:
        raise InputError("expose needs --model, the model.safetensors that train or certify wrote.")
    from launch.api import expose

    return expose(
        scenario=shared_flags.scenario(values),
        beta=values.beta,
        rule=values.rule,
        samples=values.samples,
        alpha=values.alpha,
        **shared_flags.training(values),
        **shared_flags.model_and_graph(values, command_line),
    )


if __name__ == "__main__":
    cli.main_of("expose")
