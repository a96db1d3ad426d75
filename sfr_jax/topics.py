"""Topics: the combinations of features that vary most from one part of the graph to another.

They are the leading eigenvectors of M = Xᵀ Â² X, for centred features X. Noise that neighbours do not share
averages out in Â X, whether they are of one class or not, and no label is read. Without edges these are the
principal components. Without features, where X is the identity, they are the graph's spectral embedding.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from robustgraph.graphs.sparse import Matrix, entrywise, transposed_product
from robustgraph.models.layers import Params, linear, unit_rows
from sfr_jax.directions import Directions

Topics = Float[Array, "nodes topics"]
_SWEEPS = 4
_JITTER = 1e-4


def fit_topics(key: PRNGKeyArray, features: Matrix, directions: Directions | None, count: int) -> Params:
    """Returns a linear layer onto `count` topics, or all the features if there are no more than that.

    Its "emphasis" is M in that basis. Rare features first get more weight, by inverse document frequency.
    """
    nodes, width = features.shape
    present = entrywise(lambda x: (x != 0).astype(x.dtype), features)
    rarity = 1 + jnp.log((1 + nodes) / (1 + transposed_product(present, jnp.ones((nodes, 1), jnp.float32))))
    scale = None if directions is None else jax.lax.rsqrt(1 + directions.degrees())

    def smoothed(x: Array) -> Array:
        return x if directions is None or scale is None else scale * (scale * x + directions @ (scale * x))

    def times_m(basis: Array) -> Array:
        spread = smoothed(smoothed(_centred(features @ (rarity * basis))))
        return rarity * transposed_product(features, _centred(spread))

    with jax.default_matmul_precision("highest"):
        if width <= count:
            basis = jnp.eye(width, dtype=jnp.float32)
            image = times_m(basis)
        else:
            start = jax.random.normal(key, (width * count,), jnp.float32).reshape(width, count)

            def sweep(pair: tuple[Array, Array], unused: None) -> tuple[tuple[Array, Array], None]:
                basis = _orthonormal(pair[1])
                return (basis, times_m(basis)), None

            basis, image = jax.lax.scan(sweep, (start, start), length=_SWEEPS + 1)[0]
        emphasis = unit_rows((basis.T @ image / nodes).reshape(1, -1)).reshape(basis.shape[1], -1)
    weight = rarity * basis
    return {"weight": weight, "bias": -(features @ weight).mean(axis=0), "emphasis": emphasis}


def topics_of(params: Params, features: Matrix) -> Topics:
    return linear(params, features)


def emphasised(params: Params, topics: Topics) -> Topics:
    """Weighs each topic by its eigenvalue, so that the number of topics hardly matters."""
    return topics @ params["emphasis"]


def _centred(x: Array) -> Array:
    return x - x.mean(axis=0, keepdims=True)


def _orthonormal(columns: Float[Array, "features topics"]) -> Float[Array, "features topics"]:
    """Unlike QR, this has a finite gradient when the columns are dependent."""
    unit = unit_rows(columns.T)
    factor = jnp.linalg.cholesky(unit @ unit.T + _JITTER * jnp.eye(len(unit), dtype=unit.dtype))
    return jax.scipy.linalg.solve_triangular(factor, unit, lower=True).T
