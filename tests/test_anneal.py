"""The search against brute force in dense NumPy, and against victims that count or mislead it."""

import dataclasses
import functools
import itertools

import jax
import numpy as np
import pytest
from helpers import KEY, adjacency_matrix

import robustgraph as rg
from attacks import Anneal
from attacks.anneal import among_nodes, drivers, rounds
from attacks.anneal.effort import Shape
from attacks.anneal.inquiry import Inquiry
from robustgraph.graphs.sparse import dense
from robustgraph.metrics.ranking import RocAuc
from robustgraph.testing.attack_fixtures import NODES, small_problem
from robustgraph.threats.constraints import Constraint
from robustgraph.threats.goals import ReachClass
from robustgraph.threats.ledger import Ledger
from robustgraph.threats.objectives import objective_for
from robustgraph.threats.rules import NodeRoom
from robustgraph.threats.victim import Abilities, Victim


def logits_of(matrices):
    """Runs the small problem's GCN on a stack of dense graphs."""
    problem, looped = small_problem(), matrices + np.eye(NODES, dtype=np.float32)
    first, second = (jax.device_get(problem.victim.params[layer]) for layer in ("first", "second"))
    scale = looped.sum(axis=-1, keepdims=True) ** -0.5
    hidden = scale * (looped @ (scale * (np.asarray(dense(problem.graph.features)) @ first["weight"])))
    messages = np.maximum(hidden + first["bias"], 0) @ second["weight"]
    return scale * (looped @ (scale * messages)) + second["bias"]


def logits_after(sets):
    sets = np.asarray(sets, int).reshape(len(sets), -1, 2)
    matrices = np.tile(adjacency_matrix(small_problem().dataset.pairs, NODES).astype("f"), (len(sets), 1, 1))
    for u, v in sets.transpose(1, 2, 0):
        rows = np.arange(len(sets))
        matrices[rows, u, v] = matrices[rows, v, u] = 1 - matrices[rows, u, v]
    return logits_of(matrices)


def wrong_after(sets):
    problem = small_problem()
    return (logits_after(sets).argmax(axis=2) != problem.dataset.classes)[:, problem.test]


@functools.cache
def wrong_after_every_set(nodes, size):
    return wrong_after(list(itertools.combinations(itertools.combinations(nodes, 2), size)))


class NumpyModel(Victim):
    """The same GCN outside JAX. It notes each call's key, and `shown` changes what it lets the caller see."""

    def __init__(self, shown=lambda logits: logits, **abilities):
        self.shown, self.declared, self.keys = shown, Abilities(**abilities), []

    @property
    def abilities(self):
        return self.declared

    def scores(self, graph, key):
        self.keys.append(tuple(jax.random.key_data(key).tolist()))
        return self.shown(logits_of(adjacency_matrix(graph.adjacency.present()[0], NODES)))


ALL, SOME = tuple(range(NODES)), tuple(range(0, NODES, 2))


@pytest.mark.parametrize(("nodes", "budget"), [(ALL, 1), (ALL, 2), (SOME, 3)])
@pytest.mark.parametrize("victim", [None, NumpyModel()], ids=["local updates", "scores alone"])
def test_it_finds_the_optimum_of_a_small_graph(nodes, budget, victim):
    attack = Anneal(queries=300)
    found, _ = small_problem().run(attack, budget, victim=victim, protected=tuple(set(ALL) - set(nodes)))
    assert wrong_after([found.pairs]).sum() == wrong_after_every_set(nodes, budget).sum(axis=1).max()


@pytest.mark.parametrize(("limit", "targeted"), [(32, False), (101, False), (32, True), (200, True)])
@pytest.mark.parametrize("random", [False, True])
@pytest.mark.filterwarnings("ignore:.*it stopped early")
def test_it_counts_its_queries_and_keeps_to_a_limit(limit, targeted, random):
    problem, victim = small_problem(), NumpyModel(random=random)
    found, info = problem.run(Anneal(queries=limit), 6, 0, problem.test[:3], victim, targeted=targeted)
    assert info["queries"] == len(victim.keys) <= limit
    assert len(found)


def test_few_queries_still_spend_the_budget():
    found, _ = small_problem().run(Anneal(queries=32), 12, victim=NumpyModel())
    assert len(found) == 12 or wrong_after([found.pairs]).all()


def test_scores_only_asks_the_victim_itself():
    assert small_problem().run(Anneal(effort=0.1), 3)[1]["queries"] < 5
    assert small_problem().run(Anneal(queries=100, scores_only=True), 3)[1]["queries"] > 80


@pytest.mark.parametrize(
    ("shown", "missed"),
    [
        (lambda logits: 300 * logits, 0),
        (lambda logits: logits / 300, 0),
        # Classes alone give no sign of a near miss, and 300 queries are under 1% of the sets.
        (lambda logits: np.where(logits == logits.max(axis=1, keepdims=True), 0, -np.inf), 1),
    ],
    ids=["large logits", "small logits", "only classes"],
)
def test_no_form_of_the_scores_hides_a_weakness(shown, missed):
    found, _ = small_problem().run(Anneal(queries=300), 2, victim=NumpyModel(shown))
    assert wrong_after([found.pairs]).sum() >= wrong_after_every_set(ALL, 2).sum(axis=1).max() - missed


