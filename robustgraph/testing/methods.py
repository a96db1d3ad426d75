"""What every method promises."""

import functools
import tempfile
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from robustgraph import registry
from robustgraph.adapters import check_edge_weights
from robustgraph.data.dataset import Dataset
from robustgraph.data.storage import SavedModel, load_model, save_model
from robustgraph.errors import InputError
from robustgraph.graphs import pairs as pair_sets
from robustgraph.graphs.coins import drop_edges
from robustgraph.graphs.graph import Edges, Graph
from robustgraph.graphs.sparse import dense
from robustgraph.metrics.decisions import BalancedAccuracy
from robustgraph.models.layers import Params
from robustgraph.models.method import Method
from robustgraph.testing.promises import BrokenPromiseError, expect, keep, refused
from robustgraph.testing.samples import tiny_collection, tiny_dataset
from robustgraph.threats.objectives import Objective, evasion, poisoning

_VOTES = 40


def check_method(
    method: Method, dataset: Dataset | None = None, *, thorough: bool = True, tolerance: float = 2e-3
) -> None:
    """Trains a method on a tiny graph, and raises an AssertionError that lists its broken promises.

    It is trained about ten times, so give it few epochs. An exception in the method is raised as it is.

    Args:
      dataset: a small, undirected and unweighted one in place of ours, for a model that is already trained
        or that needs particular features.
      thorough: without it, the checks that compile most are left out: the fit under `vmap` and `grad`, and
        `check_edge_weights`.
      tolerance: how far rounding may move the logits between two fits on the same edges in another order.
    """
    if dataset is not None and (dataset.directed or dataset.weights is not None):
        raise InputError("`dataset` must be undirected and unweighted. The checks add direction and weights.")
    keep(method, "a method", _CHECKS + _THOROUGH_CHECKS * thorough, Fitted(method, dataset, tolerance))


class Fitted:
    """A method that is trained once. Every further fit has the same shapes, and so reuses the program."""

    def __init__(self, method: Method, dataset: Dataset | None = None, tolerance: float = 2e-3) -> None:
        dataset = dataset or (tiny_dataset() if method.traits.task == "nodes" else tiny_collection())
        self.method, self.tolerance, self.key = method, tolerance, jax.random.key(0)
        self.dataset = dataset.replace(metric=BalancedAccuracy())
        self.graph, self.labels = self.dataset.graph(), self.dataset.labels()
        self.params = method.fit(self.key, self.graph, self.labels)[0]
        self.logits = self.apply(self.params)

    @functools.cached_property
    def voter(self) -> Method:
        """The classifier that a certificate takes votes of."""
        return self.method.unwrapped() if self.method.traits.smoothed else self.method

    def apply(self, params: Params, graph: Graph | None = None) -> np.ndarray:
        return np.asarray(self.method.apply(params, graph or self.graph, self.key))

    def refitted(self, graph: Graph | None = None, seed: int = 0) -> np.ndarray:
        """Returns the logits after training anew."""
        graph = graph or self.graph
        return self.apply(self.method.fit(jax.random.key(seed), graph, self.labels)[0], graph)

    def on_arcs(self, forth: np.ndarray, back: np.ndarray) -> np.ndarray:
        """Returns the voter's logits when each edge is two arcs of these weights."""
        arcs = np.concatenate([self.dataset.pairs, self.dataset.pairs[:, ::-1]])
        edges = Edges.from_host(arcs, np.concatenate([forth, back]), self.graph.num_nodes, directed=True)
        return np.asarray(self.voter.apply(self.params, self.graph.replace(adjacency=edges), self.key))


def _close(first: Any, second: Any, tolerance: float) -> bool:
    return bool(np.allclose(first, second, rtol=1e-7, atol=tolerance))


def _gives_logits_and_repeats(fitted: Fitted) -> None:
    shape = (fitted.dataset.num_items, fitted.dataset.num_classes)
    expect(
        fitted.logits.shape == shape and np.isfinite(fitted.logits).all(),
        f"It must return finite logits of shape {shape}.",
    )
    expect(
        np.array_equal(fitted.refitted(), fitted.logits),
        "The same key must give the same model. Draw all randomness from `key`.",
    )


