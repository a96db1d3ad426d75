"""The `audit` job."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from attacks import Attack
from launch import hyperparameters, limits, registry, terminal
from launch.jobs import inputs, models
from launch.jobs.adaptive import AdaptivePlan
from launch.jobs.plans import AttackPlan, PublishedPlan, Request
from launch.jobs.scenario import Scenario
from launch.jobs.study import Study
from launch.output import Out, Output
from launch.results import Results
from res_jax import Smoothed
from res_jax.certificates import check_certifiable
from robustgraph import InputError
from robustgraph.errors import unknown_name
from robustgraph.files import PathLike

_FILES = [
    "report.html",
    "certificates.csv",
    "certificates-*.csv",
    "cells/*.json",
    "flips/*.csv",
    "plots/*.png",
    "plots/*.svg",
]


@terminal.showing_progress()
def audit(
    dataset: inputs.Source = None,
    methods: inputs.Methods | None = None,
    attack: str | Attack | None = None,
    *,
    rates: Sequence[float] | None = None,
    budgets: Sequence[int] | None = None,
    seeds: int = 3,
    published: str | None = None,
    scenario: Scenario = Scenario(),
    beta: float | None = None,
    samples: int = 200,
    alpha: float = 0.001,
    floor: float | None = None,
    flips: inputs.Flips = None,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    data_dir: PathLike | None = None,
    out: Out = None,
    overwrite: bool = False,
) -> Results:
    """Attacks a graph at several budgets, scores each method, and certifies the smoothed ones.

    Args:
      dataset: a `Dataset` or the name of one. By default the generated graph.
      methods: names or `Method`s, or a dictionary that names them. By default gcn, mlp, sfr, sfr-plus and
        res-grace.
      attack: a name, an `Attack`, or "adaptive" for the worst case over many. By default Mettack.
      rates: the budgets, as shares of the edges. `budgets` gives them as numbers of flips instead.
      seeds: how many times each method is trained, from `seed` upwards.
      published: "pro-gnn" or "sfr-gnn", to load that source's attacked graphs instead of attacking.
      beta: the smoothed methods' chance of dropping an edge. `samples` and `alpha` set their certificates.
      floor: the accuracy above which an adaptive audit's RAUC counts. By default an MLP's.
      flips: a `Perturbation` or a flips file, applied before anything else.
      settings: hyperparameters, such as {"sfr.finetune_epochs": 10}.
      out: a folder for the results, the report and the flips. The same call resumes there after a kill.
      overwrite: allows `out` to hold another run, whose files are replaced.
    """
    usual, all_seeds = registry.DEFAULTS[task := inputs.task(dataset)], inputs.seeds(seed, seeds)
    named = inputs.methods(usual.audited if methods is None else methods, task)
    attack = usual.attack if attack is None else attack
    rates = None if rates is None else list(rates)
    budgets = None if budgets is None else list(budgets)
    if published is None:  # the published Nettack graphs have rates above 1
        inputs.check_budgets(rates, budgets)
    adaptive = isinstance(attack, str) and attack.strip().lower() == "adaptive"
    if isinstance(attack, str) and not adaptive and attack.strip().lower() not in registry.ATTACKS:
        raise unknown_name("attack", attack, [*registry.ATTACKS, "adaptive"])
    if published is not None and (adaptive or flips is not None):
        raise InputError("Published attacks go with neither --attack=adaptive nor --flips.")
    if floor is not None and not adaptive:
        raise InputError("Only an adaptive audit has a floor.")
    attacks = AdaptivePlan.attacks() if adaptive else dict([inputs.attack(attack)])
    configured = hyperparameters.configure(named | ({} if published else attacks), settings)
    named = {name: inputs.with_beta(configured[name], beta) for name in named}
    attacks = {name: configured.get(name, attack) for name, attack in attacks.items()}
    for method in named.values():
        check_certifiable(method if isinstance(method, Smoothed) else None, samples, alpha)
    dataset, _ = inputs.dataset(dataset, flips, data_dir)
    dataset.labels()  # refuses a graph that cannot be trained on, before the folder is claimed

    request = Request(dataset, named, attacks, scenario, rates, budgets, all_seeds)
    if published is not None:
        plan = PublishedPlan(request, published, data_dir)
    else:
        plan = AdaptivePlan(request, floor) if adaptive else AttackPlan(request)
    limits.check_memory(dataset, named, plan.levels[-1].budget)
    run = {
        "methods": inputs.identity(named),
        "attacks": dict.fromkeys(attacks, published) if published else inputs.identity(attacks),
        "levels": plan.levels,
        "scenario": dataclasses.asdict(scenario),
        "seeds": all_seeds,
        "samples": samples,
        "alpha": alpha,
        "floor": floor,
    }
    output = Output(out, overwrite, "audit", dataset, run, _FILES)
    notes = models.training_notes(dataset, named) + inputs.rate_notes(rates, plan.levels)
    study = Study(output, scenario, samples, alpha, notes=notes)
    sections = plan.run(study) | {"attacks": study.attacks, "certificates": study.certificates}
    if output.resumed:
        study.notes.append(f"{output.resumed} finished cells were taken from {output.folder}.")
    results = output.finish(study.rows, study.notes, sections)
    if output.folder is not None:
        from launch import report

        report.write(results.content, output.folder)
    return results
