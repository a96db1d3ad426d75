"""Trains a method, and where its metric asks for that, picks its threshold on the validation nodes."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from robustgraph.graphs.graph import Graph, Labelled, Labels
from robustgraph.metrics.decisions import metric_of
from robustgraph.metrics.metric import class_sizes
from robustgraph.models.layers import Params
from robustgraph.models.method import Method, compiled

_MOST_CUTS = 256
_NOISE_STREAM = 2**30 + 5


def fitted(method: Method, key: PRNGKeyArray, graph: Graph, labels: Labels) -> Params:
    """Returns the parameters of the classifier that is scored, attacked, certified and saved.

    They are those of `method.fit`, with a threshold if the labels have two classes and a metric that
    balances them. A model that came trained is left as it is.
    """
    params = method.fit(key, graph, labels)[0]
    wanted = metric_of(labels.val).balances and labels.num_classes == 2 and len(labels.val)
    return (
        _thresholded(method, key, params, graph, labels.val) if wanted and method.traits.retrains else params
    )


@compiled
def _thresholded(method: Method, key: PRNGKeyArray, params: Params, graph: Graph, val: Labelled) -> Params:
    # The choice is a step function, so a meta-gradient has nothing to gain from following it.
    frozen = jax.lax.stop_gradient((params, graph))
    logits = method.typical_logits(jax.random.fold_in(key, _NOISE_STREAM), *frozen, val.nodes)
    return method.with_bias(params, best_bias(logits, val))


def best_bias(logits: Float[Array, "labelled 2"], nodes: Labelled) -> Float[Array, "2"]:
    """Returns the bias that serves the nodes' metric best. Of equally good ones it takes the smallest.

    A best cut admits some node of the rarer class and nothing less like it. So the candidates lie halfway
    between each such node and the next one down, for up to 256 of them, evenly spaced. No bias is one more.
    """
    metric, sizes = metric_of(nodes).for_decisions(), class_sizes(nodes.classes, 2)
    rare = jnp.argmin(sizes)
    odds = logits[:, rare] - logits[:, 1 - rare]
    count = min(_MOST_CUTS, len(nodes))
    places = ((jnp.arange(count) + 0.5) / count * sizes[rare]).astype(jnp.int32)
    admitted, ordered = jnp.sort(jnp.where(nodes.classes == rare, odds, jnp.inf))[places], jnp.sort(odds)
    below = jnp.searchsorted(ordered, admitted) - 1
    # Admitting every node would make a constant of the model.
    cuts = jnp.append(0, jnp.where(below >= 0, (admitted + ordered[below]) / 2, 0))
    cuts = jnp.where(jnp.isfinite(cuts), cuts, 0)
    biases = -cuts[:, None] * (jnp.arange(2) == rare)[None]
    merits = jax.lax.map(
        lambda bias: metric.merit(metric.of_logits(logits + bias[None], nodes.classes)), biases
    )
    return biases[jnp.argmin(jnp.where(merits == jnp.nanmax(merits), jnp.abs(cuts), jnp.inf))]