def _weighs_the_classes(fitted: Fitted) -> None:
    train = fitted.labels.train
    weights = np.where(np.asarray(train.classes) == np.asarray(train.classes)[0], 9, 1)
    labels = fitted.labels.replace(train=train.replace(weights=jnp.float32(weights / weights.mean())))
    # A vote would hide a change that turns no class.
    both = fitted.params, fitted.method.fit(fitted.key, fitted.graph, labels)[0]
    before, after = (fitted.voter.apply(params, fitted.graph, fitted.key) for params in both)
    expect(
        not fitted.method.traits.retrains or not _close(before, after, 1e-5),
        "Its loss must weigh each training node by `labels.train.weights`, or it will miss a rare class.",
    )


def _takes_weight_zero_for_an_absent_edge(fitted: Fitted) -> None:
    dataset, rng, room = fitted.dataset, np.random.default_rng(0), len(fitted.graph.adjacency.pairs)
    kept, count = rng.random(dataset.num_edges) < 0.6, dataset.num_nodes
    deleted = dataset.replace(pairs=dataset.pairs[kept]).graph(room)
    # The same graph as zeroed edges and candidates, shuffled, with the ends swapped.
    part = np.zeros(count) if dataset.graph_index is None else dataset.graph_index
    others = np.argwhere(np.tril(part == part[:, None], -1))
    absent = rng.permutation(others[~pair_sets.contains(dataset.pairs, others)])[: room - len(kept)]
    pairs = np.concatenate([dataset.pairs[:, ::-1], absent])
    weights, order = np.pad(kept, (0, len(absent))), rng.permutation(len(pairs))
    zeroed = fitted.graph.replace(adjacency=Edges.from_host(pairs[order], weights[order], count))
    first, second = fitted.refitted(deleted), fitted.refitted(zeroed)
    expect(
        _close(first, second, fitted.tolerance * max(np.abs(first).max() / 2, 1)),
        "An edge of weight 0 must equal an absent one, in training too, whatever the order of the edges.",
    )


def _follows_arcs_or_adds_their_reverses(fitted: Fitted) -> None:
    """Either way its logits are tied to those on an undirected graph."""
    voter, dataset = fitted.voter, fitted.dataset
    if not voter.traits.takes_direction:
        with refused(InputError, "with direction", "It must refuse the directed graphs that it disclaims."):
            voter.apply(fitted.params, dataset.replace(directed=True).graph(), fitted.key)
        return
    weights = np.random.default_rng(0).uniform(0.5, 3, dataset.num_edges)
    weights = weights if voter.traits.takes_weights else np.ones_like(weights)
    padded = np.float32(np.pad(weights, (0, len(fitted.graph.adjacency.pairs) - len(weights))))
    expected = voter.apply(fitted.params, fitted.graph.with_weights(jnp.asarray(padded)), fitted.key)
    adds_reverses = _close(fitted.on_arcs(weights, 0 * weights), expected, 1e-3)
    shares = (1 / 4, 3 / 4) if adds_reverses else (1, 1)
    expect(
        _close(fitted.on_arcs(*(share * weights for share in shares)), expected, 1e-3),
        "It must treat an arc with its reverse as one undirected edge, or declare `takes_direction=False`.",
    )


def _binds_and_takes_a_threshold(fitted: Fitted) -> None:
    method, graph = fitted.method, fitted.graph
    inputs = dense(graph.features) if graph.task == "nodes" else graph.inputs
    offsets = jnp.arange(fitted.dataset.num_classes, dtype=jnp.float32)
    bound = jax.jit(lambda params, inputs, edges: method.bind(params, inputs, fitted.key)(edges))

    def biased_by(offsets: jax.Array) -> np.ndarray:
        return np.asarray(bound(method.with_bias(fitted.params, offsets), inputs, graph.adjacency))

    expect(
        _close(biased_by(0 * offsets), fitted.logits, 1e-4),
        "`prepare` and `forward` must give the logits of `apply`, from dense and sparse features alike.",
    )
    expect(
        (biased_by(1e6 * offsets).argmax(axis=1) == len(offsets) - 1).all(),
        "A bias from `with_bias` must reach its decisions.",
    )


