"""The trained model that a user gives to a job, and the graph as that model reads it."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from robustgraph import registry
from robustgraph.auditing import own_code, proving, saved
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

Model = SavedModel | PathLike | Victim | Method | tuple[Method, Any] | Callable[..., Any]
"""A saved model or its file, FILE.py:NAME or MODULE:NAME, or the trained model itself."""


class Given(NamedTuple):
    """A trained model on a graph. `record` has its name and classes, and says which nodes it has seen."""

    record: SavedModel
    victim: Victim
    dataset: Dataset
    graph: Graph
    is_saved: bool = False

    @property
    def subject(self) -> Named[Trained]:
        return Named(self.record.method, Trained(self.victim, self.dataset.task))

    @property
    def method(self) -> Method | None:
        """What runs the record's parameters. A model from outside holds its own."""
        return self.victim.method if isinstance(self.victim, MethodVictim) else None

    @property
    def identity(self) -> dict[str, Any]:
        return saved.identity(self.record)

    @property
    def usage(self) -> dict[str, int]:
        """The section of the results that says how often the model was called so far, if it counts that."""
        count = self.victim.unsmoothed().queries
        return {} if count is None else {"model_queries": count}

    def rationed(self, runs: int) -> "Given":
        return self._replace(victim=self.victim.rationed(runs))

    def smoothed(self, beta: float | None) -> "Given":
        """Returns the model that votes over graphs which lose each edge with probability `beta`, if given."""
        if beta is None:
            return self
        if self.is_saved:
            raise InputError(
                "A saved model keeps its own smoothing. Certify it to save one with another `beta`."
            )
        victim = proving.chosen(proving.USUAL_RULE).value.victim_classifier(self.victim).with_beta(beta)
        name = registry.SMOOTHED * (not self.victim.abilities.smoothed) + self.record.method
        return self._replace(record=self.record._replace(method=name), victim=victim)


def is_code(model: Model) -> bool:
    if isinstance(model, str | os.PathLike) and str(model).endswith(".py"):
        raise InputError(f"Name the function that returns the model too, as in `model='{model}:NAME'`.")
    return own_code.names_code(model) or not isinstance(model, SavedModel | str | os.PathLike)


def opened(model: Any) -> SavedModel | own_code.Code:
    """Does what needs no graph, so that a wrong file is refused before a long download."""
    return own_code.Code.of(model) if is_code(model) else saved.opened(model)


def from_code(code: own_code.Code, dataset: Dataset, max_queries: int | None) -> Given | SavedModel:
    """The user's function may also return a saved model, which has yet to be restored."""
    built, shown = code.built(dataset)
    if isinstance(built, SavedModel):
        return built
    return Given(*own_code.met(code.name, built, dataset, shown, max_queries))


def from_saved(model: SavedModel, dataset: Dataset, method: Method | None) -> Given:
    """`method` is the code of a saved model that is the user's own."""
    method, dataset, graph = saved.restored(model, dataset, method)
    return Given(model, MethodVictim(method, model.params), dataset, graph, is_saved=True)


def for_attacks(given: Given) -> Dataset:
    """Returns the graph with the model's classes, and with only the test nodes that it may be scored on."""
    dataset, model = given.dataset, given.record
    scored = saved.scored(model, dataset)
    if len(dataset.split.test) and not len(scored.items):
        reason = scored.obstacle or "its classes are anchors, which no label can score."
        raise InputError(f"{model.method} cannot be attacked on {dataset.name}, since {reason}")
    classes = saved.labelled(model, dataset, np.arange(dataset.num_items)).classes
    return dataset.replace(
        classes=np.where(dataset.classes == UNLABELLED, UNLABELLED, classes),
        class_names=model.class_names,
        split=dataset.split._replace(test=scored.items),
    ).noting(*scored.notes)


def beside(given: Given | None, methods: Sequence[Named[Method]]) -> list[Named[Subject]]:
    """Returns an audit's subjects, the model first. A baseline of the same name gives way to it."""
    own: list[Named[Subject]] = [] if given is None else [given.subject]
    taken = {part.name for part in own}
    return [*own, *(Named(part.name + "-retrained" * (part.name in taken), part.value) for part in methods)]


def scenario(given: Given, asked: Scenario) -> Scenario:
    """A model that cannot be trained again is attacked by evasion, and so is whatever stands beside it."""
    if asked.inductive:
        raise InputError("`inductive` says how to train, and a `model` is trained already. Leave it out.")
    if asked.mode is None and not given.victim.abilities.refits:
        return dataclasses.replace(asked, mode="evasion")
    return asked
