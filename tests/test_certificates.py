import dataclasses
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
import scipy.stats
from helpers import KEY, adjacency_matrix, normalized, subset_probabilities, subsets, tiny_dataset

from res_jax import Smoothed, bounds, certify
from res_jax.sampling import Buffers
from res_jax.voting import count_votes
from robustgraph import GCN, Edges, Graph, InputError, Traits
from robustgraph.graphs.coins import survivors

DATASET = tiny_dataset()
GRAPH, METHOD = DATASET.graph(), GCN(epochs=12)

# counts, β, α, pA, pB, insertions, deletions, deletions beside one insertion; found by brute force
KNOWN = [
    ((200, 0, 0), 0.9, 0.001, 0.962709, 0.037291, 6, 24, 23),
    ((180, 15, 5), 0.9, 0.001, 0.812439, 0.155458, 4, 10, 9),
    ((150, 30, 20), 0.9, 0.01, 0.663186, 0.225802, 3, 5, 4),
    ((110, 90, 0), 0.9, 0.001, 0.431610, 0.568390, -1, -1, -1),
    ((4800, 1800, 1700, 1700), 0.9, 0.001, 0.463531, 0.192932, 2, 2, 1),
    ((1000, 0), 0.5, 0.01, 0.994716, 0.005284, 0, 6, -1),
    ((9900, 60, 40), 0.99, 0.001, 0.986288, 0.008988, 67, 376, 375),
    ((200, 0, 0), 0.999, 0.001, 0.962709, 0.037291, 654, 2594, 2593),
]


@pytest.fixture(scope="module")
def params():
    return METHOD.fit(KEY, GRAPH, DATASET.labels())[0]


@pytest.mark.parametrize(("counts", "beta", "alpha", "p_a", "p_b", "insertions", "deletions", "mixed"), KNOWN)
def test_known_answers(counts, beta, alpha, p_a, p_b, insertions, deletions, mixed):
    lower, upper = bounds.confidence_bounds(counts[0], max(counts[1:]), sum(counts), alpha)
    assert (lower, upper) == pytest.approx((p_a, p_b), abs=1e-6)
    assert bounds.radii(lower - upper, beta) == (insertions, deletions)
    for edits, one_more in [
        ((insertions, 0), (insertions + 1, 0)),
        ((0, deletions), (0, deletions + 1)),
        ((1, mixed), (1, mixed + 1)),
    ]:
        assert min(edits) < 0 or bounds.survives(lower - upper, beta, *edits)
        assert not bounds.survives(lower - upper, beta, *one_more)


def worst_lead(lower, upper, beta, edits):
    """The lowest lead that any classifier can have after the edits, by linear programs over all of them."""
    inserted = np.arange(sum(edits)) < edits[0]
    clean, attacked = (subset_probabilities(edges, beta) for edges in (~inserted, inserted))
    lowest = scipy.optimize.linprog(attacked, A_eq=[clean], b_eq=[lower], bounds=(0, 1)).fun
    return lowest + scipy.optimize.linprog(-attacked, A_eq=[clean], b_eq=[upper], bounds=(0, 1)).fun


@pytest.mark.parametrize(("edits", "lead"), [((1, 0), 0.665), ((2, 3), 0.453333), ((6, 0), -0.016834)])
def test_a_margin_survives_exactly_where_no_classifier_can_lose_its_lead(edits, lead):
    assert worst_lead(0.9, 0.05, 0.9, edits) == pytest.approx(lead, abs=1e-6)
    verdicts = []
    for lower, upper in [(0.99, 0.01), (0.9, 0.05), (0.8, 0.2), (0.7, 0.21), (0.6, 0.3), (0.5, 0.45)]:
        verdicts.append(bool(bounds.survives(lower - upper, 0.9, *edits)))
        assert verdicts[-1] == (worst_lead(lower, upper, 0.9, edits) > 0)
    assert set(verdicts) == {True, False}


