"""Pro-GNN: learns a sparse, low-rank and smooth adjacency together with a GCN."""

import dataclasses
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from robustgraph.graphs.graph import Edges, Graph, Labelled, Labels
from robustgraph.graphs.sparse import Matrix, dense
from robustgraph.models.gcn import GCN
from robustgraph.models.layers import Params
from robustgraph.models.losses import cross_entropy
from robustgraph.models.method import Logits, Method, Traits, compiled
from robustgraph.models.training import History, Validation, train
from robustgraph.settings import option
from robustgraph.sizes import Sizes
from sfr_jax.baselines.singular_values import ROUTES, Square, singular_value_cut


class Structure(NamedTuple):
    matrix: Square
    velocity: Square
    steps: Int[Array, ""]
    """The GCN's steps so far."""


class Normalized(NamedTuple):
    """D^-1/2 (S + I) D^-1/2, which is never formed: that would cost more than all products with it."""

    matrix: Square

    def __matmul__(self, x: Float[Array, "nodes width"]) -> Float[Array, "nodes width"]:
        scale = jax.lax.rsqrt(self.matrix.sum(axis=1, keepdims=True) + 1)
        return scale * (self.matrix @ (scale * x) + scale * x)


def roughness(matrix: Square, gram: Square) -> Array:
    """Returns tr(Xᵀ L X) for the normalised Laplacian L of the symmetrised matrix, given X Xᵀ."""
    degrees = (matrix.sum(axis=0) + matrix.sum(axis=1)) / 2
    scale = jax.lax.rsqrt(degrees + 1e-3)
    return jnp.sum(degrees * scale**2 * jnp.diag(gram)) - scale @ (matrix * gram) @ scale


@dataclasses.dataclass(frozen=True)
class ProGNN(Method):
    """Property GNN (Jin et al., KDD 2020), with the authors' settings for Cora.

    Each epoch takes one proximal step on the dense S, for ‖S - A‖ + γ NLL + λ tr(Xᵀ L X) + α ‖S‖₁ + β ‖S‖_*,
    and then `inner_steps` Adam steps on the GCN. Validation chooses among the states after those steps; the
    authors also look between the two kinds of step. An epoch is cubic in the nodes.

    S is part of the parameters, and `apply` reads no other edges. The gradient in A treats the cut of the
    singular values as a constant, since their own derivative is infinite where two are equal.
    """

    network: GCN = GCN(learning_rate=5e-4, epochs=1000)
    inner_steps: int = option(2, at_least=1)
    structure_rate: float = option(0.01, above=0)
    alpha: float = option(5e-4, at_least=0)
    beta: float = option(1.5, at_least=0)
    gamma: float = option(1.0, at_least=0)
    smoothness: float = option(1e-3, at_least=0)
    """λ."""
    decomposition: str = option("auto", choices=tuple(ROUTES))
    """How the singular values are cut. `auto` is `eigh` on a CPU and `products` elsewhere, which agree with
    the slower `svd` to float32's precision. `gram` blurs the smallest singular values."""

    @property
    def traits(self) -> Traits:
        return Traits(stores_graph=True, slow=True, takes_weights=False)  # S is clipped to [0, 1]

    def seconds(self, sizes: Sizes) -> float:
        return self.network.epochs * (0.002 + 1.5e-10 * sizes.nodes**3)

    def memory(self, sizes: Sizes) -> int:
        return 4 * sizes.nodes * (20 * sizes.nodes + sizes.features)

    def prepare(self, params: Params, features: Matrix) -> Any:
        return self.network.prepare(params, features)

    def forward(self, params: Params, prepared: Any, adjacency: Edges, key: PRNGKeyArray | None) -> Logits:
        return self.network.network(params, prepared, Normalized(params["structure"]), None)

    def structure_step(
        self,
        params: Params,
        structure: Structure,
        given: Square,
        gram: Square,
        features: Matrix,
        train: Labelled,
    ) -> Structure:
        def smooth_part(matrix: Square) -> Array:
            prepared = self.prepare(params, features)
            logits = self.network.network(params, prepared, Normalized(matrix), None)[train.nodes]
            # The norm is not squared, and the constant gives it the gradient 0 at S = A.
            distance = jnp.sqrt(jnp.sum((matrix - given) ** 2) + 1e-20)
            fit = self.gamma * cross_entropy(logits, train.classes, train.weights)
            return distance + fit + self.smoothness * roughness(matrix, gram)

        velocity = 0.9 * structure.velocity + jax.grad(smooth_part)(structure.matrix)
        matrix = structure.matrix - self.structure_rate * velocity
        if self.beta:
            amount = self.structure_rate * self.beta
            matrix -= singular_value_cut(jax.lax.stop_gradient(matrix), amount, self.decomposition)
        return Structure(jnp.clip(matrix - self.structure_rate * self.alpha, 0, 1), velocity, structure.steps)

    @compiled
    def fit(self, key: PRNGKeyArray, graph: Graph, labels: Labels) -> tuple[Params, History]:
        init_key, train_key = jax.random.split(key)
        gcn, features, given = self.network, graph.features, dense(graph.adjacency.matrix())
        gram = features @ dense(features).T
        steps = gcn.epochs * self.inner_steps

        def advance(params: Params, structure: Structure) -> Structure:
            # The loop runs on past the last update, to judge it.
            moved = jax.lax.cond(
                (structure.steps % self.inner_steps == 0) & (structure.steps < steps),
                lambda: self.structure_step(params, structure, given, gram, features, labels.train),
                lambda: structure,
            )
            return moved._replace(steps=structure.steps + 1)

        def logits(params: Params, structure: Structure, part: Labelled, key: PRNGKeyArray | None) -> Logits:
            prepared = self.prepare(params, features)
            return gcn.network(params, prepared, Normalized(structure.matrix), key)[part.nodes]

        def loss(params: Params, structure: Structure, key: PRNGKeyArray) -> tuple[Array, Structure]:
            found = logits(params, structure, labels.train, key)
            return cross_entropy(found, labels.train.classes, labels.train.weights), structure

        params, structure, history = train(
            train_key,
            loss,
            gcn.init(init_key, graph, labels.num_classes),
            gcn.optimizer(),
            steps,
            state=Structure(given, jnp.zeros_like(given), jnp.int32(0)),
            validation=Validation(partial(logits, part=labels.val, key=None), labels.val, gcn.keep),
            patience=gcn.patience * self.inner_steps,
            advance=advance,
        )
        by_epoch = History._make(
            each[self.inner_steps - 1 :: self.inner_steps] if each.ndim else -(-each // self.inner_steps)
            for each in history
        )
        return params | {"structure": structure.matrix}, by_epoch
