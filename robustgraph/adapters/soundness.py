"""Tests what attacks and certificates assume of a model: it sees the graph through edge weights alone."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse

from robustgraph.errors import InputError
from robustgraph.graphs import pairs as pair_sets
from robustgraph.graphs.graph import Edges, Graph, padded_size
from robustgraph.graphs.sparse import Matrix, Sparse, on_host
from robustgraph.models.layers import Params
from robustgraph.models.method import Method

_PADDING = 8
_SWAPS = 64
_NEIGHBOURS_FEEL = 1.5
"""How many times more than other nodes a node's neighbours must depend on it, to betray a stored graph."""


def check_edge_weights(method: Method, params: Params, graph: Graph) -> None:
    """Raises unless the model sees the graph through the weights of its edges alone. Not for use in `jit`.

    Attacks and smoothing edit weights, never pairs. A model that ignores weights, counts array slots or holds
    an adjacency of its own would look immune to both, and earn a false certificate. So an edge of weight 0
    must equal an absent one, the edges must be read unless `uses_edges` says otherwise, and with every weight
    0 a node must no longer hear its neighbours. Passing is evidence, not proof.
    """
    rng, traits = np.random.default_rng(0), method.traits
    present = graph.adjacency.present_pairs()
    zeroed, deleted = _two_forms(rng, present, graph)

    def logits(edges: Edges, features: Matrix = graph.features) -> jax.Array:
        return method.apply(params, graph.replace(adjacency=edges, features=features), jax.random.key(0))

    def with_all_weights(value: float) -> Edges:
        return zeroed.replace(weights=jnp.full_like(zeroed.weights, value))

    half, edgeless = logits(deleted), logits(with_all_weights(0))
    _check_zero_is_absent(logits(zeroed), half, edgeless)
    if (kinds := deleted.kinds) is not None and not traits.reads_edge_features:
        other = deleted.replace(kinds=kinds.replace(features=1 - kinds.features))
        if _changes(logits(other), half).any():
            raise InputError(
                "The model reads the edges' features without declaring it, so its saved form would encode "
                "them anew for every graph. Give it the trait reads_edge_features=True."
            )
    if traits.stores_graph:
        return  # Whatever this would mislead refuses it already.

    reacts = any(_changes(other, edgeless).any() for other in (half, logits(_all_of(zeroed))))
    if reacts and not traits.uses_edges:
        raise InputError(
            "The model is declared to use no edges, but they change its logits. Drop uses_edges=False."
        )
    # A model may read the edges and, as trained, make nothing of them. A NaN still reaches its logits.
    if traits.uses_edges and not reacts and np.isfinite(logits(with_all_weights(np.nan))).all():
        raise InputError(
            "The model's logits ignore the edges that it is given, so it would look immune to every attack. "
            "If it holds an adjacency of its own, read the graph from its argument edges instead. If it "
            "uses none, declare that with uses_edges=False."
        )
    if graph.task == "nodes" and len(present):
        nothing = with_all_weights(0)
        _check_no_stored_graph(rng, lambda features: logits(nothing, features), graph.features, present)


