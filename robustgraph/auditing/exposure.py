"""Attacks every scored node alone, for the fewest edits that turn it: `exposure.csv` and its flips."""

import dataclasses
from typing import Any

import numpy as np

from robustgraph.auditing import fitting
from robustgraph.auditing.cells import Attacked, ScoreCell, ScoringCell
from robustgraph.auditing.findings import Findings
from robustgraph.auditing.named import Named
from robustgraph.auditing.runner import Runner
from robustgraph.auditing.subjects import Subject
from robustgraph.auditing.testbed import Testbed
from robustgraph.errors import CannotAttackError
from robustgraph.graphs import pairs as pair_sets
from robustgraph.notes import NOT_RUN, Note, from_json, to_json
from robustgraph.threats.attack import Attack
from robustgraph.threats.threat import Threat

NODE_COLUMNS = ("method", "node", "label", "prediction", "flips_to_turn", "certified_radius")
FLIP_COLUMNS = ("method", "attacked_node", "source", "target", "change")
_SPARE_FLIPS = 2
"""A node is given up once its degree and so many more edits have not turned it."""


@dataclasses.dataclass(frozen=True)
class ExposureCell(ScoringCell[Attacked]):
    """The flips of those of `nodes` that the first seed's model could be made to get wrong."""

    testbed: Testbed
    attack: Named[Attack]
    threat: Threat
    method: Named[Subject]
    nodes: np.ndarray

    def compute(self) -> dict[str, Any]:
        testbed, seed = self.testbed, self.testbed.seeds[0]
        found, info = testbed.attack(self.attack.value, self.threat, self.method.value, nodes=self.nodes)
        turned, victim = self.nodes[np.asarray(info["margins"]) < 0], testbed.victims(self.method.value)[0]
        if victim.abilities.random:  # the attack saw other noise than that on which the model is scored

            def turns(node: int) -> bool:
                graph = found.for_target(node).apply(testbed.graph)
                return fitting.classes(victim, graph, seed)[node] != testbed.dataset.classes[node]

            turned = list(filter(turns, turned))
        owners = np.asarray(found.attacked_nodes)
        kept = np.isin(owners, turned)
        warnings = [note for note in info.get("notes", ()) if getattr(note, "is_warning", True)]
        return {"pairs": found.pairs[kept], "attacked_nodes": owners[kept]} | to_json(warnings)

    def read(self, stored: dict[str, Any]) -> Attacked:
        found = self.testbed.dataset.perturbation(stored["pairs"], stored["attacked_nodes"])
        return Attacked(found, from_json(stored))


def add(
    runner: Runner,
    findings: Findings,
    testbed: Testbed,
    attack: Named[Attack],
    threat: Threat,
    method: Named[Subject],
) -> None:
    """Adds one method's rows of both files to `findings`. A node that is wrong already takes 0 edits."""
    dataset, nodes = testbed.dataset, testbed.nodes
    predicted = runner.run(ScoreCell(testbed, method, [testbed.untouched])).predicted[0]
    right, radii = predicted == dataset.classes[nodes], _radii(findings, testbed, method.name, predicted)
    limits = pair_sets.degrees(dataset.pairs, dataset.num_nodes)[nodes] + _SPARE_FLIPS
    # A certificate already says that a node withstands all the edits that it would be given.
    open_to_attack = right & (radii < limits) & np.asarray(threat.goal.concerns(testbed.truth.classes))
    found = dataset.perturbation((), ())
    if open_to_attack.any() and method.value.traits.uses_edges:
        alone = dataclasses.replace(
            threat, mode="evasion", targeted=True, budget=int(limits[open_to_attack].max())
        )
        try:
            found, notes, _ = runner.run(ExposureCell(testbed, attack, alone, method, nodes[open_to_attack]))
        except CannotAttackError as error:
            findings.notes.append(
                Note(NOT_RUN, f"Not run: the attack on each node of {method.name}. {error}")
            )
            return
        findings.notes += [
            note.reworded(f"{note} This concerns the attack on each node of {method.name}.") for note in notes
        ]

    ids, names, owners = (
        dataset.ids,
        np.array([*dataset.class_names, None], object),
        np.asarray(found.attacked_nodes),
    )
    counts = np.bincount(owners, minlength=dataset.num_nodes)[nodes].tolist()
    costs = [count or None if is_right else 0 for count, is_right in zip(counts, right, strict=True)]
    certified = [radius if radius >= 0 else None for radius in radii.tolist()]
    of_nodes = (
        [method.name] * len(nodes),
        ids[nodes],
        names[dataset.classes[nodes]],
        names[predicted],
        costs,
        certified,
    )
    changes = np.where(found.added, "add", "remove").tolist()
    of_flips = [method.name] * len(found), ids[owners], *ids[found.pairs.T], changes
    for table, header, columns in (
        (findings.exposure, NODE_COLUMNS, of_nodes),
        (findings.exposure_flips, FLIP_COLUMNS, of_flips),
    ):
        for name, values in zip(header, columns, strict=True):
            table[name] = [*table.get(name, ()), *values]


def _radii(findings: Findings, testbed: Testbed, method: str, predicted: np.ndarray) -> np.ndarray:
    """Returns the certified radius of each scored node's prediction, or -1."""
    listing = findings.listings.get(method, {})
    if "insertion_radius" not in listing:
        return np.full(len(testbed.nodes), -1)
    certified = np.array(listing["prediction"], object)[testbed.nodes]
    same = certified == np.array(testbed.dataset.class_names, object)[predicted]
    return np.where(same, np.array(listing["insertion_radius"])[testbed.nodes], -1)
