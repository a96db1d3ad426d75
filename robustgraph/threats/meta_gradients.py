"""The slope of any function of a graph, such as a whole training run, along each edge that could flip."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.core import Tracer
from jaxtyping import Array, Bool, Float, Int

from robustgraph.errors import CannotAttackError, InputError
from robustgraph.graphs import pairs as pair_sets
from robustgraph.graphs.graph import Edges, Graph
from robustgraph.graphs.neighbours import NeighbourLists


class Slopes(NamedTuple):
    """One entry for each of a graph's slots, and then one for each candidate."""

    loss: Float[Array, ""]
    pairs: Int[Array, "slots 2"]
    slopes: Float[Array, "slots"]
    """The loss's derivative in each pair's weight. It is 0 on padding."""
    deletes: Bool[Array, "slots"]
    """Whether the pair is an edge, so that a flip removes it."""
    gains: Float[Array, "slots"]
    """What a flip adds to the loss, to first order."""


def meta_gradient(loss: Callable[[Graph], Float[Array, ""]], graph: Graph, candidates: Any = None) -> Slopes:
    """Differentiates `loss` in the graph's edges, and in `candidates` for insertion. It works under `jit`.

    Where `loss` trains a model on the graph that it is given, this is the meta-gradient (Zügner & Günnemann,
    2019). That training must be a `lax.scan` or a `train`, with an optimiser that is `differentiable`.

    Args:
      candidates: (count, 2) pairs of nodes. One that is a loop, or already an edge, becomes padding.
    """
    edges = graph.adjacency if candidates is None else _with_candidates(graph.adjacency, candidates)
    edges, reached = edges.indexed(), []

    @jax.custom_vjp
    def watched(weights: Array) -> Array:
        return weights

    def backward(_: None, slopes: Any) -> tuple[Any]:
        reached.append(not isinstance(slopes, jax.custom_derivatives.SymbolicZero))
        return (slopes,)

    watched.defvjp(lambda weights: (weights.value, None), backward, symbolic_zeros=True)

    def of_weights(weights: Array) -> Array:
        return loss(graph.replace(adjacency=edges.replace(weights=watched(weights)).with_fixed_padding()))

    value, slopes = jax.value_and_grad(of_weights)(edges.weights)
    if not any(reached):
        raise CannotAttackError(
            "The loss has no gradient in the edge weights, so every slope would be 0. Multiply each message "
            "by its weight, and read the graph from the argument of `loss` alone."
        )
    deletes = edges.weights != 0
    gains = slopes * jnp.where(deletes, -edges.weights, edges.inserted_weight)
    return Slopes(value, edges.pairs, slopes, deletes, gains)


def _with_candidates(edges: Edges, candidates: Any) -> Edges:
    if not isinstance(candidates, Tracer):
        candidates = pair_sets.checked(candidates, edges.num_nodes)
    candidates = jnp.asarray(candidates, edges.pairs.dtype)
    if candidates.shape[1:] != (2,):
        raise InputError(f"`candidates` must have the shape (count, 2); got {candidates.shape}.")
    is_edge = NeighbourLists.of(edges).joined(candidates[:, 0], candidates[:, 1])
    pairs = jnp.concat([edges.pairs, jnp.where(is_edge[:, None], 0, candidates)])
    return edges.with_pairs(pairs, jnp.pad(edges.weights, (0, len(candidates))))
