"""Each defence's own mechanism against a dense NumPy oracle written from its equations."""

import dataclasses
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, adjacency_matrix, normalized, softmax, tiny_dataset

import robustgraph as rg
import sfr_jax
from robustgraph.graphs.similarity import cosines, nearest
from robustgraph.models.losses import cross_entropy
from sfr_jax.baselines.singular_values import singular_value_cut
from sfr_jax.baselines.soft_median_gdc import weighted_median
from sfr_jax.diffusion import diffusion

N = 30
_PLAIN = tiny_dataset(N, 40)
RNG = np.random.default_rng(0)
# Node 0 has no edges, and nodes 1 and 2 have no features.
X = _PLAIN.features.toarray() * RNG.uniform(0.5, 1.5, (N, 40)) * ~np.isin(np.arange(N), [1, 2])[:, None]
DATASET = _PLAIN.replace(features=X, pairs=_PLAIN.pairs[(_PLAIN.pairs != 0).all(axis=1)])
GRAPH, LABELS = DATASET.graph(), DATASET.labels()
A, EYE = adjacency_matrix(DATASET.pairs, N), np.eye(N)
TRAIN, ONE_HOT = DATASET.split.train, np.eye(3)[DATASET.classes]


def relu(x):
    return np.maximum(x, 0)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def linear(layer, x):
    return x @ layer["weight"] + layer["bias"]


def cosine(x):
    unit = x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-30)
    return unit @ unit.T


def nll(logits):
    return -np.log((softmax(logits) * ONE_HOT).sum(axis=1)[TRAIN]).mean()


def gcn(params, first, second=None, x=X):
    hidden = relu(first @ x @ params["first"]["weight"] + params["first"]["bias"])
    return (first if second is None else second) @ hidden @ params["second"]["weight"] + params["second"][
        "bias"
    ]


def drawn(method):
    """Returns parameters with no zeros among them, so that a forgotten bias shows."""
    rng = np.random.default_rng(1)
    shapes = jax.eval_shape(lambda: method.fit(KEY, GRAPH, LABELS)[0])
    return jax.tree.map(lambda x: rng.normal(0, 0.5, x.shape).astype(np.float32), shapes)


def assert_logits(method, params, expected, atol=2e-4):
    np.testing.assert_allclose(method.apply(params, GRAPH), expected, atol=atol, rtol=2e-4)


def training_loss(method, params, operator, prepared):
    def loss():
        focus = method.focus(LABELS.train.nodes, GRAPH.features, operator())
        found = method.training_pass(params, prepared(), focus, KEY)
        return cross_entropy(found.logits, LABELS.train.classes) + found.penalty

    return jax.jit(loss)()


def test_nearest_and_cosines_equal_the_dense_matrix_and_are_zero_on_empty_rows():
    others = np.where(EYE, -np.inf, cosine(X))
    for features in (GRAPH.features, jnp.asarray(X, jnp.float32)):
        found = jax.jit(nearest, static_argnums=1)(features, 4)
        np.testing.assert_allclose(found.similarity, -np.sort(-others)[:, :4], atol=1e-6)
        np.testing.assert_allclose(
            np.take_along_axis(others, np.asarray(found.nodes), 1), found.similarity, atol=1e-6
        )
    unit = jnp.asarray(X / np.maximum(np.linalg.norm(X, axis=1, keepdims=True), 1e-30), jnp.float32)
    for pairs in (
        DATASET.pairs[:9],
        DATASET.pairs,
    ):  # one looks up rows, and the other takes the full product
        np.testing.assert_allclose(cosines(unit, pairs), cosine(X)[tuple(pairs.T)], atol=1e-6)


def test_rgcn_attends_by_variance_and_penalises_its_first_layer():
    method = sfr_jax.RGCN(hidden=5, gamma=0.7, dropout=0.0, divergence_weight=0.3, norm_weight=0.2)
    params, inverse = drawn(method), 1 / (A + EYE).sum(axis=1)

    def layer(weights, means, variances):
        mean, variance = means @ weights["mean"], relu(variances @ weights["variance"])
        mean, attention = np.where(mean > 0, mean, np.expm1(mean)), np.exp(-0.7 * variance)
        spread = (np.outer(inverse, inverse) * (A + EYE)) @ (variance * attention**2)
        return normalized(A) @ (mean * attention), spread, mean, variance

    *hidden, mean, variance = layer(params["first"], X, X)
    assert_logits(method, params, layer(params["second"], *hidden)[0])
    parts = lambda: method.operator(GRAPH.adjacency), lambda: method.prepare(params, GRAPH.features)
    bare = dataclasses.replace(method, divergence_weight=0.0, norm_weight=0.0)
    penalty = 0.3 * (mean**2 + variance - np.log(variance + 1e-8)).mean(axis=1).sum() / 2
    penalty += 0.2 * sum((weight**2).sum() for weight in params["first"].values())
    assert training_loss(method, params, *parts) - training_loss(bare, params, *parts) == pytest.approx(
        penalty, rel=1e-4
    )


