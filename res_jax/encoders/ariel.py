"""ARIEL: GRACE with a third view, which an attack on the contrastive loss chooses."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from res_jax.augmentations import feature_mask
from res_jax.encoder import NO_NOISE, Embeddings, Noise, StepLoss
from res_jax.encoders.grace import Grace
from robustgraph.graphs.graph import Edges, Graph
from robustgraph.graphs.propagation import symmetrically_scaled
from robustgraph.graphs.sparse import dense_rows, row_norms
from robustgraph.models.layers import Params, unit_rows
from robustgraph.models.losses import info_nce, node_batch
from robustgraph.models.method import Traits
from robustgraph.settings import option
from robustgraph.sizes import Sizes
from robustgraph.threats.projection import project

Square = Float[Array, "chosen chosen"]
Rows = Float[Array, "chosen features"]


def induced(adjacency: Edges, nodes: Array) -> Square:
    """Returns the dense adjacency among some distinct nodes."""
    places = jnp.full(adjacency.num_nodes, len(nodes)).at[nodes].set(jnp.arange(len(nodes)))
    senders, receivers, weights = adjacency.arcs()
    empty = jnp.zeros((len(nodes), len(nodes)), weights.dtype)
    return empty.at[places[senders], places[receivers]].add(weights, mode="drop")


def toggled(matrix: Square, extent: Square) -> Square:
    """Flips each pair to the extent that the upper triangle gives."""
    upper = jnp.triu(extent, 1)
    return matrix + (1 - 2 * matrix) * (upper + upper.T)


def usual_entry(rows: Rows) -> Array:
    """Returns the mean size of the entries that are not 0, which is 1 for bags of words."""
    return jnp.abs(rows).sum() / jnp.maximum(jnp.count_nonzero(rows), 1)


@dataclasses.dataclass(frozen=True)
class Ariel(Grace):
    """Adversarial graph contrastive learning (Feng et al., WWW 2022), with the authors' settings for Cora.

    Each epoch takes one step on the subgraph of `contrastive_batch` random nodes, for
    L(view 1, view 2) + ε L(view 1, adversarial view) + λ × information regularisation.
    """

    epoch_seconds = 0.2

    epochs: int = option(300, at_least=0)
    learning_rate: float = option(5e-4, above=0)
    weight_decay: float = option(1e-5, at_least=0)
    contrastive_batch: int = option(500, at_least=2)
    """On a large graph so few nodes span almost no edges, and the authors take 3,000."""
    adversarial_weight: float = option(0.5, at_least=0)
    information_weight: float = option(0.0, at_least=0)
    attack_steps: int = option(5, at_least=1)
    edge_step: float = option(200.0, at_least=0)
    edge_budget: float = option(0.2, at_least=0)
    """As a share of the subgraph's edges."""
    feature_step: float = option(0.01, at_least=0)
    feature_budget: float = option(0.04, at_least=0)
    """Like `feature_step`, a share of the mean entry that is not 0. The authors' absolute 0.04 suits features
    of 0 and 1, and drowns smaller ones such as Pubmed's."""
    normalized: bool = False
    """Row-normalise the features and keep the budget absolute, as RES's copy does, which drowns them."""

    @property
    def traits(self) -> Traits:
        """Its own attack toggles the entries of a symmetric matrix of zeros and ones."""
        return super().traits._replace(takes_direction=False, takes_weights=False)

    def memory(self, sizes: Sizes) -> int:
        size = min(sizes.nodes, self.contrastive_batch)
        return 120 * size**2 + 32 * size * sizes.features

    def view(
        self, encoder: Params, rows: Rows, matrix: Square, key: PRNGKeyArray | None = None
    ) -> Embeddings:
        operator = symmetrically_scaled(matrix + jnp.eye(len(matrix)))
        return self.through_head(
            encoder, self.layers(encoder, rows @ encoder["first"]["weight"], operator, key)
        )

    def between(self, first: Embeddings, second: Embeddings) -> Array:
        return info_nce(first, second, self.temperature, same_view_negatives=True)

    def adversarial(
        self, key: PRNGKeyArray, encoder: Params, anchor: Embeddings, rows: Rows, matrix: Square
    ) -> tuple[Rows, Square]:
        """Returns changes to the features, and pairs to flip, that raise the loss against `anchor`."""
        encoder, anchor, matrix = jax.lax.stop_gradient((encoder, anchor, matrix))
        unit = 1.0 if self.normalized else jax.lax.stop_gradient(usual_entry(rows))
        most = unit * self.feature_budget

        def loss(shift: Rows, extent: Square) -> Array:
            return self.between(anchor, self.view(encoder, rows + shift, toggled(matrix, extent)))

        def ascend(step: Array, changes: tuple[Rows, Square]) -> tuple[Rows, Square]:
            (shift, extent), slopes = changes, jax.grad(loss, (0, 1))(*changes)
            shift += unit * self.feature_step * jnp.sign(slopes[0])
            extent += self.edge_step / jnp.sqrt(step + 1) * slopes[1]
            extent = project(extent.ravel(), self.edge_budget * matrix.sum() / 2).reshape(matrix.shape)
            return jnp.clip(shift, -most, most), extent

        start = jnp.zeros_like(rows), jnp.zeros_like(matrix)
        shift, extent = jax.lax.fori_loop(0, self.attack_steps, ascend, start)
        return shift, jax.random.bernoulli(key, extent).astype(matrix.dtype)

    def information(self, first: Embeddings, second: Embeddings, original: Embeddings) -> Array:
        """Penalises two views that agree with each other more than with the graph that they came from."""

        def agreement(u: Array, v: Array) -> Array:
            return jnp.exp(jnp.sum(unit_rows(u) * unit_rows(v), axis=1) / self.temperature)

        limit = jax.lax.stop_gradient(agreement(first, original) + agreement(second, original))
        return jnp.mean(jax.nn.relu(2 * agreement(first, second) - limit))

    def objective(self, graph: Graph, noise: Noise = NO_NOISE) -> StepLoss:
        norms = row_norms(graph.features) if self.normalized else jnp.ones(graph.num_nodes)

        def loss(encoder: Params, key: PRNGKeyArray) -> tuple[Array, None]:
            batch_key, views_key, noise_key, attack_key, *keys = jax.random.split(key, 8)
            nodes = jnp.arange(graph.num_nodes)[
                node_batch(batch_key, graph.num_nodes, self.contrastive_batch)
            ]
            rows, matrix = (
                dense_rows(graph.features, nodes) / norms[nodes, None],
                induced(graph.adjacency, nodes),
            )

            def ordinary(edges: Edges, feature_drop: float, keys: list[PRNGKeyArray]) -> Embeddings:
                masked = rows * feature_mask(keys[0], graph.num_features, feature_drop).T
                return self.view(encoder, masked, induced(edges, nodes), keys[1])

            edges = noise.views(noise_key, *self.views(views_key, graph.adjacency))
            first = ordinary(edges[0], self.feature_drop_1, keys[:2])
            second = ordinary(edges[1], self.feature_drop_2, keys[2:])
            value = self.between(first, second)
            if self.adversarial_weight:
                shift, flips = self.adversarial(attack_key, encoder, first, rows, matrix)
                attacked = self.view(encoder, rows + shift, toggled(matrix, flips))
                value += self.adversarial_weight * self.between(first, attacked)
            if self.information_weight:
                original = self.view(encoder, rows, matrix)
                value += self.information_weight * self.information(first, second, original)
            return value, None

        return loss
