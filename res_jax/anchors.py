"""Classes without labels: each item goes to the nearest of some fixed anchor embeddings."""

from functools import partial

import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Float, PRNGKeyArray

from res_jax.encoder import Embeddings, Probed, noisy_embeddings
from res_jax.smoothing import Smoothed
from robustgraph.errors import InputError
from robustgraph.graphs.graph import Graph
from robustgraph.models.layers import Params, unit_rows
from robustgraph.precision import precise
from robustgraph.settings import check_number

MAX_ANCHORS = 1000
_ROUNDS = 30


@precise
def spherical_k_means(key: PRNGKeyArray, embeddings: Embeddings, count: int) -> Float[Array, "anchors width"]:
    """Runs Lloyd's rounds on the unit sphere, from the seeding of k-means++."""
    x = unit_rows(embeddings)

    def seed(distances: Array, key: PRNGKeyArray) -> tuple[Array, Array]:
        anchor = x[jax.random.categorical(key, jnp.log(jnp.maximum(distances, 1e-12)))]
        return jnp.minimum(distances, 1 - x @ anchor), anchor

    def move(_: int, anchors: Array) -> Array:
        sums = jraph.segment_sum(x, (x @ anchors.T).argmax(axis=1), count)
        return jnp.where(sums.any(axis=1, keepdims=True), unit_rows(sums), anchors)

    _, seeds = jax.lax.scan(seed, jnp.full(len(x), 2.0), jax.random.split(key, count))
    return jax.lax.fori_loop(0, _ROUNDS, move, seeds)


def check_anchors(method: Smoothed, count: int) -> None:
    check_number("anchors", count, whole=True, at_least=2, at_most=MAX_ANCHORS)
    if not isinstance(method.base, Probed):
        raise InputError("Anchors are embeddings, so they need an encoder such as res-grace.")


@partial(jax.jit, static_argnames=("method", "count"))
def fit_anchors(
    key: PRNGKeyArray, method: Smoothed, graph: Graph, count: int, params: Params = None
) -> Params:
    """Returns parameters with which `method` predicts the nearest of `count` anchors, by cosine.

    No label is read. The encoder is that of `params`, or else is trained here. `certify` then proves that an
    item stays with its anchor: a certificate for the encoder itself, whatever it is later used for.
    """
    check_anchors(method, count)
    base, noise = method.base, method.noise
    assert isinstance(base, Probed)
    train_key, noise_key, seed_key = jax.random.split(key, 3)
    encoder = base.pretrain(train_key, graph, noise=noise)[0] if params is None else params["encoder"]
    (embeddings,) = noisy_embeddings(
        noise_key, base.of_edges(encoder, graph), graph, noise, [jnp.arange(graph.num_items)]
    )
    anchors = spherical_k_means(seed_key, embeddings, count)
    return {"encoder": encoder, "probe": {"weight": anchors.T, "bias": jnp.zeros(count)}}
