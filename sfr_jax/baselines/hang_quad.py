"""HANG-quad: node states that follow a Hamiltonian flow with a quadratic kinetic energy."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Float, PRNGKeyArray

from robustgraph.graphs.coins import arc_bits
from robustgraph.graphs.graph import Edges, Graph
from robustgraph.graphs.sparse import Matrix
from robustgraph.models.layers import (
    Params,
    batch_norm,
    batch_norm_layer,
    dropout,
    glorot_layer,
    linear,
    torch_layer,
)
from robustgraph.models.method import Logits, Traits
from robustgraph.models.supervised import Focus, Supervised, TrainingPass
from robustgraph.models.training import State
from robustgraph.settings import option
from robustgraph.sizes import Sizes

States = Float[Array, "nodes hidden"]


@dataclasses.dataclass(frozen=True)
class HANGQuad(Supervised):
    """Zhao et al., NeurIPS 2023. The energy is H(q, p) = tr(pᵀ A² p) / N + ‖GAT(q)‖, with the raw A.

    Both states start at BatchNorm(X W), take `steps` Euler steps, and the classifier reads p. The paper's
    flow is "hamiltonian": dq = ∂H/∂p and dp = -∂H/∂q. The authors' code, behind their published figures,
    swaps the two. In that "released" flow dp = ∂H/∂p, so q and the attention never matter, and with the
    factor 1 / N the model is close to an MLP. In both, dp is mixed with the starting state by a learnt share.
    """

    epoch_seconds = 0.005

    epochs: int = option(800, at_least=0)
    learning_rate: float = option(0.005, above=0)
    keep: str = option("accuracy", choices=("either", "accuracy", "loss", "last"))
    patience: int = option(150, at_least=0)
    hidden: int = option(64, at_least=1)
    dropout: float = option(0.4, at_least=0, below=1)
    steps: int = option(8, at_least=1)
    flow: str = option("released", choices=("released", "hamiltonian"))

    @property
    def traits(self) -> Traits:
        return Traits(slow=True, takes_weights=False)  # the raw A would grow with the unit of the weights

    def memory(self, sizes: Sizes) -> int:
        messages = 4 * sizes.edges if self.flow == "hamiltonian" else 0
        return 8 * self.steps * self.hidden * (sizes.nodes + messages)

    def init(self, key: PRNGKeyArray, graph: Graph, num_classes: int) -> Params:
        keys = jax.random.split(key, 4)
        norm, running = batch_norm_layer(self.hidden)
        params = {
            "first": torch_layer(keys[0], graph.num_features, self.hidden),
            "norm": norm,
            "source": jnp.float32(0),
            "head": torch_layer(keys[1], self.hidden, num_classes),
            "running": running,
        }
        if self.flow == "hamiltonian":
            ends = glorot_layer(keys[2], self.hidden, 2)["weight"]
            params["attention"] = glorot_layer(keys[3], self.hidden, self.hidden) | {"ends": ends}
        return params

    @property
    def dropped_input_share(self) -> float:
        return self.dropout

    def prepare(self, params: Params, features: Matrix) -> States:
        return linear(params["first"], features)

    def operator(self, adjacency: Edges) -> Edges:
        """The gradient of the kinetic energy is 2 A² p / N only for a symmetric A."""
        return adjacency.undirected()

    def potential(self, layer: Params, q: States, adjacency: Edges, key: PRNGKeyArray | None) -> Array:
        """Returns ‖GAT(q)‖ for one head with self-loops. An edge's weight multiplies its attention."""
        count, messages = len(q), q @ layer["weight"]
        senders, receivers, weights = (
            jnp.concat(parts)
            for parts in zip(
                adjacency.arcs(), (jnp.arange(count), jnp.arange(count), jnp.ones(count)), strict=True
            )
        )
        ends = messages @ layer["ends"]
        scores = jax.nn.leaky_relu(ends[senders, 0] + ends[receivers, 1], 0.2)
        highest = jraph.segment_max(
            jax.lax.stop_gradient(jnp.where(weights > 0, scores, -jnp.inf)), receivers, count
        )
        # The cap only touches absent edges, whose scores may exceed those of all present ones.
        attention = weights * jnp.exp(jnp.minimum(scores - highest[receivers], 20))
        attention /= jraph.segment_sum(attention, receivers, count)[receivers]
        if key is not None:
            attention *= (arc_bits(key, senders, receivers) >= self.dropout * 2.0**32) / (1 - self.dropout)
        output = (
            jraph.segment_sum(attention[:, None] * messages[senders], receivers, count) + layer["bias"][None]
        )
        return jnp.sqrt(jnp.sum(output**2) + 1e-12)

    def evolved(self, params: Params, start: States, adjacency: Edges, key: PRNGKeyArray | None) -> States:
        """Returns the last p."""
        matrix, share = adjacency.matrix(), jax.nn.sigmoid(params["source"])
        source = share * jax.lax.stop_gradient(start)

        def step(number: Array, states: tuple[States, States]) -> tuple[States, States]:
            q, p = states
            velocity = 2 / len(p) * (matrix @ (matrix @ p))
            if self.flow == "released":
                return q, p + (1 - share) * velocity + source
            step_key = None if key is None else jax.random.fold_in(key, number)
            force = -jax.grad(self.potential, argnums=1)(params["attention"], q, adjacency, step_key)
            return q + velocity, p + (1 - share) * force + source

        return jax.lax.fori_loop(0, self.steps, step, (start, start))[1]

    def _run(
        self, params: Params, prepared: Any, adjacency: Edges, key: PRNGKeyArray | None
    ) -> tuple[Logits, State]:
        flow_key, dropout_key = (None, None) if key is None else jax.random.split(key)
        start, running = batch_norm(params["norm"], params["running"], prepared, training=key is not None)
        last = jax.nn.relu(self.evolved(params, start, adjacency, flow_key))
        return linear(params["head"], dropout(dropout_key, last, self.dropout)), running

    def network(
        self, params: Params, prepared: Any, operator: Any, dropout_key: PRNGKeyArray | None
    ) -> Logits:
        return self._run(params, prepared, operator, dropout_key)[0]

    def training_pass(self, params: Params, prepared: Any, focus: Focus, key: PRNGKeyArray) -> TrainingPass:
        logits, running = self._run(params, prepared, focus.operator, key)
        return TrainingPass(logits[focus.nodes], running=running)
