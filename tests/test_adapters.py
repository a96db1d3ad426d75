import functools

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest
from flax import linen, nnx

from robustgraph import GCN, InputError, Sparse, propagate
from robustgraph.adapters import check_edge_weights, from_flax, from_functions
from robustgraph.data.storage import SavedModel, load_model, save_model
from robustgraph.data.synthetic import synthetic_dataset
from robustgraph.models.layers import dropout

DATASET = synthetic_dataset(num_nodes=48, num_classes=3, num_features=60, words=6, on_topic=0.9)
GRAPH, LABELS, KEY = DATASET.graph(), DATASET.labels(), jax.random.key(0)
FEATURES = DATASET.features.toarray().astype(np.float64)
SETTINGS = {"epochs": 15, "learning_rate": 0.05, "keep": "last"}
WEIGHT = np.random.default_rng(0).normal(size=(60, 3)).astype(np.float32)


# One network three times: dropout(batch_norm(X)) W, propagated.
class Linen(linen.Module):
    num_classes: int
    rate: float = 0.5

    @linen.compact
    def __call__(self, x, edges, *, train):
        x = linen.BatchNorm(not train, momentum=0.8, use_bias=False, use_scale=False, epsilon=1.0)(x)
        x = linen.Dropout(self.rate, deterministic=not train)(x)
        return propagate(edges, linen.Dense(self.num_classes, use_bias=False)(x))


class Nnx(nnx.Module):
    def __init__(self, num_features, num_classes, *, rngs):
        self.norm = nnx.BatchNorm(
            num_features, momentum=0.8, use_bias=False, use_scale=False, epsilon=1.0, rngs=rngs
        )
        self.dropout = nnx.Dropout(0.5, rngs=rngs)
        self.layers = nnx.List([nnx.Linear(num_features, num_classes, use_bias=False, rngs=rngs)])

    def __call__(self, x, edges):
        return propagate(edges, self.layers[0](self.dropout(self.norm(x))))


def init(key, num_features, num_classes, scale=0.1):
    weight = scale * jax.random.normal(key, (num_features, num_classes))
    return weight, (jnp.zeros(num_features), jnp.ones(num_features))


def apply(weight, state, x, edges, key, deterministic):
    mean, variance = state
    if not deterministic:
        mean, variance = x.mean(axis=0), x.var(axis=0)
        state = 0.8 * state[0] + 0.2 * mean, 0.8 * state[1] + 0.2 * variance
    return propagate(edges, dropout(key, (x - mean) / jnp.sqrt(variance + 1), 0.5) @ weight), state


WRAPPERS = {
    "linen": functools.partial(from_flax, Linen),
    "nnx": functools.partial(from_flax, Nnx),
    "functions": functools.partial(from_functions, init, apply),
}
each_kind = pytest.mark.parametrize("kind", WRAPPERS)


@functools.cache
def fitted(kind):
    method = WRAPPERS[kind](**SETTINGS)
    params, history = jax.vmap(lambda key: method.fit(key, GRAPH, LABELS))(jax.random.split(KEY))
    return method, [jax.tree.map(lambda leaf, i=i: leaf[i], params) for i in range(2)], history


def weight_of(params):
    return next(np.asarray(leaf, np.float64) for leaf in jax.tree.leaves(params) if leaf.ndim == 2)


def dense_logits(weight, steps, edge_weights=1.0):
    """The network at inference, after `steps` updates of its running statistics."""
    adjacency = np.zeros((48, 48))
    adjacency[*DATASET.pairs.T] = edge_weights
    adjacency += adjacency.T + np.eye(48)
    scale, decay = adjacency.sum(axis=1) ** -0.5, 0.8**steps
    mean, variance = (1 - decay) * FEATURES.mean(axis=0), decay + (1 - decay) * FEATURES.var(axis=0)
    return scale[:, None] * adjacency * scale @ ((FEATURES - mean) / np.sqrt(variance + 1)) @ weight


