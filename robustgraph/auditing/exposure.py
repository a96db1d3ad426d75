"""Attacks each node or graph alone, for the fewest edits that turn it: `exposure.csv` and its flips."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from robustgraph import hyperparameters
from robustgraph.auditing import fitting
from robustgraph.auditing.cells import ScoreCell, Scores, ScoringCell
from robustgraph.auditing.named import Named
from robustgraph.auditing.runner import Runner
from robustgraph.auditing.subjects import Subject
from robustgraph.auditing.testbed import Testbed
from robustgraph.data.csv_files import write_csv
from robustgraph.data.dataset import Dataset
from robustgraph.data.flips import flip_columns
from robustgraph.graphs import pairs as pair_sets
from robustgraph.notes import Note, from_json, to_json
from robustgraph.threats.attack import Attack
from robustgraph.threats.budget import flips_worth_trying
from robustgraph.threats.perturbation import Perturbation
from robustgraph.threats.suite import Suite
from robustgraph.threats.threat import Threat

FILES = ("exposure.csv", "exposure_flips.csv")
Columns = dict[str, list[Any]]


class Turned(NamedTuple):
    """The flips of the items that were turned, and the items that the search had to leave undecided."""

    flips: Perturbation
    unfinished: np.ndarray
    notes: list[Note]


@dataclasses.dataclass(frozen=True)
class ExposureCell(ScoringCell[Turned]):
    """Attacks each of `items` alone, as the first seed's model classifies it."""

    testbed: Testbed
    attack: Named[Attack]
    threat: Threat
    method: Named[Subject]
    items: np.ndarray
    hint: Perturbation | None

    def compute(self) -> dict[str, Any]:
        attack, method = self.attack.value, self.method.value
        found, info = self.testbed.attack(attack, self.threat, method, hint=self.hint, nodes=self.items)
        turned = self._confirmed(found, self.items[np.asarray(info["margins"]) < 0])
        found = found.only(np.isin(np.asarray(found.attacked_nodes), turned))
        return {
            "flips": [found.pairs, found.attacked_nodes, found.kinds],
            "unfinished": np.setdiff1d(self.items[info.get("cut_off", slice(0))], turned),
        } | to_json(note for note in info.get("notes", ()) if getattr(note, "is_warning", True))

    def read(self, stored: dict[str, Any]) -> Turned:
        flips = self.testbed.dataset.perturbation(*stored["flips"])
        return Turned(flips, np.array(stored["unfinished"], int), from_json(stored))

    def _confirmed(self, found: Perturbation, items: np.ndarray) -> np.ndarray:
        """Runs the model again where the attack saw other noise than it is scored on, or only copies."""
        testbed, victim = self.testbed, self.testbed.victims(self.method.value)[0]

        def met(flips: Perturbation) -> np.ndarray:
            predicted = fitting.classes(victim, flips.apply(testbed.graph), testbed.seeds[0])
            return self.threat.goal.is_met(predicted, testbed.dataset.classes)

        if testbed.dataset.graph_index is not None:
            return items[met(found)[items]]
        if victim.abilities.random:
            return items[np.array([met(found.for_target(node))[node] for node in items], bool)]
        return items


class Exposure(NamedTuple):
    """What is known of one method's `items`, each attacked alone.

    Attributes:
      lost: marks those at which the attacker's goal is met without an edit.
      radii: each prediction's certified radius, or -1.
    """

    method: str
    items: np.ndarray
    predicted: np.ndarray
    lost: np.ndarray
    radii: np.ndarray
    turned: Turned


def search_of(suite: Suite, attack: Attack) -> Named[Attack]:
    """Returns a suite's search as it looks for the fewest edits."""
    assert suite.search is not None and suite.exposure is not None
    return Named(suite.search, hyperparameters.updated(attack, suite.exposure))


