"""Certifies how many edited edges each prediction survives, by default by smoothing the method.

Writes certificates.csv, their plots, and as model.safetensors the model that the certificates are about.
With --model the noise is fresh, unless --seed repeats that of an earlier run.
"""

from typing import Any

from absl import flags

from launch import cli, shared_flags
from launch.shared_flags import Values
from robustgraph.errors import InputError


def define_flags(values: Values) -> None:
    flags.DEFINE_string(
        "method", None, "The method. By default res-grace, or res-graphcl for whole graphs.", values
    )
    shared_flags.define_model("certify instead", values)
    shared_flags.define_certification(values)
    flags.DEFINE_integer(
        "radius", None, "Edits to withstand. Without --beta, β is chosen for them.", flag_values=values
    )
    flags.DEFINE_integer("deletions", None, "Deletions to withstand, beside --radius.", flag_values=values)
    flags.DEFINE_float("rate", None, "Prove an accuracy under this share of the edges.", flag_values=values)
    shared_flags.define_flip_count("budget", "The same as a number of flips.", values)
    flags.DEFINE_bool("simultaneous", False, "Make --alpha hold for all certificates together.", values)
    flags.DEFINE_float(
        "early_stop", None, "Stop sampling once at most this share could still gain.", flag_values=values
    )
    flags.DEFINE_integer(
        "anchors", None, "Certify an encoder without labels, by this many anchors.", flag_values=values
    )
    flags.DEFINE_integer(
        "batch_size", None, "Noisy graphs at once. It changes no result.", flag_values=values
    )
    flags.DEFINE_integer("seeds", 1, "How many times to train and certify the method.", flag_values=values)
    shared_flags.define_graph_and_output(values)
    shared_flags.define_training(values)


def run(values: Values, command_line: str) -> Any:
    if values.method is not None and values.model is not None:
        raise InputError("Give either --method or --model, not both.")
    from launch.api import certify

    return certify(
        method=values.method,
        beta=values.beta,
        samples=values.samples,
        alpha=values.alpha,
        rule=values.rule,
        simultaneous=values.simultaneous,
        early_stop=values.early_stop,
        radius=values.radius,
        deletions=values.deletions,
        rate=values.rate,
        budget=values.budget,
        anchors=values.anchors,
        seeds=values.seeds,
        batch_size=values.batch_size,
        **shared_flags.training(values) | ({} if values["seed"].present else {"seed": None}),
        **shared_flags.model_and_graph(values, command_line, values.anchors is None),
    )


if __name__ == "__main__":
    cli.main_of("certify")
