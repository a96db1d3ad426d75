"""The limits on whole sets of flips: connectivity, degrees and own budgets, against networkx."""

import jax
import numpy as np
import pytest
from helpers import tiny_collection
from threat_oracle import Limits

import robustgraph as rg
from robustgraph.threats.candidates import all_pairs, count_allowed

NODES = 14
LIMITS = {
    "connected": Limits(connected=True),
    "own budget": Limits(controlled=tuple(range(1, 9)), own_budget=1),
    "controlled": Limits(controlled=(2, 3, 11)),
    "degree": Limits(max_degree=(2, 3) * 7),
    "all": Limits(tuple(range(2, 12)), 2, (3, 4) * 7, connected=True, node_budget=3),
}


def sparse_graph(seed, directed):
    """Has bridges, cycles and several components, in one shape for all seeds."""
    pairs = np.random.default_rng(seed).permutation(all_pairs(NODES, directed))[:16]
    split = rg.Split([0], [1], [2])
    return rg.Dataset("g", np.eye(NODES), pairs, np.zeros(NODES, int), split, ("a",), directed=directed)


def mixed(rng, dataset, count):
    absent = [
        pair for pair in all_pairs(NODES, dataset.directed).tolist() if pair not in dataset.pairs.tolist()
    ]
    pairs = rng.permutation(np.vstack([dataset.pairs, rng.permutation(absent)[:16]]))[:count]
    return pairs if dataset.directed else rng.permuted(pairs, axis=1)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("name", LIMITS)
def test_the_ledger_allows_exactly_what_the_limits_do(name, directed):
    limits, outcomes = LIMITS[name], set()
    for seed in range(4):
        dataset, rng = sparse_graph(seed, directed), np.random.default_rng(seed)
        start = rg.Ledger(dataset.graph(), limits.threat(40))
        for size in (1, 2, 3, 5, 9) * 2:
            flips = mixed(rng, dataset, size)
            outcomes.add(allowed := not limits.broken(dataset, flips))
            assert ((ledger := start.fork()).adopt(flips) == size) == allowed
            assert not limits.broken(dataset, ledger.flips)
        (ledger := start.fork()).take(mixed(rng, dataset, 32), 7)
        others = mixed(rng, dataset, 32)
        expected = [not limits.broken(dataset, [*ledger.flips, pair]) for pair in others]
        assert ledger.allows(others).tolist() == expected
        assert count_allowed(ledger) == ledger.allows(all_pairs(NODES, directed)).sum()
    assert outcomes == {True, False}


@jax.jit
def compiled_step(rules, made, made_deletes, live, pairs, deletes):
    left = rules.spend(made, made_deletes, live)
    chosen = left.select(pairs, deletes, np.ones(len(pairs), bool))
    return left.allows(pairs, deletes), chosen, left.spend(pairs[:4], deletes[:4]).overdrawn(rules).any()


@pytest.mark.parametrize("directed", [False, True])
def test_compiled_rules_answer_as_those_on_the_host(directed):
    limits, outcomes = Limits(tuple(range(NODES)), 1, connected=True), set()
    for seed in range(12):
        dataset, rng = sparse_graph(seed, directed), np.random.default_rng(seed)
        start, (first, pairs) = (
            rg.Ledger(dataset.graph(), limits.threat(40)),
            np.split(mixed(rng, dataset, 32), [5]),
        )
        live = start.rules.select(first, start.is_clean_edge(first), np.ones(5, bool))
        given = start.rules, first, start.is_clean_edge(first), live, pairs, start.is_clean_edge(pairs)
        allowed, chosen, overdrawn = jax.device_get(compiled_step(*given))
        on_host = compiled_step.__wrapped__(*given)
        np.testing.assert_array_equal([allowed, chosen], on_host[:2])
        assert not limits.broken(dataset, [*first[live], *pairs[chosen]])
        assert overdrawn == on_host[2] == bool(limits.broken(dataset, [*first[live], *pairs[:4]]))
        outcomes.add(bool(overdrawn))
    assert outcomes == {True, False}


def test_deletions_are_judged_together_and_no_edge_is_spared_in_advance():
    ring = np.column_stack([np.arange(6), (np.arange(6) + 1) % 6])
    start = rg.Ledger(rg.Graph.create(np.eye(6), ring), Limits(connected=True).threat(9))
    for turn in range(6):
        (ledger := start.fork()).take(edges := np.roll(ring, turn, axis=0))
        assert ledger.flips.tolist() == [sorted(edges[0])]
    with pytest.raises(RuntimeError, match="no component is split"):
        start.check(ring[[0, 3]])


def test_a_saturated_leaf_can_move_though_neither_flip_is_allowed_alone():
    path = rg.Graph.create(np.eye(4), np.array([(0, 1), (1, 2), (2, 3)]))
    ledger = rg.Ledger(path, Limits(max_degree=(1, 4, 4, 1), connected=True).threat(2))
    move = np.array([(0, 1), (0, 2)])
    assert not ledger.allows(move).any()
    assert ledger.adopt(move) == 2


@pytest.mark.parametrize("name", ["connected", "own budget"])
def test_a_refund_undoes_spending(name):
    dataset, pairs = sparse_graph(1, False), all_pairs(NODES)
    start = rg.Ledger(dataset.graph(), LIMITS[name].threat(40))
    (ledger := start.fork()).take(mixed(np.random.default_rng(0), dataset, 32), 6)
    (half := start.fork()).adopt(ledger.flips[:3])
    back = ledger.rules.refund(ledger.flips[3:, ::-1], ledger.is_clean_edge(ledger.flips[3:]))
    answers = [rules.allows(pairs, start.is_clean_edge(pairs)) for rules in (back, half.rules, ledger.rules)]
    assert (answers[0] == answers[1]).all() and (answers[0] != answers[2]).any()


def test_no_graph_of_a_collection_is_split():
    dataset, limits = tiny_collection(), Limits(connected=True)
    ledger = rg.Ledger(dataset.graph(), limits.threat(1000), targets=[1, 4])
    ledger.take(dataset.pairs)
    assert len(ledger.flips) and not limits.broken(dataset, ledger.flips)
    spared = dataset.pairs[np.isin(dataset.graph_index[dataset.pairs[:, 0]], [1, 4])]
    assert all(limits.broken(dataset, [*ledger.flips, pair]) for pair in spared)
