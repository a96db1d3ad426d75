"""Networks that aggregate robustly over each node's strongest neighbours in personalised PageRank."""

import abc
import dataclasses
import itertools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from robustgraph.graphs.graph import Edges, Graph
from robustgraph.graphs.propagation import normalize
from robustgraph.graphs.similarity import by_node_blocks
from robustgraph.graphs.sparse import Matrix
from robustgraph.models.layers import Params, batch_norm, batch_norm_layer, dropout, glorot_layer
from robustgraph.models.method import Logits, Traits
from robustgraph.models.supervised import Focus, Supervised, TrainingPass
from robustgraph.models.training import State
from robustgraph.settings import option
from robustgraph.sizes import Sizes

_TOLERANCE = 1e-6


class Table(NamedTuple):
    """k weighted neighbours a node, itself included. A weight of 0 is an empty place."""

    nodes: Int[Array, "nodes k"]
    weights: Float[Array, "nodes k"]


def pagerank(
    operator: Matrix, seeds: Float[Array, "nodes block"], alpha: float
) -> Float[Array, "nodes block"]:
    """Returns α (I - (1 - α) Â)^-1 seeds, by Richardson's iteration with the best fixed momentum."""
    momentum = 2 / (1 + math.sqrt(1 - (1 - alpha) ** 2))
    steps = math.ceil(2 * math.log(_TOLERANCE) / math.log(max(momentum - 1, _TOLERANCE)))

    def solve(system: Any, target: Array) -> Array:
        def step(_: Any, last: tuple[Array, Array]) -> tuple[Array, Array]:
            x, earlier = last
            return momentum * (x + target - system(x)) + (1 - momentum) * earlier, x

        return jax.lax.fori_loop(0, steps, step, (target, jnp.zeros_like(target)))[0]

    return jax.lax.custom_linear_solve(
        lambda x: x - (1 - alpha) * (operator @ x), alpha * seeds, solve, symmetric=True
    )


def diffusion(adjacency: Edges, alpha: float, k: int) -> Table:
    """Graph diffusion convolution (Gasteiger et al., 2019), normalised as Geisler et al. do.

    Each row keeps its k largest entries and is scaled to sum to 1, and then the columns' sums scale both
    sides. Time is nodes × edges, and memory is linear. The solver needs a symmetric matrix, so a directed
    graph is made undirected.
    """
    count, operator = adjacency.num_nodes, normalize(adjacency.undirected().indexed())

    def strongest(block: Array) -> Table:
        own = jnp.arange(count)[:, None] == block[None]
        scores = pagerank(operator, own.astype(adjacency.weights.dtype), alpha).T
        # Ranked on 12 bits, so that equal scores tie whatever the order of their sums.
        ranks = jnp.where(own.T, 2, jax.lax.reduce_precision(jax.lax.stop_gradient(scores), 8, 12))
        nodes = jax.lax.top_k(ranks, min(k, count))[1]
        weights = jnp.take_along_axis(scores, nodes, axis=1)
        weights = jnp.where(weights < 0, 0, weights)
        return Table(nodes, weights / jnp.maximum(weights.sum(axis=1, keepdims=True), _TOLERANCE))

    nodes, weights = by_node_blocks(strongest, count, 8 * count)
    scale = jax.lax.rsqrt(jnp.zeros(count, weights.dtype).at[nodes].add(weights))
    return Table(nodes, scale[:, None] * weights * scale[nodes])


