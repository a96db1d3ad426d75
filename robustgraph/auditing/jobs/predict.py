"""The `predict` job."""

import dataclasses

import numpy as np

from robustgraph.auditing import fitting, given, inputs, saved
from robustgraph.auditing.jobs import predictions
from robustgraph.auditing.jobs.job import Job
from robustgraph.auditing.named import Named
from robustgraph.auditing.results import Results
from robustgraph.auditing.runner import Destination, Runner
from robustgraph.models.method import Method, check_sampling


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Prediction(Job):
    """Classifies every node, or graph, with a trained model.

    A smoothed model votes on fresh noise, and abstains where the vote is too close to call.

    Attributes:
      model: as in `Audit`. A saved model that is the user's own also needs its `method`.
      beta: smooths a model that is not a saved one, as `certify` did with this β.
      embeddings: whether the results also hold an encoder's `embeddings`.
      probabilities: whether the results hold `probabilities`, and `predictions.csv` a column for each class.
      show_split: whether `predictions.csv` says which part of the split each node is in.
      seed: repeats the noise of an earlier run, whose results record it as `noise_seed`.
      samples: the noisy graphs behind a vote.
      alpha: the chance that a prediction which does not abstain differs from the smoothed model's true one.
    """

    model: given.Model
    max_queries: int | None = None
    beta: float | None = None
    method: Method | None = None
    embeddings: bool = False
    probabilities: bool = False
    show_split: bool = False
    seed: int | None = None
    samples: int = 1000
    alpha: float = 0.001

    def _run(self, destination: Destination) -> Results:
        check_sampling(self.samples, self.alpha)
        seed = inputs.noise_seed(self.seed)
        own, num_flips = self._given(self.model, self.max_queries, self.method)
        own = own.smoothed(self.beta)
        model, victim, dataset, graph, _ = own
        chosen, is_random = Named(model.method, own.method or own.subject.value), victim.abilities.random
        if self.embeddings:
            predictions.embedder_of(chosen)
        settings = {"model": own.identity} | ({} if self.beta is None else {"beta": self.beta})
        if is_random:
            settings |= {"seed": self.seed, "samples": self.samples, "alpha": self.alpha}
        files = ["predictions.csv", *["embeddings.csv"] * self.embeddings]
        runner = Runner("predict", destination, dataset, settings, files, [own.subject])

        seed = runner.agreed(seed)
        key = fitting.prediction_key(seed)
        predicted = np.asarray(victim.predict(graph, key, self.samples, self.alpha))
        chances = None
        if self.probabilities:
            chances = np.exp(fitting.scores(victim, graph, seed, self.samples))
        names = predictions.write(runner, model, dataset, predicted, chances, self.show_split)
        rows = None
        if self.embeddings:
            rows = predictions.write_embeddings(runner, chosen, model.params, dataset, graph)
        scored = saved.scored(model, dataset)
        row = predictions.row(model, victim, dataset, graph, scored, predicted, seed, num_flips)
        noise = {"noise_seed": seed} if is_random else {}
        row |= {"abstained": int(np.sum(predicted < 0))} if noise else {}
        return runner.finish(
            [row], scored.notes, noise | own.usage, predictions=names, embeddings=rows, probabilities=chances
        )
