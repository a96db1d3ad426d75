"""Fits, runs, saves and restores one model, for the jobs that deal with a single one."""

import contextlib
import dataclasses
from typing import Any

import jax
import numpy as np

import robustgraph
from launch import hyperparameters, limits, registry, saved_settings
from launch.output import Output, array_digest
from res_jax import Encoder, Flip, Smoothed
from robustgraph import Dataset, Graph, InputError, Labels, Method, SavedModel, progress
from robustgraph.data.csv_files import write_csv
from robustgraph.evaluation.ranking import area_under_roc
from robustgraph.evaluation.seeds import fit_seeds
from robustgraph.files import PathLike
from robustgraph.layers import Params

_LARGE = 100_000
"""From this many edges on, any fit is long enough to report its epochs."""
_PREDICTION, _ATTACK, _CERTIFICATE, _CHOICE = 1, 2, 3, 4


class DivergedError(InputError):
    def __init__(self) -> None:
        super().__init__("Training diverged. Lower the learning rate, or scale the features down.")


def attack_key(seed: int) -> jax.Array:
    """Training, prediction, attacks and certificates have separate streams. So an attacker never knows the
    noise on which a smoothed victim is scored, nor the seed from which a poisoned one is retrained."""
    return _stream(seed, _ATTACK)


def certificate_key(seed: int) -> jax.Array:
    return _stream(seed, _CERTIFICATE)


def choice_key(seed: int) -> jax.Array:
    """Whatever is chosen before a certificate, such as β, must not have seen its noise."""
    return _stream(seed, _CHOICE)


def _stream(seed: int, stream: int) -> jax.Array:
    # Far from the small numbers that `jax.random.split` folds into a training key.
    return jax.random.fold_in(jax.random.key(seed), 2**30 + stream)


def fit(
    method: Method, seeds: list[int], graph: Graph, labels: Labels, alone: bool = False, checked: bool = False
) -> list[Params]:
    """Trains from each seed. A long fit reports its epochs, as does any slow one that has no outer loop.

    A user's model is tested for its use of edge weights unless it is `checked` already. That test compiles
    anew for every number of edges.
    """
    edges = len(graph.adjacency.pairs)
    long = edges > _LARGE or (method.traits.slow and (alone or edges > _LARGE / 50))
    with progress.reporting_epochs() if long else contextlib.nullcontext():
        fitted = fit_seeds(method, seeds, graph, labels)
    check_finite(fitted)
    if not checked:
        _check_edge_weights(method, fitted[0], graph)
    return fitted


def check_finite(params: Params) -> None:
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(params)):
        raise DivergedError


def _check_edge_weights(method: Method, params: Params, graph: Graph) -> None:
    """Tests a user's model itself: a vote over it would hide any fault that changes no class."""
    while isinstance(method, Smoothed):
        method = method.base
    if not hyperparameters.is_built_in(method):
        robustgraph.check_edge_weights(method, params, graph)


def classes(method: Method, params: Params, graph: Graph, seed: int) -> np.ndarray:
    return np.asarray(method.apply(params, graph, _stream(seed, _PREDICTION))).argmax(axis=1)


def roc_auc(
    method: Method, params: Params, graph: Graph, seed: int, truth: np.ndarray, items: np.ndarray
) -> float | None:
    """Scores whole graphs of two classes. A smoothed model ranks them by its mean probability,
    since a rare class may win no vote at all."""
    if graph.task != "graphs" or set(truth.tolist()) != {0, 1}:
        return None
    if isinstance(method, Smoothed):
        method = dataclasses.replace(method, soft=True, relaxed_samples=method.samples)
    logits = np.asarray(method.apply(params, graph, _stream(seed, _PREDICTION)))[items]
    return area_under_roc(logits[:, 1] - logits[:, 0], truth == 1) if logits.shape[1] == 2 else None


def ranking_columns(areas: list[Any]) -> dict[str, float]:
    if not areas or None in areas:
        return {}
    return {"roc_auc_mean": float(np.mean(areas)), "roc_auc_std": float(np.std(areas))}


def training_notes(dataset: Dataset, methods: dict[str, Method]) -> list[str]:
    """Says what the methods miss on this graph."""
    names, notes = ", ".join(name for name, method in methods.items() if method.traits.needs_features), []
    if names and not dataset.has_features:
        notes.append(f"Warning: the nodes have no features, so these methods lose their point: {names}.")
    if not len(dataset.split.val):
        notes.append(f"Warning: there are no validation {dataset.task}, so training keeps its last epoch.")
    return notes


def _training_digest(dataset: Dataset) -> str:
    seen = np.sort(dataset.item_ids[np.concatenate([dataset.split.train, dataset.split.val])])
    return array_digest([np.frombuffer("\0".join(seen).encode(), np.uint8)])


def _graph_digest(dataset: Dataset) -> str:
    return array_digest([dataset.pairs, np.frombuffer("\0".join(dataset.ids).encode(), np.uint8)])


def saved(name: str, method: Method, params: Params, dataset: Dataset, seed: int) -> SavedModel:
    provenance = {"dataset": dataset.name, "seed": seed, "labelled_nodes": _training_digest(dataset)}
    provenance["task"] = dataset.task
    if method.traits.stores_graph:
        provenance["graph"] = _graph_digest(dataset)
    return SavedModel(
        name, hyperparameters.as_dict(method), params, dataset.class_names, dataset.columns, provenance
    )


