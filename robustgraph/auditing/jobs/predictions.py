"""The files and the row of one model's predictions, which `train`, `predict` and `certify` share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from robustgraph.auditing import fitting
from robustgraph.auditing.named import Named
from robustgraph.auditing.runner import Runner
from robustgraph.auditing.saved import Scored
from robustgraph.data.csv_files import write_csv
from robustgraph.data.dataset import Dataset
from robustgraph.data.storage import SavedModel
from robustgraph.errors import InputError
from robustgraph.graphs.graph import Graph
from robustgraph.models.layers import Params
from robustgraph.models.method import Method


def class_names(model: SavedModel, predicted: np.ndarray) -> np.ndarray:
    """An abstention, which is class -1, becomes None."""
    return np.array([*model.class_names, None], object)[predicted]


def write(runner: Runner, model: SavedModel, dataset: Dataset, predicted: np.ndarray) -> np.ndarray:
    """Writes `predictions.csv`, and returns the names of the classes in it."""
    names = class_names(model, predicted)
    runner.write(
        "predictions.csv", lambda path: write_csv(path, {"node": dataset.item_ids, "prediction": names})
    )
    return names


def embedder_of(method: Named[Method]) -> Callable[[Params, Graph], Any]:
    if (embed := method.value.embedder()) is None:
        raise InputError(f"{method.name} has no embeddings. Use an encoder, such as grace or graphcl.")
    return embed


def write_embeddings(
    runner: Runner, method: Named[Method], params: Params, dataset: Dataset, graph: Graph
) -> np.ndarray:
    """Writes and returns the embeddings of the graph as it is, without any noise."""
    rows = np.asarray(embedder_of(method)(params, graph))
    columns = {"node": dataset.item_ids} | {f"z{number}": column for number, column in enumerate(rows.T)}
    runner.write("embeddings.csv", lambda path: write_csv(path, columns))
    return rows


def untouched_row(dataset: Dataset, method: str, accuracies: Any, flips: int) -> dict[str, Any]:
    """Returns the row of a method that no attack of this run has touched, from each seed's accuracy."""
    return {
        "dataset": dataset.name,
        "method": method,
        "attack": "given flips" if flips else "none",
        "rate": 0.0,
        "flips": flips,
        "seeds": max(len(accuracies), 1),
        "accuracy_mean": float(np.mean(accuracies)) if len(accuracies) else None,
        "accuracy_std": float(np.std(accuracies)) if len(accuracies) else None,
        "threat": "none",
        "targeted": False,
        "budget": 0,
    }


def row(
    model: SavedModel,
    method: Method,
    dataset: Dataset,
    graph: Graph,
    scored: Scored,
    predicted: np.ndarray,
    seed: int,
    flips: int,
) -> dict[str, Any]:
    """An abstention counts as wrong."""
    items, truth = scored.items, scored.classes
    accuracies = [np.mean(predicted[items] == truth)] if len(items) else []
    area = fitting.roc_auc(method, model.params, graph, seed, truth, items)
    return (
        untouched_row(dataset, model.method, accuracies, flips)
        | {"scored_nodes": len(items)}
        | fitting.ranking_columns([area])
    )
