"""Collects the cells of an audit or an attack into rows, summaries and notes."""

import dataclasses
from typing import Any

import numpy as np

import res_jax
from attacks import Attack, Threat
from launch.jobs import certification, models
from launch.jobs.bench import Bench, Flips
from launch.jobs.inputs import Level
from launch.jobs.scenario import Scenario
from launch.output import Output, array_digest, file_name
from robustgraph import InputError, Method, Perturbation
from robustgraph.evaluation import anatomy
from robustgraph.objectives import check_attackable, check_exposed

Cell = dict[str, Any]


def check_pairing(name: str, attack: Attack, threat: Threat, method: Method, loss: str | None) -> None:
    """Raises with the reason if the attack says nothing about the method."""
    check_exposed(method, threat.mode == "evasion")
    if attack.victim_loss:
        check_attackable(method, loss or attack.victim_loss, threat.mode == "evasion")
    elif loss is not None:
        raise InputError(f"--loss is for attacks aimed at a victim, and {name} is not one.")


@dataclasses.dataclass(eq=False)
class Study:
    """One run's findings so far. Attacks and cells go through `output`, so a killed run resumes."""

    output: Output
    scenario: Scenario
    samples: int = 200
    alpha: float = 0.001
    rows: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)
    attacks: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    certificates: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    _stages: dict[tuple[str, str], list[anatomy.Stage]] = dataclasses.field(default_factory=dict)
    _certified: list[str] = dataclasses.field(default_factory=list)

    def flips(
        self,
        bench: Bench,
        name: str,
        attack: Attack,
        threat: Threat,
        victim: tuple[str, Method] | None,
        loss: str | None = None,
        hint: np.ndarray | None = None,
        as_poison: bool = False,
    ) -> Flips:
        """Runs an attack, once for all victims if it does not look at them.

        `as_poison` says that an evasion's flips will be trained on.
        """
        if not threat.budget:
            return [bench.attack(attack, threat)]
        label = f"{name}-{threat.mode}-{threat.budget}"
        if victim is None or not attack.victim_loss:
            if attack.greedy and threat.budget < bench.most_flips:
                (whole,) = self.flips(
                    bench, name, attack, dataclasses.replace(threat, budget=bench.most_flips), None
                )
                first = whole.first(threat.budget)
                return [self.output.flips(label, bench.dataset, lambda: first)]
            return [self.output.flips(label, bench.dataset, lambda: bench.attack(attack, threat))]

        def aimed(index: int) -> Perturbation:
            return self.output.flips(
                f"{label}-on-{victim[0]}-seed{bench.seeds[index]}",
                bench.dataset,
                lambda: bench.attack(attack, threat, victim[1], index, loss, hint),
            )

        # Evasion is white-box, so each seed's model gets its own attack. Poison has to work on any seed.
        each_seed = threat.mode == "evasion" and not as_poison
        return [aimed(index) for index in range(len(bench.seeds) if each_seed else 1)]

    def cell(
        self,
        bench: Bench,
        victim: tuple[str, Method],
        flips: Flips,
        mode: str,
        label: Any,
        certify: bool = False,
    ) -> Cell:
        """Scores a method on `flips`, which `label` names. With `certify`, a smoothed one is certified."""
        name, method = victim
        certify = certify and isinstance(method, res_jax.Smoothed)
        file = None
        if certify and name not in self._certified:
            file = f"certificates-{file_name(name)}.csv" if self._certified else "certificates.csv"
            self._certified.append(name)

        def compute() -> Cell:
            if not (certify and isinstance(method, res_jax.Smoothed)):
                return bench.score(method, bench.runs(method, flips, mode))
            runs = list(bench.runs(method, flips, mode))
            keys = (models.certificate_key(bench.seeds[run.seed_index]) for run in runs)
            found = [
                res_jax.certify(key, method, run.params, run.graph, self.samples, self.alpha)
                for key, run in zip(keys, runs, strict=True)
            ]
            if file:
                dataset = bench.dataset
                self.output.write(
                    file, lambda path: certification.write(path, dataset, dataset.class_names, found[0])
                )
            return bench.score(method, runs) | {"certificates": certification.summary(found, bench.truth)}

        # The flips are part of the key, so that two attacks under one label never share a score.
        graphs = [array_digest([perturbation.pairs]) for perturbation in flips]
        return self.output.cell([name, mode, label, graphs, certify], compute)

    def record(
        self,
        bench: Bench,
        name: str,
        attack: str,
        threat: Threat,
        level: Level,
        flips: Flips,
        cell: Cell,
        **extra: Any,
    ) -> None:
        """Adds a cell's row. The flips that it describes are the first seed's."""
        described = self.scenario.describe(threat)
        where = {"rate": level.rate, "budget": level.budget, "targeted": threat.targeted}
        row = (
            {
                "dataset": bench.dataset.name,
                "method": name,
                "attack": attack,
                "rate": level.rate,
                "flips": len(flips[0]),
                "seeds": len(bench.seeds),
                "accuracy_mean": float(np.mean(cell["accuracies"])),
                "accuracy_std": float(np.std(cell["accuracies"])),
                "threat": described,
                "mode": threat.mode,
            }
            | where
            | {"scored_nodes": len(bench.nodes)}
            | cell["ranking"]
            | extra
        )
        if summary := cell.get("certificates"):
            row |= certification.columns(summary)
            if not any(entry["method"] == name for entry in self.certificates):
                self.notes += certification.notes(name, summary)
            self.certificates.append({"method": name} | where | summary)
        self.rows.append(row)
        right = np.array(cell["right"]) / len(bench.seeds)
        self._stages.setdefault((name, described), []).append(
            anatomy.Stage(level.rate, right, flips[0].pairs)
        )

    def describe(
        self, bench: Bench, attack: str, threat: Threat, level: Level, victim: str | None, flips: Flips
    ) -> None:
        """Adds what an attack did, once."""
        entry = {
            "attack": attack,
            "victim": victim,
            "threat": self.scenario.describe(threat),
            "targeted": threat.targeted,
        }
        entry |= level._asdict() | {"flips": len(flips[0])}
        if not any(entry.items() <= other.items() for other in self.attacks):
            self.attacks.append(entry | anatomy.describe_flips(bench.dataset, flips[0]))

    def check_spent(self, bench: Bench, attack: str, threat: Threat, flips: Flips) -> None:
        allowed = threat.budget * (len(bench.nodes) if threat.targeted else 1)
        if (made := min(map(len, flips))) < allowed:
            self.notes.append(
                f"Warning: {attack} made {made:,} of {allowed:,} flips, since the threat allows no more."
            )

    def exposed(self, bench: Bench) -> list[dict[str, Any]]:
        """Returns, for each method and threat with a clean cell, the nodes that it loses first."""
        return [
            {
                "method": name,
                "threat": threat,
                "nodes": anatomy.most_exposed(bench.dataset, bench.nodes, clean.correct, attacked),
            }
            for (name, threat), (clean, *attacked) in self._stages.items()
            if not len(clean.flips)
        ]