def anchored(name: str, method: Smoothed, params: Params, dataset: Dataset, seed: int) -> SavedModel:
    """Returns the model whose classes are the anchors in `params`."""
    check_finite(params)
    count = len(params["probe"]["bias"])
    if type(method) is Smoothed:
        name = registry.SMOOTHED + name.removeprefix(registry.SMOOTHED)
    model = saved(name, method, params, dataset, seed)
    names = tuple(f"anchor {number}" for number in range(count))
    return model._replace(class_names=names, trained_on=model.trained_on | {"anchors": count})


def graph_for_saved(dataset: Dataset) -> Graph:
    """Running a saved model needs less than a fit, so the graph is sharded where a GCN's fit would be."""
    return dataset.graph(sharded=limits.shards(dataset, robustgraph.GCN()))


def opened(model: SavedModel | PathLike) -> SavedModel:
    return model if isinstance(model, SavedModel) else robustgraph.load_model(model)


def encoded_for(model: SavedModel, dataset: Dataset) -> Dataset:
    """Returns the data set with its features as `model` reads them, which `restored` expects."""
    if (task := model.trained_on.get("task", "nodes")) != dataset.task:
        raise InputError(f"The model classifies {task}, but {dataset.name} has {dataset.task} to classify.")
    return dataset.encoded_as(model.columns)


def restored(model: SavedModel, dataset: Dataset, graph: Graph, method: Method | None) -> Method:
    """Returns the method that runs `model`, once sure that it suits this graph. `method` is a user's own."""
    if method is None:
        if model.method.removeprefix(registry.SMOOTHED) not in registry.BY_TASK[graph.task]:
            raise InputError(
                f"The model is a {model.method!r}, whose code is not in the file. Pass method= in Python."
            )
        method = saved_settings.rebuilt(model.method, graph.task, model.settings, registry.method)
    if method.traits.stores_graph and model.trained_on.get("graph") not in (None, _graph_digest(dataset)):
        raise InputError(
            f"A {model.method} model holds the graph that it was trained on, and this is another. "
            "Train it again."
        )
    try:
        logits = jax.eval_shape(method.apply, model.params, graph)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"The model's parameters do not fit a {model.method} with its settings.") from error
    if logits.shape != (graph.num_items, len(model.class_names)):
        raise InputError("The model's parameters do not fit its classes.")
    _check_edge_weights(method, model.params, graph)
    return method


def identity(model: SavedModel) -> dict[str, Any]:
    return {
        "method": model.method,
        "settings": model.settings,
        "params": array_digest(jax.tree.leaves(model.params)),
    }


def split_notes(model: SavedModel, dataset: Dataset) -> list[str]:
    if not len(dataset.split.test) or model.trained_on.get("labelled_nodes") == _training_digest(dataset):
        return []
    return ["Warning: the model was trained on another split, so it may have seen these test labels."]


def true_classes(model: SavedModel, dataset: Dataset, items: np.ndarray) -> np.ndarray:
    """Returns some items' classes in the model's numbering, with -1 for a class that it lacks."""
    index = {name: number for number, name in enumerate(model.class_names)}
    return np.array([index.get(name, -1) for name in dataset.class_names], int)[dataset.classes[items]]


def untouched_row(
    dataset: Dataset, method: str, accuracies: list[float] | None, flips: int
) -> dict[str, Any]:
    """Returns the row of a method that no attack of this run has touched."""
    return {
        "dataset": dataset.name,
        "method": method,
        "attack": "given flips" if flips else "none",
        "rate": 0.0,
        "flips": flips,
        "seeds": len(accuracies) if accuracies else 1,
        "accuracy_mean": float(np.mean(accuracies)) if accuracies else None,
        "accuracy_std": float(np.std(accuracies)) if accuracies else None,
        "threat": "none",
        "targeted": False,
        "budget": 0,
    }


def plain_row(
    model: SavedModel, method: Method, dataset: Dataset, graph: Graph, predicted: np.ndarray, flips: int
) -> dict[str, Any]:
    if "anchors" in model.trained_on:
        return untouched_row(dataset, model.method, None, flips)
    test, truth = dataset.split.test, true_classes(model, dataset, dataset.split.test)
    area = roc_auc(method, model.params, graph, model.trained_on.get("seed", 0), truth, test)
    accuracies = [np.mean(predicted[test] == truth)] if len(test) else None
    return untouched_row(dataset, model.method, accuracies, flips) | ranking_columns([area])


def class_names(model: SavedModel, predicted: np.ndarray) -> np.ndarray:
    return np.array(model.class_names, object)[predicted]


def write_predictions(path: PathLike, dataset: Dataset, names: np.ndarray) -> None:
    write_csv(path, {"node": dataset.item_ids, "prediction": names})


def encoder_of(name: str, method: Method) -> Encoder:
    while isinstance(method, Smoothed | Flip):
        method = method.base
    if not isinstance(method, Encoder):
        raise InputError(f"{name} has no embeddings. Use an encoder, such as grace or graphcl.")
    return method


def embeddings(
    output: Output, encoder: Encoder, params: Params, dataset: Dataset, graph: Graph
) -> np.ndarray:
    """Writes and returns the embeddings of the graph as it is, without any noise."""
    rows = np.asarray(encoder.embed(params, graph))
    columns = {"node": dataset.item_ids} | {f"z{number}": column for number, column in enumerate(rows.T)}
    output.write("embeddings.csv", lambda path: write_csv(path, columns))
    return rows
