"""CLGA: poisoning without labels, by the gradient of a contrastive loss."""

import dataclasses
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from attacks.greedy import flip_greedily
from attacks.pair_gradient import PairGradient
from robustgraph.graphs.graph import Edges, Graph
from robustgraph.graphs.propagation import Operator, normalize
from robustgraph.graphs.sparse import Matrix
from robustgraph.models.layers import Params
from robustgraph.models.method import compiled
from robustgraph.settings import option
from robustgraph.sizes import Sizes
from robustgraph.threats.attack import Attack, Info, Knowledge
from robustgraph.threats.ledger import Ledger


class Contrastive(Protocol):
    """What CLGA needs of its surrogate. `res_jax.Grace` is one."""

    def pretrain(
        self, key: PRNGKeyArray, graph: Graph, *, start: Params = None, epochs: int | None = None
    ) -> tuple[Params, Any]: ...

    def memory(self, sizes: Sizes) -> int: ...

    def seconds(self, sizes: Sizes) -> float: ...

    def views(self, key: PRNGKeyArray, adjacency: Edges) -> tuple[Edges, Edges]: ...

    def contrast(
        self,
        encoder: Params,
        key: PRNGKeyArray,
        features: Matrix,
        first: Operator,
        second: Operator,
        nodes: int,
    ) -> Array: ...


class _Tapped:
    """Â that records each x it multiplies, and adds the next of `offsets` to the product.

    The gradients of the offsets and the recorded inputs are then the two factors of ∂L/∂Â.
    """

    def __init__(self, adjacency: Edges, offsets: list[Array] | None) -> None:
        self.operator, self.offsets, self.inputs = normalize(adjacency), offsets, []

    def __matmul__(self, x: Array) -> Array:
        self.inputs.append(x)
        return self.operator @ x + (0 if self.offsets is None else self.offsets[len(self.inputs) - 1])


@dataclasses.dataclass(frozen=True)
class CLGA(Attack):
    """The contrastive loss gradient attack of Zhang et al. (WWW 2022).

    For every flip it trains `encoder` from scratch and differentiates its loss in the edges of two views, so
    it suits only small graphs. The authors' surrogate is a wider GRACE with degree-weighted augmentations,
    trained for 3,000 epochs. Their code does not add the two directions of a pair's gradient, and we do.
    """

    scopes = ("global",)
    greedy = True
    takes_weights = False

    encoder: Contrastive
    gradient_batch: int = option(4096, at_least=2)
    """The loss that is differentiated contrasts all nodes, or this many on a larger graph."""

    def memory(self, sizes: Sizes) -> int:
        gradient = 50 * min(sizes.nodes, self.gradient_batch) ** 2 + 40_000 * sizes.nodes
        return gradient + 200 * sizes.edges + 8192 * sizes.features + self.encoder.memory(sizes)

    def seconds(self, sizes: Sizes, budget: int) -> float:
        return budget * (self.encoder.seconds(sizes) + self.scan_seconds(sizes))

    def scan_seconds(self, sizes: Sizes) -> float:
        """Estimates one gradient, and the search of all pairs for the steepest."""
        return 0.2 * sizes.coras + 4e-8 * sizes.nodes**2

    def flips_a_round(self, budget: int) -> int:
        return 1

    @compiled
    def retrain(self, key: PRNGKeyArray, graph: Graph, previous: Params) -> Params:
        """Returns the surrogate for the next round. `previous` is the last round's, or None."""
        return self.encoder.pretrain(key, graph)[0]

    def run(self, key: PRNGKeyArray, graph: Graph, knowledge: Knowledge, ledger: Ledger) -> Info:
        params = None

        def gradient(round_number: int, graph: Graph) -> PairGradient:
            nonlocal params
            train_key, gradient_key = jax.random.split(jax.random.fold_in(key, round_number))
            params = self.retrain(train_key, graph, params)
            return self.gradient(gradient_key, graph, params)

        return flip_greedily(ledger, gradient, type(self).__name__, self.flips_a_round(ledger.budget))

    @compiled
    def gradient(self, key: PRNGKeyArray, graph: Graph, params: Params) -> PairGradient:
        """Returns ∂L/∂A₁ + ∂L/∂A₂ for one pair of views, with the weights fixed."""
        views_key, loss_key = jax.random.split(key)
        views = self.encoder.views(views_key, graph.adjacency)

        def loss(offsets: list[Any]) -> tuple[Array, list[list[Array]]]:
            first, second = (_Tapped(view, own) for view, own in zip(views, offsets, strict=True))
            value = self.encoder.contrast(
                params, loss_key, graph.features, first, second, self.gradient_batch
            )
            return value, [first.inputs, second.inputs]

        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(loss, [None, None])[1])
        first, second = (
            PairGradient.through_normalization(view, jnp.hstack(left), jnp.hstack(right))
            for view, left, right in zip(views, *jax.grad(loss, has_aux=True)(zeros), strict=True)
        )
        return first.replace(
            left=jnp.hstack([first.left, second.left]),
            right=jnp.hstack([first.right, second.right]),
            offset=first.offset + second.offset,
        )
