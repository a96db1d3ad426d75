"""Every kind of certificate against all 1,024 graphs on five nodes, with exact probabilities from NumPy."""

import functools
import itertools

import jax
import numpy as np
import pytest
from helpers import KEY, adjacency_matrix, normalized, subset_probabilities, subsets, tiny_dataset

import res_jax
from res_jax import Edits, Smoothed, bounds, certify, enumeration, paper_rule
from res_jax.anchors import spherical_k_means
from robustgraph import GCN, Graph, GraphClassifier, InputError
from robustgraph.models.message_passing import PooledNetwork

BETA, RNG = 0.75, np.random.default_rng(1)
PAIRS, GRAPHS = np.array(list(itertools.combinations(range(5), 2))), subsets(10)
OPERATORS = np.array([normalized(adjacency_matrix(PAIRS[edges], 5)) for edges in GRAPHS])
CHANCES = np.array([subset_probabilities(edges, BETA) for edges in GRAPHS])
# Two faint nodes, which any of the three similar others turns.
X = np.array([[0.01], [0.01], [1], [1], [1]]) * (
    RNG.normal(0, 0.3, (5, 4)) + np.outer([-1, -1, 1, 1, 1], [1, 2, -1, 1])
)
FIRST, SECOND = ({"weight": RNG.normal(size=(n, m)), "bias": np.zeros(m)} for n, m in ((4, 6), (6, 3)))
PARAMS, METHOD = {"first": FIRST, "second": SECOND}, Smoothed(GCN(), BETA)
LOGITS = OPERATORS @ np.maximum(OPERATORS @ X @ FIRST["weight"], 0) @ SECOND["weight"]
CLEAN = (0b0000000001, 0b1000010010, 0b0110100101, 0b1101111011)


def smoothed(logits):
    """Each graph's exact chances of each class."""
    return np.einsum("gs,snc->gnc", CHANCES, np.eye(logits.shape[2])[logits.argmax(axis=2)])


EXACT = smoothed(LOGITS)


@functools.cache
def graph(number):
    return Graph.create(X, PAIRS[GRAPHS[number]], 10)


def checked(found, clean, exact=EXACT):
    """Asserts that no edit within any budget changes a certified class. Returns how many were tried."""
    assert len(np.unique(exact.argmax(axis=2), axis=0)) > 1, "some edit must be able to change a class"
    inserted, deleted = (GRAPHS & ~GRAPHS[clean]).sum(axis=1), (~GRAPHS & GRAPHS[clean]).sum(axis=1)
    inside = (inserted + deleted)[:, None] <= found.insertion_radius
    inside |= (inserted == 0)[:, None] & (deleted[:, None] <= found.deletion_radius)
    for edits in itertools.starmap(Edits, itertools.product(range(5), range(9))):
        allowed = (inserted <= edits.radius) & (inserted + deleted <= sum(edits))
        inside |= allowed[:, None] & found.holds(edits)
    assert not (inside & (exact.argmax(axis=2) != found.prediction)).any()
    return inside.sum()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"rule": "paper"},
        {"rule": "exact", "most_edges": 2},
        {"rule": "exact", "most_edges": 10},
        {"simultaneous": True},
        {"early_stop": 0.2},
        {"early_stop": 0.0, "edits": Edits(1, 1)},
    ],
    ids=str,
)
def test_no_edit_within_a_budget_changes_a_certified_class(options):
    runs = {clean: certify(KEY, METHOD, PARAMS, graph(clean), 1600, 1e-4, **options) for clean in CLEAN}
    assert sum(checked(found, clean) for clean, found in runs.items()) > 100


def test_a_label_free_certificate_keeps_each_node_at_its_anchor():
    method, clean, x = res_jax.RES(res_jax.Grace(), BETA), CLEAN[1], np.eye(2)[[0, 0, 1, 1, 1]]
    faint, own = np.diag([0.01, 1]), Graph.create(x, PAIRS[GRAPHS[clean]], 10)
    layers = {
        "first": {"weight": faint, "bias": np.zeros(2)},
        "second": {"weight": np.eye(2), "bias": np.zeros(2)},
    }
    params = res_jax.fit_anchors(KEY, method, own, 2, {"encoder": layers})
    anchors = np.asarray(params["probe"]["weight"])
    exact = smoothed(OPERATORS @ OPERATORS @ x @ faint @ anchors / np.linalg.norm(anchors, axis=0))
    assert checked(certify(KEY, method, params, own, 1600, 1e-4), clean, exact) > 20


def test_a_graphs_certificate_covers_every_edit_inside_it():
    base = GraphClassifier(PooledNetwork("gcn", 6, 1))
    pairs = np.concatenate([PAIRS[GRAPHS[clean]] + 5 * place for place, clean in enumerate(CLEAN)])
    collection = Graph.create(np.tile(X, (4, 1)), pairs, None, np.repeat(range(4), 5))
    pooled = np.maximum(OPERATORS @ X @ FIRST["weight"], 0).sum(axis=1, keepdims=True)
    out = {"weight": np.outer(np.ones(6), [1, -1]), "bias": 0.995 * pooled[0].sum() * np.array([-1, 1])}
    params = base.network.init(KEY, 4) | {"layers": [FIRST], "out": out}
    exact = smoothed(pooled / np.sqrt(1 + 1e-5) @ out["weight"] + out["bias"])
    found = certify(KEY, Smoothed(base, BETA), params, collection, 4000, 1e-4)
    np.testing.assert_allclose(found.votes_top / 4000, exact[CLEAN, 0, found.prediction], atol=0.035)
    each = [jax.tree.map(lambda x, at=at: x[at : at + 1] if np.ndim(x) else x, found) for at in range(4)]
    assert sum(checked(own, clean, exact) for own, clean in zip(each, CLEAN, strict=True)) > 20