@each_kind
def test_it_learns_and_predicts_with_running_statistics_and_no_dropout(kind):
    method, (params, _), _ = fitted(kind)
    logits = method.apply(params, GRAPH)
    np.testing.assert_allclose(logits, dense_logits(weight_of(params), steps=15), atol=1e-4)
    np.testing.assert_allclose(method.bind(params, GRAPH.features)(GRAPH.adjacency), logits, atol=1e-5)
    assert np.mean(np.argmax(logits, axis=1) == DATASET.classes) > 0.6
    check_edge_weights(method, params, GRAPH)


@each_kind
def test_each_seed_starts_anew_and_each_epoch_has_its_own_dropout(kind):
    method = WRAPPERS[kind](epochs=3, learning_rate=1e-12)
    first, second = (method.fit(jax.random.key(seed), GRAPH, LABELS) for seed in range(2))
    assert np.abs(weight_of(first[0]) - weight_of(second[0])).mean() > 0.05
    assert np.abs(np.diff(first[1].loss)).min() > 1e-5


@each_kind
def test_the_gradient_in_edge_weights_matches_finite_differences(kind):
    method, (params, _), _ = fitted(kind)
    score = jax.grad(lambda weights: jnp.sum(method.apply(params, GRAPH.with_weights(weights)) ** 2))
    step = 1e-5 * np.random.default_rng(0).normal(size=DATASET.num_edges)
    up, down = (np.sum(dense_logits(weight_of(params), 15, 1 + d) ** 2) for d in (step, -step))
    found = np.asarray(score(GRAPH.adjacency.weights))[: DATASET.num_edges] @ step
    assert found == pytest.approx((up - down) / 2, rel=1e-2)


def test_the_meta_gradient_passes_through_training():
    method = from_flax(Nnx, epochs=3, keep="last")

    @jax.jit
    @jax.value_and_grad
    def score(weights):
        params, _ = method.fit(KEY, GRAPH.with_weights(weights), LABELS)
        return jnp.sum(method.apply(params, GRAPH) ** 2)

    _, gradient = score(GRAPH.adjacency.weights)
    assert np.isfinite(gradient).all() and np.abs(gradient).max() > 0


@each_kind
def test_parameters_survive_saving_and_equal_wrappers_are_equal(kind, tmp_path):
    method, (_, params), _ = fitted(kind)
    again = WRAPPERS[kind](**SETTINGS)
    assert again == method and hash(again) == hash(method) and not method.traits.local
    assert method != WRAPPERS[kind](epochs=1)
    save_model(tmp_path / "model", SavedModel("mine", {}, params, DATASET.class_names, DATASET.columns, {}))
    loaded = load_model(tmp_path / "model").params
    np.testing.assert_array_equal(again.apply(loaded, GRAPH), method.apply(params, GRAPH))


def test_modules_are_compared_by_value_and_need_no_hash():
    assert from_flax(Linen(3)) == from_flax(Linen(3)) != from_flax(Linen(3, rate=0.1))
    unhashable = Linen(3, rate=np.array(0.5))
    assert len({from_flax(unhashable), from_flax(unhashable)}) == 1


def trained_linen(weight):
    statistics = {"BatchNorm_0": {"mean": np.zeros(60), "var": np.ones(60)}}
    return from_flax(Linen(3), params={"params": {"Dense_0": {"kernel": weight}}, "batch_stats": statistics})


def trained_nnx(weight):
    model = Nnx(60, 3, rngs=nnx.Rngs(0))
    model.layers[0].kernel[...] = jnp.array(weight)
    method = from_flax(model, params=nnx.state(model))
    model.layers[0].kernel[...] *= 0
    return method


def trained_functions(weight):
    return from_functions(None, apply, params=(weight, (np.zeros(60), np.ones(60))))


@pytest.mark.parametrize("wrapper", [trained_linen, trained_nnx, trained_functions])
def test_a_trained_model_is_used_as_it_is(wrapper):
    for weight in (WEIGHT, -WEIGHT):  # a compiled program must not serve another model's weights
        method = wrapper(weight)
        assert method == wrapper(weight.copy()) != wrapper(2 * weight)
        params, _ = jax.jit(type(method).fit, static_argnums=0)(method, KEY, GRAPH, LABELS)
        np.testing.assert_allclose(method.apply(params, GRAPH), dense_logits(weight, steps=0), atol=1e-4)


