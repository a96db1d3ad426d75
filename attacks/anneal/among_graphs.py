"""The search in a collection. Its graphs are independent, so each pass tries a move in every one of them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt32

from attacks.anneal.aim import Aim
from attacks.anneal.board import Board, Flips, chosen, insertions, no_flips
from attacks.anneal.draws import Draws
from attacks.anneal.drivers import driver_for
from attacks.anneal.effort import RESERVE
from attacks.anneal.inquiry import Found, Inquiry, taken
from attacks.anneal.oracle import Oracle
from robustgraph import progress
from robustgraph.graphs.graph import Graph
from robustgraph.graphs.graph_index import GraphIndex
from robustgraph.threats.ledger import Ledger
from robustgraph.threats.rules import Rules

_TRIES = 8
"""Moves drawn in each graph, of which the first that is allowed is made."""
_DELETES, _KEEPS_AN_END, _EMPTIES = 0.25, 0.6, 0.02
_TEMPERATURE = 0.1
_PARTS = 10


class Layout(NamedTuple):
    """Each graph owns a run of nodes, and a run of slots as long as its share of the budget."""

    first_node: Int[Array, "graphs"]
    nodes: Int[Array, "graphs"]
    first_slot: Int[Array, "graphs"]
    share: Int[Array, "graphs"]
    graph_of_slot: Int[Array, "slots"]
    graph_of_node: Int[Array, "nodes"]
    origin: Int[Array, "nodes"]
    """Each node's number in the whole collection, which the rules go by."""
    rounds: Int[Array, ""]


class Search(NamedTuple):
    layout: Layout
    aim: Aim
    rules: Rules
    oracle: Oracle


class Chain(NamedTuple):
    seed: UInt32[Array, ""]
    round: Int[Array, ""]
    flips: Flips
    margins: Float[Array, "graphs"]
    scale: Float[Array, "graphs"]
    """By how much moves have lately changed each graph's margin."""
    best: Flips
    best_margins: Float[Array, "graphs"]


def one_round(search: Search, chain: Chain, repeat: Callable[..., Any]) -> Chain:
    """Makes one query, or two of a random victim, which is asked about both sets on the same fresh noise."""
    layout, aim, rules, oracle = search
    flips, feasible = _move(layout, oracle.board, rules, chain)
    if random := oracle.victim.abilities.random:
        chain = chain._replace(margins=aim.margins(oracle(chain.flips, no_flips(0), chain.round)))
    chain = _judge(layout, chain, flips, feasible, aim.margins(oracle(flips, no_flips(0), chain.round)))
    return chain._replace(best=chain.flips) if random else chain


@jax.jit
def _move(layout: Layout, board: Board, rules: Rules, chain: Chain) -> tuple[Flips, Bool[Array, "graphs"]]:
    """Replaces the next slot of every graph. Returns the new set, and the graphs that obey the rules."""
    draws, count, active = Draws(chain.seed).at(chain.round), len(layout.share), layout.share > 0
    slots = jnp.where(
        active, layout.first_slot + chain.round % jnp.maximum(layout.share, 1), len(chain.flips.live)
    )
    old = chain.flips.at(slots)
    kept = chain.flips._replace(live=chain.flips.live.at[slots].set(False, mode="drop"))

    def anywhere(name: str) -> Array:
        return layout.first_node + draws.below(name, jnp.tile(layout.nodes, (_TRIES, 1)))

    def by_chance(name: str, chance: float) -> Array:
        return draws.uniform(name, _TRIES, count) < chance

    old_end = jnp.where(by_chance("end", 0.5), old.ends[:, 0], old.ends[:, 1])
    first = jnp.where(old.live & by_chance("keep", _KEEPS_AN_END), old_end, anywhere("first")).ravel()
    pairs = jnp.stack([first, anywhere("second").ravel()], axis=1)
    pairs = chosen(by_chance("direction", 0.5).ravel(), pairs, pairs[:, ::-1])
    tries = chosen(by_chance("kind", _DELETES).ravel(), board.deletions(draws, first), insertions(pairs))
    left = rules.spend(layout.origin[kept.ends], kept.deletes, kept.live)
    tries = board.fresh(draws, chain.flips, tries.only(left.allows(layout.origin[tries.ends], tries.deletes)))
    new = tries.at(tries.live.reshape(_TRIES, count).argmax(axis=0) * count + jnp.arange(count))
    new = new.only(active & ~(old.live & by_chance("empty", _EMPTIES)[0]))
    overdrawn = left.spend(layout.origin[new.ends], new.deletes, new.live).overdrawn(rules)[layout.origin]
    return kept.placed(slots, new), ~jnp.zeros(count, bool).at[layout.graph_of_node].max(overdrawn)


