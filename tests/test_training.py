import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import KEY, adjacency_matrix, assert_trees_close, normalized, softmax, tiny_dataset

from robustgraph import GCN, Labelled, Labels, progress
from robustgraph.models.method import Wrapper
from robustgraph.models.optimizers import for_meta_gradients
from robustgraph.models.seeds import fit_seeds
from robustgraph.models.training import Validation, train

DATASET = tiny_dataset()
GRAPH, LABELS = DATASET.graph(), DATASET.labels()


def test_a_gcn_fit_equals_backpropagation_and_adam_written_out_in_numpy():
    method = GCN(epochs=7, dropout=0.0, keep="last", weight_decay=0.01)
    start, _ = GCN(epochs=0).fit(KEY, GRAPH, LABELS)
    theta = [
        np.asarray(start[layer][part], float) for layer in ("first", "second") for part in ("weight", "bias")
    ]
    a, x = normalized(adjacency_matrix(DATASET.pairs, 36)), DATASET.features.toarray()
    in_train = np.isin(np.arange(36), DATASET.split.train)[:, None]
    first, second = ([np.zeros_like(p) for p in theta] for _ in range(2))
    for step in range(1, 8):
        w1, b1, w2, b2 = theta
        hidden = np.maximum(a @ x @ w1 + b1, 0)
        error = (softmax(a @ hidden @ w2 + b2) - np.eye(3)[DATASET.classes]) * in_train / in_train.sum()
        back = (a @ error @ w2.T) * (hidden > 0)
        for i, gradient in enumerate([x.T @ a @ back, back.sum(0), hidden.T @ a @ error, error.sum(0)]):
            gradient = gradient + 0.01 * theta[i]
            first[i], second[i] = 0.9 * first[i] + 0.1 * gradient, 0.999 * second[i] + 0.001 * gradient**2
            theta[i] = theta[i] - 0.01 * first[i] / (1 - 0.9**step) / (
                np.sqrt(second[i] / (1 - 0.999**step)) + 1e-8
            )

    params, _ = method.fit(KEY, GRAPH, LABELS)
    w1, b1, w2, b2 = theta
    expected = a @ np.maximum(a @ x @ w1 + b1, 0) @ w2 + b2
    np.testing.assert_allclose(method.apply(params, GRAPH), expected, atol=1e-4)


def test_computing_only_the_labelled_rows_changes_neither_the_fit_nor_its_gradient_in_the_edges():
    traces = []

    class EveryRow(GCN):
        def network(self, *arguments):
            traces.append(1)
            return super().network(*arguments)

    few = Labels(*(Labelled.select(DATASET.classes, nodes) for nodes in ([35, 2, 7, 20], [0, 11, 30])), 3)

    def outcome(weights, method):
        params, history = method.fit(KEY, GRAPH.with_weights(weights), few)
        return jnp.sum(params["second"]["weight"] ** 2), (params, history)

    assert_trees_close(
        *(
            jax.grad(outcome, has_aux=True)(GRAPH.adjacency.weights, method(epochs=5))
            for method in (GCN, EveryRow)
        )
    )
    assert traces, "A subclass's own network must not be bypassed."


@pytest.mark.parametrize(("keep", "epoch"), [("accuracy", 2), ("loss", 3), ("either", 3), ("last", 5)])
def test_the_kept_epoch_follows_the_rule(keep, epoch):
    # The parameter counts the updates. Row k holds two validation nodes' margins after k of them.
    margins = jnp.array([[9, 9], [-1, 0.1], [0.1, 0.1], [9, -0.1], [0.2, 0.2], [-1, -1], [9, 9], [9, 9]])

    def logits(count, _):
        return jnp.stack([margins[count.astype(int)], jnp.zeros(2)], axis=1)

    validation = Validation(logits, Labelled(jnp.arange(2), jnp.zeros(2, int)), keep)
    trained = train(
        KEY, lambda p, s, _: (-p, s + 2), jnp.float32(0), optax.sgd(1.0), 5, state=0, validation=validation
    )
    assert (trained.params, trained.state, trained.history.kept_epoch) == (epoch, 2 * epoch, epoch)
    assert trained.history.loss.tolist() == [0, -1, -2, -3, -4]