def test_gcn_svd_runs_on_the_truncated_svd_and_its_relaxed_form_sees_absent_edges():
    method = sfr_jax.GCNSVD(rank=5)
    left, values, right = np.linalg.svd(A)
    low, params = left[:, :5] * values[:5] @ right[:5], drawn(method)
    assert np.linalg.eigvalsh(low).min() < -1  # a negative eigenvalue is among the largest
    for form in (method, method.relaxed()):
        assert_logits(form, params, gcn(params, normalized(low)), atol=1e-3)
    # No leading eigenvector reaches the isolated node, so only their turning shows what an edge there does.
    edges = rg.Edges.from_host(np.vstack([[0, 5], DATASET.pairs]), np.arange(DATASET.num_edges + 1) > 0, N)
    slopes = [
        jax.grad(
            lambda w, form=form: form.apply(params, GRAPH.replace(adjacency=edges.replace(weights=w)))[0, 0]
        )(edges.weights)[0]
        for form in (method, method.relaxed())
    ]
    assert abs(slopes[0]) < 1e-6 < 1e-3 < abs(slopes[1])


def test_gcn_svd_keeps_neither_of_two_equal_eigenvalues():
    star_and_edges = rg.Edges.from_pairs([(0, 1), (0, 2), (3, 4), (5, 6)], 7)  # ±√2, then ±1 twice
    operator = jax.jit(sfr_jax.GCNSVD(rank=3).operator)(star_and_edges)
    np.testing.assert_allclose(
        operator @ np.eye(7), normalized(adjacency_matrix([(0, 1), (0, 2)], 7)), atol=1e-5
    )


def test_simp_gcn_mixes_three_graphs_and_regresses_similarity():
    method = sfr_jax.SimPGCN(
        hidden=5, neighbours=4, extremes=2, gamma=0.3, dropout=0.0, similarity_weight=2.0, binarize=False
    )
    params, similar = drawn(method), cosine(X)
    closest = np.argsort(np.where(EYE, np.inf, -similar), kind="stable")
    farthest = np.argsort(np.where(EYE, np.inf, similar), kind="stable")
    neighbours = similar * EYE[closest[:, :4]].sum(axis=1)
    scale = np.where(neighbours.any(axis=1), neighbours.sum(axis=1), np.inf) ** -0.5

    def layer(weights, h, act):
        gates = linear(weights["gates"], h)
        share, own = sigmoid(gates[:, :1]), 0.3 * gates[:, 1:]
        parts = zip(
            (share, 1 - share, own), (normalized(A), np.outer(scale, scale) * neighbours, EYE), strict=True
        )
        return sum(gate * act(linear(weights, graph @ h)) for gate, graph in parts)

    hidden = layer(params["first"], X, relu)
    logits = layer(params["second"], hidden, lambda x: x)
    assert_logits(method, params, logits)
    u, v = np.array(
        sorted({tuple(sorted((i, j))) for i in range(N) for j in (*closest[i, :2], *farthest[i, :2])})
    ).T
    error = np.mean((linear(params["similarity"], abs(hidden[u] - hidden[v]))[:, 0] - similar[u, v]) ** 2)
    parts = (
        lambda: method.guided(method.guide(GRAPH.features), GRAPH.adjacency),
        lambda: method.project(params, GRAPH.features),
    )
    assert training_loss(method, params, *parts) == pytest.approx(nll(logits) + 2 * error, rel=1e-4)


@pytest.mark.parametrize("decomposition", ["svd", "gram"])
def test_cutting_singular_values_equals_the_svd(decomposition):
    matrix = A + RNG.normal(0, 0.05, A.shape)
    left, values, right = np.linalg.svd(matrix)
    assert values.min() < 0.2 < values.max()
    np.testing.assert_allclose(
        matrix - singular_value_cut(matrix, 0.2, decomposition), left * relu(values - 0.2) @ right, atol=2e-4
    )


