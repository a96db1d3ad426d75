"""The `expose` job."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from robustgraph import report
from robustgraph.auditing import (
    anatomy,
    choices,
    exposure,
    fitting,
    given,
    inputs,
    named,
    proving,
    saved,
)
from robustgraph.auditing.jobs import predictions
from robustgraph.auditing.jobs.job import Job
from robustgraph.auditing.named import Named
from robustgraph.auditing.results import Results
from robustgraph.auditing.runner import Destination, Runner
from robustgraph.auditing.testbed import Testbed
from robustgraph.certifier import Certifier
from robustgraph.data.dataset import Split
from robustgraph.errors import InputError
from robustgraph.graphs import pairs as pair_sets
from robustgraph.notes import Note
from robustgraph.report import details
from robustgraph.report.singles import Singles
from robustgraph.scenario import Scenario
from robustgraph.threats.attack import Attack
from robustgraph.threats.threat import Threat
from robustgraph.threats.victim import check_mode

_SUITE = "standard"


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Exposing(Job):
    """Finds for each graph, or node, the fewest edits that change a trained model's prediction for it.

    It needs no labels. The results hold the `predictions`, the edits as a `perturbation`, and the
    `certificates` of a model that can be certified as it is.

    Attributes:
      model: it, `max_queries`, `beta`, `rule`, `samples` and `alpha` are those of `Audit`.
      scenario: the allowed edits, and any `targets`. The classes that it names are the predicted ones.
      seed: of the search, by default 0. A smoothed model's noise comes from it too, by default afresh.
      settings: the search's hyperparameters, such as {"anneal.effort": 4}.
    """

    model: given.Model
    max_queries: int | None = None
    scenario: Scenario = Scenario()
    beta: float | None = None
    rule: str | Certifier = proving.USUAL_RULE
    samples: int = 200
    alpha: float = 0.001
    seed: int | None = None
    settings: Mapping[str, Any] | None = None

    def _run(self, destination: Destination) -> Results:
        search, seed = self._search(), inputs.noise_seed(self.seed)
        certifier = proving.chosen(self.rule, samples=self.samples, alpha=self.alpha)
        own, num_flips = self._given(self.model, self.max_queries)
        own = own.smoothed(self.beta).rationed(1)
        (model, victim, dataset, graph, _), subject = own, own.subject
        check_mode(victim.name, victim.abilities, "evasion")
        seed = seed if victim.abilities.random else self.seed or 0
        scenario = given.scenario(own, dataclasses.replace(self.scenario, mode="evasion"))
        certifies = proving.covering(certifier, subject.value)
        certifier = certifies or certifier
        certifier.value.check(own.method if certifies else None, None)

        testbed, threat = self._stage(own, scenario, search, seed)
        settings = {"model": own.identity, "attacks": named.described([search]), "seed": self.seed}
        settings |= {"scenario": scenario.recorded(testbed.dataset), "beta": self.beta}
        settings |= proving.settings(certifier, {})
        runner = Runner("expose", destination, dataset, settings, [*exposure.FILES, "nodes.html"], [subject])
        if (agreed := runner.agreed(seed)) != seed:
            seed, (testbed, threat) = agreed, self._stage(own, scenario, search, agreed)

        judged, predicted = testbed.dataset, testbed.dataset.classes
        proof = proving.clean_proofs(runner, certifier, testbed, subject)[0] if certifies else None
        radii = None if proof is None else (proof.prediction, proof.insertion_radius)
        found = exposure.measured(runner, testbed, search, threat, subject, radii)
        listed = exposure.columns(judged, dataset.labels_named, [found])
        exposure.write(runner, judged, listed, [found])

        scored = saved.scored(model, dataset)
        row = predictions.row(model, victim, dataset, graph, scored, predicted, seed, num_flips)
        sections = {"exposure": anatomy.cheapest_turns(listed | {"label": listed["prediction"]})}
        table = details.exposure(runner.content([], (), sections))
        terms = filter(None, (part.describe() for part in (threat.goal, *threat.all_constraints)))
        sections |= {"tables": [table._asdict()] if table else [], "threat": ", ".join(terms)}
        edges = pair_sets.at_each_item(dataset.pairs, dataset.num_items, dataset.graph_index)[found.items]
        singles = Singles(dataset, found.items, edges, [], listed, {found.method: found.turned.flips})
        return runner.finish(
            [row],
            [*scored.notes, *found.turned.notes, *[_uncertified(subject.name)] * (not certifies)],
            sections | {"noise_seed": seed} | own.usage,
            lambda content: report.exposure_files(content, singles),
            predictions=predictions.class_names(model, predicted),
            perturbation=found.turned.flips,
            certificates=proof,
        )

    def _stage(
        self, own: given.Given, scenario: Scenario, search: Named[Attack], seed: int
    ) -> tuple[Testbed, Threat]:
        """Makes every item a test item, of the class that the model gives it."""
        predicted, everything = fitting.classes(own.victim, own.graph, seed), np.arange(own.dataset.num_items)
        split, names = Split(everything[:0], everything[:0], everything), own.record.class_names
        judged = own.dataset.replace(classes=predicted, class_names=names, split=split, metric=None)
        threat = scenario.threat(search.value, judged)
        return Testbed(judged, scenario.scored_nodes(threat, judged, self.seed or 0), [seed]), threat

    def _search(self) -> Named[Attack]:
        scenario = self.scenario
        if scenario.mode == "poisoning" or scenario.edits or scenario.loss or scenario.sweeps:
            raise InputError(
                "The fewest edits are flips of edges after training. Leave out `mode`, `inject`, `mutable` "
                "and `loss`, and give at most one `own_budget`."
            )
        attacks, suite, _ = choices.attacks(_SUITE)
        assert suite is not None and suite.search is not None
        _, (search,) = choices.configured({}, {suite.search: attacks[suite.search]}, self.settings)
        return exposure.search_of(suite, search.value)


def _uncertified(name: str) -> Note:
    text = f"{name} has no certificates, so no radius is listed. The model that certify saves has them."
    return Note("not-certified", text)
