"""A trained model that comes as the user's code: an object, or `FILE.py:NAME`, whose function returns one."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robustgraph import hyperparameters, plugins
from robustgraph.adapters.outside import wrapping
from robustgraph.adapters.outside.examination import examine
from robustgraph.adapters.outside.model import OutsideModel
from robustgraph.auditing import choices, fitting, plausibility
from robustgraph.data import units
from robustgraph.data.dataset import Dataset
from robustgraph.data.storage import SavedModel
from robustgraph.errors import InputError
from robustgraph.graphs.graph import Graph
from robustgraph.keys import key_from
from robustgraph.models.method import Method
from robustgraph.threats.method_victim import MethodVictim
from robustgraph.threats.victim import Victim

_REFERENCE = re.compile(r"(.+\.py|[\w.]+):([^\W\d]\w*)", re.DOTALL)


def names_code(text: Any) -> bool:
    """Says whether a `model` has the form FILE.py:NAME or MODULE:NAME."""
    return isinstance(text, str | Path) and bool(_REFERENCE.fullmatch(str(text))) and not Path(text).is_file()


class Code(NamedTuple):
    """What gives the model, once the data set is there."""

    name: str | None
    build: Callable[[Dataset], Any] | None
    model: Any = None

    @classmethod
    def of(cls, model: Any) -> "Code":
        if not names_code(model):
            return cls(None, None, model)
        source, _, name = str(model).rpartition(":")
        found = plugins.load_name(source, name)
        builds = callable(found) and not wrapping.is_torch_module(found)
        return cls(name, found) if builds else cls(name, None, found)

    def built(self, dataset: Dataset) -> tuple[Any, Dataset]:
        """Returns the model, and the data set that it reads if it runs in JAX."""
        if self.build is None:
            return self.model, dataset
        # A function that trains on what it is given then sees the very `x` that its model will get.
        shown = units.unscaled(units.with_sorted_classes(dataset))
        try:
            return self.build(shown), shown
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"{self.name}(dataset), which must return the trained model, failed.\n"
                + plugins.users_traceback(error)
            ) from error


class Met(NamedTuple):
    """A model that has met its graph. `record` holds parameters only for a `Method`."""

    record: SavedModel
    victim: Victim
    dataset: Dataset
    graph: Graph


def met(name: str | None, model: Any, dataset: Dataset, shown: Dataset, max_queries: int | None) -> Met:
    """Makes a victim of the model, and raises if it only looks robust or does not fit the graph."""
    if isinstance(model, Method | MethodVictim | tuple):
        return _method(name, model, shown)
    if not isinstance(model, Victim):
        model = (wrapping.from_torch if wrapping.is_torch_module(model) else wrapping.black_box)(model)
    if not isinstance(model, OutsideModel):
        return _checked(Met(_record(name or model.name, shown), model, shown, shown.graph()))
    dataset = units.with_sorted_classes(dataset)
    if dataset.num_classes < 2:
        raise InputError(
            f"The model's columns are named after the classes, and {dataset.name} has too few labels."
        )
    graph, named = dataset.graph(), model.replace(label=name or model.name)
    rows = units.edge_rows(dataset)
    victim = examine(named, graph, dataset.class_names, units.Decoder(dataset), max_queries, rows)
    units.check_categories(victim.name, dataset, victim.edge_rows is not None)
    plausibility.check_units(victim, dataset, graph)
    return _checked(Met(_record(victim.name, dataset), victim, dataset.noting(*victim.notes), graph))


def _method(name: str | None, model: Any, dataset: Dataset) -> Met:
    graph = dataset.graph()
    if isinstance(model, Method) and not model.traits.retrains:
        model = model, model.fit(key_from(0), graph, dataset.labels())[0]
    model = (model.method, model.params) if isinstance(model, MethodVictim) else model
    if not (isinstance(model, tuple) and len(model) == 2 and isinstance(model[0], Method)):
        raise InputError("A trained Method comes with its parameters, as the pair (method, params).")
    (usual, method), params = choices.method(model[0], dataset.task, dataset), model[1]
    fitting.check_own_model(method, params, graph)
    record = _record(name or usual, dataset)._replace(settings=hyperparameters.as_dict(method), params=params)
    return _checked(Met(record, MethodVictim(method, params), dataset, graph))


def _record(name: str, dataset: Dataset) -> SavedModel:
    """Which nodes such a model has seen is not known."""
    about = {"task": dataset.task, "directed": dataset.directed, "weighted": dataset.weighted}
    return SavedModel(name, {}, None, dataset.class_names, dataset.columns, about, None, dataset.edge_columns)


def _checked(found: Met) -> Met:
    logits = np.asarray(found.victim.scores(found.graph, fitting.prediction_key(0)))
    plausibility.check_beats_chance(found.record.method, logits, found.dataset)
    return found
