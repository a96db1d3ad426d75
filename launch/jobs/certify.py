"""The `certify` job."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import res_jax
from launch import hyperparameters, limits, terminal
from launch.jobs import certification, inputs, models
from launch.output import Out, Output
from launch.results import Results
from res_jax.certificates import check_certifiable
from robustgraph import InputError, Labelled, Method, SavedModel
from robustgraph.files import PathLike
from robustgraph.settings import check_number
from robustgraph.sparse import as_indices


def _smoothed(method: Method, beta: float | None) -> res_jax.Smoothed:
    smoothed = inputs.with_beta(
        method if isinstance(method, res_jax.Smoothed) else res_jax.Smoothed(method), beta
    )
    assert isinstance(smoothed, res_jax.Smoothed)
    return smoothed


@terminal.showing_progress()
def certify(
    dataset: inputs.Source = None,
    method: str | Method | None = None,
    *,
    model: SavedModel | PathLike | None = None,
    beta: float | None = None,
    samples: int = 200,
    alpha: float = 0.001,
    batch_size: int | None = None,
    flips: inputs.Flips = None,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    out: Out = None,
    overwrite: bool = False,
) -> Results:
    """Trains `method`, by default res-grace, or takes a saved `model`, and certifies its predictions.

    A method that is not smoothed yet is wrapped in `Smoothed`. The results hold the `certificates`.
    """
    seeds = inputs.seeds(seed)
    if batch_size is not None:
        check_number("batch_size", batch_size, whole=True, at_least=1, at_most=4096)
    check_certifiable(None, samples, alpha)
    if model is None:
        name, method = inputs.method(method or "res-grace")
        smoothed = _smoothed(hyperparameters.configure({name: method}, settings)[name], beta)
        dataset, num_flips = inputs.dataset(dataset, flips)
        dataset.labels()  # refuses a graph that cannot be trained on, before the folder is claimed
        limits.check_memory(dataset, {name: smoothed})
        graph = dataset.graph()
        notes, source = models.training_notes(dataset, {name: smoothed}), None
    else:
        if settings or isinstance(method, str):
            raise InputError("A saved model brings its own method and hyperparameters.")
        model = models.opened(model)
        dataset, num_flips = inputs.dataset(dataset, flips)
        graph = dataset.graph()
        name, smoothed = model.method, _smoothed(models.restored(model, dataset, graph, method), beta)
        notes, source = models.split_notes(model, dataset), models.identity(model)
    check_certifiable(smoothed, samples, alpha)
    run = {
        "methods": inputs.identity({name: smoothed}),
        "model": source,
        "samples": samples,
        "alpha": alpha,
        "seed": seed,
    }
    output = Output(out, overwrite, "certify", dataset, run, ["certificates.csv"])

    if model is None:
        (params,) = models.fit(smoothed, seeds, graph, dataset.labels(), alone=True)
        model = models.saved(name, smoothed, params, dataset, seed)
    key = models.certificate_key(seed)
    found = res_jax.certify(key, smoothed, model.params, graph, samples, alpha, batch_size=batch_size)
    class_names = model.class_names
    output.write("certificates.csv", lambda path: certification.write(path, dataset, class_names, found))

    row, summaries = models.plain_row(model, dataset, found.prediction, num_flips), []
    if len(nodes := dataset.split.test):
        truth = models.true_classes(model, dataset)
        summary = certification.summary([found], Labelled(as_indices(nodes), as_indices(truth)))
        unsmoothed = models.classes(smoothed.base, model.params, graph, seed)[nodes]
        summaries.append({name: row[name] for name in ("method", "rate", "budget", "targeted")} | summary)
        row |= certification.columns(summary) | {"unsmoothed_accuracy": float(np.mean(unsmoothed == truth))}
        notes += certification.notes(name, summary)
    predictions = models.class_names(model, found.prediction)
    return output.finish(
        [row], notes, {"certificates": summaries}, predictions=predictions, certificates=found
    )
