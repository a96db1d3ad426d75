"""An attack under local budgets as one pure function, which a training loop can call at every step."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from robustgraph.graphs.coins import arc_bits
from robustgraph.graphs.graph import Edges
from robustgraph.settings import Settings, option
from robustgraph.threats.rules import NodeRoom, Rules

_TINY = 1e-30


def fresh_pairs(
    key: PRNGKeyArray, adjacency: Edges, partners: int
) -> tuple[Int[Array, "pairs 2"], Bool[Array, "pairs"]]:
    """Draws distinct pairs, `partners` for each node, and marks those that are not edges.

    The nodes stand on a ring in a random order, and each is paired with the next few. So every pair is as
    likely as any other, and an edge is found among them from the places of its ends, without a search.
    """
    count = adjacency.num_nodes
    partners = min(partners, count - 1 if adjacency.directed else (count - 1) // 2)
    ring, places = jax.random.permutation(key, count), jnp.arange(count)
    ahead = ring[(places[None] + jnp.arange(1, partners + 1)[:, None]) % count]
    pairs = jnp.stack([jnp.tile(ring, partners), ahead.ravel()], axis=1)

    senders, receivers, weights = adjacency.arcs()
    place_of = jnp.zeros_like(ring).at[ring].set(places)
    steps = (place_of[receivers] - place_of[senders]) % count
    drawn = (weights != 0) & (steps >= 1) & (steps <= partners)
    taken = jnp.where(drawn, (steps - 1) * count + place_of[senders], len(pairs))
    return pairs, jnp.ones(len(pairs), bool).at[taken].set(False, mode="drop")


@dataclasses.dataclass(frozen=True)
class LocalAttack(Settings):
    """Projected gradient ascent on relaxed flips, under a budget in all and one at each node.

    The threat is that of LRBCD (Gosch et al., NeurIPS 2023). The steps and the projection are those of our
    `PRBCD`, on one block of pairs: every edge, and fresh insertions.
    """

    rate: float = option(0.2, at_least=0)
    """The budget, as a share of the edges that have an end among the attacked nodes."""
    degree_share: float = option(0.5, at_least=0)
    """At most this share of a node's degree, rounded down, may be flipped at it."""
    least_flips: int = option(1, at_least=0)
    """Any node may get this many. With 0, as in the paper, no leaf is ever attacked."""
    partners: int = option(6, at_least=1)
    """The block holds this many insertions for each node."""
    attack_steps: int = option(4, at_least=1)
    step_size: float = option(1.0, above=0)
    """How far the steepest pairs move in a step."""

    def __call__(
        self,
        key: PRNGKeyArray,
        loss: Callable[[Edges], Float[Array, ""]],
        adjacency: Edges,
        attacked: Bool[Array, "nodes"],
        present: Bool[Array, "nodes"],
    ) -> Edges:
        """Returns the edges after whole flips that raise `loss`, and touch only nodes that are `present`.

        The result is differentiable in the weights of `adjacency`, with the flips held fixed.
        """
        block_key, tie_key = jax.random.split(key)
        fresh, absent = fresh_pairs(block_key, adjacency, self.partners)
        pairs, weights = jnp.concat([adjacency.pairs, fresh]), jnp.pad(adjacency.weights, (0, len(fresh)))
        block, deletes = adjacency.with_pairs(pairs, weights).indexed(), weights != 0
        degrees = jnp.zeros(adjacency.num_nodes).at[pairs].add(deletes[:, None].astype(float))
        room = jnp.maximum(jnp.floor(self.degree_share * degrees), self.least_flips) * present
        rules = Rules((NodeRoom(room),), adjacency.num_nodes)
        allowed = jnp.concat([adjacency.weights != 0, absent]) & rules.allows(pairs, deletes)
        budget = jnp.round(self.rate * jnp.sum(deletes & attacked[pairs].any(axis=1)))
        head = min(4 * int(self.rate * len(adjacency.pairs) + 1), len(pairs))

        def flipped(weights: Array, extent: Array) -> Edges:
            change = jnp.where(deletes, -weights, adjacency.inserted_weight)
            return block.replace(weights=weights + change * extent)

        def ascend(carry: tuple[Array, Array], unused: None) -> tuple[tuple[Array, Array], None]:
            extent, frozen = carry[0], jax.lax.stop_gradient(weights)
            slopes = jnp.where(allowed, jax.grad(lambda extent: loss(flipped(frozen, extent)))(extent), 0)
            steepest = jax.lax.top_k(slopes, head // 4 or 1)[0]
            unit = jnp.sum(jnp.abs(steepest), where=jnp.arange(len(steepest)) < budget) / jnp.maximum(
                budget, 1
            )
            moved = jax.lax.stop_gradient(extent + self.step_size * slopes / (unit + _TINY))
            return (rules.project(pairs, deletes, moved, budget), moved), None

        nothing = jnp.zeros_like(weights)
        _, moved = jax.lax.scan(ascend, (nothing, nothing), length=self.attack_steps)[0]
        # Ties go by the pair and not by its place, so the order of the edges changes nothing.
        ends = pairs if adjacency.directed else jnp.sort(pairs, axis=1)
        jitter = 1 + 1e-3 * arc_bits(tie_key, ends[:, 0], ends[:, 1]) / 2.0**32
        ranks, best = jax.lax.top_k(jnp.where(allowed, moved * jitter, 0), head)
        fits = rules.select(pairs[best], deletes[best], ranks > 0)
        return flipped(weights, nothing.at[best].set(fits & (jnp.cumsum(fits) <= budget)))
