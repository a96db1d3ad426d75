"""A padded `jraph.GraphsTuple` as a `Graph`, and back. Both ways work under `jit`, `vmap` and `grad`."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jax.core import Tracer
from jaxtyping import Array, Float

from robustgraph.errors import CannotAttackError, InputError
from robustgraph.graphs.graph import Edges, Graph
from robustgraph.graphs.sparse import dense


def from_graphs_tuple(graphs: jraph.GraphsTuple, *, directed: bool) -> Graph:
    """Returns the graph of a `GraphsTuple`, padded or not, with the same rows of nodes.

    Its `nodes` are the features, and its `edges` are None or one weight an arc. Padding nodes stay, without
    edges. Loops are left out, and `to_graphs_tuple` puts them back. Shapes must be static, so no value is
    checked: `from_jraph` is the reader that does.

    Args:
      directed: False makes one edge of an arc and its reverse, which weighs the mean of the two. Attacks and
        certificates then count it once. True keeps each arc as an edge of its own.
    """
    features: Any = graphs.nodes
    if getattr(features, "ndim", None) != 2:
        raise InputError("The GraphsTuple's `nodes` must be one array of the shape (nodes, features).")
    ends = graphs.senders, graphs.receivers
    return Graph(
        jnp.asarray(features), Edges.from_arcs(*ends, len(features), _weights(graphs), directed=directed)
    )


def to_graphs_tuple(
    graph: Graph, like: jraph.GraphsTuple | None = None, *, reads_weights: bool = False
) -> jraph.GraphsTuple:
    """Returns a padded `GraphsTuple` with both arcs of each undirected edge, and the weights as its `edges`.

    An edge of weight 0 moves to the padding graph, so it is really gone for any model. Without `like`, the
    padding is one more row of nodes, and the weights are a column.

    Args:
      like: the padded `GraphsTuple` that the graph came from. It gives the sizes of the graphs, their
        `globals`, their loops and the form of `edges`. An arc that leaves its graph is padding.
      reads_weights: promises that the model multiplies each message by its entry of `edges`, and takes
        degrees as sums of those. Edges of weight 0 then stay listed, which gives insertions a gradient.
        Without this promise, asking for any edge's gradient is an error.
    """
    features, count = dense(graph.features), graph.num_nodes
    senders, receivers, weights = graph.adjacency.arcs()
    weights = weights if reads_weights else _without_gradient(weights)
    listed = (senders != receivers) & ((weights != 0) | reads_weights)
    if like is None:
        features, sizes = jnp.pad(features, ((0, 1), (0, 0))), jnp.array([count, 1])
    else:
        sizes, loops = jnp.asarray(like.n_node), _loops(like, count)
        senders, receivers = (jnp.concat([ends, jnp.arange(count)]) for ends in (senders, receivers))
        weights, listed = jnp.concat([weights, loops]), jnp.concat([listed, loops != 0])

    # The padding is the last graph that has nodes, and only empty ones follow it.
    owners = jnp.repeat(jnp.arange(len(sizes)), sizes, total_repeat_length=len(features))
    padding = owners[-1]
    listed &= (owners[senders] == owners[receivers]) & (owners[senders] != padding)
    owned = jnp.where(listed, owners[senders], padding)
    order, spare = jnp.argsort(owned, stable=True), len(features) - sizes[padding]
    senders, receivers = (jnp.where(listed, ends, spare)[order] for ends in (senders, receivers))
    weights = jnp.where(listed, weights, 0)[order]
    is_flat = like is not None and getattr(like.edges, "ndim", None) == 1
    has_none = like is not None and like.edges is None and not reads_weights
    return jraph.GraphsTuple(
        nodes=features,
        edges=None if has_none else weights if is_flat else weights[:, None],
        senders=senders,
        receivers=receivers,
        globals=None if like is None else like.globals,
        n_node=sizes,
        n_edge=jnp.bincount(owned, length=len(sizes)),
    )


@jax.custom_jvp
def _without_gradient(weights: Array) -> Array:
    return weights


@functools.partial(_without_gradient.defjvp, symbolic_zeros=True)
def _refuse_gradient(primals: Any, tangents: Any) -> tuple[Array, Any]:
    """Slopes of 0 would make the model look immune."""
    if not isinstance(tangents[0], jax.custom_derivatives.SymbolicZero):
        raise CannotAttackError(
            "This GraphsTuple lists no absent edge, so it has no gradient in the edges. If the model "
            "multiplies each message by its weight, declare that with `reads_weights=True`."
        )
    return primals[0], tangents[0]


def _weights(graphs: jraph.GraphsTuple) -> Float[Array, "arcs"] | None:
    edges: Any = graphs.edges
    if edges is None:
        return None
    if getattr(edges, "shape", None) not in [(jnp.size(jnp.asarray(graphs.senders)), *x) for x in ((), (1,))]:
        raise InputError(
            "The GraphsTuple's `edges` must be None or one weight an arc. Other features of edges cannot "
            "follow an inserted edge, so replace them: graphs._replace(edges=None)."
        )
    return jnp.asarray(edges, float).ravel()


def _loops(like: jraph.GraphsTuple, num_nodes: int) -> Float[Array, "nodes"]:
    """Returns the weight of each node's loop, and raises if `like` cannot be the graph's padded source."""
    rows = len(jax.tree.leaves(like.nodes)[0])
    if rows != num_nodes:
        raise InputError(f"`like` has {rows} rows of nodes, and the graph has {num_nodes}.")
    senders, receivers, weights = jnp.asarray(like.senders), jnp.asarray(like.receivers), _weights(like)
    is_padded = len(like.n_node) > 1
    if is_padded and not any(isinstance(x, Tracer) for x in (like.n_node, like.senders, like.receivers)):
        sizes = np.asarray(like.n_node)
        in_last = np.asarray(like.senders) >= num_nodes - sizes[sizes > 0][-1]
        is_padded = not (in_last & (np.asarray(like.senders) != np.asarray(like.receivers))).any()
    if not is_padded:
        raise InputError("`like` must end in a padding graph. Add one with jraph.pad_with_graphs.")
    return jraph.segment_sum(
        jnp.where(senders == receivers, 1.0 if weights is None else weights, 0), senders, rows
    )
