"""Runs a model on one noisy copy of the graph, doing work only for the edges that survive.

At β = 0.9 nine edges in ten are gone and most nodes are isolated. The survivors are packed into a small
buffer, and a local model is run only on the nodes that they touch.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from robustgraph.coins import survivors
from robustgraph.graph import Edges, padded_size
from robustgraph.layers import Params
from robustgraph.method import Logits, Method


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
        edges = min(_upper_tail(len(adjacency.pairs) * (1 - beta)), len(adjacency.pairs))
        return cls(edges, min(2 * edges, adjacency.num_nodes))

    @classmethod
    def for_graph(cls, adjacency: Edges, beta: float) -> "Buffers":
        """Tighter sizes from the graph's own degrees. Not for use in `jit`."""
        degrees = np.bincount(np.asarray(adjacency.pairs)[np.asarray(adjacency.weights) != 0].ravel())
        edges = padded_size(_upper_tail(degrees.sum() / 2 * (1 - beta)))
        nodes = padded_size(_upper_tail(float(np.sum(1 - beta**degrees))))
        return cls(min(edges, len(adjacency.pairs)), min(nodes, adjacency.num_nodes))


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
    return Edges(pairs, weights, adjacency.num_nodes)


def edgeless_logits(method: Method, params: Params, prepared: Any, num_nodes: int) -> Logits:
    nothing = Edges(jnp.zeros((1, 2), jnp.int32), jnp.zeros(1), num_nodes)
    return method.forward(params, prepared, nothing, None)


def noisy_classes(
    method: Method,
    params: Params,
    prepared: Any,
    isolated: Int[Array, "nodes"],
    adjacency: Edges,
    key: PRNGKeyArray,
    beta: float,
    buffers: Buffers,
) -> Int[Array, "nodes"]:
    """Returns each node's class on one noisy graph, or -1 throughout if that graph overflows `buffers`.

    `isolated` is each node's class with no edges at all.
    """
    kept = survivors(key, adjacency.pairs, beta) & (adjacency.weights != 0)
    sample = surviving_edges(adjacency, kept, buffers.edges)
    fits = kept.sum() <= buffers.edges
    if not method.traits.local or buffers.nodes >= adjacency.num_nodes:
        classes = method.forward(params, prepared, sample, None).argmax(axis=1)
        return jnp.where(fits, classes, -1)

    # The zero-weight padding touches node 0, which is harmless: it is merely computed again.
    touched = jnp.zeros(adjacency.num_nodes, bool).at[sample.pairs].set(True)
    nodes, places = _packed(touched, buffers.nodes)
    rows = jax.tree.map(lambda x: x.at[nodes].get(mode="clip"), prepared)
    logits = method.forward(params, rows, Edges(places[sample.pairs], sample.weights, buffers.nodes), None)
    classes = jnp.where(touched, logits.argmax(axis=1)[places], isolated)
    return jnp.where(fits & (touched.sum() <= buffers.nodes), classes, -1)
