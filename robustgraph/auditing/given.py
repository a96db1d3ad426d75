"""The trained model that a user gives to a job, and the graph as that model reads it."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from robustgraph.auditing import saved
from robustgraph.auditing.named import Named
from robustgraph.auditing.subjects import Subject, Trained
from robustgraph.data.dataset import UNLABELLED, Dataset
from robustgraph.data.storage import SavedModel
from robustgraph.errors import InputError
from robustgraph.files import PathLike
from robustgraph.graphs.graph import Graph
from robustgraph.models.method import Method
from robustgraph.scenario import Scenario
from robustgraph.threats.method_victim import MethodVictim
from robustgraph.threats.victim import Victim

Model = SavedModel | PathLike


class Given(NamedTuple):
    """A trained model on a graph. `record` has its name and classes, and says which nodes it has seen."""

    record: SavedModel
    victim: Victim
    dataset: Dataset
    graph: Graph

    @property
    def subject(self) -> Named[Trained]:
        return Named(self.record.method, Trained(self.victim, self.dataset.task))

    @property
    def identity(self) -> dict[str, Any]:
        return saved.identity(self.record)


def on(dataset: Dataset, model: SavedModel, method: Method | None = None) -> Given:
    """Returns the model on the graph. `method` is the code of a saved model that is the user's own."""
    method, dataset, graph = saved.restored(model, dataset, method)
    return Given(model, MethodVictim(method, model.params), dataset, graph)


def for_attacks(given: Given) -> Dataset:
    """Returns the graph with the model's classes, and with only the test nodes that it may be scored on."""
    dataset, model = given.dataset, given.record
    scored = saved.scored(model, dataset)
    if len(dataset.split.test) and not len(scored.items):
        reasons = [note.removeprefix("Warning: there is no score, since ") for note in scored.notes]
        reason = reasons[0] if reasons else "its classes are anchors, which no label can score."
        raise InputError(f"{model.method} cannot be attacked on {dataset.name}, since {reason}")
    classes = saved.labelled(model, dataset, np.arange(dataset.num_items)).classes
    return dataset.replace(
        classes=np.where(dataset.classes == UNLABELLED, UNLABELLED, classes),
        class_names=model.class_names,
        split=dataset.split._replace(test=scored.items),
    ).noting(*scored.notes)


def beside(given: Given | None, methods: Sequence[Named[Method]], beta: float | None) -> list[Named[Subject]]:
    """Returns an audit's subjects, the model first. A baseline of the same name gives way to it."""
    if given is None:
        return list(methods)
    own = given.subject
    if beta is not None and not any(method.value.traits.smoothed for method in methods):
        raise InputError("A saved model keeps its own smoothing. Certify it to save one with another `beta`.")
    return [own, *(Named(part.name + "-retrained" * (part.name == own.name), part.value) for part in methods)]


def scenario(given: Given, asked: Scenario) -> Scenario:
    """A model that cannot be trained again is attacked by evasion, and so is whatever stands beside it."""
    if asked.inductive:
        raise InputError("`inductive` says how to train, and a `model` is trained already. Leave it out.")
    if asked.mode is None and not given.victim.abilities.refits:
        return dataclasses.replace(asked, mode="evasion")
    return asked
