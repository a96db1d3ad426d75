"""The continuous relaxation that the projected attacks share.

Every clean edge and every candidate insertion has a variable p in [0, 1], the extent to which it is flipped.
An edge of weight w then weighs (1 - p) w, and a candidate p times the inserted weight.
"""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from robustgraph import progress
from robustgraph.graphs import pairs as pair_sets
from robustgraph.graphs.graph import Graph
from robustgraph.sizes import Sizes
from robustgraph.threats.candidates import (
    all_pairs,
    count_open,
    sample_insertions,
    spend_the_rest,
)
from robustgraph.threats.ledger import Ledger
from robustgraph.threats.objectives import Objective
from robustgraph.threats.rules import Rules
from robustgraph.threats.trimming import harm
from robustgraph.threats.victim import jit_unless_on_host


class Block(struct.PyTreeNode):
    """A graph that holds the pairs under consideration, the absent ones at weight 0."""

    graph: Graph
    allowed: Bool[Array, "pairs"]
    is_complete: bool = struct.field(pytree_node=False, default=False)

    @classmethod
    def sampled(
        cls, graph: Graph, ledger: Ledger, present: np.ndarray, absent: np.ndarray, size: int
    ) -> Self:
        """Lays out the `present` pairs, then the `absent` ones, then padding up to `size`.

        No absent pair may be a clean edge or one of the ledger's flips.
        """
        count = len(present) + len(absent)
        pairs, weights = np.zeros((size, 2), np.int32), np.zeros(size, np.float32)
        pairs[: len(present)], pairs[len(present) : count] = present, absent
        if np.array_equal(present, ledger.clean) and not len(ledger.flips):  # nothing needs looking up
            weights[: len(present)], deletable = (
                ledger.weights,
                ledger.rules.allows(present, np.ones(len(present), bool)),
            )
        else:
            weights[: len(present)], deletable = ledger.weights_of(present), ledger.allows(present)
        allowed = [deletable, ledger.rules.allows(absent, np.zeros(len(absent), bool))]
        adjacency = graph.adjacency.with_host_pairs(pairs, weights)
        return cls(
            graph.replace(adjacency=adjacency),
            jax.device_put(np.pad(np.concatenate(allowed), (0, size - count))),
        )

    @classmethod
    def complete(cls, graph: Graph, ledger: Ledger) -> Self:
        """Holds all pairs, which propagate as a dense matrix. In a collection, those within its graphs."""
        if ledger.rules.groups:
            absent = sample_insertions(np.random.default_rng(0), ledger, count_open(ledger))
            block = cls.sampled(graph, ledger, ledger.clean, absent, len(ledger.clean) + len(absent))
            return block.replace(is_complete=True)
        pairs = all_pairs(graph.num_nodes, ledger.directed)
        weights = np.zeros(len(pairs), np.float32)
        weights[ledger.is_clean_edge(pairs)] = ledger.weights  # both are in canonical order
        adjacency = graph.adjacency.with_host_pairs(pairs, weights, dense=True)
        return cls(graph.replace(adjacency=adjacency), jax.device_put(ledger.allows(pairs)), is_complete=True)

    @property
    def pairs(self) -> np.ndarray:
        return np.asarray(self.graph.adjacency.pairs)

    def insertions(self) -> np.ndarray:
        """Marks the absent pairs that may be inserted."""
        return np.asarray(self.allowed) & (np.asarray(self.graph.adjacency.weights) == 0)

    def flipped(self, extent: Float[Array, "pairs"]) -> Graph:
        weights, inserted = self.graph.adjacency.weights, self.graph.adjacency.inserted_weight
        return self.graph.with_weights(weights + jnp.where(weights == 0, inserted, -weights) * extent)


@jit_unless_on_host
def slope(
    objective: Objective, key: PRNGKeyArray, block: Block, extent: Any
) -> tuple[Float[Array, ""], Float[Array, "pairs"]]:
    """Returns the objective and its gradient in the extents, which is 0 where no flip is allowed."""
    graph = block.flipped(extent)
    value, in_weights = objective.gradient(key, graph)
    pull_back = jax.vjp(lambda extent: block.flipped(extent).adjacency.weights, extent)[1]
    return value, jnp.where(
        block.allowed, pull_back(jnp.asarray(in_weights, graph.adjacency.weights.dtype))[0], 0
    )


def step_seconds(sizes: Sizes, block_size: int) -> float:
    """Estimates drawing a block and taking a GCN's gradient on it."""
    pairs = min(sizes.edges + block_size, sizes.pairs)
    return 0.001 + (3e-7 * pairs + 1e-6 * sizes.nodes) * max(1, sizes.classes / 32)


@jax.jit
def within_budgets(block: Block, extent: Any, budget: Any, rules: Rules) -> Float[Array, "pairs"]:
    adjacency = block.graph.adjacency
    return rules.project(adjacency.pairs, adjacency.weights != 0, extent, budget)


class Solution(NamedTuple):
    """The pairs with a positive extent, on the host."""

    pairs: np.ndarray
    extent: np.ndarray

    @classmethod
    def within(cls, block: Block, extent: np.ndarray) -> "Solution":
        chosen = np.flatnonzero(extent > 0)
        return cls(block.pairs.take(chosen, axis=0), extent[chosen])

    def extent_at(self, pairs: np.ndarray, directed: bool = False) -> np.ndarray:
        """Looks up the extents of `pairs`, which are 0 for any that are not here."""
        # The few pairs here are looked up in the many. One that is not found goes to a spare last place.
        extent = np.zeros(len(pairs) + 1, np.float32)
        extent[pair_sets.positions(pairs, self.pairs, directed)] = self.extent
        return extent[:-1]


def best_rounding(
    key: PRNGKeyArray,
    rng: np.random.Generator,
    objective: Objective,
    ledger: Ledger,
    solution: Solution,
    reserve: np.ndarray,
    tries: int,
) -> np.ndarray:
    """Rounds a solution in several ways, and returns the flips that hurt the exact victim most.

    The first try takes the largest extents. The others rank pairs by extent / uniform noise, which puts a
    Bernoulli draw first and yet fills the budget exactly. The pairs in `reserve` follow, in their order.
    """
    scored = []
    for attempt in progress.track(range(tries), "roundings"):
        noise = 1 - rng.random(len(solution.extent)) if attempt else 1
        trial = ledger.fork()
        trial.take(np.concatenate([solution.pairs[np.argsort(-solution.extent / noise)], reserve]))
        spend_the_rest(rng, trial)
        scored.append((harm(objective, key, trial), trial.flips))
    return max(scored, key=lambda pair: pair[0])[1]


def largest(scores: np.ndarray, count: int) -> np.ndarray:
    """Returns the indices of the `count` largest scores, largest first."""
    top = np.argpartition(-scores, count)[:count] if count < len(scores) else np.arange(len(scores))
    return top[np.argsort(-scores[top], kind="stable")]
