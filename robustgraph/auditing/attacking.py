"""Decides which runs of an attack a victim needs, and writes their flips."""

import dataclasses
import itertools
from typing import NamedTuple

from robustgraph.auditing import subjects
from robustgraph.auditing.cells import AttackCell, Attacked
from robustgraph.auditing.named import Named
from robustgraph.auditing.runner import Runner
from robustgraph.auditing.store import file_name
from robustgraph.auditing.subjects import Subject
from robustgraph.auditing.testbed import Flips, Testbed
from robustgraph.data.perturbation_files import FILES, writers
from robustgraph.errors import InputError
from robustgraph.notes import Note
from robustgraph.threats.attack import Attack
from robustgraph.threats.objectives import check_loss
from robustgraph.threats.perturbation import Perturbation
from robustgraph.threats.threat import Threat
from robustgraph.threats.victim import check_gradient, check_mode


class Attempt(NamedTuple):
    """One attack at one budget, for all seeds: one run that serves them all, or one for each."""

    runs: dict[str, Attacked]
    """By the name of the file that each gets in an audit."""

    @property
    def flips(self) -> list[Perturbation]:
        return [run.perturbation for run in self.runs.values()]

    @property
    def notes(self) -> list[Note]:
        return [note for run in self.runs.values() for note in run.notes]

    def mean(self, figure: str) -> float:
        """Returns the mean of one of the runs' diagnostics, which counts as 0 where it is missing."""
        return sum(run.figures.get(figure, 0) for run in self.runs.values()) / len(self.runs)

    def columns(self) -> dict[str, int]:
        """Returns what a row says of the attack's cost."""
        return {"queries": round(self.mean("queries"))} if self.mean("queries") else {}

    def write(self, runner: Runner, testbed: Testbed) -> None:
        for name, run in self.runs.items():
            for kind, writer in writers(testbed.dataset, run.perturbation).items() if name else ():
                ending = ".csv" if kind == "edges" else f"-{FILES[kind]}"
                runner.write(f"flips/{file_name(name)}{ending}", writer)


def check_pairing(attack: Named[Attack], threat: Threat, method: Subject, loss: str | None) -> None:
    """Raises with the reason if the attack says nothing about the method."""
    name, abilities = subjects.declared(method)
    check_mode(name, abilities, threat.mode)
    if attack.value.victim_loss and threat.mode == "poisoning" and abilities.on_host:
        raise InputError(
            "A model outside JAX cannot be trained again at every step, so it is poisoned by transfer, as "
            "with `attack='mettack'`."
        )
    if attack.value.victim_loss:
        check_loss(loss or attack.value.victim_loss)
        if attack.value.needs_gradient:
            check_gradient(name, abilities)
    elif loss is not None:
        raise InputError(f"`loss` is for attacks aimed at a victim, and {attack.name} is not one.")


def nothing(testbed: Testbed, threat: Threat) -> Attempt:
    """Stands for an attack that has no budget, or whose victim ignores what it edits."""
    return Attempt({"": Attacked(testbed.dataset.perturbation((), () if threat.targeted else None), [])})


def attempt(runner: Runner, cell: AttackCell, hints: Flips = (), bases: Flips = ()) -> Attempt:
    """Runs the cell's attack: once for all victims if it does not look at them, and else for its victim.

    An aimed attack may start from `hints`. An attack by new nodes or feature edits adds them to `bases`.
    """
    testbed, attack, threat, victim = cell.testbed, cell.attack, cell.threat, cell.victim
    if not (count := threat.limit(attack.value.edits)):
        return nothing(testbed, threat)
    label = f"{attack.name}-{threat.mode}-{count}" + f"-after-{threat.budget}" * bool(bases)
    if victim is None or not attack.value.victim_loss:
        if attack.value.greedy and threat.budget < testbed.most_flips:
            longest = dataclasses.replace(threat, budget=testbed.most_flips)
            whole = runner.run(AttackCell(testbed, attack, longest))
            return Attempt({label: Attacked(whole.perturbation.first(threat.budget), [])})
        return Attempt({label: runner.run(AttackCell(testbed, attack, threat))})
    if not attack.value.reaches(victim.value.traits.uses_edges):
        return nothing(testbed, threat)
    # Each seed's model gets its own evasion. A poisoning attack trains models of its own, so it serves all.
    seeds = testbed.seeds if threat.mode == "evasion" else testbed.seeds[:1]
    starts, made = (itertools.cycle(each or [None]) for each in (hints, bases))
    return Attempt(
        {
            f"{label}-on-{victim.name}-seed{seed}": runner.run(
                dataclasses.replace(cell, seed_index=index, hint=next(starts), base=next(made))
            )
            for index, seed in enumerate(seeds)
        }
    )