@pytest.mark.parametrize("decomposition", ["eigh", "products"])
def test_the_cut_is_sharp_where_the_singular_values_span_many_orders(decomposition):
    """The matrix is larger than the window that `eigh` corrects, and its largest value has to be folded."""
    rng, amount = np.random.default_rng(0), 0.015
    left, right = (np.linalg.qr(rng.normal(size=(400, 400)))[0] for _ in range(2))
    values = np.concatenate([[50], np.geomspace(10, 1e-3, 350), np.zeros(49)])
    found = jax.jit(singular_value_cut, static_argnums=(1, 2))(left * values @ right, amount, decomposition)
    exact = left * np.minimum(values, amount) @ right
    assert np.linalg.norm(found - exact) < 3e-4 * np.linalg.norm(exact)


def test_pro_gnn_alternates_as_a_dense_oracle_does():
    network = rg.GCN(hidden=4, dropout=0.0, epochs=3, keep="last")
    method = sfr_jax.ProGNN(network, structure_rate=0.05, alpha=0.02, beta=1.0, gamma=2.0, smoothness=0.05)
    params = jax.tree.map(np.float64, network.init(jax.random.split(KEY)[0], GRAPH, 3))

    def objective(s, params):
        symmetric = (s + s.T) / 2
        degrees = symmetric.sum(axis=1)
        laplacian = (np.diag(degrees) - symmetric) / np.sqrt(np.outer(degrees + 1e-3, degrees + 1e-3))
        return 2 * nll(gcn(params, normalized(s))) + 0.05 * np.trace(X.T @ laplacian @ X)

    def slopes(function, x):
        steps = 1e-7 * np.eye(x.size).reshape(-1, *x.shape)
        return np.reshape([function(x + step) - function(x - step) for step in steps], x.shape) / 2e-7

    flat = np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(params)])
    sizes = np.cumsum([leaf.size for leaf in jax.tree.leaves(params)])[:-1]

    def tree(flat):
        parts = (
            part.reshape(leaf.shape)
            for part, leaf in zip(np.split(flat, sizes), jax.tree.leaves(params), strict=True)
        )
        return jax.tree.unflatten(jax.tree.structure(params), parts)

    s, velocity, flat, first, second = A.copy(), 0, np.float64(flat), 0, 0
    for step in range(1, 7):
        if step % 2:
            distance = (s - A) / max(np.linalg.norm(s - A), 1e-30)
            velocity = 0.9 * velocity + distance + slopes(partial(objective, params=tree(flat)), s)
            left, values, right = np.linalg.svd(s - 0.05 * velocity)
            s = left * relu(values - 0.05) @ right
            s = np.clip(np.sign(s) * relu(abs(s) - 0.05 * 0.02), 0, 1)
        gradient = slopes(lambda flat, s=s: nll(gcn(tree(flat), normalized(s))), flat) + 5e-4 * flat
        first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
        flat = flat - 0.01 * first / (1 - 0.9**step) / (np.sqrt(second / (1 - 0.999**step)) + 1e-8)

    fitted, history = method.fit(KEY, GRAPH, LABELS)
    assert len(history.loss) == 3 and abs(s - A).max() > 0.05
    np.testing.assert_allclose(fitted["structure"], s, atol=1e-4)
    assert_logits(method, fitted, gcn(tree(flat), normalized(s)), atol=3e-3)


@pytest.mark.parametrize("alpha", [-0.5, 0.6])
def test_stable_mends_the_graph_with_its_embeddings(alpha):
    method = sfr_jax.STABLE(width=12, jaccard_threshold=0.05, cosine_threshold=0.4, neighbours=3, alpha=alpha)
    params, sets = drawn(method), (X != 0) * 1
    shared = sets @ sets.T
    pruned = A * (shared / np.maximum(sets.sum(axis=1) + sets.sum(axis=1)[:, None] - shared, 1) >= 0.05)
    encoder = params["encoder"]

    def encode(x):
        z = linear(encoder, normalized(pruned + EYE) @ x)
        return np.where(z > 0, z, encoder["slope"] * z)

    z = encode(X)
    mended = A * (cosine(z) > 0.4)
    assert pruned.sum() < A.sum() and 0 < mended.sum() < A.sum()
    chosen = np.argsort(np.where(mended.sum(axis=1) > 1, -cosine(z).round(6), np.inf), kind="stable")[:, :3]
    mended = np.maximum(np.maximum(mended, EYE[chosen].sum(axis=1)), EYE)
    weighted = np.outer(mended.sum(axis=1), mended.sum(axis=1)) ** alpha * mended
    operator = weighted if alpha == -0.5 else weighted / weighted.sum(axis=1, keepdims=True)
    assert_logits(method, params, gcn(params["classifier"], operator, x=z))

    judge, operator = encoder["judge"], normalized(pruned + EYE)
    true, shuffled = (
        2 * (rows @ judge["weight"] @ sigmoid(z.mean(axis=0)) + judge["bias"][0])
        for rows in (z, encode(X[np.asarray(jax.random.permutation(KEY, N))]))
    )
    expected = -np.mean(np.log(np.concatenate([sigmoid(true), sigmoid(-shuffled)])))
    assert method.contrastive_loss(encoder, KEY, X, operator, [operator] * 2) == pytest.approx(
        expected, rel=1e-4
    )


