"""The adaptive audit: many attacks on each method, and the worst case at each budget.

It follows Mujkanovic et al., "Are Defenses for Graph Neural Networks Robust?" (NeurIPS 2022). Each method
faces attacks aimed at it, the best of those aimed at the others, and the attacks that ignore the victim.
"""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from robustgraph import progress, registry
from robustgraph.auditing import attacking, limits, timing
from robustgraph.auditing.cells import AttackCell, ScoreCell, Scores
from robustgraph.auditing.findings import Findings, Outcome
from robustgraph.auditing.inputs import Level
from robustgraph.auditing.named import Named
from robustgraph.auditing.plans import Setup
from robustgraph.auditing.runner import Runner
from robustgraph.auditing.testbed import Flips
from robustgraph.errors import CannotAttackError, InputError
from robustgraph.metrics.envelope import envelope, rauc
from robustgraph.models.method import Method
from robustgraph.notes import NOT_RUN, Note
from robustgraph.report import tables
from robustgraph.settings import check_number
from robustgraph.threats.attack import Attack
from robustgraph.threats.objectives import check_attackable, check_exposed
from robustgraph.threats.perturbation import Perturbation
from robustgraph.threats.threat import Threat

USUAL_RATES = (0, 0.025, 0.05, 0.1, 0.15)
_CORA = ("cora words", 5069)
"""Tells the benchmark graph from a user's file of that name, and from itself after flips."""
_CORA_FLOOR = 0.65
"""The MLP accuracy behind the published RAUC figures for Cora."""
_ALL_PAIRS_UP_TO = 3000
_MASKING_GAP = 0.01


class Recipe(NamedTuple):
    """An attack of the registry, with a loss and a multiple of its step size."""

    attack: str
    loss: str | None = None
    step_factor: float = 1.0

    @property
    def label(self) -> str:
        step = [f"step-x{self.step_factor:g}"] if self.step_factor != 1 else []
        return "_".join([self.attack, *([self.loss] if self.loss else []), *step])


_AIMED = {
    "evasion": (
        Recipe("pgd", "probability-margin"),
        Recipe("prbcd", "masked-cross-entropy"),
        Recipe("prbcd", "tanh-margin", 0.5),
        Recipe("grbcd", "masked-cross-entropy"),
    ),
    "poisoning": (Recipe("meta-pgd", "tanh-margin"),),
}
_AT_A_TEACHER = Recipe("prbcd", "tanh-margin", 0.5)
_BLIND = {
    "evasion": (Recipe("random"), Recipe("dice")),
    "poisoning": (Recipe("random"), Recipe("dice"), Recipe("mettack"), Recipe("mettack", "tanh-margin")),
}


class Trial(NamedTuple):
    """One attack that was tried on one method. It is `direct` if it was aimed at that method."""

    label: str
    flips: Flips
    scores: Scores
    direct: bool


def _lowest(trials: list[Trial]) -> Trial:
    return min(trials, key=lambda trial: trial.scores.accuracy)


