"""The adaptive audit: many attacks on each method, and the worst case at each budget.

It follows Mujkanovic et al., "Are Defenses for Graph Neural Networks Robust?" (NeurIPS 2022). Each method
faces attacks aimed at it, the best of those aimed at the others, and the attacks that ignore the victim.
"""

import dataclasses
import itertools
from typing import Any, NamedTuple

import numpy as np

from attacks import Attack
from launch import limits, registry, tables
from launch.jobs.bench import Flips
from launch.jobs.inputs import Level
from launch.jobs.plans import Request
from launch.jobs.study import Cell, Study
from robustgraph import CannotAttackError, InputError, Method, progress
from robustgraph.evaluation.envelope import envelope, rauc
from robustgraph.objectives import check_attackable, check_exposed
from robustgraph.settings import check_number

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
    label: str
    flips: Flips
    cell: Cell
    direct: bool

    @property
    def accuracy(self) -> float:
        return float(np.mean(self.cell["accuracies"]))


def _worst(trials: list[Trial]) -> Trial:
    return min(trials, key=lambda trial: trial.accuracy)


class AdaptivePlan:
    @staticmethod
    def attacks() -> dict[str, Attack]:
        recipes = itertools.chain(*_AIMED.values(), *_BLIND.values())
        return {recipe.attack: registry.attack(recipe.attack) for recipe in recipes}

    def __init__(self, request: Request, floor: float | None) -> None:
        scenario = request.scenario
        if scenario.loss is not None or scenario.targets is not None or scenario.num_targets is not None:
            raise InputError(
                "The adaptive audit is global and tries its own losses. Drop the targets and the loss."
            )
        if floor is not None:
            check_number("floor", floor, at_least=0, below=1)
        self.request, self.floor = request, floor
        known, task = scenario.knows_test_labels is not False, request.dataset.task
        self.threat = dataclasses.replace(scenario, knows_test_labels=known).threat(
            request.attacks["random"], request.dataset
        )
        self.modes = (
            [self.threat.mode]
            if scenario.mode or scenario.inductive or task == "graphs"
            else ["evasion", "poisoning"]
        )
        self.bench, levels = request.bench(self.threat, USUAL_RATES)
        self.levels = levels if not levels[0].budget else [Level(0.0, 0), *levels]
        limits.check_memory(request.dataset, {"prbcd": request.attacks["prbcd"]})
        # A plain GCN is always a source of transfers: they are what reveals masked gradients.
        self.sources = {"gcn": registry.method("gcn", task)} | request.methods
        self._aimed: dict[tuple[str, str, int], list[Trial]] = {}
        self.skipped: list[str] = []
        self.curves = [
            (mode, name) for mode in self.modes for name in request.methods if self._exposed(name, mode)
        ]
        if not self.curves:
            raise InputError(self.skipped[-1])

    def run(self, study: Study) -> dict[str, Any]:
        self.study = study
        study.notes += self.skipped
        curves = self.curves
        trials: dict[tuple[str, str], list[list[Trial]]] = {curve: [] for curve in curves}
        for level, (mode, name) in progress.track(
            list(itertools.product(self.levels, curves)), "adaptive audit"
        ):
            trials[mode, name].append(self._trials(name, mode, level.budget))

        floor, areas, tried = self._floor(), [], []
        for (mode, name), by_level in trials.items():
            threat = dataclasses.replace(self.threat, mode=mode)
            worst = envelope([{trial.label: trial.accuracy for trial in found} for found in by_level])
            for level, found, low in zip(self.levels, by_level, worst, strict=True):
                trial = next(trial for trial in by_level[low.level] if trial.label == low.attack)
                cell = trial.cell if not level.budget else trial.cell | {"certificates": None}
                study.record(
                    self.bench, name, "adaptive", threat, level, trial.flips, cell, worst_attack=trial.label
                )
                if level.budget:
                    study.describe(self.bench, trial.label, threat, level, name, trial.flips)
                    self._check_masking(name, mode, level, found)
                    where = {"method": name, "mode": mode} | level._asdict()
                    tried += [
                        where | {"attack": t.label, "direct": t.direct, "accuracy_mean": t.accuracy}
                        for t in found
                    ]
            area = rauc([level.rate for level in self.levels], [low.accuracy for low in worst], floor)
            areas.append(
                {
                    "method": name,
                    "mode": mode,
                    "threat": study.scenario.describe(threat),
                    "rauc": area,
                    "floor": floor,
                }
            )
            for row in study.rows[-len(self.levels) :]:
                row["rauc"] = area
        return {"rauc": areas, "trials": tried, "exposed": study.exposed(self.bench)}

    def _exposed(self, name: str, mode: str) -> bool:
        try:
            check_exposed(self.sources[name], mode == "evasion")
        except InputError as error:
            self.skipped.append(f"Not run: {mode} of {name}. {error}")
            return False
        return True

    def _floor(self) -> float:
        dataset = self.request.dataset
        if self.floor is not None:
            return self.floor
        if (dataset.columns[0].name, dataset.num_edges) == _CORA and not self.bench.inductive:
            return _CORA_FLOOR
        clean = self.study.cell(
            self.bench,
            ("mlp", registry.method("mlp", dataset.task)),
            [dataset.perturbation(())],
            "evasion",
            "floor",
        )
        return float(np.mean(clean["accuracies"]))

    def _trial(
        self, name: str, mode: str, budget: int, label: str, flips: Flips, direct: bool = False
    ) -> Trial:
        certify = not budget and mode == self.modes[0]
        cell = self.study.cell(self.bench, (name, self.sources[name]), flips, mode, [label, budget], certify)
        return Trial(label, flips, cell, direct)

    def _trials(self, name: str, mode: str, budget: int) -> list[Trial]:
        """Returns everything that was tried on one method."""
        if not budget or not self.sources[name].traits.uses_edges:
            return [self._trial(name, mode, budget, "none", [self.request.dataset.perturbation(())])]
        found = self._blind(name, mode, budget) + self._aimed_at(name, mode, budget)
        for source, source_mode in itertools.product(self.sources, dict.fromkeys(["evasion", mode])):
            if (source, source_mode) != (name, mode):
                found += self._transfer(source, source_mode, name, mode, budget)
        return found

    def _transfer(self, source: str, source_mode: str, name: str, mode: str, budget: int) -> list[Trial]:
        """Tries on `name` the flips that hurt `source` most."""
        if not (aimed := self._aimed_at(source, source_mode, budget)):
            return []
        best = _worst(aimed)
        flips = best.flips if mode == "evasion" else best.flips[:1]
        return [self._trial(name, mode, budget, f"{best.label} from {source}", flips, direct=source == name)]

    def _blind(self, name: str, mode: str, budget: int) -> list[Trial]:
        runs = (self._run(recipe, None, mode, budget) for recipe in _BLIND[mode])
        return [self._trial(name, mode, budget, *run) for run in runs if run]

    def _aimed_at(self, name: str, mode: str, budget: int) -> list[Trial]:
        if (name, mode, budget) not in self._aimed:
            found, hint = [], None
            if self._can_aim(name, mode):
                if mode == "poisoning":
                    # A meta-gradient is dear, so the search starts from the best poison found without one.
                    found = self._through_teacher(name, budget)
                    known = self._blind(name, mode, budget) + self._transfer(
                        name, "evasion", name, mode, budget
                    )
                    hint = _worst(known + found).flips[0].pairs
                victim = name, self.sources[name]
                runs = (self._run(recipe, victim, mode, budget, hint) for recipe in _AIMED[mode])
                found += [self._trial(name, mode, budget, *run, direct=True) for run in runs if run]
            self._aimed[name, mode, budget] = found
        return self._aimed[name, mode, budget]

    def _through_teacher(self, name: str, budget: int) -> list[Trial]:
        """Poisons a method that trains on a teacher's predictions, by evading the teacher."""
        teacher = self.sources[name].teacher()
        run = teacher and self._run(
            _AT_A_TEACHER, (f"{name}-teacher", teacher), "evasion", budget, as_poison=True
        )
        if not run:
            return []
        return [self._trial(name, "poisoning", budget, f"{run[0]} on its teacher", run[1], direct=True)]

    def _can_aim(self, name: str, mode: str) -> bool:
        method = self.sources[name]
        try:
            check_attackable(method, "tanh-margin", mode == "evasion")
        except InputError as error:
            self.study.notes.append(f"Not run: attacks aimed at {name} by {mode}. {error}")
            return False
        if mode == "poisoning" and method.traits.slow:
            self.study.notes.append(
                f"Not run: meta-pgd on {name}, whose training is too long to unroll at every step. "
                "Its poisoning figures come from other attacks, and may flatter it."
            )
            return False
        return method.traits.uses_edges

    def _run(
        self,
        recipe: Recipe,
        victim: tuple[str, Method] | None,
        mode: str,
        budget: int,
        hint: np.ndarray | None = None,
        as_poison: bool = False,
    ) -> tuple[str, Flips] | None:
        """Returns a recipe's label and flips, or None if it does not apply or fit in memory."""
        dataset, method = self.request.dataset, None if victim is None else victim[1]
        if recipe.attack == "pgd" and (
            dataset.num_nodes > _ALL_PAIRS_UP_TO or (method and method.traits.slow)
        ):
            recipe = recipe._replace(attack="prbcd")
        attack: Any = self.request.attacks[recipe.attack]
        if dataset.task not in attack.tasks:
            return None
        if not limits.fits(attack, dataset):
            self.study.notes.append(f"Not run: {recipe.attack}, which would not fit in memory.")
            return None
        if recipe.step_factor != 1:
            attack = dataclasses.replace(attack, step_size=attack.step_size * recipe.step_factor)
        if recipe.loss and not attack.victim_loss:
            attack = dataclasses.replace(attack, loss=recipe.loss)
        threat = dataclasses.replace(self.threat, mode=mode, budget=budget)
        try:
            flips = self.study.flips(
                self.bench, recipe.label, attack, threat, victim, recipe.loss, hint, as_poison
            )
        except CannotAttackError:
            if victim is None:
                raise
            self.study.notes.append(
                f"Warning: the gradients of {victim[0]} may be masked, since the attacks aimed at it found "
                "none. Its figures come from other attacks, and may flatter it."
            )
            return None
        self.study.check_spent(self.bench, recipe.attack, threat, flips)
        return recipe.label, flips

    def _check_masking(self, name: str, mode: str, level: Level, trials: list[Trial]) -> None:
        direct, others = ([trial for trial in trials if trial.direct == side] for side in (True, False))
        if direct and others and _worst(others).accuracy < _worst(direct).accuracy - _MASKING_GAP:
            other, own = _worst(others), _worst(direct)
            self.study.notes.append(
                f"Warning: the gradients of {name} may be masked. By {mode} at {100 * level.rate:.3g}%, "
                f"{other.label} leaves {tables.percent(other.accuracy)}% and the best direct attack "
                f"{tables.percent(own.accuracy)}%, so a stronger attack probably exists."
            )