def test_evennet_hears_only_even_hops():
    method = sfr_jax.EvenNet(hidden=5, hops=5, alpha=0.2)
    params, scale = drawn(method), np.maximum(A.sum(axis=1), 1) ** -0.5
    step, scores = np.outer(scale, scale) * A, linear(params["second"], relu(linear(params["first"], X)))
    terms = (
        weight * np.linalg.matrix_power(step, 2 * k) @ scores for k, weight in enumerate(params["filter"])
    )
    assert_logits(method, params, sum(terms))
    np.testing.assert_allclose(
        method.init(KEY, GRAPH, 3)["filter"], [0.2, 0.2 * 0.8**2, 0.2 * 0.8**4], rtol=1e-6
    )
    optimizer = method.optimizer()
    decay, _ = optimizer.update(jax.tree.map(np.zeros_like, params), optimizer.init(params), params)
    assert not decay["filter"].any() and decay["first"]["weight"].all()


@pytest.mark.parametrize("transition", ["attack", "heterophily", "mean"])
def test_gadc_is_an_mlp_on_diffused_features_in_training_too(transition):
    network = dataclasses.replace(sfr_jax.GADC().network, dropout=0.0, epochs=1)
    method = sfr_jax.GADC(network, hops=3, strength=2.0, transition=transition, epsilon=0.5)
    summed = EYE + A * cosine(X)
    step = {
        "attack": summed,
        "heterophily": normalized(A) - 0.5 * A * cosine(X),
        "mean": summed / np.abs(summed).sum(axis=1, keepdims=True),
    }[transition]
    rows = X / np.maximum(X.sum(axis=1, keepdims=True), 1e-30)
    diffused = sum(np.linalg.matrix_power(2 / 3 * step, k) for k in range(4)) @ rows / 3
    params, history = method.fit(KEY, GRAPH, LABELS)
    assert_logits(method, params, gcn(params, EYE, x=diffused))
    start = network.init(jax.random.split(KEY)[0], GRAPH, 3)
    assert history.loss[0] == pytest.approx(nll(np.asarray(gcn(start, EYE, x=diffused))), rel=1e-4)


def test_noisy_gcn_adds_noise_before_the_relu_and_only_in_training():
    method = sfr_jax.NoisyGCN(hidden=400, dropout=0.0, noise=0.3)
    params = drawn(method)
    assert_logits(method, params, gcn(params, normalized(A)), atol=1e-3)
    # With no signal, the hidden layer is ReLU(β ε), whose mean is β / √(2π).
    params = {"first": {"bias": np.zeros(400)}, "second": {"weight": np.eye(400), "bias": np.zeros(400)}}
    hidden = method.network(params, jnp.zeros((N, 400)), jnp.eye(N), KEY)
    assert hidden.mean() == pytest.approx(0.3 / np.sqrt(2 * np.pi), rel=0.04)
    assert (hidden == 0).mean() == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("flow", ["released", "hamiltonian"])
def test_hang_quad_follows_its_energy(flow):
    method = sfr_jax.HANGQuad(hidden=3, steps=2, flow=flow)
    params = drawn(method)
    params["running"]["variance"] = abs(params["running"]["variance"]) + 1

    def energy(q, p):
        if flow == "released":
            return np.trace(p.T @ A @ A @ p) / N
        messages = q @ params["attention"]["weight"]
        ends = messages @ params["attention"]["ends"]
        scores = ends[:, 0] + ends[:, 1:]
        attention = softmax(np.where(A + EYE, np.maximum(scores, 0.2 * scores), -np.inf))
        return np.trace(p.T @ A @ A @ p) / N + np.linalg.norm(
            attention @ messages + params["attention"]["bias"]
        )

    start = (linear(params["first"], X) - params["running"]["mean"]) / np.sqrt(
        params["running"]["variance"] + 1e-5
    )
    q = p = start = start * params["norm"]["scale"] + params["norm"]["bias"]
    share, steps = sigmoid(params["source"]), 1e-6 * np.eye(3 * N).reshape(-1, N, 3)
    for _ in range(2):
        in_q = np.reshape([energy(q + step, p) - energy(q - step, p) for step in steps], q.shape) / 2e-6
        in_p = np.reshape([energy(q, p + step) - energy(q, p - step) for step in steps], p.shape) / 2e-6
        dq, dp = (in_p, -in_q) if flow == "hamiltonian" else (-in_q, in_p)
        q, p = q + dq, p + (1 - share) * dp + share * start
    assert_logits(method, params, linear(params["head"], relu(p)))


