"""Tries a suite's attacks on a method: those that ignore it, those aimed at it, and those aimed at others."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from robustgraph.auditing import attacking, choices, limits, self_checks, timing
from robustgraph.auditing.cells import AttackCell, ScoreCell, Scores
from robustgraph.auditing.named import Named
from robustgraph.auditing.runner import Runner
from robustgraph.auditing.subjects import Subject
from robustgraph.auditing.testbed import Flips, Testbed
from robustgraph.errors import CannotAttackError, InputError
from robustgraph.notes import NOT_RUN, Note
from robustgraph.threats.attack import Attack
from robustgraph.threats.suite import Member, Suite
from robustgraph.threats.threat import Threat

_LARGE_FROM = 3000


class Trial(NamedTuple):
    """One attack that was tried on one method. It is `direct` if it was aimed at that method."""

    label: str
    flips: Flips
    scores: Scores
    direct: bool
    attack: Attack | None = None
    """None for a transfer."""
    attempt: attacking.Attempt | None = None


def lowest(trials: Sequence[Trial]) -> Trial:
    return min(trials, key=lambda trial: trial.scores.merit)


@dataclasses.dataclass(eq=False)
class Trials:
    """Attributes:
    attacks: the suite's attacks by name, with the user's settings.
    incomplete: the methods and threats for which an attack could not be run.
    """

    runner: Runner
    testbed: Testbed
    suite: Suite
    attacks: Mapping[str, Attack]
    methods: Sequence[Named[Subject]]
    notes: list[Note] = dataclasses.field(default_factory=list)
    incomplete: set[tuple[str, Threat]] = dataclasses.field(default_factory=set)
    _aimed: dict[tuple[str, Threat], list[Trial]] = dataclasses.field(default_factory=dict)
    _failed: set[tuple[str, Threat]] = dataclasses.field(default_factory=set)
    """Where a gradient attack found no gradient."""

    def on(self, method: Named[Subject], threat: Threat) -> list[Trial]:
        """Returns everything that was tried on one method."""
        found = self._blind(method, threat) + self.aimed_at(method, threat)
        for source, mode in self._transfers(method, threat):
            found += self._transfer(source, mode, method, threat)
        if self._spares_plain_gcn(method):
            most = self.suite.plain_gcn_up_to[self.testbed.dataset.task]
            text = f"transfers from a plain GCN, which this suite uses only up to {most:,} nodes."
            self.notes.append(Note(NOT_RUN, f"Not run: {text} Add gcn to `methods` to have them."))
        if not found:
            self.incomplete.add((method.name, threat))
        return found + self._checked(method, threat, found)

    def costs(self, method: Named[Subject], threat: Threat, first: bool) -> Iterator[timing.Cost]:
        """Estimates `on`. The attacks that ignore the victim count only for the `first` method and budget."""
        testbed, members = self.testbed, self.suite.members[threat.mode]
        yield timing.of_scoring(method, threat, testbed, len(members) + len(self._transfers(method, threat)))
        runs = len(testbed.seeds) if threat.mode == "evasion" else 1
        for attack in (self._attack(member, method) for member in filter(self._is_part, members)):
            if not attack.value.victim_loss:
                if first and limits.fits(attack.value, testbed.dataset):
                    yield timing.of_attack(attack, None, threat, testbed)
            elif not self._obstacle(attack, method, threat):
                yield timing.of_attack(attack, method, threat, testbed, runs)

    @staticmethod
    def most_searches(suite: Suite) -> int:
        """Bounds how often `on` runs the search that evades one model: as a member, and for a self-check."""
        own = sum(member.attack == suite.search for member in suite.members.get("evasion", ()))
        return own + bool(own)

    @property
    def _sources(self) -> list[Named[Subject]]:
        """A plain GCN is a source of transfers: they are what reveals masked gradients."""
        plain = choices.method("gcn", self.testbed.dataset.task, self.testbed.dataset)[1]
        named = {method.name: method for method in self.methods}
        if "gcn" in named and isinstance(named["gcn"].value, type(plain)):
            return [named.pop("gcn"), *named.values()]
        return [Named("plain-gcn" if "gcn" in named else "gcn", plain), *self.methods]

    def _spares_plain_gcn(self, method: Named[Subject]) -> bool:
        """A victim without a gradient keeps the transfer at any size."""
        dataset = self.testbed.dataset
        large = dataset.num_nodes > self.suite.plain_gcn_up_to.get(dataset.task, math.inf)
        return large and method.value.traits.differentiable and all(one.name != "gcn" for one in self.methods)

    def _transfers(self, method: Named[Subject], threat: Threat) -> list[tuple[Named[Subject], str]]:
        """Lists the methods and modes whose most harmful flips `method` is tried on."""
        sources = self.methods if self._spares_plain_gcn(method) else self._sources
        if threat.mode == "poisoning" and not self.suite.shares_poison:
            # One that holds its graph cannot be evaded, so the plain GCN stands in for it.
            sources = sources[:1] if method.value.traits.stores_graph else [method]
        pairs = itertools.product(sources, dict.fromkeys(["evasion", threat.mode]))
        return [(source, mode) for source, mode in pairs if (source.name, mode) != (method.name, threat.mode)]

    def _checked(self, method: Named[Subject], threat: Threat, found: list[Trial]) -> list[Trial]:
        """Runs the self-checks. Where one fires, returns a second search from the best flips known."""
        members = list(filter(self._is_part, self._members(threat, aimed=True)))
        if not members:
            return []
        kinds = self_checks.fired(self._evidence(method, threat, found))
        search, further = next((member for member in members if member.attack == self.suite.search), None), []
        if kinds and search and not self._obstacle(self._attack(search, method), method, threat):
            hints = self._best_known(method, threat, found).flips if found else ()
            further = self._try(search._replace(again=True), method, threat, method, threat.mode, hints)
        self.notes += [self_checks.note(kind, method.name, threat.mode, bool(further)) for kind in kinds]
        return further

    def _evidence(self, method: Named[Subject], threat: Threat, found: list[Trial]) -> self_checks.Evidence:
        """The attacker's own view decides, so that no unknown test label steers the second search."""
        clean = self._clean(method)

        def least(trials: Iterable[Trial]) -> float | None:
            return min((trial.scores.seen_by(threat, clean) for trial in trials), default=None)

        def searches(trials: list[Trial]) -> list[Trial]:
            return [trial for trial in trials if trial.label == self.suite.search]

        graded = [trial for trial in found if trial.attack and trial.attack.needs_gradient and trial.direct]
        broken = any(trial.attempt and trial.attempt.mean("non_finite_steps") for trial in graded)
        evades = threat.mode == "evasion"
        return self_checks.Evidence(
            clean.seen_by(threat, clean),
            len(self.testbed.nodes),
            aimed=least(trial for trial in found if trial.direct),
            unaimed=least(trial for trial in found if not trial.direct),
            search=least(searches(found)),
            gradient=least(graded),
            gradient_failed=broken or (method.name, threat) in self._failed,
            search_below=least(searches(self._below(method, threat))),
            late_gain=sum(trial.attempt.mean("late_gain") for trial in searches(found) if trial.attempt),
            behaviour=self.runner.run(self_checks.BehaviourCell(self.testbed, method))
            if evades
            else self_checks.Behaviour(),
        )

    def _below(self, method: Named[Subject], threat: Threat) -> list[Trial]:
        """Returns what was aimed at the method at the next lower budget."""
        lower = [
            other
            for name, other in self._aimed
            if (name, other.mode) == (method.name, threat.mode) and other.budget < threat.budget
        ]
        return self._aimed[method.name, max(lower, key=lambda other: other.budget)] if lower else []

    def _clean(self, method: Named[Subject]) -> Scores:
        return self.runner.run(ScoreCell.clean(self.testbed, method))

    def _is_part(self, member: Member) -> bool:
        return member.most_nodes is None or self.testbed.dataset.num_nodes <= member.most_nodes

    def _members(self, threat: Threat, aimed: bool) -> list[Member]:
        members = self.suite.members[threat.mode]
        return [member for member in members if bool(self.attacks[member.attack].victim_loss) == aimed]

    def _blind(self, method: Named[Subject], threat: Threat) -> list[Trial]:
        members = self._members(threat, aimed=False)
        return [trial for member in members for trial in self._try(member, None, threat, method, threat.mode)]

    def aimed_at(self, method: Named[Subject], threat: Threat) -> list[Trial]:
        """Returns the trials that need no other method."""
        if not method.value.traits.uses_edges:
            return []
        if (method.name, threat) not in self._aimed:
            found = self._through_teacher(method, threat)
            for member in self._members(threat, aimed=True):
                if obstacle := self._obstacle(self._attack(member, method), method, threat):
                    self.notes.append(
                        Note(
                            NOT_RUN, f"Not run: {member.attack} on {method.name} by {threat.mode}. {obstacle}"
                        )
                    )
                    continue
                hints = self._start(member, method, threat, found)
                found += self._try(member, method, threat, method, threat.mode, hints)
            self._aimed[method.name, threat] = found
        return self._aimed[method.name, threat]

    def _obstacle(self, attack: Named[Attack], method: Named[Subject], threat: Threat) -> str | None:
        """Says why an attack cannot be aimed at a method."""
        try:
            attacking.check_pairing(attack, threat, method.value, None)
        except InputError as error:
            return str(error)
        if threat.mode == "poisoning" and method.value.traits.slow:
            return "Its training is too long to repeat at every step. Other attacks may flatter it."
        return None

    def _through_teacher(self, method: Named[Subject], threat: Threat) -> list[Trial]:
        """Poisons a method that trains on a teacher's predictions, by evading the teacher."""
        if threat.mode == "evasion" or (teacher := method.value.teacher()) is None:
            return []
        victim, evasion = (
            Named(f"{method.name}-teacher", teacher),
            dataclasses.replace(threat, mode="evasion"),
        )
        found = self._try(self.suite.at_teacher, victim, evasion, method, "poisoning")
        return [trial._replace(label=f"{trial.label} on its teacher") for trial in found]

    def _start(self, member: Member, method: Named[Subject], threat: Threat, aimed: list[Trial]) -> Flips:
        if member.start != "best":
            below = self._below(method, threat) if member.start else []
            return next((trial.flips for trial in below if trial.label == member.label), ())
        known = self._blind(method, threat)
        if threat.mode == "poisoning":
            known += self._transfer(method, "evasion", method, threat)
        return self._best_known(method, threat, known + aimed).flips if known + aimed else ()

    def _transfer(
        self, source: Named[Subject], mode: str, method: Named[Subject], threat: Threat
    ) -> list[Trial]:
        """Tries on `method` the flips that hurt `source` most by `mode`.

        Each seed gets those that were found for it. As poison they do far more harm than another seed's.
        """
        if not (aimed := self.aimed_at(source, dataclasses.replace(threat, mode=mode))):
            return []
        best = self._best_known(source, threat, aimed)
        scores = self.runner.run(ScoreCell(self.testbed, method, best.flips, threat.mode))
        return [Trial(f"{best.label} from {source.name}", best.flips, scores, source.name == method.name)]

    def _best_known(self, method: Named[Subject], threat: Threat, trials: list[Trial]) -> Trial:
        """Returns the trial that the attacker takes for the most harmful, from what the attacker knows."""
        if threat.knows_test_labels:
            return lowest(trials)
        return min(trials, key=lambda trial: trial.scores.seen_by(threat, self._clean(method)))

    def _attack(self, member: Member, victim: Named[Subject] | None) -> Named[Attack]:
        large = self.testbed.dataset.num_nodes > _LARGE_FROM or (victim and victim.value.traits.slow)
        member = member._replace(attack=member.on_large) if large and member.on_large else member
        attack: Any = self.attacks[member.attack]
        if member.step_factor != 1:
            attack = dataclasses.replace(attack, step_size=attack.step_size * member.step_factor)
        if member.loss and not attack.victim_loss:
            attack = dataclasses.replace(attack, loss=member.loss)
        return Named(member.label, attack)

    def _try(
        self,
        member: Member,
        victim: Named[Subject] | None,
        threat: Threat,
        method: Named[Subject],
        mode: str,
        hints: Flips = (),
    ) -> list[Trial]:
        """Runs a member under `threat`, and scores `method` on its flips by `mode`.

        One that applies but cannot run leaves the figure incomplete.
        """
        attack, dataset = self._attack(member, victim), self.testbed.dataset
        if (
            dataset.task not in attack.value.tasks
            or ("targeted" if threat.targeted else "global") not in attack.value.scopes
        ):
            return []
        if not self._is_part(member):
            self.notes.append(
                Note(
                    NOT_RUN,
                    f"Not run: {attack.name}, which this suite uses only up to {member.most_nodes:,} nodes.",
                )
            )
            return []
        unfit = attack.value.edge_refusal(dataset.directed, dataset.weighted)
        if reason := unfit or attack.value.goal_refusal(threat.goal):
            self.notes.append(Note(NOT_RUN, f"Not run: {reason}"))
            return []
        if not limits.fits(attack.value, dataset, victim and victim.value):
            return self._missing(attack, method, threat, mode, "It would not fit in memory.")
        try:
            cell = AttackCell(self.testbed, attack, threat, victim, loss=member.loss)
            tried = attacking.attempt(self.runner, cell, hints)
        except CannotAttackError as error:
            if attack.value.needs_gradient and victim is method:
                self._failed.add((method.name, threat))
                if self.most_searches(self.suite):
                    return []  # the search makes up for it, and its flips serve as poison too
            return self._missing(attack, method, threat, mode, str(error))
        tried.write(self.runner, self.testbed)
        self.notes += tried.notes
        scores = self.runner.run(ScoreCell(self.testbed, method, tried.flips, mode))
        return [Trial(attack.name, tried.flips, scores, victim is not None, attack.value, tried)]

    def _missing(
        self, attack: Named[Attack], method: Named[Subject], threat: Threat, mode: str, reason: str
    ) -> list[Trial]:
        self.notes.append(
            Note.warning(NOT_RUN, f"{attack.name} was not run on {method.name} by {mode}. {reason}")
        )
        self.incomplete.add((method.name, dataclasses.replace(threat, mode=mode)))
        return []
