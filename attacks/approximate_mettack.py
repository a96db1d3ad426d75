"""A-Meta, the approximate Mettack. It is a different and weaker attack, so it has a name of its own."""

import dataclasses

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from attacks.meta_gradient import Weights
from attacks.mettack import Goal, Mettack
from attacks.pair_gradient import PairGradient
from robustgraph.graphs.graph import Graph, Labels
from robustgraph.graphs.propagation import normalize
from robustgraph.models.losses import cross_entropy
from robustgraph.models.method import compiled
from robustgraph.settings import option
from robustgraph.sizes import Sizes
from robustgraph.threats.attack import Attack


@dataclasses.dataclass(frozen=True)
class ApproximateMettack(Mettack):
    """Sums the outer loss's direct gradient along the surrogate's training (Zügner & Günnemann, 2019).

    Nothing is differentiated through the training, which uses Adam with `momentum` as its first decay rate.
    """

    learning_rate: float = option(0.01, above=0)

    def memory(self, sizes: Sizes) -> int:
        return 44 * sizes.nodes * self.steps * sizes.classes + Attack.memory(self, sizes)

    def seconds(self, sizes: Sizes, budget: int) -> float:
        rank = 2 * self.steps * sizes.classes
        return budget * (1e-3 * self.steps * sizes.coras + 4e-11 * sizes.nodes**2 * rank)

    def may_narrow(self, num_train: int, num_features: int, num_classes: int) -> bool:
        return False

    @compiled
    def gradient(
        self, key: PRNGKeyArray, graph: Graph, labels: Labels, goal: Goal
    ) -> tuple[Float[Array, ""], PairGradient]:
        operator, optimizer = normalize(graph.adjacency), optax.adam(self.learning_rate, b1=self.momentum)

        def inner_loss(weights: Weights) -> tuple[Array, tuple[Array, Array, Array]]:
            projected = graph.features @ (weights.first @ weights.second)
            hidden = operator @ projected
            logits = operator @ hidden
            return cross_entropy(logits[labels.train.nodes], labels.train.classes), (
                projected,
                hidden,
                logits,
            )

        def step(carry: tuple, _: None) -> tuple[tuple, tuple]:
            weights, state = carry
            slope, (projected, hidden, logits) = jax.grad(inner_loss, has_aux=True)(weights)
            value, logits_bar = jax.value_and_grad(self.outer_loss, argnums=1)(goal, logits)
            updates, state = optimizer.update(slope, state)
            # With the weights fixed, ∂L/∂Â = Z̄ (Â Y)ᵀ + (Â Z̄) Yᵀ.
            left, right = jnp.hstack([logits_bar, operator @ logits_bar]), jnp.hstack([hidden, projected])
            return (optax.apply_updates(weights, updates), state), (value, left, right)

        start = Weights.draw(key, graph.num_features, self.hidden, labels.num_classes)
        _, (values, *factors) = jax.lax.scan(step, (start, optimizer.init(start)), length=self.steps)
        left, right = (jnp.moveaxis(factor, 0, 1).reshape(graph.num_nodes, -1) for factor in factors)
        return values[-1], PairGradient.through_normalization(graph.adjacency, left, right)