@pytest.mark.parametrize(
    ("beta", "samples", "expected"),
    [(0.9, 10**4, (6, 61)), (0.9, 10**6, (6, 105)), (0.99, 200, (65, 258)), (0.999, 10**6, (692, 11088))],
)
def test_the_best_possible_radii(beta, samples, expected):
    lower, upper = bounds.confidence_bounds(samples, 0, samples, 0.001)
    assert bounds.radii(lower - upper, beta) == expected


def test_ties_and_extreme_noise():
    assert bounds.radii(0.25, 0.8)[0] == 0
    assert bounds.radii(0.0, 0.9) == (-1, -1)
    assert bounds.radii(0.9, 0.0) == (0, 0)
    assert bounds.radii(0.9, 1.0) == (bounds.UNBOUNDED, bounds.UNBOUNDED)
    assert bounds.confidence_bounds(0, 50, 50, 0.01) == (0, 1)


def test_the_bounds_fail_no_more_often_than_alpha():
    counts = np.array([(a, b, 40 - a - b) for a in range(41) for b in range(41 - a)])
    lower, upper = bounds.confidence_bounds(counts[:, 0], counts[:, 1:].max(axis=1), 40, 0.1)
    for p in [(0.5, 0.25, 0.25), (0.6, 0.39, 0.01), (0.34, 0.33, 0.33), (0.9, 0.05, 0.05)]:
        fails = (lower > p[0]) | (upper < p[1])
        assert 0 < scipy.stats.multinomial.pmf(counts, 40, p)[fails].sum() <= 0.1


PAIRS = np.array(list(itertools.combinations(range(5), 2)))


@pytest.mark.parametrize(("seed", "beta"), [(0, 0.7), (1, 0.8), (2, 0.9)])
def test_no_edit_inside_a_radius_changes_a_certified_class(seed, beta):
    """All 1,024 graphs on five nodes, with the exact probabilities of a dense NumPy GCN."""
    rng = np.random.default_rng(seed)
    x, first, second = rng.normal(size=(5, 4)), rng.normal(size=(4, 6)), rng.normal(size=(6, 3))
    graphs = subsets(10)
    operators = np.array([normalized(adjacency_matrix(PAIRS[edges], 5)) for edges in graphs])
    votes = np.eye(3)[(operators @ np.maximum(operators @ x @ first, 0) @ second).argmax(axis=2)]
    exact = np.einsum("gs,snc->gnc", [subset_probabilities(edges, beta) for edges in graphs], votes)
    smoothed, ranked = exact.argmax(axis=2), np.sort(exact, axis=2)
    insertions, deletions = (
        (graphs[None] & ~graphs[:, None]).sum(axis=2),
        (~graphs[None] & graphs[:, None]).sum(axis=2),
    )

    def assert_sound(clean, classes, insertion_radius, deletion_radius):
        inside = (insertions[clean] + deletions[clean])[:, None] <= insertion_radius
        inside |= (insertions[clean, :, None] == 0) & (deletions[clean, :, None] <= deletion_radius)
        assert not (inside & (smoothed != classes)).any()
        return inside.sum()

    radii = bounds.radii(ranked[..., -1] - ranked[..., -2], beta)
    assert sum(assert_sound(g, smoothed[g], radii[0][g], radii[1][g]) for g in range(1024)) > 20 * 1024

    # The sampled certificate too, from coins to radii.
    clean = int(rng.integers(1024))
    params = {
        "first": {"weight": first, "bias": np.zeros(6)},
        "second": {"weight": second, "bias": np.zeros(3)},
    }
    found = certify(KEY, Smoothed(GCN(), beta), params, Graph.create(x, PAIRS[graphs[clean]], 10), 4000, 1e-4)
    assert assert_sound(clean, found.prediction, found.insertion_radius, found.deletion_radius) > 5
    np.testing.assert_allclose(found.votes_top / 4000, exact[clean, range(5), found.prediction], atol=0.035)


