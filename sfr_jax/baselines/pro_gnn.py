"""Pro-GNN: learns a sparse, low-rank and smooth adjacency together with a GCN."""

import dataclasses
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from robustgraph.graphs.graph import Edges, Graph, Labelled, Labels
from robustgraph.graphs.propagation import symmetrically_scaled
from robustgraph.graphs.sparse import Matrix, dense
from robustgraph.models.gcn import GCN
from robustgraph.models.layers import Params
from robustgraph.models.losses import cross_entropy
from robustgraph.models.method import Logits, Method, Traits, compiled
from robustgraph.models.training import History, Validation, train
from robustgraph.settings import option
from robustgraph.sizes import Sizes

Square = Float[Array, "nodes nodes"]


class Structure(NamedTuple):
    matrix: Square
    velocity: Square
    steps: Int[Array, ""]
    """The GCN's steps so far."""


def normalized(matrix: Square) -> Matrix:
    return symmetrically_scaled(matrix + jnp.eye(len(matrix), dtype=matrix.dtype))


def roughness(matrix: Square, gram: Square) -> Array:
    """Returns tr(Xᵀ L X) for the normalised Laplacian L of the symmetrised matrix, given X Xᵀ."""
    degrees = (matrix.sum(axis=0) + matrix.sum(axis=1)) / 2
    scale = jax.lax.rsqrt(degrees + 1e-3)
    return jnp.sum(degrees * scale**2 * jnp.diag(gram)) - scale @ (matrix * gram) @ scale


def singular_value_cut(matrix: Square, amount: float, decomposition: str = "svd") -> Square:
    """Returns what S loses when each singular value falls by `amount`, or to 0."""
    if decomposition == "gram":
        product = partial(jnp.matmul, precision="highest")
        _, right = jnp.linalg.eigh(product(matrix.T, matrix))
        scaled_left = product(matrix, right)
        values = jnp.linalg.norm(scaled_left, axis=0)
        return product(scaled_left * (amount / jnp.maximum(values, amount))[None], right.T)
    left, values, right = jnp.linalg.svd(matrix)
    return jnp.matmul(left * jnp.minimum(values, amount)[None], right, precision="highest")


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
    decomposition: str = option("svd", choices=("svd", "gram"))
    """`gram` uses the eigenvectors of SᵀS: twice as fast, but float32 blurs the smallest singular values."""

    @property
    def traits(self) -> Traits:
        return Traits(stores_graph=True, slow=True, takes_weights=False)  # S is clipped to [0, 1]

    def seconds(self, sizes: Sizes) -> float:
        return self.network.epochs * (0.002 + 2e-10 * sizes.nodes**3)

    def memory(self, sizes: Sizes) -> int:
        return 4 * sizes.nodes * (20 * sizes.nodes + sizes.features)

    def prepare(self, params: Params, features: Matrix) -> Any:
        return self.network.prepare(params, features)

    def forward(self, params: Params, prepared: Any, adjacency: Edges, key: PRNGKeyArray | None) -> Logits:
        return self.network.network(params, prepared, normalized(params["structure"]), None)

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
            logits = self.network.network(params, prepared, normalized(matrix), None)[train.nodes]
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

        def advance(params: Params, structure: Structure) -> Structure:
            moved = jax.lax.cond(
                structure.steps % self.inner_steps == 0,
                lambda: self.structure_step(params, structure, given, gram, features, labels.train),
                lambda: structure,
            )
            return moved._replace(steps=structure.steps + 1)

        def logits(params: Params, structure: Structure, part: Labelled, key: PRNGKeyArray | None) -> Logits:
            prepared = self.prepare(params, features)
            return gcn.network(params, prepared, normalized(structure.matrix), key)[part.nodes]

        def loss(params: Params, structure: Structure, key: PRNGKeyArray) -> tuple[Array, Structure]:
            found = logits(params, structure, labels.train, key)
            return cross_entropy(found, labels.train.classes, labels.train.weights), structure

        params, structure, history = train(
            train_key,
            loss,
            gcn.init(init_key, graph, labels.num_classes),
            gcn.optimizer(),
            gcn.epochs * self.inner_steps,
            state=Structure(given, jnp.zeros_like(given), jnp.int32(0)),
            validation=Validation(partial(logits, part=labels.val, key=None), labels.val, gcn.keep),
            patience=gcn.patience * self.inner_steps,
            advance=advance,
        )
        by_epoch = History._make(
            steps[self.inner_steps - 1 :: self.inner_steps] if steps.ndim else -(-steps // self.inner_steps)
            for steps in history
        )
        return params | {"structure": structure.matrix}, by_epoch
