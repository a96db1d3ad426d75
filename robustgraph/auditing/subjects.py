"""What an audit is about: a `Method` that it trains, or a `Victim` that came trained.

Only this file tells the two apart. Plans read what both declare, and cells work on their victims.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

from robustgraph.auditing import fitting
from robustgraph.certifier import Certifier
from robustgraph.graphs.graph import Graph, Labels
from robustgraph.keys import key_from
from robustgraph.models.gcn import GCN
from robustgraph.models.layers import Params
from robustgraph.models.method import Method, Traits
from robustgraph.settings import Settings
from robustgraph.sizes import Sizes
from robustgraph.threats.method_victim import MethodVictim, abilities_of
from robustgraph.threats.victim import Abilities, Victim


@dataclasses.dataclass(frozen=True, eq=False)
class Trained(Settings):
    """A victim as a subject. It declares of itself what a plan asks of a `Method`."""

    victim: Victim
    task: str = "nodes"

    @property
    def traits(self) -> Traits:
        able = self.victim.abilities
        return Traits(
            differentiable=able.gradient,
            stores_graph=able.stores_graph,
            retrains=able.refits,
            uses_edges=able.uses_edges,
            random=able.random,
            slow=able.on_host,
            task=self.task,
            smoothed=able.smoothed,
            hops=able.hops,
        )

    def memory(self, sizes: Sizes) -> int:
        return 0

    def seconds(self, sizes: Sizes) -> float:
        """Its training is taken for as many epochs as a GCN's."""
        return GCN().seconds(sizes)

    def remarks(self, features: Any, pairs: Any) -> list[str]:
        return []

    def with_beta(self, beta: float) -> "Trained":
        return dataclasses.replace(self, victim=self.victim.with_beta(beta))

    def embedder(self) -> None:
        return None

    def teacher(self) -> None:
        return None


Subject = Method | Trained


def declared(subject: Subject) -> tuple[str, Abilities]:
    """Returns what messages call its victims and what those offer, before any is trained."""
    if isinstance(subject, Trained):
        return subject.victim.name, subject.victim.abilities
    return type(subject).__name__, abilities_of(subject)


def victims(subject: Subject, seeds: list[int], graph: Graph, labels: Labels) -> list[Victim]:
    """Returns each seed's model before any attack. One that came trained serves every seed."""
    if isinstance(subject, Trained):
        return [subject.victim] * len(seeds)
    return [MethodVictim(subject, params) for params in fitting.fit(subject, seeds, graph, labels)]


def retrained(
    subject: Subject, seeds: list[int], graph: Graph, labels: Labels, checked: bool
) -> Sequence[Victim]:
    """Returns each seed's model after training on a poisoned graph. `checked` is that of `fitting.fit`."""
    if isinstance(subject, Trained):
        return [subject.victim.refit(key_from(seed), graph) for seed in seeds]
    fitted = fitting.fit(subject, seeds, graph, labels, checked=checked)
    return [MethodVictim(subject, params) for params in fitted]


def to_poison(subject: Subject, labels: Labels) -> Victim:
    """Returns the victim that an attack refits on each graph, and which therefore needs no training yet."""
    return subject.victim if isinstance(subject, Trained) else MethodVictim(subject, None, labels)


def runs_on_host(subject: Subject) -> bool:
    """Such a model can change unseen, so none of its scores is taken from an earlier run."""
    return declared(subject)[1].on_host


def classifier(subject: Subject, certifier: Certifier) -> Subject:
    """Returns the form of the subject that the certifier's proofs are about."""
    if isinstance(subject, Trained):
        return dataclasses.replace(subject, victim=certifier.victim_classifier(subject.victim))
    return certifier.classifier(subject)


def with_params(subject: Subject, params: Params) -> Victim:
    """One that came trained holds its own."""
    return subject.victim if isinstance(subject, Trained) else MethodVictim(subject, params)


def refusal(subject: Subject, certifier: Certifier) -> str:
    """Says why the certifier does not cover the subject."""
    return certifier.refusal(method_of(subject))


def method_of(subject: Subject) -> Method | None:
    """Returns the method behind the subject, if it has one."""
    if isinstance(subject, Trained):
        return subject.victim.method if isinstance(subject.victim, MethodVictim) else None
    return subject


def is_covered(subject: Subject, certifier: Certifier) -> bool:
    if isinstance(subject, Trained):
        return certifier.covers_victim(subject.victim)
    return certifier.covers(subject)
