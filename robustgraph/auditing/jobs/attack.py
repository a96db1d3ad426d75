"""The `attack` job."""

import dataclasses

from robustgraph import registry
from robustgraph.auditing import (
    attacking,
    choices,
    fitting,
    given,
    inputs,
    limits,
    named,
    scoring,
    successes,
    timing,
)
from robustgraph.auditing.cells import AttackCell, ScoreCell
from robustgraph.auditing.findings import Findings, Outcome
from robustgraph.auditing.jobs.job import TrainingJob
from robustgraph.auditing.named import Named
from robustgraph.auditing.results import Results
from robustgraph.auditing.runner import Destination, Runner
from robustgraph.auditing.subjects import Subject
from robustgraph.auditing.testbed import Testbed
from robustgraph.data.dataset import Dataset
from robustgraph.data.perturbation_files import FILES, writers
from robustgraph.errors import InputError
from robustgraph.models.method import Method
from robustgraph.scenario import Scenario
from robustgraph.threats.attack import Attack
from robustgraph.threats.threat import Threat

_USUAL_RATE, _USUAL_FLIPS_A_TARGET = 0.05, 3
_USUAL_ATTACKS = {"nodes": "inject", "features": "feature"}


@dataclasses.dataclass(frozen=True, eq=False)
class Attacking(TrainingJob):
    """Runs one attack, and scores the victim before and after. The results hold the `perturbation`.

    Attributes:
      victim: the method to train and attack, by default gcn.
      model: a trained model to attack instead. It and `max_queries` are those of `Audit`.
      rate: the budget as a share of the edges, by default 5%. `budget` gives it as a number of flips instead.
        A targeted attack makes 3 flips a target by default. New nodes and feature edits have their budgets in
        the `scenario`.
      seeds: how many times the victim is trained. Evasion attacks each, and keeps the first one's flips.
    """

    attack: str | Attack | None = None
    victim: str | Method | None = None
    _: dataclasses.KW_ONLY
    model: given.Model | None = None
    max_queries: int | None = None
    rate: float | None = None
    budget: int | None = None
    scenario: Scenario = Scenario()
    seeds: int = 1

    def _run(self, destination: Destination) -> Results:
        if self.victim is not None and self.model is not None:
            raise InputError("Give either `victim` or `model`, not both.")
        if self.scenario.sweeps:
            raise InputError("One attack takes one `own_budget`. An audit takes several.")
        seeds = inputs.seeds(self.seed, self.seeds)
        self._parts(None)
        rates = None if self.rate is None else [self.rate]
        budgets = None if self.budget is None else [self.budget]
        inputs.check_budgets(rates, budgets)
        dataset, scenario, own = self._stage(self.model, self.max_queries, self.scenario)
        trained, attack = self._parts(dataset)
        for method in trained:
            choices.check_unseen(method, dataset)
        victim: Named[Subject] = own.rationed(1).subject if own else trained[0]
        threat, aimed = scenario.threat(attack.value, dataset), bool(attack.value.victim_loss)
        attacking.check_pairing(attack, threat, victim.value, scenario.loss)
        nodes = scenario.scored_nodes(threat, dataset, self.seed)
        kind = attack.value.edits
        level = self._level(threat, kind, dataset, len(nodes), rates, budgets)
        threat = threat.at(kind, level.budget)
        limits.check_memory(dataset, [victim, attack], threat.budget)
        settings = {"methods": named.described(trained), "attacks": named.described([attack])}
        settings |= {"model": own.identity} if own else {}
        settings |= {"levels": [level], "scenario": scenario.recorded(dataset), "seeds": seeds}
        files = list(dict.fromkeys([FILES["edges"], FILES[kind]]))
        runner = Runner("attack", destination, dataset, settings, files, [victim, attack])

        testbed = Testbed(dataset, nodes, seeds, threat.budget, scenario.inductive, threat.goal)
        costs = [timing.of_fits(victim, dataset, len(seeds)), timing.of_scoring(victim, threat, testbed)]
        timing.announce([[*costs, timing.of_attack(attack, victim, threat, testbed)]])
        clean = runner.run(ScoreCell.clean(testbed, victim))
        tried = attacking.attempt(runner, AttackCell(testbed, attack, threat, victim, loss=scenario.loss))
        perturbation = tried.flips[0]
        for written, writer in writers(dataset, perturbation, [kind]).items():
            runner.write(FILES[written], writer)
        scores = runner.run(ScoreCell(testbed, victim, tried.flips, threat.mode))

        findings = Findings(scenario)
        outcome = Outcome(testbed, victim, attack.name, threat, level, tried.flips, scores, (kind,))
        won = successes.counted(testbed, clean, scores)
        findings.add_row(outcome, **scoring.as_clean(clean.figures), **won, **tried.columns())
        findings.add_attack(outcome, aimed)
        notes = fitting.training_notes(dataset, trained) + inputs.rate_notes(rates, [level]) + tried.notes
        sections = {"attacks": findings.attacks} | (own.usage if own else {})
        return runner.finish(findings.rows, notes, sections, perturbation=perturbation)

    def _level(
        self,
        threat: Threat,
        kind: str,
        dataset: Dataset,
        scored: int,
        rates: list[float] | None,
        budgets: list[int] | None,
    ) -> inputs.Level:
        if kind != "edges":
            *lower, level = inputs.levels_within(self.scenario, threat, kind, dataset, rates, budgets)
            if lower and (rates or budgets):
                raise InputError("`inject` or `feature_budget` is this attack's budget, so give no other.")
            return level
        budgets = inputs.own_budgets(self.scenario, threat, rates, budgets) or budgets
        if rates is None and budgets is None:
            rates, budgets = (None, [_USUAL_FLIPS_A_TARGET]) if threat.targeted else ([_USUAL_RATE], None)
        return inputs.levels(rates, budgets, dataset.edges_at_stake, scored if threat.targeted else None)[0]

    def _parts(self, dataset: Dataset | None) -> tuple[list[Named[Method]], Named[Attack]]:
        """Returns the method that is to be trained, if any, and the attack."""
        usual = registry.DEFAULTS[self._task]
        default = usual.poisoning if self.scenario.mode == "poisoning" else usual.attack
        default = next((_USUAL_ATTACKS[kind] for kind in self.scenario.edits), default)
        attack = choices.attack(default if self.attack is None else self.attack)
        chosen = self.victim or choices.default(usual.attacked, self._task, self.settings, dataset)
        victims = [choices.method(chosen, self._task, dataset)] if self.model is None else []
        methods, attacks = choices.configured(dict(victims), dict([attack]), self.settings)
        return methods, attacks[0]
