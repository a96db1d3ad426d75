"""What a table can measure: accuracy, its controls, certificates and speed. Each returns part of a row."""

import dataclasses
import time
from typing import Any

import jax
import numpy as np

from launch.reproduction.design import Measurement, Row
from launch.reproduction.plan import TablePlan
from robustgraph import Edits, InputError, Method
from robustgraph.auditing import certification, proving
from robustgraph.auditing.cells import ScoreCell, Scores
from robustgraph.auditing.named import Named
from robustgraph.auditing.runner import Cell
from robustgraph.auditing.testbed import Testbed
from robustgraph.certifier import certified_accuracy
from robustgraph.models.training import History
from robustgraph.threats.objectives import check_exposed


@dataclasses.dataclass(frozen=True)
class UnsmoothedCell(Cell[Scores]):
    """A method's clean models, run without any noise, on all the edges or on none."""

    testbed: Testbed
    method: Named[Method]
    with_edges: bool

    def compute(self) -> dict[str, Any]:
        testbed, method = self.testbed, self.method.value
        graph = testbed.graph if self.with_edges else testbed.graph.without_edges()
        runs = testbed.evaluations(method, [testbed.untouched], "evasion")
        return testbed.score(run._replace(victim=run.victim.unsmoothed(), graph=graph) for run in runs)

    def read(self, stored: dict[str, Any]) -> Scores:
        return Scores.of(self.testbed, stored)


def _scored(plan: TablePlan, cell: Cell[Scores]) -> Row:
    return dict(plan.runner.run(cell).figures)


def accuracy(plan: TablePlan, measurement: Measurement) -> Row:
    case, _, _, testbed, flips, notes = prepared = plan.prepared(measurement)
    if case.rate:
        check_exposed(measurement.method, case.mode == "evasion")
    method, chosen = plan.tuned(prepared)
    row = _scored(plan, ScoreCell(testbed, method, flips, case.mode))
    return row | {"flips": len(flips[0]), "notes": [*testbed.dataset.notes, *notes]} | chosen


def retrained(plan: TablePlan, measurement: Measurement) -> Row:
    """For a method that holds its graph, and so meets an attack only by training on it."""
    if measurement.case.flips_a_target:
        raise InputError("It would have to be retrained for each target.")
    _, _, method, testbed, flips, notes = plan.prepared(measurement)
    row = _scored(plan, ScoreCell(testbed, method, flips, "poisoning"))
    return row | {"flips": len(flips[0]), "notes": notes}


def without_edges(plan: TablePlan, measurement: Measurement) -> Row:
    check_exposed(measurement.method, evasive=True)
    prepared = plan.prepared(measurement)
    method, chosen = plan.tuned(prepared)
    return _scored(plan, UnsmoothedCell(prepared.testbed, method, with_edges=False)) | {"flips": 0} | chosen


def certified(plan: TablePlan, measurement: Measurement) -> Row:
    """The accuracy here is that at radius 0, so an abstention counts as wrong."""
    _, variant, method, testbed, _, _ = plan.prepared(measurement)
    certifier = proving.chosen(**{"rule": proving.USUAL_RULE, **variant.certify})
    proofs = proving.clean_proofs(plan.runner, certifier, testbed, method)
    summary = certification.summary(certifier, proofs, testbed.truth)
    accuracies = [certified_accuracy(proof, testbed.truth, Edits()) for proof in proofs]
    row = {"accuracy_mean": float(np.mean(accuracies)), "accuracy_std": float(np.std(accuracies))}
    unsmoothed = plan.runner.run(UnsmoothedCell(testbed, method, with_edges=True))
    row |= {"flips": 0, "all_edges_accuracy": unsmoothed.accuracy}
    return (
        row | certification.columns(summary) | {kind: summary[kind] for kind in ("insertions", "deletions")}
    )


def speed(plan: TablePlan, measurement: Measurement) -> Row:
    """Times whole fits after one that compiles, and divides by the epochs that all their stages ran.

    On a CPU the clock is the processor time of all cores together, which other work on the machine spares.
    """
    on_cpu = jax.default_backend() == "cpu"
    clock = time.process_time if on_cpu else time.perf_counter
    testbed = plan.prepared(measurement).testbed
    graph, labels, seconds, epochs = testbed.graph, testbed.labels, [], []
    for seed in [testbed.seeds[0], *testbed.seeds]:
        started = clock()
        _, info = jax.block_until_ready(measurement.method.fit(jax.random.key(seed), graph, labels))
        seconds.append(clock() - started)
        stages = jax.tree.leaves(info, is_leaf=lambda part: isinstance(part, History))
        epochs.append(sum(np.isfinite(stage.loss).sum() for stage in stages if isinstance(stage, History)))
    return {
        "flips": 0,
        "clock": "CPU" if on_cpu else "wall-clock",
        "ms_an_epoch": float(1000 * np.sum(seconds[1:]) / max(np.sum(epochs[1:]), 1)),
        "seconds_a_fit": float(np.mean(seconds[1:])),
        "seconds_first_fit": seconds[0],
    }