@jax.jit
def _judge(layout: Layout, chain: Chain, flips: Flips, feasible: Array, margins: Array) -> Chain:
    """Keeps or undoes each graph's move by the Metropolis rule, and keeps each graph's lowest margin."""
    gain, heat = chain.margins - margins, _TEMPERATURE * chain.scale * (1 - chain.round / layout.rounds)
    luck = jnp.log(Draws(chain.seed).at(chain.round).uniform("accept", len(gain)))
    accepted, better = feasible & (gain >= heat * luck), feasible & (margins < chain.best_margins)
    return chain._replace(
        round=chain.round + 1,
        flips=chosen(accepted[layout.graph_of_slot], flips, chain.flips),
        margins=jnp.where(accepted, margins, chain.margins),
        scale=0.9 * chain.scale + 0.1 * jnp.nan_to_num(jnp.abs(gain)),
        best=chosen(better[layout.graph_of_slot], flips, chain.best),
        best_margins=jnp.where(better, margins, chain.best_margins),
    )


def only_graphs(graph: Graph, kept: np.ndarray) -> tuple[Graph, np.ndarray]:
    """Returns the collection of the `kept` graphs, which are sorted, and its nodes' numbers in the whole."""
    assert graph.graph_index is not None
    graph_of, (pairs, weights) = np.asarray(graph.graph_index.of_node), graph.adjacency.present()
    inside = np.isin(graph_of, kept)
    origin, edges = np.flatnonzero(inside), inside[pairs[:, 0]]
    pairs = np.searchsorted(origin, pairs[edges]).astype(np.int32)
    adjacency = graph.adjacency.with_pairs(jax.device_put(pairs), jax.device_put(weights[edges]), len(origin))
    index = GraphIndex.create(np.searchsorted(kept, graph_of[origin]), pairs, len(origin))
    features = jax.device_put(np.asarray(graph.features)[origin])
    return graph.replace(features=features, adjacency=adjacency, graph_index=index), origin


def search_graphs(inquiry: Inquiry, origin: np.ndarray, start: Ledger, hint: Ledger, queries: int) -> Found:
    """Attacks the inquiry's graphs, whose nodes are those at `origin` in the ledger's collection."""
    search, chain = begin(inquiry, origin, start, hint, queries)
    chains, drive = [chain], driver_for(inquiry.oracle.victim, queries)
    earlier, ends = chains, int(search.layout.rounds) * np.arange(_PARTS + 1) // _PARTS
    for count in progress.track(np.diff(ends).tolist(), "Anneal"):
        earlier, chains = chains, drive(one_round, search, chains, count)
        inquiry.queries += count * (1 + inquiry.random)
    found = taken(start, origin[chains[0].best.listed()])
    harm, before = inquiry.harm(np.searchsorted(origin, found.flips)), inquiry.harm(earlier[0].best.listed())
    if len(hint.flips) and inquiry.harm(np.searchsorted(origin, hint.flips)) > harm:
        return Found(hint, 0.0)
    return Found(found, max(harm - before, 0.0), bool(ends[-1] < 2 * np.asarray(search.layout.share).max()))


def begin(
    inquiry: Inquiry, origin: np.ndarray, start: Ledger, hint: Ledger, queries: int
) -> tuple[Search, Chain]:
    assert start.rules.groups is not None and inquiry.graph.graph_index is not None
    graph_of, slots = np.asarray(inquiry.graph.graph_index.of_node), inquiry.shape.slots
    nodes = np.bincount(graph_of)
    first_node = np.cumsum(nodes) - nodes
    share = start.rules.groups.left[start.rules.groups.group_of[origin[first_node]]]
    first_slot, owners = np.cumsum(share) - share, np.repeat(np.arange(len(share)), share)
    rounds = (queries - inquiry.queries - RESERVE) // (1 + inquiry.random)
    arrays = (
        first_node,
        nodes,
        first_slot,
        share,
        np.pad(owners, (0, slots - len(owners))),
        graph_of,
        origin,
        rounds,
    )
    layout = Layout(*jax.device_put([np.asarray(x, np.int32) for x in arrays]))

    pairs = np.searchsorted(origin, hint.flips)
    pairs = pairs[np.argsort(graph_of[pairs[:, 0]], kind="stable")]
    graphs, flips, given = graph_of[pairs[:, 0]], no_flips(slots), inquiry.board.holding(pairs, len(pairs))
    for field, values in zip(flips, given, strict=True):
        np.asarray(field)[first_slot[graphs] + np.arange(len(pairs)) - np.searchsorted(graphs, graphs)] = (
            values
        )
    aim = inquiry.aim()
    now = aim.margins(inquiry.ask(inquiry.oracle, flips=flips))
    seed, scale = inquiry.rng.integers(2**32, dtype=np.uint32), np.zeros(len(share), np.float32)
    state: Any = seed, np.int32(0), flips, now, scale, flips, now
    return Search(layout, aim, jax.device_put(start.rules), inquiry.oracle), jax.device_put(Chain(*state))
