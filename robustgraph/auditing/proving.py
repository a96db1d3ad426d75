"""The cells that certify one trained model, and the choice of the certifier that they use."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from robustgraph import hyperparameters, registry
from robustgraph.auditing import certification, choices, fitting, subjects
from robustgraph.auditing.findings import Findings
from robustgraph.auditing.named import Named
from robustgraph.auditing.runner import Cell, Runner, T
from robustgraph.auditing.subjects import Subject
from robustgraph.auditing.testbed import Testbed
from robustgraph.certifier import Certifier, Edits, Proof, Tradeoff, certified_accuracy
from robustgraph.errors import InputError, unknown_name
from robustgraph.graphs.graph import Graph, Labelled
from robustgraph.notes import Note
from robustgraph.threats.victim import Victim

USUAL_RULE = "tight"
_RULE_FOR_TALLIES = "bound"
_USUAL_OPTIONS = {"samples": 200, "alpha": 0.001, "simultaneous": False}


def chosen(rule: str | Certifier, **options: Any) -> Named[Certifier]:
    """Returns the certifier of a job, with the job's `options`. An object keeps what they leave as usual."""
    if isinstance(rule, str) and rule.strip().lower() not in registry.entries("certifier"):
        raise unknown_name("rule", rule, registry.entries("certifier"))
    name, certifier = choices.certifier(rule)
    fields = {field.name for field in dataclasses.fields(certifier)}
    given = {option: value for option, value in options.items() if value != _USUAL_OPTIONS.get(option)}
    if unused := [option for option in given if option not in fields]:
        raise InputError(f"The rule {name} has no use for `{unused[0]}`.")
    changes = {
        option: options[option] for option in fields & set(options if isinstance(rule, str) else given)
    }
    return Named(name, dataclasses.replace(certifier, **changes))


def covering(certifier: Named[Certifier], subject: Subject) -> Named[Certifier] | None:
    """Returns what certifies the subject as it is. Under the usual rule, one that tallies gets its bound."""
    if subjects.is_covered(subject, certifier.value):
        return certifier
    method = subjects.method_of(subject)
    tallies = method is not None and method.traits.tallies and not method.traits.random
    return chosen(_RULE_FOR_TALLIES) if tallies and certifier.name == USUAL_RULE else None


def uncovered(certifier: Named[Certifier], methods: Sequence[Named[Subject]]) -> list[Note]:
    """Names the methods that a rule which was asked for leaves out. Raises if that is all of them."""
    rule = certifier.value
    missed = [
        f"The rule {certifier.name} cannot certify {part.name}. {subjects.refusal(part.value, rule)}"
        for part in methods
        if rule.bounds_accuracy and not covering(certifier, part.value)
    ]
    if len(missed) == len(methods):
        raise InputError(missed[0])
    return [Note("not-certified", text) for text in missed]


def settings(certifier: Named[Certifier], recorded: Mapping[str, Any]) -> dict[str, Any]:
    """Returns what tells this certifier from the usual one, beyond the settings that a run has `recorded`."""
    values = {"rule": certifier.name} | hyperparameters.as_dict(certifier.value)
    usual = {"rule": USUAL_RULE, **_USUAL_OPTIONS, **recorded, "batch_size": values.get("batch_size")}
    own = {name: value for name, value in values.items() if name not in usual or usual[name] != value}
    return {"certifier": own} if own else {}


class ModelOnGraph(Protocol):
    """A trained model on a graph. A cell asks for them only if it is not stored, so they can come lazily."""

    @property
    def method(self) -> Named[Subject]: ...
    @property
    def victim(self) -> Victim: ...
    @property
    def graph(self) -> Graph: ...
    @property
    def seed(self) -> int: ...


class CleanModel(NamedTuple):
    """The `ModelOnGraph` that a testbed trains from the seed at `seed_index`, before any attack."""

    testbed: Testbed
    method: Named[Subject]
    seed_index: int

    @property
    def victim(self) -> Victim:
        return self.testbed.victims(self.method.value)[self.seed_index]

    @property
    def graph(self) -> Graph:
        return self.testbed.graph

    @property
    def seed(self) -> int:
        return self.testbed.seeds[self.seed_index]


@dataclasses.dataclass(frozen=True)
class CertifierCell(Cell[T]):
    """A certifier's work on one model. It is not stored for a model on the host, which can change unseen."""

    certifier: Named[Certifier]
    subject: ModelOnGraph

    @property
    def lasts(self) -> bool:
        return not subjects.runs_on_host(self.subject.method.value)


@dataclasses.dataclass(frozen=True)
class CertifyCell(CertifierCell[Proof]):
    threat: Edits | None = None

    def compute(self) -> dict[str, Any]:
        certifier, subject = self.certifier.value, self.subject
        victim = certifier.victim_classifier(subject.victim)
        key = fitting.certificate_key(subject.seed)
        return certifier.prove(key, victim, subject.graph, self.threat)._asdict()

    def read(self, stored: dict[str, Any]) -> Proof:
        fields = {name: np.array(part) if isinstance(part, list) else part for name, part in stored.items()}
        return self.certifier.value.record(**fields)


@dataclasses.dataclass(frozen=True)
class TradeoffCell(CertifierCell[Tradeoff]):
    """The comparison of several β on the validation labels."""

    validation: Labelled
    threat: Edits

    def compute(self) -> dict[str, Any]:
        subject = self.subject
        key, victim = fitting.choice_key(subject.seed), subject.victim
        found = self.certifier.value.choose_beta(key, victim, subject.graph, self.validation, self.threat)
        return {
            "certified": list(found.certified.items()),
            "no_edges": found.no_edges,
            "metric": found.metric,
        }

    def read(self, stored: dict[str, Any]) -> Tradeoff:
        return Tradeoff(dict(stored["certified"]), stored["no_edges"], stored["metric"])


def clean_proofs(
    runner: Runner, certifier: Named[Certifier], testbed: Testbed, method: Named[Subject]
) -> list[Proof]:
    """Returns each seed's proof on the graph before any attack."""
    models = (CleanModel(testbed, method, index) for index in range(len(testbed.seeds)))
    return [runner.run(CertifyCell(certifier, model)) for model in models]


def add_proved_accuracy(runner: Runner, certifier: Named[Certifier], findings: Findings) -> None:
    """Adds to each row the proved floor under its accuracy, if there is one, as a mean over the seeds."""
    for row, outcome in zip(findings.rows, findings.outcomes, strict=True):
        threat, truth = outcome.threat, outcome.testbed.truth
        only_flips = threat.mode == "evasion" and not threat.full_budget.beyond_flips()
        used = covering(certifier, outcome.method.value)
        if not (only_flips and used and used.value.bounds_accuracy):
            continue
        # A published targeted attack puts the flips for all its targets into one graph.
        together = [len(flips) for flips in outcome.flips if flips.attacked_nodes is None]
        budget = max([outcome.level.budget, *together])
        floors = [
            certification.floors(
                truth, functools.partial(_proved, used.value, proof, budget, threat.targeted)
            )
            for proof in clean_proofs(runner, used, outcome.testbed, outcome.method)
        ]
        row |= {name: float(np.mean([each[name] for each in floors])) for name in floors[0]}


def _proved(rule: Certifier, proof: Proof, budget: int, targeted: bool, nodes: Labelled) -> float:
    """Each target has the whole budget to itself, so nothing is gained by counting over all of them."""
    return (
        certified_accuracy(proof, nodes, Edits(budget))
        if targeted
        else rule.proved_accuracy(proof, nodes, budget)
    )