@dataclasses.dataclass(frozen=True)
class RobustDiffusion(Supervised):
    """A GCN on `diffusion` whose sum gives less weight to outlying messages. A subclass writes `distances`.

    With row weights a and s = softmax(-distances / T), a node receives (Σ a) Σ s a y / Σ s a. As T grows this
    becomes the plain weighted sum.
    """

    epoch_seconds = 0.012

    epochs: int = option(3000, at_least=0)
    weight_decay: float = option(1e-3, at_least=0)
    keep: str = option("loss", choices=("either", "accuracy", "loss", "last"))
    patience: int = option(50, at_least=0)
    hidden: int = option(64, at_least=1)
    layers: int = option(2, at_least=1)
    batch_norm: bool = False
    dropout: float = option(0.5, at_least=0, below=1)
    alpha: float = option(0.15, at_least=0.01, at_most=1)
    neighbours: int = option(64, at_least=1)
    temperature: float = option(0.5, above=0)

    @abc.abstractmethod
    def distances(
        self, messages: Float[Array, "nodes k width"], weights: Float[Array, "nodes k"]
    ) -> Float[Array, "nodes k"]:
        """Says how far each message lies from the centre of its node's messages."""

    @property
    def traits(self) -> Traits:
        return Traits(local=True, slow=True)

    def forward_seconds(self, sizes: Sizes) -> float:
        return sizes.coras * (0.1 + 2e-4 * sizes.nodes)

    def memory(self, sizes: Sizes) -> int:
        return 40 * sizes.nodes * self.neighbours

    def init(self, key: PRNGKeyArray, graph: Graph, num_classes: int) -> Params:
        widths = itertools.pairwise([graph.num_features, *[self.hidden] * (self.layers - 1), num_classes])
        keys = jax.random.split(key, self.layers)
        norms = [batch_norm_layer(self.hidden) for _ in range((self.layers - 1) * self.batch_norm)]
        return {
            "layers": [glorot_layer(key, *shape) for key, shape in zip(keys, widths, strict=True)],
            "norms": [norm for norm, _ in norms],
            "running": [running for _, running in norms],
        }

    def prepare(self, params: Params, features: Matrix) -> Float[Array, "nodes hidden"]:
        return features @ params["layers"][0]["weight"]

    def operator(self, adjacency: Edges) -> Table:
        return diffusion(adjacency, self.alpha, self.neighbours)

    def aggregate(self, table: Table, x: Float[Array, "nodes width"]) -> Float[Array, "rows width"]:
        def receive(block: Array) -> Array:
            messages, weights = x[table.nodes[block]], table.weights[block]
            closeness = jnp.where(
                weights > 0, -self.distances(messages, weights) / self.temperature, -jnp.inf
            )
            shares = weights * jax.nn.softmax(closeness)
            shares *= weights.sum(axis=1, keepdims=True) / shares.sum(axis=1, keepdims=True)
            return jnp.einsum("nk,nkw->nw", shares, messages)

        count, k = table.nodes.shape
        return by_node_blocks(receive, count, 8 * k * max(k, x.shape[1]))

    def _run(
        self, nodes: Any, params: Params, x: Array, table: Table, key: PRNGKeyArray | None
    ) -> tuple[Logits, State]:
        running = []
        for number, (layer, following) in enumerate(itertools.pairwise(params["layers"])):
            x = self.aggregate(table, x) + layer["bias"][None]
            if self.batch_norm:
                x, statistics = batch_norm(
                    params["norms"][number], params["running"][number], x, key is not None
                )
                running.append(statistics)
            dropout_key = None if key is None else jax.random.fold_in(key, number)
            x = dropout(dropout_key, jax.nn.relu(x), self.dropout) @ following["weight"]
        chosen = Table(table.nodes[nodes], table.weights[nodes])
        return self.aggregate(chosen, x) + params["layers"][-1]["bias"][None], running

    def network(
        self, params: Params, prepared: Any, operator: Any, dropout_key: PRNGKeyArray | None
    ) -> Logits:
        return self._run(slice(None), params, prepared, operator, dropout_key)[0]

    def focus(self, nodes: Int[Array, "chosen"], features: Matrix, operator: Any) -> Focus:
        def logits(params: Params, prepared: Any, dropout_key: PRNGKeyArray | None) -> Logits:
            return self._run(nodes, params, prepared, operator, dropout_key)[0]

        return Focus(nodes, features, operator, logits)

    def training_pass(self, params: Params, prepared: Any, focus: Focus, key: PRNGKeyArray) -> TrainingPass:
        logits, running = self._run(focus.nodes, params, prepared, focus.operator, key)
        return TrainingPass(logits, running=running)
