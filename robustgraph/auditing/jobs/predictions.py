"""The files and the row of one model's predictions, which `train`, `predict` and `certify` share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from robustgraph.auditing import fitting, scoring
from robustgraph.auditing.named import Named
from robustgraph.auditing.runner import Runner
from robustgraph.auditing.saved import Scored
from robustgraph.auditing.subjects import Subject
from robustgraph.data.csv_files import write_csv
from robustgraph.data.dataset import Dataset
from robustgraph.data.storage import SavedModel
from robustgraph.errors import InputError
from robustgraph.graphs.graph import Graph
from robustgraph.metrics.decisions import Accuracy
from robustgraph.models.layers import Params
from robustgraph.threats.victim import Victim


def class_names(model: SavedModel, predicted: np.ndarray) -> np.ndarray:
    """An abstention, which is class -1, becomes None."""
    return np.array([*model.class_names, None], object)[predicted]


def write(
    runner: Runner,
    model: SavedModel,
    dataset: Dataset,
    predicted: np.ndarray,
    probabilities: np.ndarray | None = None,
    show_split: bool = False,
) -> np.ndarray:
    """Writes `predictions.csv`, and returns the names of the classes in it."""
    names = class_names(model, predicted)
    columns = {"node": dataset.item_ids, "prediction": names}
    if show_split:
        columns["split"] = np.full(dataset.num_items, None, object)
        for part, items in dataset.split._asdict().items():
            columns["split"][items] = part
    if probabilities is not None:
        columns |= {f"p_{name}": p for name, p in zip(model.class_names, probabilities.T, strict=True)}
    runner.write("predictions.csv", lambda path: write_csv(path, columns))
    return names


def embedder_of(method: Named[Subject]) -> Callable[[Params, Graph], Any]:
    if (embed := method.value.embedder()) is None:
        raise InputError(f"{method.name} has no embeddings. Use an encoder, such as grace or graphcl.")
    return embed


def write_embeddings(
    runner: Runner, method: Named[Subject], params: Params, dataset: Dataset, graph: Graph
) -> np.ndarray:
    """Writes and returns the embeddings of the graph as it is, without any noise."""
    rows = np.asarray(embedder_of(method)(params, graph))
    columns = {"node": dataset.item_ids} | {f"z{number}": column for number, column in enumerate(rows.T)}
    runner.write("embeddings.csv", lambda path: write_csv(path, columns))
    return rows


def untouched_row(dataset: Dataset, method: str, seeds: int, flips: int) -> dict[str, Any]:
    """Returns the row of a method that no attack of this run has touched, still without its figures."""
    return {
        "dataset": dataset.name,
        "method": method,
        "attack": "given flips" if flips else "none",
        "rate": 0.0,
        "flips": flips,
        "seeds": seeds,
        "accuracy_mean": None,
        "accuracy_std": None,
        "threat": "none",
        "targeted": False,
        "budget": 0,
    }


def row(
    model: SavedModel,
    victim: Victim,
    dataset: Dataset,
    graph: Graph,
    scored: Scored,
    predicted: np.ndarray,
    seed: int,
    flips: int,
) -> dict[str, Any]:
    """An abstention counts as wrong."""
    metric, names, items, found = dataset.metric or Accuracy(), model.class_names, scored.items, {}
    if len(items):
        metrics = scoring.applying(metric)
        scores = scoring.blank_scores(len(items), len(names))
        if any(each.reads_scores for each in metrics):
            scores = fitting.scores(victim, graph, seed)[items]
        found = scoring.figures(metrics, names, [predicted[items]], [scores], scored.classes)
    start = untouched_row(dataset, model.method, 1, flips) | {"scored_nodes": len(items)}
    return start | scoring.columns(metric, names, found)
