"""Exact class probabilities of a local model, by listing the small components that the noise can leave.

A connected set S of edges is a whole component of the noisy graph with probability (1 - β)^|S| β^b, where b
counts the other edges that touch it. For one node these events are disjoint, and each fixes its class. An arc
joins its ends whichever way it points.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jaxtyping import Array

from res_jax.sampling import base_logits
from robustgraph import progress
from robustgraph.graphs import pairs as pair_sets
from robustgraph.graphs.graph import Edges, Graph
from robustgraph.models.layers import Params
from robustgraph.models.method import Method, compiled
from robustgraph.precision import precise

_LEAST_PROBABILITY = 1e-5
_MOST_CANDIDATES = 4_000_000
_COPIES_AT_ONCE = 1024
_TIE = 1e-4
"""Rounding could settle two logits this close either way, so such a case counts for no class."""


def _members(pairs: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """Returns the distinct nodes of each connected set of k edges, in k + 1 slots padded with -1."""
    ends = np.sort(pairs[sets].reshape(len(sets), 2 * sets.shape[1]), axis=1)
    distinct = np.where(np.diff(ends, prepend=-1) != 0, ends, -1)
    return np.sort(distinct, axis=1)[:, : -sets.shape[1] - 2 : -1]


def components(
    pairs: np.ndarray, num_nodes: int, beta: float, most_edges: int, directed: bool = False
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields, for 1, 2, ... edges, distinct connected sets of edges with their chance of being a component.

    Unlikely sets are left out. That weakens a certificate, and cannot make it wrong.
    """
    degrees = np.append(pair_sets.degrees(pairs, num_nodes), 0)  # the last serves the slots of -1
    edge_numbers = np.repeat(np.arange(len(pairs)), 2)
    incidence: Any = scipy.sparse.csr_array(
        (np.ones(len(edge_numbers)), (pairs.ravel(), edge_numbers)), (num_nodes + 1, len(pairs))
    )
    sets = np.arange(len(pairs))[:, None]
    for size in range(1, most_edges + 1):
        nodes = _members(pairs, sets)
        slots = (itertools.permutations if directed else itertools.combinations)(range(size + 1), 2)
        induced = sum(pair_sets.contains(pairs, nodes[:, both] % (num_nodes + 1), directed) for both in slots)
        reach = degrees[nodes].sum(axis=1)
        chances = (1 - beta) ** size * beta ** (reach - induced - size)
        likely = np.flatnonzero(chances >= _LEAST_PROBABILITY)
        if not len(likely):
            return
        yield sets[likely], chances[likely]
        if size < most_edges:
            likely = likely[np.argsort(-chances[likely], kind="stable")]
            parents = likely[np.cumsum(reach[likely]) <= _MOST_CANDIDATES]
            slot, edge = incidence[nodes[parents].ravel()].nonzero()
            grown = np.sort(np.column_stack([sets[parents[slot // (size + 1)]], edge]), axis=1)
            sets = np.unique(grown[(np.diff(grown) != 0).all(axis=1)], axis=0)


@compiled
@precise
def _prepared(method: Method, params: Params, graph: Graph) -> Any:
    return method.prepared(params, graph.inputs)


@compiled
def _clear_classes(method: Method, params: Params, prepared: Any, nodes: Any, copies: Edges) -> Array:
    """Runs the model on disjoint copies of small graphs. Returns each slot's class, or -1 for a near tie."""
    logits = base_logits(method, params, jax.tree.map(lambda x: x[nodes.ravel()], prepared), copies)
    top, classes = jax.lax.top_k(logits, 2)
    clear = top[:, 0] - top[:, 1] > _TIE * jnp.maximum(jnp.abs(top[:, 0]), 1)
    return jnp.where(clear, classes[:, 0], -1).reshape(nodes.shape)


def known_probabilities(
    method: Method, params: Params, graph: Graph, beta: float, most_edges: int
) -> np.ndarray:
    """Returns a lower bound on each node's chance of each class. What a row lacks of 1 is unknown."""
    (pairs, weights), count = graph.adjacency.present(), graph.num_nodes
    prepared, kinds = _prepared(method, params, graph), graph.adjacency.host_kinds_of(pairs)
    known = np.zeros((count + 1, jax.eval_shape(method.apply, params, graph).shape[1] + 1))

    def add(nodes: np.ndarray, links: np.ndarray, sets: np.ndarray, chances: np.ndarray) -> None:
        for start in progress.track(range(0, len(nodes), _COPIES_AT_ONCE), "enumerating"):
            part = np.arange(start, min(start + _COPIES_AT_ONCE, len(nodes)))
            # Every call has one shape. Spare slots are isolated nodes, and spare links are of weight 0.
            slots = np.full((_COPIES_AT_ONCE, most_edges + 1), -1, np.int32)
            ends = np.zeros((_COPIES_AT_ONCE, most_edges, 2), np.int32)
            slots[: len(part), : nodes.shape[1]], ends[: len(part), : links.shape[1]] = (
                nodes[part],
                links[part],
            )
            strengths, carried = np.zeros(ends.shape[:2], np.float32), np.zeros(ends.shape[:2], np.int32)
            carried[: len(part), : sets.shape[1]] = kinds[sets[part]]
            strengths[: len(part), : sets.shape[1]] = weights[sets[part]]
            ends += slots.shape[1] * np.arange(len(slots), dtype=np.int32)[:, None, None]
            copies = graph.adjacency.with_pairs(
                jnp.asarray(ends.reshape(-1, 2)),
                jnp.asarray(strengths.ravel()),
                slots.size,
                jnp.asarray(carried.ravel()),
            )
            classes = np.asarray(_clear_classes(method, params, prepared, slots, copies))
            # The last row and column take the spare slots and the ties.
            np.add.at(known, (slots[: len(part)], classes[: len(part)]), chances[part, None])

    add(
        np.arange(count)[:, None],
        np.zeros((count, 0, 2)),
        np.zeros((count, 0), int),
        beta ** pair_sets.degrees(pairs, count),
    )
    for sets, chances in components(pairs, count, beta, most_edges, graph.adjacency.directed):
        nodes = _members(pairs, sets)
        add(nodes, (pairs[sets][..., None] == nodes[:, None, None]).argmax(axis=3), sets, chances)
    return known[:-1, :-1]
