"""Smoothing as a `Certifier`, which is how the jobs reach its certificates."""

import dataclasses
from typing import Any, ClassVar

import numpy as np
from jaxtyping import PRNGKeyArray

from res_jax import anchors, tradeoff
from res_jax.certificates import RULES, Certificates, Voter, check_certifiable, from_votes
from res_jax.smoothed_victim import SmoothedVictim
from res_jax.smoothing import as_smoothed
from robustgraph.certifier import Certifier, Edits, Tradeoff
from robustgraph.errors import InputError
from robustgraph.graphs.graph import Graph, Labelled
from robustgraph.models.layers import Params
from robustgraph.models.method import Method
from robustgraph.notes import Note
from robustgraph.settings import check_number, option
from robustgraph.threats.method_victim import MethodVictim
from robustgraph.threats.victim import Victim


@dataclasses.dataclass(frozen=True)
class SmoothingCertifier(Certifier[Certificates]):
    """Certifies the vote of any method over graphs that lose edges. Its fields are those of `certify`."""

    record: ClassVar[type] = Certificates
    bounds_accuracy: ClassVar[bool] = False

    rule: str = option("tight", choices=RULES)
    samples: int = 200
    alpha: float = 0.001
    simultaneous: bool = False
    early_stop: float | None = None
    batch_size: int | None = None

    def covers(self, method: Method) -> bool:
        return method.traits.smoothed

    def classifier(self, method: Method) -> Method:
        return as_smoothed(method)

    def covers_victim(self, victim: Victim) -> bool:
        return victim.abilities.smoothed

    def victim_classifier(self, victim: Victim) -> Victim:
        if isinstance(victim, MethodVictim | SmoothedVictim):
            return super().victim_classifier(victim)
        return SmoothedVictim(victim)

    def check(self, method: Method | None, threat: Edits | None) -> None:
        if self.batch_size is not None:
            check_number("batch_size", self.batch_size, whole=True, at_least=1, at_most=4096)
        check_certifiable(method, self.samples, self.alpha, self.rule, self.early_stop, threat)

    def prove(self, key: PRNGKeyArray, victim: Victim, graph: Graph, threat: Edits | None) -> Certificates:
        self.check(victim.method if isinstance(victim, MethodVictim) else None, threat)
        options = dataclasses.asdict(self)
        return from_votes(
            key, *_voter(victim, graph, options.pop("batch_size")), graph, edits=threat, **options
        )

    def columns(self, proof: Certificates) -> dict[str, np.ndarray]:
        return {
            "samples": np.full(len(proof.prediction), proof.samples),
            "votes_top": proof.votes_top,
            "votes_runner_up": proof.votes_runner_up,
            **super().columns(proof),
            "margin": proof.margin,
        }

    def described(self, proof: Certificates) -> dict[str, Any]:
        made = {name: getattr(proof, name) for name in ("beta", "samples", "alpha", "rule", "simultaneous")}
        unanimous = proof.votes_top == proof.samples
        if not (proof.samples and unanimous.any()):
            return made
        # No vote can prove more than a unanimous one, so the curves end there whatever the model is worth.
        radii = {"insertions": proof.insertion_radius, "deletions": proof.deletion_radius}
        return made | {"ceiling": {kind: int(each[unanimous].min()) for kind, each in radii.items()}}

    def remarks(self, proof: Certificates) -> list[Note]:
        if not 0 < proof.samples < self.samples:
            return []
        text = f"Sampling stopped early, after {proof.samples:,} of {self.samples:,} samples."
        return [Note("sampling-stopped", text)]

    def check_choice(self, threat: Edits, num_items: int) -> None:
        if self.rule != "tight":
            raise InputError("Choosing β takes validation labels and the tight rule. Give `beta`.")
        tradeoff.usable_betas(threat, self.samples, self._level(num_items))

    def choose_beta(
        self, key: PRNGKeyArray, victim: Victim, graph: Graph, validation: Labelled, threat: Edits
    ) -> Tradeoff:
        self.check(victim.method if isinstance(victim, MethodVictim) else None, threat)
        voter, level = _voter(self.victim_classifier(victim), graph, None)[0], self._level(graph.num_items)
        return tradeoff.compare_betas(key, voter, validation, threat, self.samples, level)

    def check_anchors(self, method: Method, count: int) -> None:
        anchors.check_anchors(as_smoothed(method), count)

    def fit_anchors(
        self, key: PRNGKeyArray, method: Method, graph: Graph, count: int, params: Params
    ) -> Params:
        return anchors.fit_anchors(key, as_smoothed(method), graph, count, params)

    def _level(self, num_items: int) -> float:
        return self.alpha / num_items if self.simultaneous else self.alpha


def _voter(victim: Victim, graph: Graph, batch_size: int | None) -> tuple[Voter, float]:
    """Returns the driver that counts the victim's votes, compiled or on the host, and the victim's β."""
    if isinstance(victim, SmoothedVictim):
        return Voter.of_victim(victim, graph), victim.beta
    if not isinstance(victim, MethodVictim):
        raise InputError(f"{victim.name} is not smoothed. Wrap it: SmoothedVictim(victim, beta=0.9).")
    return Voter.of_method(victim.method, victim.params, graph, batch_size), as_smoothed(victim.method).beta