def test_scores_that_are_not_numbers_give_no_figure():
    with pytest.raises(rg.CannotAttackError, match="not numbers"):
        small_problem().run(Anneal(), 2, victim=NumpyModel(lambda logits: np.nan * logits))
    with pytest.raises(rg.InputError, match="`queries` must be at least 32"):
        Anneal(queries=5)


def test_a_random_victim_draws_fresh_noise_in_every_round():
    victim = NumpyModel(random=True)
    small_problem().run(Anneal(queries=200), 2, victim=victim)
    assert len(set(victim.keys)) > len(victim.keys) / 10
    assert len(set(victim.keys[-3:])) == 3


def test_it_piles_flips_on_a_target_that_fewer_do_not_move():
    problem, node = small_problem(), np.flatnonzero(~wrong_after([[]])[0])[:1]
    clean, edges = logits_after([[]])[0], len(problem.dataset.pairs)

    class Stubborn(NumpyModel):
        def scores(self, graph, key):
            pairs = graph.adjacency.present()[0]
            gained = np.bincount(pairs.ravel(), minlength=NODES) - np.bincount(problem.dataset.pairs.ravel())
            return np.where((gained[:, None] >= 5) & (len(pairs) > edges), -clean, clean)

    found, _ = problem.run(Anneal(queries=80), 5, targets=problem.test[node], victim=Stubborn())
    assert found.added.sum() == (found.pairs == problem.test[node]).sum() == 5


def knowledge_of(problem, hint=None):
    targets = rg.Labelled.select(problem.dataset.classes, problem.test)
    return rg.Knowledge(problem.labels, targets, objective_for(problem.victim, "evasion", targets), hint)


def test_it_never_ends_below_its_hint_and_reports_its_late_gain():
    problem, sets = small_problem(), list(itertools.combinations(itertools.combinations(SOME, 2), 3))
    errors, attack = wrong_after_every_set(SOME, 3).sum(axis=1), Anneal(queries=32, scores_only=True)
    knowledge = knowledge_of(problem, np.array(sets[errors.argmax()]))
    found, info = attack(KEY, problem.graph, knowledge, attack.threat(3))
    gained = (wrong_after([found.pairs]).sum() - errors.max()) / len(problem.test)
    assert 0 <= info["late_gain"] <= gained + 1e-6


def test_it_attacks_the_metric_that_the_targets_carry():
    problem, attack = small_problem(), Anneal(queries=300)
    targets = RocAuc(0).on(knowledge_of(problem).targets)
    knowledge = rg.Knowledge(problem.labels, targets, objective_for(problem.victim, "evasion", targets))
    found, _ = attack(KEY, problem.graph, knowledge, attack.threat(2))

    def auc(sets):
        logits, positive = logits_after(sets)[:, problem.test], np.asarray(targets.classes) == 0
        odds = logits[..., 0] - np.logaddexp(logits[..., 1], logits[..., 2])
        return np.mean(odds[:, positive, None] > odds[:, None, ~positive], axis=(1, 2))

    every = auc(list(itertools.combinations(itertools.combinations(ALL, 2), 2)))
    assert auc([found.pairs])[0] <= np.quantile(every, 0.001)


def test_each_target_gets_the_fewest_flips_that_turn_it():
    problem = small_problem()
    found, info = problem.run(Anneal(fewest=True, effort=2), 2, targets=problem.test, targeted=True)
    turned = [wrong_after([[]])[0], *(wrong_after_every_set(ALL, size).any(axis=0) for size in (1, 2))]
    assert np.array_equal(info["margins"] < 0, turned[2])
    for place in np.flatnonzero(turned[2]):
        flips = found.for_target(problem.test[place]).pairs
        assert wrong_after([flips])[0, place]
        assert len(flips) == np.argmax([own[place] for own in turned])


def test_with_few_queries_a_target_counts_as_turned_only_if_its_flips_turn_it():
    problem, victim = small_problem(), NumpyModel()
    found, info = problem.run(Anneal(queries=32, fewest=True), 8, 0, problem.test, victim, targeted=True)
    turned = np.flatnonzero(info["margins"] < 0)
    assert len(turned) > wrong_after([[]]).sum()
    assert all(wrong_after([found.for_target(problem.test[place]).pairs])[0, place] for place in turned)
    assert len(victim.keys) <= 32
    assert any("ran out of queries" in note for note in info["notes"])


def test_targets_that_would_seem_safe_get_queries_beyond_the_usual_ones():
    def open_targets(attack):
        _, info = small_problem().run(attack, 8, 0, small_problem().test, NumpyModel(), targeted=True)
        return (info["cut_off"] & (info["margins"] >= 0)).sum(), info["queries"]

    (limited, _), (usual, queries) = map(
        open_targets, (Anneal(1e-4, 32, fewest=True), Anneal(1e-4, fewest=True))
    )
    assert limited > usual == 0 and 32 < queries <= 128