def measured(
    runner: Runner,
    testbed: Testbed,
    attack: Named[Attack],
    threat: Threat,
    method: Named[Subject],
    certified: tuple[np.ndarray, np.ndarray] | None,
    hint: Perturbation | None = None,
) -> Exposure:
    """Attacks the testbed's items that the goal concerns. It raises `CannotAttackError` as an attack does.

    `certified` holds the certified class of every item of the data set, and its radius.
    """
    dataset, concerned = testbed.dataset, np.asarray(threat.goal.concerns(testbed.truth.classes))
    items, predicted = testbed.nodes[concerned], runner.run(ScoreCell.clean(testbed, method)).predicted[0]
    predicted, radii = predicted[concerned], np.full(len(items), -1)
    if certified is not None:
        radii = np.where(certified[0][items] == predicted, certified[1][items], radii)
    lost = threat.goal.is_met(predicted, dataset.classes[items])
    edges = pair_sets.at_each_item(dataset.pairs, dataset.num_items, dataset.graph_index)
    limits = flips_worth_trying(edges[items])
    # A certificate may already say that an item withstands all the edits that it would be given.
    at_risk, turned = ~lost & (radii < limits), Turned(dataset.perturbation((), ()), items[:0], [])
    if at_risk.any() and method.value.traits.uses_edges:
        alone = dataclasses.replace(threat, mode="evasion", targeted=True, budget=int(limits[at_risk].max()))
        turned = runner.run(ExposureCell(testbed, attack, alone, method, items[at_risk], hint))
    return Exposure(method.name, items, predicted, lost, radii, turned)


def cheapest_known(
    testbed: Testbed, threat: Threat, attacks: Iterable[tuple[Perturbation, Scores]]
) -> Perturbation | None:
    """Returns for each graph of a collection the fewest flips by which one of `attacks` has turned it."""
    dataset, graph_of = testbed.dataset, testbed.dataset.graph_index
    if graph_of is None:
        return None
    fewest = np.full(dataset.num_items, np.inf)
    rows = np.zeros((0, 3), int)
    for flips, scores in attacks:
        owners = graph_of[flips.pairs[:, 0]]
        counts = np.bincount(owners, minlength=dataset.num_items)
        met = testbed.nodes[threat.goal.is_met(scores.predicted[0], dataset.classes[testbed.nodes])]
        better = met[counts[met] < fewest[met]]
        fewest[better] = counts[better]
        own = np.column_stack([flips.pairs, 0 * owners if flips.kinds is None else flips.kinds])
        rows = np.concatenate([rows[~np.isin(graph_of[rows[:, 0]], better)], own[np.isin(owners, better)]])
    return dataset.perturbation(rows[:, :2], kinds=rows[:, 2])


def columns(dataset: Dataset, labels: np.ndarray, exposures: Sequence[Exposure]) -> Columns:
    """Returns the columns of `exposure.csv`. `labels` names each item's true class, if that is known.

    An item that the search left undecided must not pass for one that resisted it, so then a column says so.
    """
    ids, names = dataset.item_ids, np.array(dataset.class_names, object)
    any_unfinished = any(len(one.turned.unfinished) for one in exposures)

    def of(one: Exposure) -> dict[str, Any]:
        counts = np.bincount(np.asarray(one.turned.flips.attacked_nodes), minlength=len(ids))[one.items]
        unfinished = np.isin(one.items, one.turned.unfinished).astype(int)
        return {
            "method": np.full(len(one.items), one.method, object),
            "node": ids[one.items],
            "label": labels[one.items],
            "prediction": names[one.predicted],
            "flips_to_turn": np.where(one.lost | (counts > 0), counts.astype(object), None),  # pyright: ignore[reportArgumentType, reportCallIssue]
            "certified_radius": np.where(one.radii >= 0, one.radii.astype(object), None),  # pyright: ignore[reportArgumentType, reportCallIssue]
        } | ({"unfinished": unfinished} if any_unfinished else {})

    return _stacked(map(of, exposures))


def write(runner: Runner, dataset: Dataset, listed: Columns, exposures: Sequence[Exposure]) -> None:
    """Writes both files, given the `columns` of the first."""

    def of(one: Exposure) -> dict[str, Any]:
        found = flip_columns(dataset, one.turned.flips)
        return {"method": [one.method] * len(one.turned.flips), "attacked_node": ()} | found

    for name, table in zip(FILES, (listed, _stacked(map(of, exposures))), strict=True):
        runner.write(name, functools.partial(write_csv, columns=table))


def _stacked(parts: Iterable[dict[str, Any]]) -> Columns:
    table: Columns = {}
    for part in parts:
        for name, values in part.items():
            table.setdefault(name, []).extend(values.tolist() if isinstance(values, np.ndarray) else values)
    return table
