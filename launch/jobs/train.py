"""The `train` job."""

from collections.abc import Mapping
from typing import Any

from launch import hyperparameters, limits, terminal
from launch.jobs import inputs, models
from launch.output import Out, Output
from launch.results import Results
from robustgraph import Method, save_model


@terminal.showing_progress()
def train(
    dataset: inputs.Source = None,
    method: str | Method = "sfr",
    *,
    flips: inputs.Flips = None,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    out: Out = None,
    overwrite: bool = False,
) -> Results:
    """Trains one method. The results hold its `model` and `predictions`. Arguments are as in `audit`."""
    name, method = inputs.method(method)
    named = hyperparameters.configure({name: method}, settings)
    trained, seeds = named[name], inputs.seeds(seed)
    dataset, num_flips = inputs.dataset(dataset, flips)
    labels = dataset.labels()
    limits.check_memory(dataset, named)
    run = {"methods": inputs.identity(named), "seed": seed}
    output = Output(out, overwrite, "train", dataset, run, ["model.safetensors", "predictions.csv"])

    graph = dataset.graph()
    (params,) = models.fit(trained, seeds, graph, labels, alone=True)
    model, predicted = (
        models.saved(name, trained, params, dataset, seed),
        models.classes(trained, params, graph, seed),
    )
    names = models.class_names(model, predicted)
    output.write("model.safetensors", lambda path: save_model(path, model))
    output.write("predictions.csv", lambda path: models.write_predictions(path, dataset, names))
    row = models.plain_row(model, dataset, predicted, num_flips)
    return output.finish([row], models.training_notes(dataset, named), model=model, predictions=names)
