"""What is deployed: votes that abstain when close, on noise that nobody can guess, at one precision."""

import dataclasses
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from helpers import KEY, softmax, tiny_dataset

from res_jax import Flip, Grace, Smoothed, certify, fit_anchors
from res_jax.probe import fit_probe
from robustgraph import GCN, Edges, Graph, InputError, Labelled, Wrapper, fresh_seed, key_from
from robustgraph.graphs.coins import drop_edges, survivors
from robustgraph.graphs.sparse import dense
from robustgraph.models.abstention import majority

GRAPH = tiny_dataset().graph()
PARAMS = GCN().init(KEY, GRAPH, 3)
SMALL = Grace(epochs=1, hidden=4, width=4, head=4)
ENCODED = {"encoder": SMALL.init(KEY, GRAPH), "probe": {"weight": jnp.eye(4, 3), "bias": jnp.zeros(3)}}


@dataclasses.dataclass(frozen=True)
class Tripwire(GCN):
    def forward(self, params, prepared, adjacency, key):
        return jax.nn.one_hot((adjacency.degrees() > 0).astype(int), 2)


@pytest.mark.parametrize("alpha", [0.001, 0.05, 0.9])
def test_a_vote_abstains_as_the_two_sided_binomial_test_says(alpha):
    votes = np.array([(a, b, 20 - a - b) for a in range(21) for b in range(21 - a)])
    levels = [scipy.stats.binomtest(top, top + second).pvalue for _, second, top in np.sort(votes)]
    expected = np.where(np.array(levels) <= alpha, votes.argmax(axis=1), -1)
    np.testing.assert_array_equal(majority(votes, alpha), expected)


def test_predict_abstains_only_where_the_classes_are_equally_likely():
    """Nodes 0 and 1 keep an edge half of the time, a triangle's nodes mostly do, and node 5 never."""
    graph = Graph.create(np.ones((6, 1)), [(0, 1), (2, 3), (3, 4), (2, 4)])
    params, method = {"first": {"weight": jnp.ones((1, 1))}}, Smoothed(Tripwire(), 0.5)
    assert method.predict(KEY, params, graph).tolist() == [-1, -1, 1, 1, 1, 0]
    assert Wrapper(method).predict(KEY, params, graph).tolist() == [-1, -1, 1, 1, 1, 0]
    assert Tripwire().predict(KEY, params, graph).tolist() == [1, 1, 1, 1, 1, 0]


def test_votes_and_scores_come_from_the_same_noisy_graphs():
    noisy = (drop_edges(jax.random.fold_in(KEY, sample), GRAPH.adjacency, 0.6) for sample in range(30))
    logits = np.array([GCN().apply(PARAMS, GRAPH.replace(adjacency=edges)) for edges in noisy])
    method = Smoothed(GCN(), 0.6)
    np.testing.assert_array_equal(method.votes(KEY, PARAMS, GRAPH, 30), np.eye(3)[logits.argmax(2)].sum(0))
    np.testing.assert_allclose(np.exp(method.scores(KEY, PARAMS, GRAPH, 30)), softmax(logits).mean(0), 1e-4)
    plain = softmax(np.asarray(GCN().apply(PARAMS, GRAPH)))
    np.testing.assert_allclose(np.exp(GCN().scores(KEY, PARAMS, GRAPH)), plain, 1e-4)


def test_the_toggling_ablation_votes_and_abstains_too():
    method = Flip(SMALL, samples=5)
    shares = np.exp(method.apply(ENCODED, GRAPH, KEY))
    np.testing.assert_allclose(method.votes(KEY, ENCODED, GRAPH, 5), 5 * shares - 0.5, atol=1e-4)
    assert set(method.predict(KEY, ENCODED, GRAPH, samples=5)) == {-1}


@pytest.mark.parametrize("options", [{"samples": 0}, {"samples": 2.5}, {"alpha": 0}, {"alpha": 1}])
def test_a_meaningless_vote_is_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Smoothed(GCN()).predict(KEY, PARAMS, GRAPH, **options)