def test_a_model_that_flips_on_one_message_is_certified_exactly_as_far_as_it_holds():
    """Every edge is under the noise, whichever nodes it joins."""

    class Tripwire(GCN):
        def forward(self, params, prepared, adjacency, key):
            return jax.nn.one_hot((adjacency.degrees() > 0).astype(int), 2)

    params, method = {"first": {"weight": jnp.ones((1, 1))}}, Smoothed(Tripwire(), 0.9)

    def star(leaves):
        graph = Graph.create(np.ones((9, 1)), [(0, leaf + 1) for leaf in range(leaves)], 8)
        return certify(KEY, method, params, graph, samples=5000, selection_samples=5000)

    assert (star(0).prediction[0], star(0).insertion_radius[0]) == (0, 6)
    assert (star(6).prediction[0], star(7).prediction[0]) == (0, 1)


def test_coins_are_fair_independent_and_belong_to_the_pair():
    pairs = jnp.array([(0, 1), (1, 0), (0, 2), (1, 2), (65_536, 1), (0, 65_537)])
    edges = Edges(pairs, jnp.ones(6), 65_538)
    kept = np.asarray(jax.vmap(lambda key: survivors(key, edges, 0.7))(jax.random.split(KEY, 20_000)))
    np.testing.assert_array_equal(kept[:, 0], kept[:, 1])
    np.testing.assert_allclose(kept.mean(axis=0), 0.3, atol=0.012)
    assert np.abs(np.corrcoef(kept[:, 1:].T) - np.eye(5)).max() < 0.03
    assert survivors(KEY, edges, 0.0).all()
    assert not survivors(KEY, edges, 1.0).any()


def test_votes_depend_on_neither_batches_buffers_padding_nor_edge_order(params):
    expected = np.zeros((36, 3), int)
    for sample in range(70):
        kept = np.asarray(
            survivors(jax.random.fold_in(KEY, sample), DATASET.graph(DATASET.num_edges).adjacency, 0.8)
        )
        noisy = DATASET.replace(pairs=DATASET.pairs[kept]).graph(40)
        expected += np.eye(3, dtype=int)[METHOD.apply(params, noisy).argmax(axis=1)]
    assert (expected.max(axis=1) < 70).any()
    reversed_edges = Edges(jnp.asarray(DATASET.pairs[::-1, ::-1]), jnp.ones(DATASET.num_edges), 36)
    for graph, options in [
        (GRAPH, {"batch_size": 1}),
        (GRAPH, {"batch_size": 16}),
        (GRAPH, {"buffers": Buffers(edges=10, nodes=12)}),  # many samples overflow
        (DATASET.graph(200), {}),
        (GRAPH.replace(adjacency=reversed_edges), {}),
    ]:
        np.testing.assert_array_equal(count_votes(METHOD, params, graph, KEY, 0.8, 70, **options), expected)
    shares = np.exp(Smoothed(METHOD, 0.8, samples=70).apply(params, GRAPH, KEY))
    np.testing.assert_allclose(shares * 70 - 0.5, expected, atol=1e-3)


def test_the_control_is_the_model_without_edges(params):
    found = certify(KEY, Smoothed(METHOD), params, GRAPH)
    expected = METHOD.apply(params, DATASET.replace(pairs=[]).graph()).argmax(axis=1)
    np.testing.assert_array_equal(found.no_edge_prediction, expected)


def test_what_cannot_be_certified_is_refused(params):
    @dataclasses.dataclass(frozen=True)
    class Remembering(GCN):
        traits = Traits(stores_graph=True)

    with pytest.raises(InputError, match="outside the noise"):
        certify(KEY, Smoothed(Remembering()), params, GRAPH)
    with pytest.raises(InputError, match="Smoothed"):
        certify(KEY, METHOD, params, GRAPH)
    with pytest.raises(InputError, match="beta"):
        Smoothed(METHOD, beta=1.1)
