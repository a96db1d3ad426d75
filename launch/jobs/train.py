"""The `train` job."""

from collections.abc import Mapping
from typing import Any

from launch import hyperparameters, limits, registry, terminal
from launch.jobs import inputs, models
from launch.output import Out, Output
from launch.results import Results
from robustgraph import Method, save_model


@terminal.showing_progress()
def train(
    dataset: inputs.Source = None,
    method: str | Method | None = None,
    *,
    embeddings: bool = False,
    flips: inputs.Flips = None,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    out: Out = None,
    overwrite: bool = False,
) -> Results:
    """Trains one method. The results hold its `model`, its `predictions` and, if asked for, `embeddings`.

    The method is by default sfr, or gcn for whole graphs. Other arguments are as in `audit`.
    """
    task = inputs.task(dataset)
    name, method = inputs.method(registry.DEFAULTS[task].trained if method is None else method, task)
    named = hyperparameters.configure({name: method}, settings)
    trained, seeds = named[name], inputs.seeds(seed)
    encoder = models.encoder_of(name, trained) if embeddings else None
    dataset, num_flips = inputs.dataset(dataset, flips)
    labels = dataset.labels()
    if not (sharded := limits.shards(dataset, trained)):
        limits.check_memory(dataset, named)
    run = {"methods": inputs.identity(named), "seed": seed}
    output = Output(
        out, overwrite, "train", dataset, run, ["model.safetensors", "predictions.csv", "embeddings.csv"]
    )

    graph = dataset.graph(sharded=sharded)
    (params,) = models.fit(trained, seeds, graph, labels, alone=True)
    model, predicted = (
        models.saved(name, trained, params, dataset, seed),
        models.classes(trained, params, graph, seed),
    )
    names = models.class_names(model, predicted)
    output.write("model.safetensors", lambda path: save_model(path, model))
    output.write("predictions.csv", lambda path: models.write_predictions(path, dataset, names))
    rows = encoder and models.embeddings(output, encoder, params, dataset, graph)
    row, notes = (
        models.plain_row(model, trained, dataset, graph, predicted, num_flips),
        models.training_notes(dataset, named),
    )
    return output.finish([row], notes, model=model, predictions=names, embeddings=rows)
