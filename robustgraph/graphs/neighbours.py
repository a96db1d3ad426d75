"""Sorted lists of neighbours inside `jit`, for walking a graph and for testing pairs."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from robustgraph.graphs.graph import Edges


class NeighbourLists(NamedTuple):
    """The edges of non-zero weight. Neither their order nor any padding affects the lists."""

    starts: Int[Array, "nodes+1"]
    neighbours: Int[Array, "arcs"]

    @classmethod
    def of(cls, adjacency: Edges) -> Self:
        senders, receivers, weights = adjacency.arcs()
        owners, neighbours = jax.lax.sort(
            (jnp.where(weights != 0, senders, adjacency.num_nodes), receivers), num_keys=2
        )
        return cls(jnp.searchsorted(owners, jnp.arange(adjacency.num_nodes + 1)), neighbours)

    def step(self, key: PRNGKeyArray, nodes: Int[Array, "walks"]) -> Int[Array, "walks"]:
        """Moves each node to a uniformly random neighbour. An isolated one stays."""
        first, stop = self.starts[nodes], self.starts[nodes + 1]
        drawn = jax.random.randint(key, nodes.shape, first, stop)
        return jnp.where(stop > first, self.neighbours.at[drawn].get(mode="clip"), nodes)

    def joined(self, first: Int[Array, "pairs"], second: Int[Array, "pairs"]) -> Bool[Array, "pairs"]:
        """Says which pairs are edges, by bisection within each list."""

        def halve(_: int, span: tuple[Array, Array]) -> tuple[Array, Array]:
            low, high = span
            middle = low + (high - low) // 2
            later = (low < high) & (self.neighbours.at[middle].get(mode="clip") < second)
            return jnp.where(later, middle + 1, low), jnp.where(later, high, middle)

        stop = self.starts[first + 1]
        place, _ = jax.lax.fori_loop(0, len(self.starts).bit_length(), halve, (self.starts[first], stop))
        return (place < stop) & (self.neighbours.at[place].get(mode="clip") == second)
