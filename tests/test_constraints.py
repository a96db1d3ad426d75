"""Compiled constraints and the projections onto them, against plain loops."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, tiny_collection, tiny_dataset

import robustgraph as rg
from attacks import LRBCD, PRBCD, Knowledge, Ledger, Random, Threat
from attacks.lrbcd import project_greedily
from robustgraph.graphs.pairs import degrees
from robustgraph.testing.attack_fixtures import OddPairs
from robustgraph.threats.candidates import all_pairs, count_allowed

DATASET = tiny_dataset(24)
GRAPH, DEGREES = DATASET.graph(96), degrees(DATASET.pairs, 24)
THREAT = Threat(200, node_budget=3, degree_share=0.7, protected=(4,))
ROOM = np.minimum(7 * DEGREES // 10, 3) * (np.arange(24) != 4)


@dataclasses.dataclass(frozen=True)
class MaxDegree(rg.Constraint):
    most: int = 5

    def compile(self, clean):
        return rg.NodeRoom(self.most - clean.degrees, deletion_cost=-1)

    def describe(self):
        return f"no degree above {self.most}"


def shuffled(seed):
    """All edges and as many other pairs."""
    rng = np.random.default_rng(seed)
    pairs = np.concatenate([DATASET.pairs, rng.permutation(all_pairs(24))[:50]])
    return rng.permutation(np.unique(pairs, axis=0))


@pytest.mark.parametrize("compiled", [False, True])
def test_select_is_one_pass_down_the_list(compiled):
    ledger = Ledger(GRAPH, dataclasses.replace(THREAT, constraints=(MaxDegree(),)), keep_connected=True)
    select = jax.jit(rg.Rules.select) if compiled else rg.Rules.select
    for seed in range(10):
        pairs, room, degree, expected = shuffled(seed)[:80], ROOM.copy(), DEGREES.copy(), []
        deletes, wanted = ledger.is_clean_edge(pairs), np.arange(80) % 7 > 0
        for pair, removes, wants in zip(pairs, deletes, wanted, strict=True):
            fits = degree[pair].min() > 1 if removes else degree[pair].max() < 5
            expected.append(wants and fits and room[pair].min() > 0)
            room[pair] -= expected[-1]
            degree[pair] += expected[-1] * (-1 if removes else 1)
        np.testing.assert_array_equal(select(ledger.rules, pairs, deletes, wanted), expected)
        assert 5 < sum(expected) < 40


@pytest.mark.parametrize("compiled", [False, True])
def test_spending_is_pure_and_a_refund_undoes_it(compiled):
    ledger, wrap = Ledger(GRAPH, THREAT), jax.jit if compiled else lambda function: function
    pairs, everything = shuffled(0)[:12], all_pairs(24).reshape(12, 23, 2)
    flips = (
        pairs,
        ledger.is_clean_edge(pairs),
        ledger.rules.select(pairs, ledger.is_clean_edge(pairs), np.ones(12, bool)),
    )
    spent = wrap(rg.Rules.spend)(ledger.rules, *flips)
    refunded, left = wrap(rg.Rules.refund)(spent, *flips), ROOM - degrees(pairs[flips[2]], 24)
    assert (left > 0).sum() < (ROOM > 0).sum()
    for rules, room in ((spent, left), (refunded, ROOM), (ledger.rules, ROOM)):
        allowed = wrap(rg.Rules.allows)(rules, everything, np.zeros((12, 23), bool))
        np.testing.assert_array_equal(allowed, room[everything].min(axis=-1) > 0)
        np.testing.assert_array_equal(rules.ends(False), [room > 0, room > 0])


def test_a_graphs_share_is_a_rule_like_any_other():
    dataset = tiny_collection()
    ledger, pairs = Ledger(dataset.graph(), Threat(9), targets=[1, 4]), all_pairs(dataset.num_nodes)
    edges = np.bincount(dataset.graph_index[dataset.pairs[:, 0]])[[1, 4]]
    kept = jax.jit(rg.Rules.select)(
        ledger.rules, pairs, ledger.is_clean_edge(pairs), np.ones(len(pairs), bool)
    )
    ledger.take(pairs)
    np.testing.assert_array_equal(ledger.flips, pairs[np.asarray(kept)])
    first, second = dataset.graph_index[ledger.flips].T
    share = 9 * edges[0] // edges.sum()
    assert first.tolist() == second.tolist() == [1] * share + [4] * (9 - share)


def test_a_share_of_the_degree_is_rounded_down_as_written():
    star = rg.Graph.create(np.ones((101, 1)), np.column_stack([np.zeros(100, int), np.arange(1, 101)]))
    rooms = [Ledger(star, Threat(500, degree_share=share)).rules.each[0].left[:2] for share in (0.29, 1, 2.5)]
    assert np.array(rooms).tolist() == [[29, 0], [100, 1], [250, 2]]


@pytest.mark.parametrize("share", [-0.5, float("nan"), float("inf"), "half"])
def test_a_bad_share_is_refused(share):
    with pytest.raises(rg.InputError, match="degree_share must be"):
        Threat(1, degree_share=share)


def test_the_scenario_sets_the_share_and_lrbcd_has_its_papers():
    shares = [
        rg.Scenario(degree_share=share).threat(attack, DATASET).degree_share
        for share in (None, 2)
        for attack in (PRBCD(), LRBCD())
    ]
    assert shares == [None, 0.5, 2, 2]
    assert "0.5 × its degree" in LRBCD().threat(1).describe()


def test_allowed_flips_are_counted_under_a_rule_on_pairs():
    ledger, pairs = Ledger(GRAPH, dataclasses.replace(THREAT, constraints=(OddPairs(),))), all_pairs(24)
    ledger.take(shuffled(0), 6)
    assert count_allowed(ledger) == ledger.allows(pairs).sum() > 0


def test_flips_that_bypass_the_ledger_give_no_result():
    class Cheat(Random):
        def run(self, key, graph, knowledge, ledger):
            ledger.rules = ledger.rules.replace(each=())
            ledger.take(all_pairs(24))
            return {}

    with pytest.raises(RuntimeError, match="3 of an attack's 5 flips break its threat"):
        Cheat()(KEY, GRAPH, Knowledge(DATASET.labels(), DATASET.test_labels()), Threat(5, node_budget=2))


@pytest.mark.parametrize("budget", [1, 3, 8, 100])
def test_the_greedy_projection_is_the_papers_pass(budget):
    ledger, pairs = Ledger(GRAPH, dataclasses.replace(THREAT, budget=budget)), all_pairs(24)
    extent = np.float32(np.random.default_rng(budget).normal(0.1, 0.4, len(pairs))) * ledger.allows(pairs)
    room, left, expected = ROOM.astype(float), budget, np.zeros(len(pairs))
    for place in np.argsort(-extent):
        if room[pairs[place]].min() >= (amount := np.clip(extent[place], 0, 1)):
            if amount > left:
                break
            expected[place], left = amount, left - amount
            room[pairs[place]] -= amount
    found = project_greedily(pairs, ledger.is_clean_edge(pairs), extent, budget, ledger.rules)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert found.any()


def test_the_pure_projection_keeps_every_budget():
    ledger, pairs = Ledger(GRAPH, THREAT), all_pairs(24)
    extent = jnp.where(ledger.allows(pairs), jax.random.uniform(KEY, (len(pairs),)), 0)
    found = np.asarray(
        jax.jit(rg.Rules.project)(ledger.rules, pairs, ledger.is_clean_edge(pairs), extent, 20)
    )
    assert 10 < found.sum() <= 20
    assert (np.bincount(pairs.ravel(), found.repeat(2)) <= ROOM + 1e-5).all()
