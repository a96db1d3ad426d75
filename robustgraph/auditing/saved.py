"""Saves and restores a trained model, and finds the nodes on which it may be scored."""

from typing import Any, NamedTuple

import jax
import numpy as np

from robustgraph import hyperparameters, registry
from robustgraph.auditing import fitting, headline, limits, saved_settings
from robustgraph.auditing.named import Named
from robustgraph.data import encoding
from robustgraph.data.dataset import Dataset
from robustgraph.data.digests import IdDigests
from robustgraph.data.storage import SavedModel, load_model
from robustgraph.errors import InputError, counted
from robustgraph.files import PathLike
from robustgraph.fingerprints import fingerprint, sha256
from robustgraph.graphs.graph import Graph, Labelled
from robustgraph.graphs.sparse import as_indices
from robustgraph.models.degree_features import as_recorded, recorded_beside
from robustgraph.models.gcn import GCN
from robustgraph.models.layers import Params
from robustgraph.models.method import Method
from robustgraph.notes import Note


def _labelled_ids(dataset: Dataset) -> np.ndarray:
    return dataset.item_ids[np.concatenate([dataset.split.train, dataset.split.val])]


def _split_digest(dataset: Dataset) -> str:
    return sha256("\0".join(np.sort(_labelled_ids(dataset))).encode())[:12]


def _graph_digest(dataset: Dataset) -> str:
    weights = b"" if dataset.weights is None else dataset.weights
    return sha256(np.ascontiguousarray(dataset.pairs), "\0".join(dataset.ids).encode(), weights)[:12]


def of(method: Named[Method], params: Params, dataset: Dataset, seed: int) -> SavedModel:
    """Returns the model that was just trained. What one that came trained has seen is unknown."""
    traits = method.value.traits
    provenance = {"dataset": dataset.name, "seed": seed, "task": dataset.task} | headline.recorded(dataset)
    provenance |= {"directed": dataset.directed, "weighted": dataset.weighted, "weight": dataset.weight_name}
    provenance |= {"graph": _graph_digest(dataset)} if traits.stores_graph else {}
    seen = IdDigests.of(_labelled_ids(dataset)) if traits.retrains else None
    settings = hyperparameters.as_dict(method.value)
    columns, edge_columns = dataset.columns, dataset.edge_columns if traits.reads_edge_features else ()
    if recorded_beside(settings) and encoding.goes_by_id(columns, dataset.raw_features):
        columns = (columns[0]._replace(optional=True),)
    return SavedModel(
        method.name, settings, params, dataset.class_names, columns, provenance, seen, edge_columns
    )


def as_certified(model: SavedModel, method: Method) -> SavedModel:
    """Returns the model that predicts as `method` does, which alone its certificates are about."""
    name = model.method
    if method.traits.smoothed and not method.traits.trains_with_noise:
        name = registry.SMOOTHED + name.removeprefix(registry.SMOOTHED)
    return model._replace(method=name, settings=hyperparameters.as_dict(method))


def anchored(model: SavedModel) -> SavedModel:
    """Returns the model whose classes are the anchors in its parameters."""
    fitting.check_finite(model.params)
    count = len(model.params["probe"]["bias"])
    names = tuple(f"anchor {number}" for number in range(count))
    kept = {name: value for name, value in model.trained_on.items() if name not in ("metric", "positive")}
    return model._replace(class_names=names, trained_on=kept | {"anchors": count}, seen=None)


def opened(model: SavedModel | PathLike) -> SavedModel:
    return model if isinstance(model, SavedModel) else load_model(model)


def identity(model: SavedModel) -> dict[str, Any]:
    params = fingerprint(jax.tree.leaves(model.params))
    return {"method": model.method, "settings": model.settings, "params": params}


def restored(model: SavedModel, dataset: Dataset, own: Method | None) -> tuple[Method, Dataset, Graph]:
    """Returns the method that runs `model`, and the graph as the model reads it. `own` is a user's method."""
    if (task := model.trained_on.get("task", "nodes")) != dataset.task:
        raise InputError(f"The model classifies {task}, but {dataset.name} has {dataset.task} to classify.")
    dataset = _with_edges_of(model, dataset).encoded_as(model.columns)
    method = (
        _rebuilt(model, task) if own is None else _with_saved_noise(as_recorded(own, model.settings), model)
    )
    if model.edge_columns:
        dataset = _with_edge_features_of(model, dataset)
    elif method.traits.reads_edge_features and dataset.edge_columns:
        ignored = Note("columns-ignored", "The model was trained without edge features, so it reads none.")
        dataset = dataset.replace(edge_features=None).noting(ignored)
    if method.traits.stores_graph and model.trained_on.get("graph") not in (None, _graph_digest(dataset)):
        raise InputError(
            f"A {model.method} model holds the graph that it was trained on, and this is another. "
            "Train it again."
        )
    limits.check_saved(dataset, model.method, method)
    # Running a model needs less than a fit, so the graph is sharded only where a GCN's fit would be.
    graph = dataset.graph(sharded=limits.shards(dataset, GCN()))
    try:
        logits = jax.eval_shape(method.apply, model.params, graph, jax.random.key(0))
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"The model's parameters do not fit a {model.method} with its settings.") from error
    if logits.shape != (graph.num_items, len(model.class_names)):
        raise InputError("The model's parameters do not fit its classes.")
    fitting.check_own_model(method, model.params, graph)
    return method, dataset, graph