@pytest.mark.exhaustive
def test_the_memory_of_a_meta_gradient_barely_grows_with_the_epochs():
    graph = tiny_dataset(600).graph()
    labels = tiny_dataset(600).labels()

    def scratch_bytes(epochs):
        def outcome(weights):
            params, _ = GCN(epochs=epochs).fit(KEY, graph.with_weights(weights), labels)
            return jnp.sum(params["second"]["weight"] ** 2)

        compiled = jax.jit(jax.grad(outcome)).lower(graph.adjacency.weights).compile()
        return compiled.memory_analysis().temp_size_in_bytes

    assert scratch_bytes(399) < 3 * scratch_bytes(24)


def test_seeds_give_the_same_models_in_a_loop_and_under_vmap():
    looped, batched = (fit_seeds(GCN(epochs=12), [3, 4], GRAPH, LABELS, batched) for batched in (False, True))
    assert_trees_close(looped, batched)
    assert not np.allclose(looped[0]["first"]["weight"], looped[1]["first"]["weight"])


def test_one_compilation_serves_all_seeds_and_rates():
    traces = []

    class Counted(GCN):
        def init(self, *arguments):
            traces.append(1)
            return super().init(*arguments)

    for seed, count in enumerate((0, 5, 10)):
        attacked = DATASET.perturbed(DATASET.perturbation([(35, other) for other in range(count)]))
        Counted(epochs=2).fit(jax.random.key(seed), attacked.graph(96), attacked.labels())
    assert len(traces) == 1


def test_epochs_are_reported_only_when_asked():
    seen = []
    with progress.listening(lambda name, done, total: seen.append((done, total))):
        jax.block_until_ready(GCN(epochs=3).fit(KEY, GRAPH, LABELS))
        assert not seen
        with progress.reporting_epochs():
            GCN(epochs=3).fit(KEY, GRAPH, LABELS)
            jax.effects_barrier()
    assert sorted(seen) == [(0, 3), (1, 3), (2, 3), (3, 3)]


@pytest.mark.parametrize("validated", [True, False])
def test_patience_stops_before_a_later_record_and_skips_the_rest(validated):
    # The parameter counts the epochs, and each epoch's score is looked up.
    scores = jnp.array([9, 5, 3, 4, 4, 4, 1, *[8] * 30], jnp.float32)

    def loss(epoch, state, key):
        return scores[epoch.astype(int)] + jax.lax.stop_gradient(epoch) - epoch, state

    def logits(epoch, state):
        return jnp.array([[0, scores[epoch.astype(int)]]])

    validation = (
        Validation(logits, Labelled(jnp.zeros(1, int), jnp.zeros(1, int)), "loss") if validated else None
    )
    for patience, kept in [(3, 2), (4, 6)]:
        epoch, _, history = train(
            KEY, loss, jnp.float32(0), optax.sgd(1.0), 30, validation=validation, patience=patience
        )
        assert epoch == history.kept_epoch == kept
        assert np.isfinite(history.loss).sum() == kept + patience + 1


def test_vmapped_fits_stop_working_once_all_have_run_out_of_patience():
    steps = []

    def fit(best_epoch):
        def loss(epoch, state, key):
            jax.debug.callback(lambda: steps.append(None))
            return jax.lax.stop_gradient(jnp.abs(epoch - best_epoch) + epoch) - epoch, state

        return train(KEY, loss, jnp.float32(0), optax.sgd(1.0), 399, patience=3).params

    assert jax.vmap(fit)(jnp.array([2.0, 30.0])).tolist() == [2, 30]
    jax.effects_barrier()
    assert len(steps) < 100


def test_the_relaxed_adam_damps_only_faint_gradients_wherever_it_is_nested():
    def step(method):
        optimizer, gradient = method.optimizer(), jnp.array([1e-6, 1.0])
        return optimizer.update(gradient, optimizer.init(gradient), gradient)[0]

    method = Wrapper(GCN(learning_rate=1.0, weight_decay=0.0))
    np.testing.assert_allclose(step(method.base), [-0.99, -1], rtol=1e-3)
    np.testing.assert_allclose(step(for_meta_gradients(method).base), [-0.01, -1], rtol=1e-3)


def test_a_fit_that_reports_its_epochs_is_compiled_once_for_all_listeners():
    traced, heard = [], ([], [])

    @jax.jit
    def fit(done):
        traced.append(None)
        progress.report_epoch("training", done, 9)

    for own in heard:
        with progress.listening(lambda *report, own=own: own.append(report)), progress.reporting_epochs():
            fit(4)
            jax.effects_barrier()
    assert (len(traced), heard) == (1, ([("training", 4, 9)], [("training", 4, 9)]))
