"""Runs one attack, and scores the victim before and after it. Writes flips.csv and the results."""

from typing import Any

from absl import flags

from launch import cli, shared_flags
from launch.shared_flags import Values


def define_flags(values: Values) -> None:
    flags.DEFINE_string(
        "attack", None, "By default anneal, the search. mettack is the papers' poisoning.", values
    )
    flags.DEFINE_string("victim", None, "The method to train and attack. By default gcn.", values)
    shared_flags.define_model("attack instead", values)
    flags.DEFINE_float(
        "rate", None, "The budget as a share of the edges. By default 0.05.", flag_values=values
    )
    shared_flags.define_flip_count("budget", "The budget as a number of flips, instead of --rate.", values)
    flags.DEFINE_integer("seeds", 1, "How many times to train the victim.", flag_values=values)
    shared_flags.define_graph_and_output(values)
    shared_flags.define_training(values)
    shared_flags.define_threat(values)


def run(values: Values, command_line: str) -> Any:
    from launch.api import attack

    return attack(
        attack=values.attack,
        victim=values.victim,
        rate=values.rate,
        budget=values.budget,
        seeds=values.seeds,
        scenario=shared_flags.scenario(values),
        **shared_flags.training(values),
        **shared_flags.model_and_graph(values, command_line),
    )


if __name__ == "__main__":
    cli.main_of("attack")
