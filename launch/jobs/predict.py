"""The `predict` job."""

from launch import terminal
from launch.jobs import inputs, models
from launch.output import Out, Output
from launch.results import Results
from robustgraph import Method, SavedModel
from robustgraph.files import PathLike


@terminal.showing_progress()
def predict(
    dataset: inputs.Source = None,
    *,
    model: SavedModel | PathLike,
    method: Method | None = None,
    embeddings: bool = False,
    flips: inputs.Flips = None,
    out: Out = None,
    overwrite: bool = False,
) -> Results:
    """Classifies every node, or graph, with a saved model. A user's own model also needs its `method`."""
    model = models.opened(model)
    dataset, num_flips = inputs.dataset(dataset, flips)
    dataset = models.encoded_for(model, dataset)
    graph = models.graph_for_saved(dataset)
    method = models.restored(model, dataset, graph, method)
    encoder = models.encoder_of(model.method, method) if embeddings else None
    files = ["predictions.csv", "embeddings.csv"]
    output = Output(out, overwrite, "predict", dataset, {"model": models.identity(model)}, files)

    predicted = models.classes(method, model.params, graph, model.trained_on.get("seed", 0))
    names = models.class_names(model, predicted)
    output.write("predictions.csv", lambda path: models.write_predictions(path, dataset, names))
    rows = encoder and models.embeddings(output, encoder, model.params, dataset, graph)
    row = models.plain_row(model, method, dataset, graph, predicted, num_flips)
    return output.finish([row], models.split_notes(model, dataset), predictions=names, embeddings=rows)