@pytest.mark.parametrize("sparse", [False, True])
def test_features_are_dense_unless_asked(sparse):
    def linear(weight, x, edges):
        assert isinstance(x, Sparse) == sparse
        return x @ weight

    method = from_functions(None, linear, params=WEIGHT, sparse_features=sparse)
    np.testing.assert_allclose(method.apply(WEIGHT, GRAPH), FEATURES @ WEIGHT, atol=1e-5)


@pytest.mark.parametrize("params", [None, WEIGHT], ids=["untrained", "trained"])
@pytest.mark.parametrize("spoil", [lambda z: z[:, :2], lambda z: z[1:], lambda z: z[:, 0], lambda z: (z, z)])
def test_a_wrong_output_is_refused(spoil, params):
    method = from_functions(lambda key: jnp.array(WEIGHT), lambda w, x, edges: spoil(x @ w), params=params)
    with pytest.raises(InputError, match=r"The model returned .* shape \(48, "):
        method.fit(KEY, GRAPH, LABELS)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: from_flax(Nnx(60, 3, rngs=nnx.Rngs(0))), "already built"),
        (lambda: from_flax(lambda: Nnx(60, 3, rngs=nnx.Rngs(0))), "named rngs"),
        (lambda: from_flax(lambda width: Linen(width)), r"Cannot call <lambda>\(width\)"),
        (lambda: from_flax(lambda: "gcn"), "must return a flax module"),
        (lambda: from_flax("gcn"), "got a str"),
        (lambda: from_flax(linen.Dense(3)), r"__call__\(self, features, edges\)"),
        (lambda: from_flax(Linen, params={}), "the module itself"),
        (lambda: from_flax(Linen(3), epoch=3), "Did you mean 'epochs'"),
        (lambda: from_flax(Linen(3), epochs=-1), "epochs must be"),
        (lambda: from_functions(None, apply), "two functions"),
        (lambda: from_functions(None, apply, params=WEIGHT, epochs=3), "Drop epochs"),
        (lambda: from_functions(None, apply, params={"weight": "text"}), "numeric arrays"),
        (lambda: from_functions(lambda key: WEIGHT, apply), r"\(params, state\)"),
    ],
)
def test_mistakes_are_explained(build, message):
    with pytest.raises(InputError, match=message):
        build().fit(KEY, GRAPH, LABELS)


def mean_of_neighbours(weigh, count):
    def model(weight, x, edges):
        senders, receivers, weights = edges.arcs()
        total = jraph.segment_sum(weigh(weights)[:, None] * (x @ weight)[senders], receivers, len(x))
        return x @ weight + total / count(weights, receivers)[..., None]

    return from_functions(None, model, params=WEIGHT)


def degree(weights, receivers):
    return jraph.segment_sum(weights, receivers, 48)


@pytest.mark.parametrize(
    ("weigh", "count", "message"),
    [
        (jnp.ones_like, lambda w, r: jnp.ones(()), "weight 0"),
        (lambda w: w + 1e-3, lambda w, r: jnp.ones(()), "weight 0"),
        (lambda w: w, lambda w, r: 1 + degree(jnp.ones_like(w), r), "weight 0"),
        (lambda w: w, lambda w, r: jnp.float32(len(w)), "weight 0"),
        (lambda w: w, degree, "not finite"),
    ],
    ids=["ignores weights", "leaks", "counts a node's slots", "counts all slots", "divides by zero"],
)
def test_a_model_that_would_earn_a_false_certificate_is_refused(weigh, count, message):
    with pytest.raises(InputError, match=message):
        check_edge_weights(mean_of_neighbours(weigh, count), WEIGHT, GRAPH)


@pytest.mark.parametrize("graph", [GRAPH, GRAPH.without_edges()], ids=["edges", "no edges"])
def test_sound_models_pass(graph):
    check_edge_weights(mean_of_neighbours(lambda w: w, lambda w, r: 1 + degree(w, r)), WEIGHT, graph)
    check_edge_weights(GCN(), GCN().init(KEY, graph, 3), graph)
