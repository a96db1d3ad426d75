"""The `train` job."""

import dataclasses
import functools

import numpy as np

from robustgraph import registry
from robustgraph.auditing import choices, fitting, inputs, limits, named, saved, timing
from robustgraph.auditing.jobs import predictions
from robustgraph.auditing.jobs.job import TrainingJob
from robustgraph.auditing.named import Named
from robustgraph.auditing.results import Results
from robustgraph.auditing.runner import Destination, Runner
from robustgraph.data.dataset import Dataset
from robustgraph.data.storage import save_model
from robustgraph.models.method import Method
from robustgraph.threats.method_victim import MethodVictim


@dataclasses.dataclass(frozen=True, eq=False)
class Training(TrainingJob):
    """Trains one method. The results hold its `model` and its `predictions`.

    Attributes:
      method: by default sfr-auto, or gcn for whole graphs. If `settings` name sfr or gcn, it is that one.
      embeddings: whether the results also hold an encoder's `embeddings`.
      probabilities: whether the results hold `probabilities`, and `predictions.csv` a column for each class.
      show_split: whether `predictions.csv` says which part of the split each node is in.
    """

    method: str | Method | None = None
    _: dataclasses.KW_ONLY
    embeddings: bool = False
    probabilities: bool = False
    show_split: bool = False

    def _run(self, destination: Destination) -> Results:
        seeds = inputs.seeds(self.seed)
        self._method(None)
        dataset, num_flips = self._load()
        labels, chosen = dataset.labels(), self._method(dataset)
        method = chosen.value
        if not (sharded := limits.shards(dataset, method)):
            limits.check_memory(dataset, [chosen])
        files = ["model.safetensors", "predictions.csv", *["embeddings.csv"] * self.embeddings]
        settings = {"methods": named.described([chosen]), "seed": self.seed}
        runner = Runner("train", destination, dataset, settings, files, [chosen])

        timing.announce([[timing.of_fits(chosen, dataset, 1)]])
        graph = dataset.graph(sharded=sharded)
        (params,) = fitting.fit(method, seeds, graph, labels, alone=True)
        model = saved.of(chosen, params, dataset, self.seed)
        runner.write("model.safetensors", functools.partial(save_model, model=model))
        victim = MethodVictim(method, params)
        predicted = fitting.classes(victim, graph, self.seed)
        chances = np.exp(fitting.scores(victim, graph, self.seed)) if self.probabilities else None
        names = predictions.write(runner, model, dataset, predicted, chances, self.show_split)
        rows = (
            predictions.write_embeddings(runner, chosen, params, dataset, graph) if self.embeddings else None
        )
        scored = saved.scored(model, dataset)
        row = predictions.row(model, victim, dataset, graph, scored, predicted, self.seed, num_flips)
        notes = fitting.training_notes(dataset, [chosen]) + scored.notes
        return runner.finish(
            [row], notes, model=model, predictions=names, embeddings=rows, probabilities=chances
        )

    def _method(self, dataset: Dataset | None) -> Named[Method]:
        defaults = registry.DEFAULTS[self._task].trained
        chosen = choices.one_method(self.method, defaults, self._task, self.settings, dataset)
        if self.embeddings:
            predictions.embedder_of(chosen)
        return chosen
