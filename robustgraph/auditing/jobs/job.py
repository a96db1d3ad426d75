"""What every job shares: a frozen record of its arguments, which `run` turns into results."""

import abc
import dataclasses
from collections.abc import Mapping
from typing import Any

from robustgraph.auditing import given, headline, inputs
from robustgraph.auditing.own_code import Code
from robustgraph.auditing.results import Results
from robustgraph.auditing.runner import Destination, Out
from robustgraph.data.dataset import Dataset
from robustgraph.data.storage import SavedModel
from robustgraph.errors import InputError
from robustgraph.files import PathLike
from robustgraph.models.method import Method
from robustgraph.scenario import Scenario
from robustgraph.settings import check_number


class Spec(abc.ABC):
    """The arguments of a command. One that works on a single data set is a `Job`."""

    def run(self, out: Out = None, overwrite: bool = False) -> Results:
        """Does the job. Nothing is written unless `out` is given.

        Args:
          out: a folder for the results and the job's files. The same job resumes there after a kill.
          overwrite: allows `out` to hold another run, whose files are replaced.
        """
        arguments = (getattr(self, name, None) for name in ("flips", "model"))
        return self._run(Destination.of(out, overwrite, *arguments))

    @abc.abstractmethod
    def _run(self, destination: Destination) -> Results:
        """Checks all that it can before it loads the graph, and the rest before it claims the folder."""


@dataclasses.dataclass(frozen=True, eq=False)
class Job(Spec):
    """Attributes:
    dataset: a `Dataset` or the name of one. By default the generated graph.
    flips: a `Perturbation` or a flips file, applied before anything else.
    data_dir: a folder in which to look for a named data set before downloading it.
    metric: a `Metric` or the name of one, which is selected on, attacked and headlined. By default it is a
      saved model's own, balanced accuracy for your own graph if one class holds over two thirds of its
      training nodes, and otherwise accuracy.
    positive: the name of the class that is to be found. Of two, it is by default the rarer in training.
    featureless: what named methods read where the nodes have no features: "ids", "degrees" or by default
      "both". It sets that field of the `Dataset`.
    """

    dataset: inputs.Source = None
    _: dataclasses.KW_ONLY
    flips: inputs.Flips = None
    data_dir: PathLike | None = None
    metric: headline.Choice = None
    positive: str | int | None = None
    featureless: str | None = None

    def run(self, out: Out = None, overwrite: bool = False) -> Results:
        if self.metric is not None:
            headline.named(self.metric)
        return super().run(out, overwrite)

    @property
    def _task(self) -> str:
        return inputs.task(self.dataset)

    def _load(self, model: SavedModel | None = None) -> tuple[Dataset, int]:
        """Returns the graph after any `flips`, with its metric settled, and how many flips there were."""
        dataset, num_flips = inputs.dataset(self.dataset, self.flips, self.data_dir)
        if self.featureless is not None:
            dataset = dataset.replace(featureless=self.featureless)
        return headline.applied(dataset, self.metric, self.positive, model), num_flips

    def _given(
        self, model: given.Model, max_queries: int | None, method: Method | None = None
    ) -> tuple[given.Given, int]:
        """Returns a trained model on the graph after any `flips`, and how many flips there were.

        The user's code meets the graph before them, as it may train on what it is given.
        """
        if max_queries is not None:
            check_number("max_queries", max_queries, whole=True, at_least=1)
        opened = given.opened(model)
        if isinstance(opened, Code):
            clean = dataclasses.replace(self, flips=None)._load()[0]
            opened = given.from_code(opened, clean, max_queries)
        if isinstance(opened, SavedModel):
            dataset, num_flips = self._load(opened)
            found = given.from_saved(opened, dataset, method)
        else:
            dataset, num_flips = inputs.dataset(opened.dataset, self.flips)
            found = opened._replace(dataset=dataset, graph=dataset.graph() if num_flips else opened.graph)
        _check_counted(found, max_queries)
        return found, num_flips


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class TrainingJob(Job):
    """Attributes:
    seed: the first seed.
    settings: hyperparameters, such as {"sfr.finetune_epochs": 10}.
    """

    seed: int = 0
    settings: Mapping[str, Any] | None = None

    def _stage(
        self, model: given.Model | None, max_queries: int | None, scenario: Scenario
    ) -> tuple[Dataset, Scenario, given.Given | None]:
        """Returns the graph and the scenario of an attack, as they suit any trained `model`, and that."""
        if model is None:
            _check_counted(None, max_queries)
            dataset, own = scenario.encoded(self._load()[0]), None
        else:
            own = self._given(model, max_queries)[0]
            dataset, scenario = given.for_attacks(own), given.scenario(own, scenario)
        dataset.labels()  # refuses a graph that cannot be trained on, before the folder is claimed
        if self.positive is not None and dataset.metric is not None and scenario.goal is not None:
            sought = scenario.aim(dataset).metric(dataset.metric).positive
            if sought is not None and dataset.class_names[sought] != str(self.positive):
                raise InputError("The class that `goal` hides is the one to find, so leave `positive` out.")
        return dataset, scenario, own


def _check_counted(own: given.Given | None, max_queries: int | None) -> None:
    if max_queries is not None and not (own and own.usage):
        raise InputError("`max_queries` is for a `model` that runs outside JAX.")
