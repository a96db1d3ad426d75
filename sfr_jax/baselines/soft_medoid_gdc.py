"""Soft Medoid GDC: a message counts for less the farther it lies from all the others."""

import dataclasses

import jax.numpy as jnp
from jaxtyping import Array, Float

from sfr_jax.diffusion import RobustDiffusion


@dataclasses.dataclass(frozen=True)
class SoftMedoidGDC(RobustDiffusion):
    """The distance of message j is Σ_l a_l ‖y_j - y_l‖ (Geisler, Zügner & Günnemann, NeurIPS 2020)."""

    def distances(
        self, messages: Float[Array, "nodes k width"], weights: Float[Array, "nodes k"]
    ) -> Float[Array, "nodes k"]:
        # Measured from the node's own message, so that the squares below cancel less.
        messages -= messages[:, :1]
        products = jnp.einsum("njw,nlw->njl", messages, messages, precision="highest")
        lengths = jnp.diagonal(products, axis1=1, axis2=2)
        squares = lengths[:, :, None] + lengths[:, None, :] - 2 * products
        apart = squares > 1e-12
        return jnp.einsum("njl,nl->nj", apart * jnp.sqrt(jnp.where(apart, squares, 1)), weights)
