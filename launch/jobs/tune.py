"""The `tune` job."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from launch import hyperparameters, limits, registry, search_spaces, tables, terminal
from launch.jobs import inputs, models
from launch.jobs.bench import Bench
from launch.output import Out, Output
from launch.results import Results
from robustgraph import Graph, InputError, Labels, Method, progress
from robustgraph.files import write_text
from robustgraph.settings import check_number

MAX_TRIALS = 10_000


def trial(
    method: Method, changes: Mapping[str, Any], seeds: list[int], graph: Graph, labels: Labels
) -> dict[str, Any]:
    """Returns the validation accuracy of one setting, or None if it diverged. No test label is in reach."""
    changed = hyperparameters.updated(method, changes)
    nodes, classes = np.asarray(labels.val.nodes), np.asarray(labels.val.classes)
    try:
        fitted = models.fit(changed, seeds, graph, labels)
    except models.DivergedError:
        return {"settings": dict(changes), "val_accuracy": None}
    correct = [
        models.classes(changed, params, graph, seed)[nodes] == classes
        for params, seed in zip(fitted, seeds, strict=True)
    ]
    return {"settings": dict(changes), "val_accuracy": float(np.mean(correct))}


def best(trials: list[dict[str, Any]]) -> dict[str, Any]:
    """Returns the first of the best trials, so a tie keeps the method's own settings."""
    if not (finished := [entry for entry in trials if entry["val_accuracy"] is not None]):
        raise models.DivergedError
    return max(finished, key=lambda entry: entry["val_accuracy"])


@terminal.showing_progress()
def tune(
    dataset: inputs.Source = None,
    method: str | Method | None = None,
    space: search_spaces.Space | None = None,
    *,
    trials: int = 20,
    seeds: int = 3,
    flips: inputs.Flips = None,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    out: Out = None,
    overwrite: bool = False,
) -> Results:
    """Searches hyperparameters by validation accuracy, and scores only the winner on the test nodes.

    `space` maps hyperparameters to lists, or to ranges such as "0.001..0.1". By default it is the method's
    preset. The method's own settings are tried beside at most `trials` others. The winner's are
    `results.content["best"]`, in the form that `settings` takes. Other arguments are as in `audit`.
    """
    task = inputs.task(dataset)
    name, given = inputs.method(registry.DEFAULTS[task].trained if method is None else method, task)
    start: Method = hyperparameters.configure({name: given}, settings)[name]
    all_seeds = inputs.seeds(seed, seeds)
    check_number("trials", trials, whole=True, at_least=1, at_most=MAX_TRIALS)
    space = {key.removeprefix(f"{name}."): values for key, values in (space or {}).items()}
    candidates = search_spaces.candidates(start, space or search_spaces.preset(name, start), trials, seed)
    dataset, num_flips = inputs.dataset(dataset, flips)
    if not len(dataset.labels().val):
        raise InputError("Tuning needs validation nodes. Mark some labelled nodes as val.")
    for changes in candidates:
        limits.check_memory(dataset, {name: hyperparameters.updated(start, changes)})
    run = {"methods": inputs.identity({name: start}), "candidates": candidates, "seeds": all_seeds}
    output = Output(out, overwrite, "tune", dataset, run, ["best.flags", "cells/*.json"])

    bench = Bench(dataset, dataset.split.test, all_seeds, 0)
    tried = [
        output.cell([changes], functools.partial(trial, start, changes, all_seeds, bench.graph, bench.labels))
        for changes in progress.track(candidates, "trials")
    ]
    winner = best(tried)
    chosen = dict(settings or {}) | {f"{name}.{key}": value for key, value in winner["settings"].items()}
    output.write(
        "best.flags", lambda path: write_text(path, "".join(f"--set={k}={v}\n" for k, v in chosen.items()))
    )

    tuned, accuracies = hyperparameters.updated(start, winner["settings"]), None
    if len(bench.nodes):
        accuracies = bench.score(tuned, bench.runs(tuned, [dataset.perturbation(())], "evasion"))[
            "accuracies"
        ]
    row = models.untouched_row(dataset, name, accuracies, num_flips) | {
        "seeds": seeds,
        "val_accuracy": winner["val_accuracy"],
    }
    ranked = sorted(tried, key=lambda entry: -(entry["val_accuracy"] or 0))
    table = tables.Table(
        f"Validation accuracy (%) of {name}, {seeds} seeds, the best first",
        [*winner["settings"], "validation"],
        [
            [
                *map(str, entry["settings"].values()),
                "diverged" if entry["val_accuracy"] is None else tables.percent(entry["val_accuracy"]),
            ]
            for entry in ranked
        ],
    )
    sections = {"best": chosen, "trials": tried, "tables": [table._asdict()]}
    return output.finish([row], models.training_notes(dataset, {name: start}), sections)