def _two_forms(rng: np.random.Generator, present: np.ndarray, graph: Graph) -> tuple[Edges, Edges]:
    """Returns about half of the edges: among the rest, other pairs and padding at weight 0, and on their own.

    The sizes are rounded, so that graphs a few flips apart share the compiled programs.
    """
    like, index = graph.adjacency, graph.graph_index
    room, num_nodes, directed = padded_size(len(present)), like.num_nodes, like.directed
    kept = rng.permutation(present)[: min(room, 2 * len(present) - 1) // 2 if len(present) else 0]
    candidates = rng.integers(num_nodes, size=(max(room // 2, _PADDING), 2))
    if index is not None:
        owners = np.asarray(index.of_node)
        own = owners[candidates[:, 0]]
        candidates[:, 1] = owners.searchsorted(own) + rng.integers(np.bincount(owners)[own])
    slots = pair_sets.canonical(np.concatenate([present, candidates]), num_nodes, directed)
    capacity = room + len(candidates) + _PADDING
    weights = np.pad(pair_sets.contains(kept, slots, directed), (0, capacity - len(slots))).astype(np.float32)

    def listing(pairs: np.ndarray, capacity: int) -> Edges:
        kinds = like.kinds and like.kinds.replace(of_edge=like.host_kinds_of(pairs))
        return Edges.from_pairs(pairs, num_nodes, capacity, directed=directed, kinds=kinds)

    return listing(slots, capacity).replace(weights=jax.device_put(weights)), listing(kept, len(kept))


def _all_of(edges: Edges) -> Edges:
    """Makes an edge of every pair but the padding."""
    return edges.replace(weights=(edges.pairs[:, 0] != edges.pairs[:, 1]).astype(edges.weights.dtype))


def _changes(found: jax.Array, wanted: jax.Array) -> np.ndarray:
    """Returns how far each node's logits moved, or 0 where rounding could explain it."""
    rounding = 4 * float(jnp.finfo(jnp.result_type(found, float)).eps)
    after, before = np.asarray(found, np.float64), np.asarray(wanted, np.float64)
    # Each node is held to its own scale, so that a hub's large logits excuse nobody else.
    scale, gaps = np.abs(before).max(axis=1), np.abs(after - before).max(axis=1)
    return np.where(gaps > max(1e-4, rounding) * (scale + np.median(scale)), gaps, 0)


def _check_zero_is_absent(zeroed: jax.Array, deleted: jax.Array, edgeless: jax.Array) -> None:
    if not all(np.isfinite(logits).all() for logits in (zeroed, deleted, edgeless)):
        raise InputError(
            "The model's logits are not finite once some edges are dropped. Unless its training diverged, it "
            "probably divides by a degree of 0 or takes a maximum or softmax over no neighbours. Add "
            "self-loops, or guard that step."
        )
    if (gaps := _changes(zeroed, deleted)).any():
        raise InputError(
            f"The model tells an edge of weight 0 from an absent one: the logits of {(gaps > 0).sum():,} "
            f"of {len(gaps):,} nodes differ, by up to {gaps.max():.2g}. Attacks on it and its certificates "
            "would be wrong. Multiply each message by its weight from edges.arcs(), and count neighbours "
            "with edges.degrees(), or use robustgraph.propagate(edges, x)."
        )


def _check_no_stored_graph(
    rng: np.random.Generator, edgeless: Callable[[Matrix], jax.Array], features: Matrix, present: np.ndarray
) -> None:
    """Raises if, without any edge, nodes still depend on the features of their neighbours in particular.

    Features are exchanged among other nodes, not altered. Batch statistics, global attention and nearest
    neighbours in feature space cannot notice that, and neither can a table with a row for each node. Some
    mixtures of those can, but then neighbours notice no more than the rest.
    """
    rows, count = on_host(features), features.shape[0]
    # Equal rows could not be told apart, and ties between them would be settled by the nodes' numbers.
    if scipy.sparse.issparse(rows):
        rows.data = rows.data * rng.uniform(1, 1.5, rows.nnz)
    else:
        rows = (rows * rng.uniform(1, 1.5, rows.shape)).astype(rows.dtype)

    def after_rotating(nodes: np.ndarray) -> jax.Array:
        order = np.arange(count)
        order[nodes] = np.roll(nodes, 1)
        return edgeless(
            Sparse.from_scipy(rows[order]) if isinstance(features, Sparse) else jnp.asarray(rows[order])
        )

    before = after_rotating(np.zeros(0, int))

    def felt_by_others(nodes: np.ndarray) -> np.ndarray:
        changes = _changes(after_rotating(nodes), before)
        changes[nodes] = 0
        return changes

    if not any(felt_by_others(half).any() for half in np.array_split(rng.permutation(count), 2)):
        return
    near, far, arcs = [], [], np.concatenate([present, present[:, ::-1]])
    for _ in range(_SWAPS):
        # One end of an edge, so that there is a neighbour to ask, and any other node.
        first = rng.choice(present.ravel())
        swapped = np.array([first, (first + rng.integers(1, count)) % count])
        changes, others = felt_by_others(swapped), ~np.isin(np.arange(count), swapped)
        beside = others & np.isin(np.arange(count), arcs[np.isin(arcs[:, 0], swapped), 1])
        if changes.any() and beside.any() and (others & ~beside).any():
            near.append(changes[beside].mean() / changes.sum())
            far.append(changes[others & ~beside].mean() / changes.sum())
    # Ties among nearest neighbours move a node here and there, where a stored graph answers most swaps.
    if np.count_nonzero(near) > _SWAPS / 2 and sum(near) > _NEIGHBOURS_FEEL * sum(far):
        raise InputError(
            "With every edge weight at 0, the model's logits still depend on each node's neighbours, so it "
            "holds an adjacency of its own. No attack or noise reaches that, and its figures would be too "
            "good. Read the graph from the argument edges alone."
        )