def test_without_a_key_every_call_has_its_own_noise_even_when_compiled():
    method = Smoothed(GCN(), 0.5, relaxed_samples=2).relaxed()
    slopes = jax.jit(jax.grad(lambda weights: method.apply(PARAMS, GRAPH.with_weights(weights))[:, 0].sum()))
    for call in (
        lambda: method.apply(PARAMS, GRAPH),
        lambda: slopes(GRAPH.adjacency.weights),
        lambda: Flip(SMALL, samples=2, soft=True).apply(ENCODED, GRAPH),
    ):
        assert np.isfinite(first := call()).all()
        assert not np.array_equal(first, call())
    np.testing.assert_array_equal(method.apply(PARAMS, GRAPH, KEY), method.apply(PARAMS, GRAPH, KEY))


def test_fresh_seeds_fill_53_bits_and_survive_a_reader_of_doubles():
    seeds = [fresh_seed() for _ in range(200)]
    assert len(set(seeds)) == 200
    assert np.bitwise_or.reduce(seeds) == 2**53 - 1
    assert json.loads(json.dumps(seeds), parse_int=float) == seeds


def test_small_seeds_give_the_usual_keys_and_bad_ones_are_refused():
    for seed in (0, 7, 2**31 - 1):
        assert key_from(seed) == jax.random.key(seed)
    for seed in (-1, 2**64, 1.5, True):
        with pytest.raises(InputError, match="seed"):
            key_from(seed)


def test_every_bit_of_a_seed_reaches_the_coins():
    keys = jnp.stack([key_from(seed) for seed in (0, *(1 << bit for bit in range(64)))])
    edges = Edges(jnp.stack([jnp.arange(400), jnp.arange(400) + 1], axis=1), jnp.ones(400), 401)
    coins = np.asarray(jax.vmap(lambda key: survivors(jax.random.fold_in(key, 0), edges, 0.5))(keys))
    agreement = (coins[:, None] == coins).mean(axis=2)[np.triu_indices(len(keys), 1)]
    assert np.abs(agreement - 0.5).max() < 0.12


def assert_all_products_are_precise(function):
    with jax.default_matmul_precision("bfloat16"):
        text = jax.jit(function).trace().lower(lowering_platforms=("tpu",)).as_text()
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert products
    assert all("[HIGHEST, HIGHEST]" in line for line in products)


DENSE = GRAPH.replace(features=dense(GRAPH.features))
ROWS = jnp.eye(4), jnp.arange(4) % 2
PROGRAMS = {
    "apply": lambda: GCN().apply(PARAMS, DENSE),
    "vote": lambda: Smoothed(SMALL).apply(ENCODED, DENSE, KEY),
    "scores": lambda: Smoothed(SMALL).averaged(3).apply(ENCODED, DENSE, KEY),
    "bind": lambda: Smoothed(GCN()).bind(PARAMS, DENSE.features, KEY)(DENSE.adjacency),
    "embed": lambda: SMALL.embed(ENCODED, DENSE),
    "probe": lambda: fit_probe(KEY, *[(ROWS[0], Labelled(ROWS[1], ROWS[1]))] * 2, 2),
    "anchors": lambda: fit_anchors(KEY, Smoothed(SMALL), DENSE, 2, ENCODED),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_an_accelerator_is_told_to_multiply_in_full_precision(name):
    assert_all_products_are_precise(PROGRAMS[name])


def test_certificates_and_predictions_run_the_model_at_one_precision():
    seen = []

    def record(stage):
        (product,) = jax.make_jaxpr(lambda x: jax.lax.dot(x, x))(np.eye(2, dtype=np.float32)).eqns
        seen.append((stage, product.params["precision"]))

    @dataclasses.dataclass(frozen=True)
    class Watched(GCN):
        def prepare(self, params, features):
            record("prepare")
            return super().prepare(params, features)

        def forward(self, params, prepared, adjacency, key):
            record("forward")
            return super().forward(params, prepared, adjacency, key)

    method = Smoothed(Watched())
    with jax.default_matmul_precision("bfloat16"):
        certify(KEY, method, PARAMS, GRAPH, rule="exact", most_edges=1)
        certify(KEY, method, PARAMS, GRAPH, samples=100)
        method.predict(KEY, PARAMS, GRAPH, samples=100)
    assert set(seen) == {(stage, (jax.lax.Precision.HIGHEST,) * 2) for stage in ("prepare", "forward")}
