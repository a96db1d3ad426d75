"""Node2Vec: a table of embeddings, learnt from random walks and no features."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Int, PRNGKeyArray

from res_jax.encoder import NO_NOISE, Embeddings, Encoder, Noise, StepLoss
from robustgraph.graphs.graph import Edges, Graph
from robustgraph.graphs.neighbours import NeighbourLists
from robustgraph.models.layers import Params
from robustgraph.models.losses import node_batch
from robustgraph.models.method import Traits
from robustgraph.settings import option

Walks = Int[Array, "walks length"]


def on_touched_rows(inner: optax.GradientTransformation) -> optax.GradientTransformation:
    """Leaves a row without gradient as it is, with its moments, as PyTorch's sparse Adam does."""

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        touched = jnp.any(updates != 0, axis=1, keepdims=True)
        steps, moved = inner.update(updates, state, params)
        kept = jax.tree.map(lambda new, old: jnp.where(touched, new, old) if new.ndim else new, moved, state)
        return jax.tree.map(lambda step: step * touched, steps), kept

    return optax.GradientTransformation(inner.init, update)


@dataclasses.dataclass(frozen=True)
class Node2Vec(Encoder):
    """Grover & Leskovec (KDD 2016), with negative sampling as in PyTorch Geometric.

    It has no network to run on another graph, so it can be poisoned but neither evaded nor certified.
    """

    epoch_seconds = 0.5

    epochs: int = option(30, at_least=0)
    learning_rate: float = option(0.01, above=0)
    weight_decay: float = option(0.0, at_least=0)
    width: int = option(128, at_least=1)
    walks: int = option(10, at_least=1)
    length: int = option(20, at_least=2)
    window: int = option(10, at_least=2)
    batch_size: int = option(128, at_least=1)
    p: float = option(1.0, at_least=0.01, at_most=100)
    """A step back has the weight 1 / p."""
    q: float = option(1.0, at_least=0.01, at_most=100)
    """A step to a node that the previous one is not joined to has the weight 1 / q."""

    @property
    def traits(self) -> Traits:
        return Traits(differentiable=False, stores_graph=True, slow=True, takes_weights=False)

    def init(self, key: PRNGKeyArray, graph: Graph) -> Params:
        return jax.random.normal(key, (graph.num_nodes, self.width))

    def project(self, encoder: Params, features: Any) -> Any:
        return encoder

    def encode(self, encoder: Params, projected: Any, adjacency: Edges) -> Embeddings:
        return projected

    def steps_an_epoch(self, graph: Graph) -> int:
        return -(-graph.num_nodes // self.batch_size)

    def optimizer(self) -> optax.GradientTransformation:
        return on_touched_rows(super().optimizer())

    def walk(self, key: PRNGKeyArray, lists: NeighbourLists, starts: Int[Array, "walks"]) -> Walks:
        """Biased steps are drawn exactly, by rejection from uniform ones."""

        def biased(key: PRNGKeyArray, previous: Array, current: Array) -> Array:
            def attempt(state: tuple[Array, Array]) -> tuple[Array, Array]:
                key, step_key, coin_key = jax.random.split(state[0], 3)
                drawn = lists.step(step_key, current)
                onward = jnp.where(lists.joined(previous, drawn), 1, 1 / self.q)
                weight = jnp.where(drawn == previous, 1 / self.p, onward) / max(1, 1 / self.p, 1 / self.q)
                return key, jnp.where(
                    (state[1] < 0) & jax.random.bernoulli(coin_key, weight), drawn, state[1]
                )

            return jax.lax.while_loop(lambda s: (s[1] < 0).any(), attempt, (key, jnp.full_like(current, -1)))[
                1
            ]

        def step(ends: tuple[Array, Array], key: PRNGKeyArray) -> tuple[tuple[Array, Array], Array]:
            following = lists.step(key, ends[1]) if self.p == self.q == 1 else biased(key, *ends)
            return (ends[1], following), following

        keys = jax.random.split(key, self.length - 1)
        second = lists.step(keys[0], starts)
        return jnp.vstack([starts, second, jax.lax.scan(step, (starts, second), keys[1:])[1]]).T

    def window_loss(self, table: Embeddings, sequences: Walks, sign: int) -> Array:
        """Returns the mean of softplus(sign z_a·z_b), where a begins a window and b is the rest of it."""
        window = min(self.window, self.length)
        rows, firsts = table[sequences], self.length - window + 1
        gaps = np.arange(self.length) - np.arange(firsts)[:, None]
        products = jnp.einsum("wad,wbd->wab", rows[:, :firsts], rows)
        return jnp.mean(jax.nn.softplus(sign * products), where=(gaps > 0) & (gaps < window))

    def objective(self, graph: Graph, noise: Noise = NO_NOISE) -> StepLoss:
        lists, count = NeighbourLists.of(graph.adjacency), graph.num_nodes

        def loss(table: Params, key: PRNGKeyArray) -> tuple[Array, None]:
            batch_key, walk_key, random_key = jax.random.split(key, 3)
            starts = jnp.repeat(jnp.arange(count)[node_batch(batch_key, count, self.batch_size)], self.walks)
            walks = self.walk(walk_key, lists, starts)
            jumps = jax.random.randint(random_key, walks.shape, 0, count).at[:, 0].set(starts)
            return self.window_loss(table, walks, -1) + self.window_loss(table, jumps, 1), None

        return loss
