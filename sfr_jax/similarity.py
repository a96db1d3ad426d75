"""Feature similarities of node pairs, without ever forming X Xᵀ."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, UInt32

from robustgraph.sparse import Matrix, Sparse

_PAIRS_AT_ONCE = 1 << 14


def feature_sets(features: Matrix) -> UInt32[Array, "nodes words"]:
    """Packs each node's set of non-zero features into bits."""
    num_nodes, width = features.shape
    words = -(-width // 32)
    if isinstance(features, Sparse):
        bits = (features.values != 0).astype(jnp.uint32) << (features.columns % 32).astype(jnp.uint32)
        return jnp.zeros((num_nodes, words), jnp.uint32).at[features.rows, features.columns // 32].add(bits)
    present = jnp.pad(features != 0, ((0, 0), (0, 32 * words - width))).reshape(num_nodes, words, 32)
    return jnp.sum(present.astype(jnp.uint32) << jnp.arange(32, dtype=jnp.uint32), axis=2, dtype=jnp.uint32)


def jaccard(sets: UInt32[Array, "nodes words"], pairs: Int[Array, "edges 2"]) -> Float[Array, "edges"]:
    """Returns |S_u ∩ S_v| / |S_u ∪ S_v|, and 0 for two empty sets."""
    sizes = jax.lax.population_count(sets).sum(axis=1)

    def similarity(pair: Array) -> Array:
        shared = jax.lax.population_count(sets[pair[0]] & sets[pair[1]]).sum()
        return shared / jnp.maximum(sizes[pair[0]] + sizes[pair[1]] - shared, 1)

    return jax.lax.map(similarity, pairs, batch_size=_PAIRS_AT_ONCE)
