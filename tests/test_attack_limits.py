"""What attacks do at their limits: weights, missing gradients, budgets too large, and what they then say."""

import dataclasses
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, adjacency_matrix, normalized, quick, tiny_dataset

import robustgraph as rg
from attacks import GRBCD, PGD, PRBCD, Dice, Knowledge, MetaPGD, Mettack, Nettack, Random, Threat
from attacks.nettack import logits_after_flips
from attacks.relaxation import Block
from robustgraph import progress
from robustgraph.graphs import pairs
from robustgraph.threats.candidates import count_allowed
from robustgraph.threats.ledger import Ledger

pytestmark = pytest.mark.filterwarnings("ignore::attacks.ShortBudgetWarning")

DATASET = tiny_dataset(24)
GRAPH, LABELS, TEST = DATASET.graph(96), DATASET.labels(), DATASET.test_labels()
WEIGHTS = np.float32(np.random.default_rng(0).uniform(0.2, 3, 96) * GRAPH.adjacency.weights)
WEIGHTED = GRAPH.with_weights(jnp.asarray(WEIGHTS))
BLIND = Knowledge(LABELS, TEST)


def matrix_of(graph):
    return adjacency_matrix(graph.adjacency.pairs, graph.num_nodes, np.asarray(graph.adjacency.weights))


def flipped(matrix, flips):
    matrix = matrix.copy()
    for u, v in flips:
        matrix[u, v] = matrix[v, u] = float(matrix[u, v] == 0)
    return matrix


def test_untouched_edges_keep_their_weights():
    perturbation, _ = Dice()(KEY, WEIGHTED, BLIND, Threat(10))
    assert 0 < perturbation.added.sum() < 10
    expected = flipped(matrix_of(WEIGHTED), perturbation.pairs)
    ledger = Ledger(WEIGHTED, Threat(10))
    blocks = [
        Block.complete(WEIGHTED, ledger),
        Block.sampled(WEIGHTED, ledger, ledger.clean, perturbation.pairs[perturbation.added], 96),
    ]
    ledger.take(perturbation.pairs)
    relaxed = [b.flipped(pairs.contains(perturbation.pairs, b.pairs) * 1.0) for b in blocks]
    for graph in (perturbation.apply(WEIGHTED), ledger.graph(), *relaxed):
        np.testing.assert_allclose(matrix_of(graph), expected)


def test_nettack_scores_weighted_flips_as_brute_force_does():
    y, matrix = np.random.default_rng(0).normal(size=(24, 3)), matrix_of(WEIGHTED)
    edges, weights = WEIGHTED.adjacency.present()
    operators = [normalized(flipped(matrix, [(0, v)] if v else [])) for v in range(24)]
    expected = [(operator @ operator @ y)[0] for operator in operators]
    np.testing.assert_allclose(logits_after_flips(edges, y, 0, weights), expected, atol=1e-12)


@dataclasses.dataclass(frozen=True)
class Neighbourly(rg.Method):
    """Adds to a node's own class those of its neighbours, through a function of the edge weights."""

    use: str = "plain"

    @property
    def traits(self):
        return rg.Traits(uses_edges=self.use != "none")

    def fit(self, key, graph, labels):
        return jnp.zeros(()), None

    def forward(self, params, prepared, adjacency, key):
        senders, receivers, w = adjacency.arcs()
        used = {
            "plain": lambda: w,
            "none": lambda: 0 * w,
            "step": lambda: (w > 0) * 1.0,
            "masked": lambda: jnp.where(w > 0, w, 0),
            "nan": lambda: w + jnp.sqrt(0 * w),
            "nan at node 0": lambda: w + jnp.sqrt(jnp.where(senders == 0, 0 * w, 1)) - (senders != 0),
            "no insertions": lambda: jnp.where(w > 0.01, w, 0),
        }[self.use]()
        x = jax.nn.one_hot(DATASET.classes, 3)
        return x / 2 + jax.ops.segment_sum(used[:, None] * x[senders], receivers, 24) / 2


def aimed(attack, use, budget=8, targets=TEST, **limits):
    victim, threat = Neighbourly(use), attack.threat(budget, **limits)
    if threat.mode == "evasion":
        objective = rg.evasion(victim, None, targets, attack.victim_loss)
    else:
        objective = rg.poisoning(victim, LABELS, targets)
    perturbation, info = attack(KEY, GRAPH, Knowledge(LABELS, targets, objective), threat)
    predicted = victim.apply(None, perturbation.apply(GRAPH)).argmax(axis=1)[targets.nodes]
    return float(np.mean(predicted == targets.classes)), perturbation, info


@pytest.mark.parametrize("attack", [PGD(), quick(PRBCD()), GRBCD(), MetaPGD()])
@pytest.mark.parametrize(("use", "cause"), [("step", "is 0 for every"), ("nan", "is not finite")])
def test_a_victim_without_a_gradient_gives_no_figure(attack, use, cause):
    with pytest.raises(rg.CannotAttackError, match=f"{cause}.*attack='dice'"):
        aimed(attack, use)


def test_nor_does_it_one_target_at_a_time():
    with pytest.raises(rg.CannotAttackError):
        aimed(PGD(), "step", 1, targeted=True)


def test_a_mask_on_the_weights_hides_no_insertion():
    clean, plain, masked = (
        aimed(PGD(), use, budget, changes="add")[0]
        for use, budget in [("plain", 0), ("plain", 8), ("masked", 8)]
    )
    assert masked <= plain < clean


