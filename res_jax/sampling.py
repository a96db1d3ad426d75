"""Runs a model on one noisy copy of the graph, doing work only for the edges that survive.

At β = 0.9 nine edges in ten are gone and most nodes are isolated. The survivors are packed into a small
buffer, and a local model is run only on the nodes that they touch. Its answers for the two commonest
components, an isolated node and a lone edge, are looked up.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from robustgraph.graphs.coins import survivors
from robustgraph.graphs.graph import Edges, Graph, padded_size
from robustgraph.models.layers import Params
from robustgraph.models.method import Logits, Method
from robustgraph.precision import precise

_SMALLEST_BUFFER = 224
"""Smaller ones save less time than it takes to compile the vote again for each attacked graph."""


def base_key(method: Method) -> PRNGKeyArray | None:
    """Fixes any noise of the model's own, so that all samples are votes of one classifier."""
    return jax.random.key(0) if method.traits.random else None


@precise
def base_logits(method: Method, params: Params, prepared: Any, adjacency: Edges) -> Logits:
    """Runs the classifier that is voted on. Certificates and deployed votes all go through here."""
    return method.logits_from(params, prepared, adjacency, base_key(method))


def edgeless_classes(method: Method, params: Params, graph: Graph) -> np.ndarray:
    """Returns the control: that classifier's answers without any edge. Not for use in `jit`."""
    return np.asarray(method.apply(params, graph.without_edges(), base_key(method))).argmax(axis=1)


class Buffers(NamedTuple):
    """How many edges and nodes a sample has room for. A sample that needs more is reported, never cut."""

    edges: int
    nodes: int

    @classmethod
    def full(cls, adjacency: Edges) -> "Buffers":
        return cls(len(adjacency.pairs), adjacency.num_nodes)

    @classmethod
    def for_shapes(cls, adjacency: Edges, beta: float) -> "Buffers":
        """Sizes that any graph of these shapes overflows with probability below 1e-9."""
        if adjacency.mesh is not None:
            return cls.full(adjacency)  # packing would bring the survivors together on every device
        edges = min(_upper_tail(len(adjacency.pairs) * (1 - beta)), len(adjacency.pairs))
        return cls(edges, min(2 * edges, adjacency.num_nodes))

    @classmethod
    def for_graph(cls, adjacency: Edges, beta: float, without_lone_edges: bool) -> "Buffers":
        """Tighter sizes from the graph's own degrees, which few samples overflow. Not for use in `jit`."""
        if adjacency.mesh is not None:
            return cls.full(adjacency)
        edges, nodes, lone = expected_counts(adjacency, beta)
        means = (edges - lone, nodes - 2 * lone) if without_lone_edges else (edges, nodes)
        edges, nodes = (padded_size(math.ceil(mean + 5 * math.sqrt(max(mean, 0)) + 8)) for mean in means)
        edges, nodes = max(edges, _SMALLEST_BUFFER), max(nodes, _SMALLEST_BUFFER)
        return cls(min(edges, len(adjacency.pairs)), min(nodes, adjacency.num_nodes))


def expected_counts(adjacency: Edges, beta: float) -> tuple[float, float, float]:
    """Returns a sample's mean number of edges, of nodes with an edge, and of edges that touch no other."""
    pairs = np.asarray(adjacency.pairs)[np.asarray(adjacency.weights) != 0]
    degrees = np.bincount(pairs.ravel())
    lone = (1 - beta) * np.sum(beta ** (degrees[pairs].sum(axis=1) - 2.0))
    return (1 - beta) * len(pairs), float(np.sum(1 - beta**degrees)), float(lone)


def _upper_tail(mean: float) -> int:
    """Bernstein's inequality: a sum of independent coins exceeds this with probability below 1e-9."""
    level = math.log(1e9)
    return math.ceil(mean + level / 3 + math.sqrt(level**2 / 9 + 2 * level * mean))


def _packed(chosen: Bool[Array, "items"], room: int) -> tuple[Int[Array, "room"], Int[Array, "items"]]:
    """Returns the chosen items' indices, padded with len(chosen), and each item's place among them."""
    places = jnp.cumsum(chosen, dtype=jnp.int32) - 1
    items = jnp.arange(len(chosen), dtype=jnp.int32)
    return jnp.full(room, len(chosen)).at[jnp.where(chosen, places, room)].set(items, mode="drop"), places