def test_a_goal_decides_what_turning_means():
    problem = small_problem()
    targets = problem.test[problem.dataset.classes[problem.test] != 2]
    found, _ = problem.run(Anneal(), 1, targets=targets, targeted=True, goal=ReachClass(2))
    logits = logits_after(list(itertools.combinations(ALL, 2)))
    for node in targets:
        own = logits_after([found.for_target(node).pairs])[0, node]
        lowest = np.min(logits[:, node, :2].max(axis=1) - logits[:, node, 2])
        assert own[:2].max() - own[2] == pytest.approx(lowest, abs=1e-4)


def test_far_apart_targets_share_passes_and_get_the_same_flips():
    @dataclasses.dataclass(frozen=True)
    class Undeclared(rg.GCN):
        @property
        def traits(self):
            return super().traits._replace(hops=None)

    count, rng = 300, np.random.default_rng(0)
    graph = rg.Graph.create(rng.normal(size=(count, 4)), np.column_stack([range(count - 1), range(1, count)]))
    params, attack, runs = rg.GCN().init(KEY, graph, 3), Anneal(effort=0.2), []
    classes = np.asarray(rg.GCN().apply(params, graph)).argmax(axis=1)
    targets, labels = rg.Labelled.select(classes, np.arange(0, count, 15)), small_problem().labels
    for method in (rg.GCN(), Undeclared()):
        knowledge = rg.Knowledge(labels, targets, rg.evasion(method, params, targets))
        runs.append(attack(KEY, graph, knowledge, attack.threat(2, targeted=True)))
    (shared, shared_info), (alone, alone_info) = runs
    assert np.array_equal(shared.pairs, alone.pairs)
    np.testing.assert_allclose(shared_info["margins"], alone_info["margins"], atol=1e-5)
    assert shared_info["queries"] < alone_info["queries"] / 3


class NoHigherDegree(Constraint):
    """An insertion needs the room that deletions have made at both of its ends."""

    def compile(self, clean):
        return NodeRoom(np.zeros(len(clean.degrees), np.int32), deletion_cost=-1)

    def describe(self):
        return "no degree rises"


def test_room_that_one_flip_makes_for_another_is_never_overdrawn():
    problem = small_problem()
    found, info = problem.run(Anneal(effort=0.5), 9, constraints=(NoHigherDegree(),))
    before = adjacency_matrix(problem.dataset.pairs, NODES).sum(axis=1)
    after = adjacency_matrix(problem.dataset.perturbed(found).pairs, NODES).sum(axis=1)
    assert (after <= before).all()
    assert len(found) + info["spared"] == 9
    assert wrong_after([found.pairs]).sum() > wrong_after([[]]).sum()


def begun():
    problem = small_problem()
    knowledge = knowledge_of(problem)
    inquiry = Inquiry(KEY, problem.graph, knowledge.objective, Shape(18, 18, 1, 48))
    start = Ledger(problem.graph, rg.Threat(8, node_budget=2), targets=knowledge.targets.nodes)
    allowance = among_nodes.Allowance(5, 50, 1)
    search, chains, _ = among_nodes.begin(inquiry, start, start, allowance, *inquiry.guide(True))
    return rounds.one_round, search, chains[0]


def test_the_drivers_agree():
    def step(factor, chain, repeat):
        return repeat(0, 3, lambda number, value: (value * factor + number) % 1009, chain)

    expected = [
        functools.reduce(lambda value, number: (value * 7 + number % 3) % 1009, range(36), first)
        for first in (1, 2)
    ]
    for drive in (drivers.on_host, drivers.on_threads, drivers.compiled):
        assert drive(step, np.int32(7), [np.int32(1), np.int32(2)], 12) == expected


def test_many_chains_lower_for_accelerators():
    step, search, chain = begun()
    chains = jax.tree.map(lambda x: np.stack([x] * 4), chain)
    for platform in ("cuda", "tpu"):
        module = (
            drivers.all_chains.trace(step, search, chains, 5).lower(lowering_platforms=(platform,)).as_text()
        )
        assert "stablehlo.while" in module
        assert "callback" not in module


def test_poison_harms_a_retrained_victim_and_is_never_weaker_than_its_hint():
    problem = small_problem()
    targets = problem.dataset.test_labels()
    knowledge = rg.Knowledge(problem.labels, targets, objective_for(problem.victim, "poisoning", targets))
    threat = Anneal().threat(6, mode="poisoning")
    first, info = Anneal(effort=0.1)(KEY, problem.graph, knowledge, threat)
    second, _ = Anneal(effort=0.1)(KEY, problem.graph, knowledge._replace(hint=first.pairs), threat)
    judges = jax.random.split(jax.random.key(7), 5)
    clean, poisoned, refined = (
        np.mean([knowledge.objective.harm(key, graph)[0] for key in judges])
        for graph in (problem.graph, first.apply(problem.graph), second.apply(problem.graph))
    )
    assert clean < poisoned <= refined + 0.05 and "weak-poison" in {note.kind for note in info["notes"]}