def _check_gradient(fitted: Fitted, objective: Objective, through: str) -> None:
    graph = fitted.graph
    slopes = jax.jit(jax.grad(lambda weights: objective(fitted.key, graph.with_weights(weights))))
    gradient = np.asarray(slopes(graph.adjacency.weights))
    expect(np.isfinite(gradient).all(), f"Its gradient in the edges must be finite, through {through}.")
    expect(
        gradient[: fitted.dataset.num_edges].any() == fitted.method.traits.uses_edges,
        f"It must have a gradient in the edges through {through} just if it declares `uses_edges`. If it has "
        "none, write `relaxed` or declare `differentiable=False`.",
    )


def _has_a_gradient_for_evasion(fitted: Fitted) -> None:
    aim = functools.partial(evasion, fitted.method, fitted.params, fitted.dataset.test_labels())
    if fitted.method.traits.stores_graph:
        with refused(InputError, "keeps its training graph", "It must be refused for evasion."):
            aim()
    elif fitted.method.traits.differentiable:
        _check_gradient(fitted, aim(), "`forward`")


def _has_a_gradient_for_poisoning(fitted: Fitted) -> None:
    traits = fitted.method.traits
    if traits.differentiable and traits.retrains and traits.task == "nodes":
        _check_gradient(
            fitted, poisoning(fitted.method, fitted.labels, fitted.dataset.test_labels()), "`fit`"
        )


def _votes_alike_with_and_without_shortcuts(fitted: Fitted) -> None:
    voter, graph, key = fitted.voter, fitted.graph, fitted.key
    certifier = registry.build("certifier", "tight")
    smoothed = certifier.classifier(voter).with_beta(0.9)
    if voter.traits.stores_graph:
        with refused(InputError, "outside the noise", "It must be refused a certificate."):
            certifier.check(smoothed, None)
        return
    noisy = (drop_edges(jax.random.fold_in(key, sample), graph.adjacency, 0.9) for sample in range(_VOTES))
    winners = [np.asarray(voter.apply(fitted.params, graph.replace(adjacency=edges), key)) for edges in noisy]
    plain = np.eye(fitted.dataset.num_classes)[np.argmax(winners, axis=-1)].sum(axis=0)
    expect(
        np.array_equal(smoothed.votes(key, fitted.params, graph, _VOTES), plain),
        "Its votes must not change when smoothing drops absent edges and, if it declares `local`, runs it on "
        "single components.",
    )


def _survives_saving(fitted: Fitted) -> None:
    dataset = fitted.dataset
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.safetensors")
        try:
            save_model(path, SavedModel("checked", {}, fitted.params, dataset.class_names, (), {}))
        except InputError as error:
            raise BrokenPromiseError(str(error)) from error
        loaded = load_model(path).params
    expect(np.array_equal(fitted.apply(loaded), fitted.logits), "Saving must not change its logits.")


def _reads_only_the_edges_given(fitted: Fitted) -> None:
    try:
        check_edge_weights(fitted.method.unwrapped(), fitted.params, fitted.graph)
    except InputError as error:
        raise BrokenPromiseError(str(error)) from error


def _fits_under_vmap(fitted: Fitted) -> None:
    keys = jnp.stack([fitted.key, jax.random.key(1)])
    stacked = jax.jit(jax.vmap(lambda key: fitted.method.fit(key, fitted.graph, fitted.labels)[0]))(keys)
    expect(
        _close(fitted.apply(jax.tree.map(lambda x: np.asarray(x)[0], stacked)), fitted.logits, 1e-2),
        "`fit` must give the same model under `vmap` over keys, which is how an accelerator runs seeds.",
    )


_CHECKS = (
    _gives_logits_and_repeats,
    _weighs_the_classes,
    _takes_weight_zero_for_an_absent_edge,
    _follows_arcs_or_adds_their_reverses,
    _binds_and_takes_a_threshold,
    _has_a_gradient_for_evasion,
    _votes_alike_with_and_without_shortcuts,
    _survives_saving,
)
_THOROUGH_CHECKS = (_reads_only_the_edges_given, _fits_under_vmap, _has_a_gradient_for_poisoning)
