"""The functions for someone else's training loop, with a network and optimisers that are not ours."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import KEY, adjacency_matrix, assert_trees_close, normalized, tiny_dataset

import res_jax
import robustgraph as rg
import sfr_jax
from res_jax import bounds
from robustgraph.graphs.sparse import dense

DATASET = tiny_dataset()
GRAPH, LABELS, TEST = DATASET.graph(), DATASET.labels(), DATASET.test_labels()
START = {"weight": np.float32(np.random.default_rng(0).normal(0, 0.1, (90, 3)))}


def encoder(params, features, edges, key=None):
    return rg.propagate(edges, features @ params["weight"])


def entropy(logits, part):
    return optax.softmax_cross_entropy_with_integer_labels(logits[part.nodes], part.classes).mean()


def descend(loss, optimizer, steps):
    def step(carry, _):
        updates, state = optimizer.update(jax.grad(loss)(carry[0]), carry[1], carry[0])
        return (optax.apply_updates(carry[0], updates), state), None

    return jax.lax.scan(step, (START, optimizer.init(START)), length=steps)[0][0]


def test_the_two_stages_equal_a_loop_written_from_the_paper_and_work_under_vmap():
    optimizer, x, nodes = optax.sgd(0.5), dense(GRAPH.features), LABELS.train.nodes
    matrix = normalized(adjacency_matrix(DATASET.pairs, 36))
    labels = LABELS.replace(val=jax.tree.map(lambda x: x[:0], LABELS.val))

    def ours(key):
        first, _ = sfr_jax.pretrain(key, encoder, START, optimizer, GRAPH, labels, 4)
        return first, sfr_jax.finetune(key, encoder, START, optimizer, GRAPH, labels, 4)[0]

    def by_hand(key):
        inter = sfr_jax.internaa(jax.random.split(key)[0], GRAPH.adjacency, labels) @ GRAPH.features

        def loss(params):
            logits, augmented = (matrix @ rows @ params["weight"] for rows in (x, inter))
            scores = (
                optax.cosine_similarity(*jnp.broadcast_arrays(logits[nodes, None], augmented[None, nodes]))
                / 0.2
            )
            contrast = -sum(jnp.diag(jax.nn.log_softmax(scores, axis)).mean() for axis in (0, 1)) / 2
            return entropy(logits, labels.train) + contrast

        alone = descend(lambda params: entropy(x @ params["weight"], labels.train), optimizer, 4)
        return alone, descend(loss, optimizer, 4)

    keys = jax.random.split(KEY, 2)
    assert_trees_close(jax.jit(jax.vmap(ours))(keys), jax.jit(jax.vmap(by_hand))(keys))


def test_the_meta_gradient_through_plain_adam_is_finite_and_matches_a_dense_one():
    edge, absent = DATASET.pairs[0], np.argwhere(adjacency_matrix(DATASET.pairs, 36) + np.eye(36) == 0)[:4]

    def harm(propagate, optimizer):
        def logits(params):
            return propagate(GRAPH.features @ params["weight"])

        return entropy(logits(descend(lambda x: entropy(logits(x), LABELS.train), optimizer, 3)), TEST)

    def slopes(optimizer):
        def loss(graph):
            return harm(lambda x: rg.propagate(graph.adjacency, x), optimizer)

        return jax.jit(lambda pairs: rg.meta_gradient(loss, GRAPH, pairs))(
            np.vstack([absent, edge[::-1], [3, 3]])
        )

    # Some words reach no training node, so their weights have no gradient.
    assert np.isnan(slopes(optax.adam(0.1, eps=1e-3)).slopes).any()
    found = jax.device_get(slopes(rg.differentiable(optax.adam(0.1, eps=1e-3))))
    smooth = optax.adam(0.1, eps=1e-3, eps_root=1e-24)
    full = jax.jit(jax.grad(lambda a: harm(lambda x: normalized(a, jnp) @ x, smooth)))
    expected = np.asarray(full(adjacency_matrix(DATASET.pairs, 36)))
    expected = (expected + expected.T)[tuple(found.pairs.T)] * (found.pairs[:, 0] != found.pairs[:, 1])
    np.testing.assert_allclose(found.slopes, expected, atol=1e-5, rtol=1e-3)
    np.testing.assert_array_equal(found.pairs[-6:], [*absent, [0, 0], [3, 3]])
    assert found.slopes[-6:-2].all()
    assert found.deletes.sum() == DATASET.num_edges
    np.testing.assert_array_equal(found.gains, np.where(found.deletes, -found.slopes, found.slopes))


def test_a_loss_that_ignores_the_weights_gets_no_slopes_of_zero():
    def loss(graph):
        return encoder(START, graph.features, GRAPH.adjacency).sum()

    with pytest.raises(rg.CannotAttackError, match="no gradient in the edge weights"):
        jax.eval_shape(lambda: rg.meta_gradient(loss, GRAPH))


def test_a_wrapped_model_trains_with_the_users_optimiser_and_padding_has_no_slope():
    method = rg.from_functions(lambda key: START, encoder, optimizer=optax.adam(0.1), epochs=3, keep="last")
    expected = descend(
        lambda x: entropy(encoder(x, GRAPH.features, GRAPH.adjacency), LABELS.train), optax.adam(0.1), 3
    )
    assert_trees_close(method.fit(KEY, GRAPH, LABELS)[0], expected)
    objective, graph = rg.poisoning(method, LABELS, TEST), DATASET.graph(DATASET.num_edges + 5)
    slopes = jax.jit(jax.grad(lambda x: objective(KEY, graph.with_weights(x))))(graph.adjacency.weights)
    assert np.isfinite(slopes).all()
    assert slopes[:-5].any()
    assert not slopes[-5:].any()
    with pytest.raises(rg.InputError, match="`learning_rate` is Adam's"):
        rg.from_functions(lambda key: START, encoder, optimizer=optax.sgd(1), learning_rate=0.5)


def test_trained_parameters_can_be_wrapped_under_jit_traced_or_not():
    def total(params):
        method = rg.from_functions(None, encoder, params=params)
        return method.apply(method.fit(KEY, GRAPH, LABELS)[0], GRAPH).sum()

    def expected(params):
        return encoder(params, GRAPH.features, GRAPH.adjacency).sum()

    assert_trees_close(
        jax.jit(jax.value_and_grad(total))(START), jax.jit(jax.value_and_grad(expected))(START)
    )
    assert_trees_close(jax.jit(lambda: total(START))(), jax.jit(expected)(START))


def test_res_trains_any_encoder_and_its_probe():
    start = {"weight": jax.random.normal(KEY, (90, 16))}

    @jax.jit
    def fit(key):
        params, history = res_jax.train_encoder(key, encoder, start, optax.adam(0.1), GRAPH, 40, beta=0.5)
        probe = res_jax.train_probe(key, encoder, params, GRAPH, LABELS, beta=0.5, samples=3)
        return history.loss, res_jax.probe_logits(probe, encoder(params, GRAPH.features, GRAPH.adjacency))

    loss, logits = fit(KEY)
    assert loss[-10:].mean() < loss[:5].mean() - 0.1
    assert np.mean(logits[TEST.nodes].argmax(axis=1) == TEST.classes) > 0.6


def test_only_the_first_view_of_res_loses_edges_to_beta():
    seen = []

    def recording(params, features, edges, key):
        seen.append(int(edges.weights.sum()))
        return features @ params["weight"]

    res_jax.contrastive_loss(KEY, recording, START, GRAPH, beta=1.0, edge_drops=(0, 0))
    assert seen == [0, DATASET.num_edges]


@pytest.mark.parametrize("beta", [0.0, 0.5, 0.8, 0.9, 0.999, 1.0])
def test_radii_under_jit_equal_those_in_float64(beta):
    top, second = np.triu_indices(201)
    counts = np.stack([top, second - top, 200 - second], axis=1)
    found = jax.jit(lambda x: res_jax.radii_from_counts(jnp.zeros(len(x), int), x, beta, 200))(counts)
    expected = bounds.radii(bounds.margin(top, counts[:, 1:].max(axis=1), 200, 0.001), beta)
    np.testing.assert_array_equal(found[1:], expected)


def test_known_radii_and_counts_that_do_not_add_up():
    counts = np.array([[200, 0, 0], [180, 15, 5], [110, 90, 0], [200, 50, 0], [210, -10, 0]])
    found = jax.jit(lambda x: res_jax.radii_from_counts(jnp.zeros(5, int), x, 0.9, 200))(counts)
    assert found.insertion_radius.tolist() == [6, 4, -1, -1, -1]
    assert found.deletion_radius.tolist() == [24, 10, -1, -1, -1]


def test_certificates_under_vmap_equal_those_of_certify():
    def classify(edges):
        return encoder(START, GRAPH.features, edges)

    keys = jax.random.split(KEY, 2)
    found = jax.jit(jax.vmap(lambda key: res_jax.certify_function(key, classify, GRAPH.adjacency)))(keys)
    expected = res_jax.certify(
        keys[1], res_jax.Smoothed(rg.from_functions(None, encoder, params=START)), START, GRAPH
    )
    for name, values in found._asdict().items():
        np.testing.assert_array_equal(values[1], getattr(expected, name))


def test_a_model_that_ignores_weights_cannot_see_a_dropped_edge():
    def has_the_edge(edges):
        return jax.nn.one_hot((edges.pairs == DATASET.pairs[:1]).all(axis=1).any()[None].astype(int), 2)

    votes = jax.jit(lambda: res_jax.vote_counts(KEY, has_the_edge, GRAPH.adjacency, 0.9, 400))()
    assert 20 < votes[0, 1] < 65