@pytest.mark.parametrize("clean", CLEAN[:3])
def test_enumeration_gives_exact_chances_or_lower_bounds(clean):
    some, whole = (enumeration.known_probabilities(GCN(), PARAMS, graph(clean), BETA, n) for n in (2, 10))
    np.testing.assert_allclose(whole, EXACT[clean], atol=1e-9)
    assert (some <= EXACT[clean] + 1e-12).all()


@pytest.mark.parametrize(
    "options", [{}, {"rule": "paper"}, {"early_stop": 0.3}, {"simultaneous": True}], ids=str
)
def test_margins_are_overstated_no_more_often_than_alpha(options):
    """An α this large makes failures common enough to count."""
    clean, failures = CLEAN[3], []
    for key in jax.random.split(KEY, 150):
        found = certify(key, METHOD, PARAMS, graph(clean), 200, 0.4, 50, **options)
        chosen = np.eye(3, dtype=bool)[found.prediction]
        failures.append(found.margin > EXACT[clean][chosen] - np.where(chosen, 0, EXACT[clean]).max(axis=1))
    rates = np.any(failures, axis=1).mean() if found.simultaneous else np.mean(failures, axis=0)
    assert 0 < np.max(rates) <= 0.4


def test_early_stopping_saves_samples_and_pays_for_its_checkpoints():
    found = certify(KEY, METHOD, PARAMS, graph(CLEAN[0]), 1600, early_stop=0.0, edits=Edits(1))
    assert found.samples < 1600
    expected = bounds.margin(found.votes_top, found.votes_runner_up, found.samples, 0.001 / 5)
    np.testing.assert_allclose(found.margin, expected)


@pytest.mark.parametrize(
    ("counts", "beta", "alpha", "radius"),
    [
        ((200, 0, 0), 0.9, 0.001, 3),
        ((180, 15, 5), 0.9, 0.001, 2),
        ((150, 30, 20), 0.9, 0.01, 1),
        ((110, 90, 0), 0.9, 0.001, -1),
        ((4800, 1800, 1700, 1700), 0.9, 0.001, 0),
        ((1000, 0), 0.5, 0.01, 0),
        ((9900, 60, 40), 0.99, 0.001, 62),
        ((200, 0, 0), 0.999, 0.001, 613),
    ],
)
def test_known_answers_of_the_papers_rule_at_degree_four(counts, beta, alpha, radius):
    margin = bounds.margin(counts[0], max(counts[1:]), sum(counts), 2 * alpha / len(counts))
    assert paper_rule.radius(np.array([margin]), beta, np.array([4])).tolist() == [radius]


def test_k_means_finds_separate_directions():
    points = np.repeat(np.eye(3), 20, axis=0) * RNG.uniform(1, 9, (60, 1)) + RNG.normal(0, 0.02, (60, 3))
    anchors = np.asarray(spherical_k_means(KEY, points, 3))
    np.testing.assert_allclose(anchors[anchors.argmax(axis=1).argsort()], np.eye(3), atol=0.02)


def test_beta_is_chosen_where_the_edges_are_needed_and_can_be_certified():
    """A node's class is 1 only while it keeps one of its 35 edges."""

    class Connected(GCN):
        def forward(self, params, prepared, adjacency, key):
            return jax.nn.one_hot((adjacency.degrees() > 0).astype(int), 2)

    dataset = tiny_dataset().replace(pairs=list(itertools.combinations(range(36), 2)))
    arguments = KEY, Smoothed(Connected()), {"first": {"weight": np.ones((90, 1))}}, dataset.graph()
    validation = dataset.labels().val
    useless = res_jax.choose_beta(*arguments, validation.replace(classes=0 * validation.classes), Edits(6))
    assert (min(useless.certified), useless.beta, useless.no_edges, useless.pays) == (0.9, 0.99, 1, False)
    found = res_jax.choose_beta(*arguments, validation.replace(classes=0 * validation.classes + 1), Edits(2))
    assert (found.beta, found.certified[0.8], found.no_edges, found.pays) == (0.8, 1, 0, True)


def test_options_that_would_void_a_certificate_are_refused():
    with pytest.raises(InputError, match="tight rule alone"):
        certify(KEY, METHOD, PARAMS, graph(1), rule="paper", early_stop=0.1)
    with pytest.raises(InputError, match="reads more than its component"):
        certify(KEY, Smoothed(res_jax.Flip()), PARAMS, graph(1), rule="exact")
    with pytest.raises(InputError, match="outside the noise"):
        certify(KEY, Smoothed(res_jax.Node2Vec()), PARAMS, graph(1))
