"""The `attack` job."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from attacks import Attack
from launch import hyperparameters, limits, registry, terminal
from launch.jobs import inputs, models
from launch.jobs.bench import Bench
from launch.jobs.scenario import Scenario
from launch.jobs.study import Study, check_pairing
from launch.output import Out, Output
from launch.results import Results
from robustgraph import InputError, Method, write_flips


@terminal.showing_progress()
def attack(
    dataset: inputs.Source = None,
    attack: str | Attack | None = None,
    victim: str | Method = "gcn",
    *,
    rate: float | None = None,
    budget: int | None = None,
    scenario: Scenario = Scenario(),
    seeds: int = 1,
    flips: inputs.Flips = None,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    out: Out = None,
    overwrite: bool = False,
) -> Results:
    """Runs one attack, and scores the victim before and after. The results hold the `perturbation`.

    The budget is `rate` × the edges, by default 5%, or `budget` flips. A targeted attack makes 3 flips a
    target by default. Other arguments are as in `audit`.
    """
    name, victim = inputs.method(victim, task := inputs.task(dataset))
    attack_name, attack = inputs.attack(registry.DEFAULTS[task].attack if attack is None else attack)
    named = hyperparameters.configure({name: victim, attack_name: attack}, settings)
    attacker, method, all_seeds = named[attack_name], named[name], inputs.seeds(seed, seeds)
    rates, budgets = (None if rate is None else [rate]), (None if budget is None else [budget])
    inputs.check_budgets(rates, budgets)
    dataset, _ = inputs.dataset(dataset, flips)
    dataset.labels()  # refuses a graph that cannot be trained on, before the folder is claimed
    threat = scenario.threat(attacker, dataset)
    check_pairing(attack_name, attacker, threat, method, scenario.loss)
    if seeds > 1 and attacker.victim_loss and threat.mode == "evasion":
        raise InputError(f"{attack_name} aims at one trained model. For several seeds, run an audit.")
    nodes = scenario.scored_nodes(threat, dataset, seed)
    if rate is None and budget is None:
        rates, budgets = (None, [3]) if threat.targeted else ([0.05], None)
    (level,) = inputs.levels(rates, budgets, dataset.edges_at_stake, len(nodes) if threat.targeted else None)
    limits.check_memory(dataset, named, level.budget)
    bench = Bench(dataset, nodes, all_seeds, level.budget, scenario.inductive)
    run = {"methods": inputs.identity({name: method}), "attacks": inputs.identity({attack_name: attacker})}
    run |= {"levels": [level], "scenario": dataclasses.asdict(scenario), "seeds": all_seeds}
    output = Output(out, overwrite, "attack", dataset, run, ["flips.csv"])

    threat = dataclasses.replace(threat, budget=level.budget)
    untouched = [dataset.perturbation(())]
    clean = bench.score(method, bench.runs(method, untouched, threat.mode))
    perturbation = bench.attack(attacker, threat, method, loss=scenario.loss)
    output.write("flips.csv", lambda path: write_flips(path, dataset, perturbation))
    found, study = [perturbation], Study(output, scenario)
    cell = bench.score(method, bench.runs(method, found, threat.mode))
    study.record(
        bench,
        name,
        attack_name,
        threat,
        level,
        found,
        cell,
        clean_accuracy=float(np.mean(clean["accuracies"])),
    )
    study.describe(bench, attack_name, threat, level, name if attacker.victim_loss else None, found)
    study.check_spent(bench, attack_name, threat, found)
    notes = [
        *models.training_notes(dataset, {name: method}),
        *inputs.rate_notes(rates, [level]),
        *study.notes,
    ]
    return output.finish(study.rows, notes, {"attacks": study.attacks}, perturbation=perturbation)