def _with_edges_of(model: SavedModel, dataset: Dataset) -> Dataset:
    """Returns the graph with the kind of edges that the model was trained on, or raises."""
    if model.directed != dataset.directed:
        kinds = ("undirected", "directed")
        raise InputError(
            f"The model was trained on {kinds[model.directed]} edges, and those of {dataset.name} are "
            f"{kinds[dataset.directed]}. Read the graph with `directed={model.directed}`."
        )
    if model.weighted and not (dataset.weighted or dataset.weight_name):
        raise InputError(
            f"The model was trained on weighted edges, and {dataset.name} was read without weights. "
            "Name their column with `weight`."
        )
    if dataset.weighted and not model.weighted:
        ignored = Note("weights-ignored", "The model was trained without weights, so every edge counts as 1.")
        return dataset.replace(weights=None).noting(ignored)
    return dataset


def _with_edge_features_of(model: SavedModel, dataset: Dataset) -> Dataset:
    carried, names = dataset.edge_features, [column.name for column in model.edge_columns]
    missing = [name for name in names if carried is None or name not in carried.raw]
    if carried is None or missing:
        raise InputError(
            f"The model reads the edges' {', '.join(map(repr, missing[:5]))}, which {dataset.name} was read "
            "without. Name them in `edge_features`."
        )
    carried, notes = carried.encoded_as(model.edge_columns)
    for column in model.edge_columns if carried.insertable > 1 else ():
        if column.categories is not None and len(set(carried.raw[column.name]) - {""}) < column.width:
            text = (
                f"the model knows categories of {column.name!r} that no edge here has, and no attack tries "
                "those. Name one in `inserted_edge` to try it."
            )
            notes.append(Note.warning("kinds-not-tried", text))
    return dataset.replace(edge_features=carried).noting(*notes)


def _rebuilt(model: SavedModel, task: str) -> Method:
    if registry.without_prefixes(model.method) not in registry.entries(task):
        raise InputError(
            f"The model is a {model.method!r}, whose code is not in the file. Load that with `plugin=FILE`, "
            "or pass method= in Python."
        )
    return saved_settings.rebuilt(model.method, task, model.settings, registry.method)


def _with_saved_noise(own: Method, model: SavedModel) -> Method:
    """A model that was certified must vote as it did then, whichever form of its method is passed."""
    if model.method.startswith(registry.SMOOTHED) and not own.traits.smoothed:
        own = registry.smoothed(own)
    return own.with_beta(model.settings["beta"]) if {"base", "beta"} <= model.settings.keys() else own


class Scored(NamedTuple):
    """The nodes or graphs on which a model is scored, and their classes in the model's numbering."""

    items: np.ndarray
    classes: np.ndarray
    notes: list[Note]
    obstacle: str | None = None
    """Why no test node may be scored, as the end of a sentence."""

    @property
    def labelled(self) -> Labelled:
        return Labelled(as_indices(self.items), as_indices(self.classes))


def labelled(model: SavedModel, dataset: Dataset, items: np.ndarray) -> Scored:
    """A class that the model lacks is -1."""
    index = {name: number for number, name in enumerate(model.class_names)}
    numbers = np.array([index.get(name, -1) for name in dataset.class_names], int)
    return Scored(items, numbers[dataset.classes[items]], [])


def scored(model: SavedModel, dataset: Dataset) -> Scored:
    """Returns the test nodes that the model has not seen, or none if their score could mislead."""
    test, noun, notes = dataset.split.test, dataset.task[:-1], []

    def unscored(obstacle: str) -> Scored:
        told = Note.warning("no-score", f"there is no score, since {obstacle}")
        return labelled(model, dataset, test[:0])._replace(notes=[told], obstacle=obstacle)

    if not len(test) or "anchors" in model.trained_on:
        return labelled(model, dataset, test[:0])
    if lacking := sorted(set(dataset.class_names) - set(model.class_names)):
        shown, own = (", ".join(map(repr, names[:10])) for names in (lacking, model.class_names))
        return unscored(f"the model lacks these classes: {shown}. Its own are {own}.")
    if model.seen is not None:
        seen = model.seen.contains(dataset.item_ids[test])
        if seen.all():
            return unscored(f"the model has learnt from every test {noun}.")
        if seen.any():
            left_out = counted(int(seen.sum()), f"test {noun}")
            notes.append(
                Note(
                    "seen-in-training",
                    f"The score leaves out {left_out} that the model was trained or selected on.",
                )
            )
        test = test[~seen]
    elif model.trained_on.get("labelled_nodes") != _split_digest(dataset):
        if dataset.split_drawn:
            return unscored(
                f"it is not known which {noun}s the model has learnt from. "
                f"Give a split whose test {noun}s it has not seen."
            )
        notes.append(
            Note(
                "split-trusted",
                f"It is not known which {noun}s the model has learnt from, so the score trusts the split.",
            )
        )
    return labelled(model, dataset, test)._replace(notes=notes)