def surviving_edges(adjacency: Edges, kept: Bool[Array, "edges"], room: int) -> Edges:
    """Packs the `kept` edges into `room` slots, differentiably. Any that do not fit are lost."""
    if room >= len(kept):
        return adjacency.replace(weights=adjacency.weights * kept)
    slots, _ = _packed(kept, room)
    pairs, weights = (
        x.at[slots].get(mode="fill", fill_value=0) for x in (adjacency.pairs, adjacency.weights)
    )
    return adjacency.with_pairs(pairs, weights, kinds=adjacency.kinds_at(slots))


class Shared(NamedTuple):
    """The work that all samples share."""

    prepared: Any
    edgeless: Logits
    lone: Int[Array, "edges 2"] | None = None
    """For a local model, the classes of each edge's ends when no other edge touches them."""


def share(
    method: Method, params: Params, prepared: Any, adjacency: Edges, lone_edges: bool = False
) -> Shared:
    nothing = adjacency.with_pairs(jnp.zeros((1, 2), jnp.int32), jnp.zeros(1))
    edgeless = base_logits(method, params, prepared, nothing)
    if not lone_edges:
        return Shared(prepared, edgeless)

    def classes_of(slots: Array) -> Array:
        """Runs the model on a graph of disjoint copies of some edges."""
        rows = jax.tree.map(lambda x: x[adjacency.pairs[slots].ravel()], prepared)
        ends = jnp.arange(2 * size).reshape(size, 2)
        copies = adjacency.with_pairs(ends, adjacency.weights[slots], 2 * size, adjacency.kinds_at(slots))
        return base_logits(method, params, rows, copies).argmax(axis=1)

    count, size = len(adjacency.pairs), min(len(adjacency.pairs), 512)
    chunks = jnp.arange(count + -count % size).reshape(-1, size) % count
    classes = jax.lax.map(classes_of, chunks)
    return Shared(prepared, edgeless, classes.reshape(-1, 2)[:count])


def noisy_classes(
    method: Method,
    params: Params,
    shared: Shared,
    adjacency: Edges,
    key: PRNGKeyArray,
    beta: float,
    buffers: Buffers,
) -> Int[Array, "nodes"]:
    """Returns each node's class on one noisy graph, or -1 throughout if that graph overflows `buffers`."""
    count, pairs = adjacency.num_nodes, adjacency.pairs
    kept = survivors(key, adjacency, beta) & (adjacency.weights != 0)
    if not method.traits.local or (buffers.nodes >= count and shared.lone is None):
        logits = base_logits(method, params, shared.prepared, surviving_edges(adjacency, kept, buffers.edges))
        return jnp.where(kept.sum() <= buffers.edges, logits.argmax(axis=1), -1)

    known = shared.edgeless.argmax(axis=1)
    degrees = jnp.zeros(count, jnp.int32).at[pairs].add(kept[:, None].astype(jnp.int32))
    if shared.lone is not None:
        lone = kept & (degrees[pairs[:, 0]] == 1) & (degrees[pairs[:, 1]] == 1)
        settled = jnp.full(count, -1).at[jnp.where(lone[:, None], pairs, count)].set(shared.lone, mode="drop")
        known, degrees, kept = jnp.where(settled < 0, known, settled), degrees * (settled < 0), kept & ~lone

    sample = surviving_edges(adjacency, kept, buffers.edges)
    nodes, places = _packed(degrees > 0, buffers.nodes)
    rows = jax.tree.map(lambda x: x.at[nodes].get(mode="clip"), shared.prepared)
    # The ends of a zero-weight slot may have no place. Any will do for an edge that is absent.
    ends, kinds = jnp.maximum(places[sample.pairs], 0), sample.kinds and sample.kinds.of_edge
    renumbered = adjacency.with_pairs(ends, sample.weights, buffers.nodes, kinds)
    classes = jnp.where(
        degrees > 0, base_logits(method, params, rows, renumbered).argmax(axis=1)[places], known
    )
    return jnp.where((kept.sum() <= buffers.edges) & (places[-1] < buffers.nodes), classes, -1)