@pytest.mark.parametrize(("form", "remembers"), [("released", True), ("released", False), ("paper", True)])
def test_gnnguard_reweighs_before_each_layer(form, remembers):
    method = sfr_jax.GNNGuard(hidden=5, form=form, remembers=remembers)
    params = drawn(method)

    def guard(states, edges):
        similar = edges * cosine(states)
        similar = similar * (similar >= (0.1 if form == "released" else 1e-6))
        counts = (similar > 0).sum(axis=1, keepdims=True)
        shares = similar / np.maximum(similar.sum(axis=1, keepdims=True), 1e-30)
        if form == "paper":
            return (shares * counts + EYE) / (counts + 1), similar > 0
        shares = shares + EYE / (counts + 1)
        return np.exp(shares) * (shares > 0), similar > 0

    first, left = guard(X, A)
    second, _ = guard(relu(linear(params["first"], normalized(first - EYE) @ X)), A if remembers else left)
    if remembers:
        second = sigmoid(params["memory"]) * first + (1 - sigmoid(params["memory"])) * second
    assert_logits(method, params, gcn(params, normalized(first - EYE), normalized(second - EYE)))


def dense_diffusion(k):
    scores = 0.15 * np.linalg.inv(EYE - 0.85 * normalized(A))
    ranked = np.argsort(-(scores + EYE).round(9), kind="stable")[:, :k]
    kept = scores * EYE[ranked].sum(axis=1)
    kept /= kept.sum(axis=1, keepdims=True)
    return kept / np.sqrt(np.outer(kept.sum(axis=0), kept.sum(axis=0)))


def test_the_diffusion_equals_the_truncated_inverse():
    nodes, weights = jax.jit(diffusion, static_argnums=(1, 2))(GRAPH.adjacency, 0.15, 6)
    np.testing.assert_allclose(np.einsum("nk,nkm->nm", weights, EYE[nodes]), dense_diffusion(6), atol=1e-5)


def sorted_median(values, weights):
    order = np.argsort(values)
    return values[order][np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)]


def test_the_weighted_median_equals_sorting_with_ties_and_empty_places():
    values, weights = RNG.integers(-3, 4, (20, 7, 4)) / 2, RNG.integers(0, 3, (20, 7)) + np.eye(7)[0]
    values[:5] += RNG.normal(size=(5, 7, 4)) * 10.0 ** RNG.integers(-6, 6, (5, 7, 4))
    expected = [[sorted_median(column, w) for column in v.T] for v, w in zip(values, weights, strict=True)]
    np.testing.assert_array_equal(jax.jit(weighted_median)(values, weights), np.float32(expected))


@pytest.mark.parametrize("kind", [sfr_jax.SoftMedoidGDC, sfr_jax.SoftMedianGDC])
def test_soft_aggregation_equals_a_loop_over_nodes_and_tends_to_the_sum(kind):
    method, matrix = kind(hidden=5, neighbours=6), dense_diffusion(6)
    params = drawn(method)

    def receive(y, row):
        y, a = y[row > 1e-12], row[row > 1e-12]
        if kind is sfr_jax.SoftMedoidGDC:
            distances = np.linalg.norm(y[:, None] - y, axis=2) @ a
        else:
            distances = np.linalg.norm(y - [sorted_median(column, a) for column in y.T], axis=1) / np.sqrt(
                y.shape[1]
            )
        shares = softmax(-distances / 0.5) * a
        return a.sum() * shares @ y / shares.sum()

    def layer(weights, h):
        return np.array([receive(h @ weights["weight"], row) for row in matrix]) + weights["bias"]

    first, second = params["layers"]
    assert_logits(method, params, layer(second, relu(layer(first, X))), atol=2e-3)
    hot = dataclasses.replace(method, temperature=1e6)
    assert_logits(hot, params, gcn({"first": first, "second": second}, matrix))
