"""Attacks a graph at several budgets, scores each method on the result, and certifies the smoothed ones.

Writes report.html, nodes.html, summary.md, results.json, tables, flips and plots. A killed audit resumes.
"""

from typing import Any

from absl import flags

from launch import cli, shared_flags
from launch.shared_flags import Values
from robustgraph import registry


def define_flags(values: Values) -> None:
    usual = ",".join(registry.DEFAULTS["nodes"].audited)
    flags.DEFINE_list("methods", None, f"For nodes by default {usual}. smoothed-NAME smooths any.", values)
    shared_flags.define_model("audit as it is, with any --methods as baselines", values)
    flags.DEFINE_string(
        "attack",
        None,
        "One attack or several. By default the suite standard; adaptive is wider and slower.",
        values,
    )
    flags.DEFINE_list("rates", None, "Budgets as shares of the edges. By default 0,0.05,0.1,0.2.", values)
    flags.DEFINE_list("budgets", None, "Budgets as numbers of flips, instead of --rates.", values)
    flags.DEFINE_integer(
        "seeds",
        None,
        "How many times to train each method. By default 3, or 1 with --model.",
        flag_values=values,
    )
    flags.DEFINE_string("published", None, "Use the attacked graphs of pro-gnn or sfr-gnn.", values)
    flags.DEFINE_float(
        "floor", None, "The accuracy above which RAUC counts. By default an MLP's.", flag_values=values
    )
    flags.DEFINE_multi_string(
        "require", [], "Exit with 3 if a method misses this, as in 'accuracy>=0.7@0.05'. May repeat.", values
    )
    flags.DEFINE_string("baseline", None, "Exit with 3 if a row is worse than in this results.json.", values)
    flags.DEFINE_float(
        "tolerance",
        None,
        "By how much a row may be worse than --baseline. By default 0.02.",
        flag_values=values,
    )
    shared_flags.define_graph_and_output(values)
    shared_flags.define_training(values)
    shared_flags.define_threat(values)
    shared_flags.define_certification(values)


def run(values: Values, command_line: str) -> Any:
    from launch.api import audit

    return audit(
        methods=values.methods,
        attack=values.attack,
        rates=shared_flags.numbers("rates", values.rates, float),
        budgets=shared_flags.budgets(values.budgets),
        seeds=values.seeds,
        published=values.published,
        data_dir=shared_flags.path(values.data_dir),
        floor=values.floor,
        require=values.require,
        baseline=shared_flags.path(values.baseline),
        tolerance=values.tolerance,
        scenario=shared_flags.scenario(values),
        beta=values.beta,
        samples=values.samples,
        alpha=values.alpha,
        rule=values.rule,
        **shared_flags.training(values),
        **shared_flags.model_and_graph(values, command_line),
    )


if __name__ == "__main__":
    cli.main_of("audit")