class AdaptivePlan:
    @staticmethod
    def attacks() -> dict[str, Attack]:
        recipes = itertools.chain(*_AIMED.values(), *_BLIND.values())
        return {recipe.attack: registry.attack(recipe.attack) for recipe in recipes}

    def __init__(self, setup: Setup, floor: float | None) -> None:
        scenario, dataset = setup.scenario, setup.dataset
        if scenario.loss is not None or scenario.targets is not None or scenario.num_targets is not None:
            raise InputError(
                "The adaptive audit is global and tries its own losses. Drop the targets and the loss."
            )
        if floor is not None:
            check_number("floor", floor, at_least=0, below=1)
        self.setup, self.floor = setup, floor
        self.members = {attack.name: attack.value for attack in setup.attacks}
        known = dataclasses.replace(scenario, knows_test_labels=scenario.knows_test_labels is not False)
        self.threat = known.threat(self.members["random"], dataset)
        one_mode = scenario.mode or scenario.inductive or dataset.task == "graphs"
        self.modes = [self.threat.mode] if one_mode else ["evasion", "poisoning"]
        self.testbed, levels = setup.testbed(self.threat, USUAL_RATES)
        self.levels = levels if not levels[0].budget else [Level(0.0, 0), *levels]
        limits.check_memory(dataset, [Named("prbcd", self.members["prbcd"])])
        # A plain GCN is always a source of transfers: they are what reveals masked gradients.
        plain = Named("gcn", registry.method("gcn", dataset.task))
        self.sources = list({method.name: method for method in (plain, *setup.methods)}.values())
        self.notes: list[Note] = []
        self.curves = [
            (mode, method) for mode in self.modes for method in setup.methods if self._exposed(method, mode)
        ]
        if not self.curves:
            raise InputError(self.notes[-1])
        self._aimed: dict[tuple[str, str, int], list[Trial]] = {}
        self._incomplete: set[tuple[str, str, int]] = set()

    def run(self, runner: Runner, findings: Findings) -> dict[str, Any]:
        self.runner = runner
        trials: dict[tuple[str, str], list[list[Trial]]] = {}
        steps = list(itertools.product(self.levels, self.curves))
        costs = timing.announce([self._costs(method, mode, level.budget) for level, (mode, method) in steps])
        for level, (mode, method) in progress.track(steps, "adaptive audit", costs):
            trials.setdefault((mode, method.name), []).append(self._trials(method, mode, level.budget))

        floor, areas, tried = self._floor(), [], []
        for mode, method in self.curves:
            by_level = trials[mode, method.name]
            area = self._add_curve(findings, method, mode, by_level, floor)
            where = {"method": method.name, "mode": mode}
            threat = findings.scenario.describe(dataclasses.replace(self.threat, mode=mode))
            areas.append(
                where | {"threat": threat, "rauc": area, "floor": floor, "published_floor": self._on_cora}
            )
            for level, found in zip(self.levels[1:], by_level[1:], strict=True):
                self._check_masking(method.name, mode, level, found)
                tried += [
                    where
                    | level._asdict()
                    | {"attack": trial.label, "direct": trial.direct, "accuracy_mean": trial.scores.accuracy}
                    for trial in found
                ]
        findings.notes += self.notes
        return {"rauc": areas, "trials": tried, "exposed": findings.exposed(self.testbed)}

    def _add_curve(
        self, findings: Findings, method: Named[Method], mode: str, trials: list[list[Trial]], floor: float
    ) -> float | None:
        """Adds a row for each budget, with the worst trial up to it. Returns the curve's RAUC."""
        worst = envelope([{trial.label: trial.scores.accuracy for trial in found} for found in trials])
        gaps = [(method.name, mode, level.budget) in self._incomplete for level in self.levels]
        rates, accuracies = [level.rate for level in self.levels], [low.accuracy for low in worst]
        area = None if any(gaps) else rauc(rates, accuracies, floor)
        threat = dataclasses.replace(self.threat, mode=mode)
        for level, low, incomplete in zip(self.levels, worst, gaps, strict=True):
            trial = next(trial for trial in trials[low.level] if trial.label == low.attack)
            scores = trial.scores._replace(certificates=None) if level.budget else trial.scores
            outcome = Outcome(self.testbed, method, "adaptive", threat, level, trial.flips, scores)
            findings.add_row(
                outcome, worst_attack=trial.label, incomplete=incomplete, rauc=area, rauc_up_to=rates[-1]
            )
            if level.budget:
                findings.add_attack(dataclasses.replace(outcome, attack=trial.label), aimed=True)
        return area

    def _exposed(self, method: Named[Method], mode: str) -> bool:
        try:
            check_exposed(method.value, mode == "evasion")
        except InputError as error:
            self.notes.append(Note(NOT_RUN, f"Not run: {mode} of {method.name}. {error}"))
            return False
        return True

    def _costs(self, method: Named[Method], mode: str, budget: int) -> Iterator[timing.Cost]:
        testbed, threat = self.testbed, dataclasses.replace(self.threat, mode=mode, budget=budget)
        seeds, poisons = len(testbed.seeds), mode == "poisoning"
        yield timing.of_fits(method, testbed.dataset, seeds * (not budget and mode == self.modes[0]))
        yield timing.of_scoring(method, threat, testbed, len(_BLIND[mode]) + 2 * len(self.sources))
        for recipe in () if poisons and method.value.traits.slow else _AIMED[mode]:
            yield timing.of_attack(
                self._member(recipe, method), method, threat, testbed, 1 if poisons else seeds
            )
        for attack in (self._member(recipe, None) for recipe in _BLIND[mode]):
            is_first = method is self.setup.methods[0] and budget == self.levels[:2][-1].budget
            if is_first and limits.fits(attack.value, testbed.dataset):
                yield timing.of_attack(attack, None, threat, testbed)

    @property
    def _on_cora(self) -> bool:
        """Whether the floor is that of the published figures."""
        dataset = self.setup.dataset
        is_cora = (dataset.columns[0].name, dataset.num_edges) == _CORA
        return self.floor is None and is_cora and not self.testbed.inductive

    def _floor(self) -> float:
        dataset = self.setup.dataset
        if self.floor is not None:
            return self.floor
        if self._on_cora:
            return _CORA_FLOOR
        return self._clean(Named("mlp", registry.method("mlp", dataset.task))).accuracy

    def _clean(self, method: Named[Method], certified: bool = False) -> Scores:
        certifying = self.setup.certifying(method, listed=True) if certified else None
        return self.runner.run(
            ScoreCell(self.testbed, method, [self.testbed.untouched], certifying=certifying)
        )

    def _trial(self, method: Named[Method], mode: str, label: str, flips: Flips, direct: bool) -> Trial:
        return Trial(label, flips, self.runner.run(ScoreCell(self.testbed, method, flips, mode)), direct)

    def _best_known(self, method: Named[Method], trials: list[Trial]) -> Trial:
        """Returns the trial that the attacker takes for the most harmful, from what the attacker knows."""
        if self.threat.knows_test_labels:
            return _lowest(trials)
        return min(trials, key=lambda trial: trial.scores.seen_by(self.threat, self._clean(method)))

    def _trials(self, method: Named[Method], mode: str, budget: int) -> list[Trial]:
        """Returns everything that was tried on one method."""
        if not budget or not method.value.traits.uses_edges:
            first = next(each for each, other in self.curves if other.name == method.name)
            clean = self._clean(method, certified=not budget and mode == first)
            return [Trial("none", [self.testbed.untouched], clean, False)]
        found = self._blind(method, mode, budget) + self._aimed_at(method, mode, budget)
        for source, source_mode in itertools.product(self.sources, dict.fromkeys(["evasion", mode])):
            if (source.name, source_mode) != (method.name, mode):
                found += self._transfer(source, source_mode, method, mode, budget)
        return found

    def _transfer(
        self, source: Named[Method], source_mode: str, method: Named[Method], mode: str, budget: int
    ) -> list[Trial]:
        """Tries on `method` the flips that hurt `source` most."""
        if not (aimed := self._aimed_at(source, source_mode, budget)):
            return []
        best = self._best_known(source, aimed)
        flips = best.flips if mode == "evasion" else best.flips[:1]
        label = f"{best.label} from {source.name}"
        return [self._trial(method, mode, label, flips, direct=source.name == method.name)]

    def _blind(self, method: Named[Method], mode: str, budget: int) -> list[Trial]:
        cells = (self._cell(recipe, None, mode, budget) for recipe in _BLIND[mode])
        return [trial for cell in cells for trial in self._try(cell, method, mode)]

    def _aimed_at(self, method: Named[Method], mode: str, budget: int) -> list[Trial]:
        if (key := (method.name, mode, budget)) not in self._aimed:
            found, hint = [], None
            if self._can_aim(method, mode):
                if mode == "poisoning":
                    # A meta-gradient is dear, so the search starts from the best poison found without one.
                    found = self._through_teacher(method, budget)
                    known = self._blind(method, mode, budget)
                    known += self._transfer(method, "evasion", method, mode, budget)
                    hint = self._best_known(method, known + found).flips[0]
                for recipe in _AIMED[mode]:
                    found += self._try(self._cell(recipe, method, mode, budget, hint), method, mode)
            self._aimed[key] = found
        return self._aimed[key]

    def _through_teacher(self, method: Named[Method], budget: int) -> list[Trial]:
        """Poisons a method that trains on a teacher's predictions, by evading the teacher."""
        if (teacher := method.value.teacher()) is None:
            return []
        cell = self._cell(_AT_A_TEACHER, Named(f"{method.name}-teacher", teacher), "evasion", budget)
        found = self._try(cell, method, "poisoning")
        return [trial._replace(label=f"{trial.label} on its teacher") for trial in found]

    def _can_aim(self, method: Named[Method], mode: str) -> bool:
        try:
            check_attackable(method.value, "tanh-margin", mode == "evasion")
        except InputError as error:
            self.notes.append(Note(NOT_RUN, f"Not run: attacks aimed at {method.name} by {mode}. {error}"))
            return False
        if mode == "poisoning" and method.value.traits.slow:
            self.notes.append(
                Note(
                    NOT_RUN,
                    f"Not run: meta-pgd on {method.name}, whose training is too long to unroll at every "
                    "step. Its poisoning figures come from other attacks, and may flatter it.",
                )
            )
            return False
        return method.value.traits.uses_edges

    def _member(self, recipe: Recipe, victim: Named[Method] | None) -> Named[Attack]:
        large = self.setup.dataset.num_nodes > _ALL_PAIRS_UP_TO or (victim and victim.value.traits.slow)
        if recipe.attack == "pgd" and large:
            recipe = recipe._replace(attack="prbcd")
        attack: Any = self.members[recipe.attack]
        if recipe.step_factor != 1:
            attack = dataclasses.replace(attack, step_size=attack.step_size * recipe.step_factor)
        if recipe.loss and not attack.victim_loss:
            attack = dataclasses.replace(attack, loss=recipe.loss)
        return Named(recipe.label, attack)

    def _cell(
        self,
        recipe: Recipe,
        victim: Named[Method] | None,
        mode: str,
        budget: int,
        hint: Perturbation | None = None,
    ) -> AttackCell:
        threat: Threat = dataclasses.replace(self.threat, mode=mode, budget=budget)
        return AttackCell(self.testbed, self._member(recipe, victim), threat, victim, 0, recipe.loss, hint)

    def _try(self, cell: AttackCell, method: Named[Method], mode: str) -> list[Trial]:
        """Runs an attack and scores `method` on its flips. One that cannot run leaves the row incomplete."""
        attack, dataset = cell.attack, self.setup.dataset
        if dataset.task not in attack.value.tasks:
            return []
        try:
            if not limits.fits(attack.value, dataset, cell.victim and cell.victim.value):
                raise CannotAttackError("It would not fit in memory.")
            tried = attacking.attempt(self.runner, cell, as_poison=mode == "poisoning")
        except CannotAttackError as error:
            self.notes.append(
                Note.warning(NOT_RUN, f"{attack.name} was not run on {method.name} by {mode}. {error}")
            )
            self._incomplete.add((method.name, mode, cell.threat.budget))
            return []
        tried.write(self.runner, self.testbed)
        self.notes += tried.notes
        return [self._trial(method, mode, attack.name, tried.flips, direct=cell.victim is not None)]

    def _check_masking(self, name: str, mode: str, level: Level, trials: list[Trial]) -> None:
        direct, others = ([trial for trial in trials if trial.direct == side] for side in (True, False))
        if not (direct and others):
            return
        other, own = _lowest(others), _lowest(direct)
        if other.scores.accuracy < own.scores.accuracy - _MASKING_GAP:
            budget = tables.level(level._asdict() | {"targeted": False})
            self.notes.append(
                Note.self_check(
                    "masked-gradients",
                    f"the gradients of {name} may be masked. By {mode} at {budget}, "
                    f"{other.label} leaves {tables.percent(other.scores.accuracy)}% and the best direct "
                    f"attack {tables.percent(own.scores.accuracy)}%, so a stronger attack probably exists.",
                )
            )