@pytest.mark.parametrize(
    ("use", "note"),
    [("nan at node 0", "not finite in 5 of the steps"), ("no insertions", "none for insertions")],
)
def test_a_partly_missing_gradient_is_noted(use, note):
    assert note in " ".join(aimed(PGD(steps=5), use)[2]["notes"])
    assert not any("Warning" in note for note in aimed(PGD(steps=5), "plain")[2]["notes"])


def test_a_victim_that_is_wrong_already_or_reads_no_edges_is_no_error():
    predicted = Neighbourly().apply(None, GRAPH).argmax(axis=1)[TEST.nodes]
    logits = Neighbourly().apply(None, GRAPH)[TEST.nodes]
    assert (logits.argmin(axis=1) != predicted).all()
    assert aimed(GRBCD(), "plain", 1, TEST.replace(classes=logits.argmin(axis=1)))[0] == 0
    _, perturbation, info = aimed(PGD(), "none")
    assert (len(perturbation), info["spared"], info["shortfall"]) == (0, 8, 0)


@pytest.mark.parametrize(("scale", "cause"), [(0.0, "is 0"), (1e30, "is not finite")])
def test_a_surrogate_without_a_gradient_gives_no_figure(scale, cause):
    graph = GRAPH.replace(features=GRAPH.features.replace(values=GRAPH.features.values * scale))
    with pytest.raises(rg.CannotAttackError, match=cause):
        quick(Mettack())(KEY, graph, BLIND, Threat(3))


OWN_CLASS = np.flatnonzero(DATASET.classes == 0)
AMONG_FRIENDS = {"changes": "add", "protected": tuple(np.flatnonzero(DATASET.classes != 0)[5:])}
"""Most of the flips that this allows join nodes of one class, and so help the victim on `OWN_CLASS`."""


@pytest.mark.parametrize("attack", [PRBCD(steps=10, roundings=2), GRBCD(steps=5), MetaPGD(steps=10)])
@pytest.mark.exhaustive
def test_a_larger_budget_never_leaves_the_victim_better_off(attack):
    targets = rg.Labelled.select(DATASET.classes, OWN_CLASS)
    runs = [aimed(attack, "plain", budget, targets, **AMONG_FRIENDS) for budget in (0, 3, 4, 5, 12, 50)]
    accuracies = [accuracy for accuracy, _, _ in runs]
    assert accuracies == sorted(accuracies, reverse=True)
    assert accuracies[-1] < accuracies[0]
    assert "no further harm" in " ".join(runs[-1][2]["notes"])


def test_flips_that_help_the_victim_are_dropped_among_many_targets():
    attack, targets = PGD(steps=10, roundings=2), rg.Labelled.select(DATASET.classes, np.tile(OWN_CLASS, 2))
    clean, _, _ = aimed(attack, "plain", 0, targets)
    attacked, perturbation, info = aimed(attack, "plain", 276, targets, **AMONG_FRIENDS)
    assert attacked < clean
    assert (
        len(perturbation) == 276 - info["spared"] < count_allowed(Ledger(GRAPH, Threat(1, **AMONG_FRIENDS)))
    )


def test_an_attack_does_no_worse_than_its_hint():
    strong, perturbation, _ = aimed(PGD(), "plain")
    knowledge = Knowledge(LABELS, TEST, rg.evasion(Neighbourly(), None, TEST), perturbation.pairs)
    found, _ = GRBCD(steps=1, block_size=2)(KEY, GRAPH, knowledge, Threat(8))
    predicted = Neighbourly().apply(None, found.apply(GRAPH)).argmax(axis=1)[TEST.nodes]
    assert np.mean(predicted == TEST.classes) <= strong


@pytest.mark.parametrize("attack", [Nettack(epochs=12), quick(Mettack(degree_test=True))])
def test_the_degree_test_takes_the_blame_for_what_it_stops(attack, monkeypatch):
    knowledge, threat = BLIND.aimed_at(0), attack.threat(3, targeted=True)

    def passes_until(flips):
        def passes(clean, current, first, second, change):
            return np.full(np.broadcast(first, second).shape, np.abs(current - clean).sum() < 2 * flips)

        monkeypatch.setattr("attacks.degree_test.passes", passes)

    passes_until(1)
    (note,) = attack(KEY, GRAPH, knowledge, threat)[1]["notes"]
    assert "the degree test stopped" in note
    assert "2 of 3 flips" in note
    passes_until(0)
    with pytest.raises(rg.CannotAttackError, match="degree test"):
        attack(KEY, GRAPH, knowledge, threat)


def test_protecting_nearly_everything_is_noted():
    def notes(protected):
        return " ".join(Random()(KEY, GRAPH, BLIND, Threat(2, protected=protected))[1]["notes"])

    assert "either of its ends" in notes(tuple(DATASET.split.test))
    assert "either of its ends" in notes(tuple(set(range(24)) - set(DATASET.split.test[:3].tolist())))
    assert not notes((0, 1, 2))


@pytest.mark.parametrize("changes", ["both", "add", "remove"])
def test_the_allowed_flips_are_counted_as_by_listing_them(changes):
    ledger = Ledger(GRAPH, Threat(9, changes=changes, node_budget=2, protected=(3, 4)))
    pairs = np.array(list(itertools.combinations(range(24), 2)))
    ledger.take(np.concatenate([ledger.clean[::9], pairs[::40]]))
    assert count_allowed(ledger) == ledger.allows(pairs).sum()


def test_mettack_reports_each_flip_as_a_step():
    steps = []
    with progress.listening(lambda *step: steps.append(step)):
        quick(Mettack())(KEY, GRAPH, BLIND, Threat(3))
    assert steps == [("Mettack", done, 3) for done in range(4)]
