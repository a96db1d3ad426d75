"""Similarities of nodes by their features, in bounded memory. A row of zeros is similar to nothing."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, UInt32

from robustgraph import devices
from robustgraph.graphs.sparse import Matrix, Sparse, dense_rows, entrywise, row_sums
from robustgraph.sizes import Sizes

_PAIRS_AT_ONCE = 1 << 14
_NUMBERS_AT_ONCE = 1 << 21
_ALL_PAIRS_FROM = 1 / 32
"""Once this share of all pairs is asked for, a full matrix product is faster than looking up their rows."""


def feature_sets(features: Matrix) -> UInt32[Array, "nodes words"]:
    """Packs each node's set of non-zero features into bits."""
    num_nodes, width = features.shape
    words = -(-width // 32)
    if isinstance(features, Sparse):
        bits = (features.values != 0).astype(jnp.uint32) << (features.columns % 32).astype(jnp.uint32)
        return jnp.zeros((num_nodes, words), jnp.uint32).at[features.rows, features.columns // 32].add(bits)
    present = jnp.pad(features != 0, ((0, 0), (0, 32 * words - width))).reshape(num_nodes, words, 32)
    return jnp.sum(
        present.astype(jnp.uint32) << jnp.arange(32, dtype=jnp.uint32)[None, None], axis=2, dtype=jnp.uint32
    )


def jaccard(sets: UInt32[Array, "nodes words"], pairs: Int[Array, "edges 2"]) -> Float[Array, "edges"]:
    """Returns |S_u ∩ S_v| / |S_u ∪ S_v|, and 0 for two empty sets."""
    sizes = jax.lax.population_count(sets).sum(axis=1)

    def similarity(pair: Array) -> Array:
        shared = jax.lax.population_count(sets[pair[0]] & sets[pair[1]]).sum()
        return shared / jnp.maximum(sizes[pair[0]] + sizes[pair[1]] - shared, 1)

    return jax.lax.map(similarity, pairs, batch_size=_PAIRS_AT_ONCE)


def cosines(unit: Float[Array, "nodes width"], pairs: Int[Array, "edges 2"]) -> Float[Array, "edges"]:
    """Returns the inner product of each pair's rows, which `layers.unit_rows` has scaled."""
    if len(pairs) >= _ALL_PAIRS_FROM * len(unit) ** 2:
        return jnp.matmul(unit, unit.T, precision="highest")[pairs[:, 0], pairs[:, 1]]
    product = jax.checkpoint(lambda pair: jnp.sum(unit[pair[0]] * unit[pair[1]]))
    return jax.lax.map(product, pairs, batch_size=max(_NUMBERS_AT_ONCE // unit.shape[1], 1))


def weighted_by_cosine(
    matrix: Matrix, unit: Float[Array, "nodes width"], factor: Callable[[Array], Array]
) -> Matrix:
    """Multiplies entry (i, j) of a nodes × nodes matrix by `factor` of the cosine of rows i and j."""
    if not isinstance(matrix, Sparse):
        return matrix * factor(jnp.matmul(unit, unit.T, precision="highest"))
    if matrix.mesh is not None:
        share = partial(weighted_by_cosine, factor=factor)
        shares = devices.on_each(matrix.mesh, share, matrix.replace(mesh=None), unit, sharded=True)
        return shares.replace(mesh=matrix.mesh)
    pairs = jnp.stack([matrix.rows, matrix.columns], axis=1)
    return matrix.replace(values=matrix.values * factor(cosines(unit, pairs)))


def passes(similarity: Array, threshold: float, softness: float, strictly: bool = False) -> Array:
    """Says which similarities reach `threshold`. With `softness`, the step is a sigmoid of that width."""
    if softness:
        return jax.nn.sigmoid((similarity - threshold) / softness)
    return similarity > threshold if strictly else similarity >= threshold


def _numbers_a_block() -> int:
    return _NUMBERS_AT_ONCE * (1 if jax.default_backend() == "cpu" else 32)


def search_memory(sizes: Sizes) -> int:
    """Estimates the bytes that `nearest` needs for one block of nodes."""
    return 16 * min(_numbers_a_block(), sizes.nodes * max(sizes.nodes, sizes.features))


def by_node_blocks(function: Callable[[Int[Array, "block"]], Any], num_nodes: int, cost: int) -> Any:
    """Stacks `function`'s rows over blocks of nodes, sized for a function that holds `cost` numbers a node.

    The last block is filled up with the index `num_nodes`, whose rows are dropped.
    """
    count = -(-num_nodes // max(_numbers_a_block() // cost, 16))
    size = -(-num_nodes // count)
    blocks = jnp.minimum(jnp.arange(count * size, dtype=jnp.int32), num_nodes).reshape(count, size)
    stacked = jax.lax.map(jax.checkpoint(function), blocks)
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[:num_nodes], stacked)


class Neighbours(NamedTuple):
    """Each node's most similar other nodes, the closest first. Ties go to the lower index."""

    nodes: Int[Array, "nodes k"]
    similarity: Float[Array, "nodes k"]
    """-inf where there are fewer than k to choose from."""


def nearest(
    features: Matrix, k: int, among: Bool[Array, "nodes"] | None = None, farthest: bool = False
) -> Neighbours:
    """Searches all pairs for the highest cosines, or the lowest. Time is quadratic in the nodes."""
    num_nodes, sign = features.shape[0], -1 if farthest else 1
    # Scaling after the product keeps the counts of binary features exact, and so their ties too.
    inverse = jax.lax.rsqrt(row_sums(entrywise(jnp.square, features)) + 1e-16)
    allowed = jnp.ones(num_nodes, bool) if among is None else among

    def search(block: Array) -> Neighbours:
        with jax.default_matmul_precision("highest"):
            products = (features @ dense_rows(features, block).T).T
        others = jnp.atleast_2d(allowed) & (jnp.arange(num_nodes)[None] != block[:, None])
        scores, nodes = jax.lax.top_k(
            jnp.where(others, sign * products * inverse[None], -jnp.inf), min(k, num_nodes)
        )
        found = jnp.isfinite(scores)
        return Neighbours(
            nodes, jnp.where(found, sign * jnp.where(found, scores, 0) * inverse[block, None], -jnp.inf)
        )

    return by_node_blocks(search, num_nodes, max(features.shape))


def filter_remarks(before: Array, after: Array) -> list[str]:
    """Says so if a filter, which took the edge weights from `before` to `after`, tells no edges apart."""
    present, kept = int(jnp.count_nonzero(before)), int(jnp.count_nonzero(after))
    if not present or 0 < kept < present:
        return []
    if kept:
        return ["Its filter drops no edge of the clean graph, as happens with dense features."]
    return ["Its filter drops every edge of the clean graph."]
