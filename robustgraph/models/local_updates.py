"""What one flip does to the logits of a two-layer GCN, from the few rows that it touches.

A flip changes two degrees, the hidden rows of its ends and their neighbours, and the logits around those.
So a search can score a flip at a cost that does not depend on the size of the graph.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

from robustgraph.graphs.kernels import chunked_product
from robustgraph.precision import precise


class Activations(NamedTuple):
    """One pass over a graph, with the sums that an update continues. s is 1 / √degree."""

    degree: Float[Array, "nodes"]
    """It counts the self-loop."""
    heard: Float[Array, "nodes hidden"]
    """(A + I) s x."""
    message: Float[Array, "nodes classes"]
    """y, the hidden row times the second layer's weights."""
    summed: Float[Array, "nodes classes"]
    """(A + I) s y."""
    logits: Float[Array, "nodes classes"]


class Around(NamedTuple):
    """Some neighbours of each node in question, with the weights of their edges. 0 is an empty place."""

    nodes: Int[Array, "*ends near"]
    weights: Float[Array, "*ends near"]


class Changes(NamedTuple):
    """How the logits move at the ends of flips, and at the ends' neighbours."""

    own: Float[Array, "*ends classes"]
    near: Float[Array, "*ends near classes"]


class Linearised(NamedTuple):
    """What a new edge does to some nodes, whoever the partner is, and the part that depends on the partner.

    Linked to node v, a node's logits move along a vector c by `alone.own` · c + `own`(c) · `voice`[v].
    """

    alone: Changes
    voice: Float[Array, "nodes width"]
    through: Float[Array, "nodes hidden"]
    """How much of each of a partner's inputs passes the node's first layer."""
    scale: Float[Array, "nodes"]
    near_scale: Float[Array, "nodes near"]
    echo: Float[Array, "nodes classes"]
    """The node's own input, as it returns from the partner."""
    weight: Float[Array, "hidden classes"]

    def own(self, along: Float[Array, "nodes ways classes"]) -> Float[Array, "nodes ways width"]:
        scale = self.scale[:, None, None]
        returned = jnp.sum(self.echo[:, None] * along, axis=2, keepdims=True)
        return jnp.concat([scale * self._inner(along), scale * along, returned], axis=2)

    def near(self, along: Float[Array, "nodes near classes"]) -> Float[Array, "nodes near width"]:
        """The same for the nodes' neighbours, which hear the partner only through the first layer."""
        inner = self.near_scale[..., None] * self._inner(along)
        return jnp.pad(inner, ((0, 0), (0, 0), (0, along.shape[2] + 1)))

    def _inner(self, along: Array) -> Array:
        return self.through[:, None] * (along @ self.weight.T)


class Convolution(struct.PyTreeNode):
    """logits = Â max(Â x + b1, floor) W + b2 on an undirected graph, with Â as in `normalize`.

    `floor` is 0 for a ReLU, and -inf for a linear network.
    """

    inputs: Float[Array, "nodes hidden"]
    first_bias: Float[Array, "hidden"]
    weight: Float[Array, "hidden classes"]
    second_bias: Float[Array, "classes"]
    floor: Float[Array, ""] | np.floating

    @precise
    def on(self, pairs: Int[Array, "edges 2"], weights: Float[Array, "edges"]) -> Activations:
        """Runs the whole network."""
        senders, receivers, weights = pairs.T.ravel(), pairs[:, ::-1].T.ravel(), jnp.tile(weights, 2)
        degree = jnp.ones(len(self.inputs), weights.dtype).at[receivers].add(weights)
        scale = jax.lax.rsqrt(degree)[:, None]

        def gather(x: Array) -> Array:
            return x + chunked_product(weights, receivers, senders, x, len(x))

        heard = gather(scale * self.inputs)
        message = self._message(scale * heard)
        summed = gather(scale * message)
        return Activations(degree, heard, message, summed, scale * summed + self.second_bias[None])

    def after(
        self, state: Activations, ends: Int[Array, "flips 2"], change: Float[Array, "flips"], around: Around
    ) -> Changes:
        """Returns what each flip would do alone. It adds `change` to its pair's weight, from 0 or to 0.

        The result is exact if `around` lists all of the ends' neighbours but each other, and no edge or
        shared node joins those. Otherwise it lacks only the terms that pass along the links left out.
        """
        new, old = jnp.maximum(change, 0)[:, None, None], jnp.maximum(-change, 0)[:, None, None]
        before = jax.lax.rsqrt(state.degree[ends])[..., None]
        scale = jax.lax.rsqrt(state.degree[ends] + change[:, None])[..., None]
        incoming = ((new * scale - old * before) * self.inputs[ends])[:, ::-1]
        message, changes = self._rescaled(state, ends, scale, incoming, around)
        sent = new * scale * message - old * before * state.message[ends]
        return changes._replace(own=changes.own + scale * sent[:, ::-1])

    def linearised(
        self, state: Activations, nodes: Int[Array, "nodes"], weight: Float[Array, ""], around: Around
    ) -> Linearised:
        """Prepares to score all pairs among `nodes` at once, as insertions of this `weight`, by a product."""
        scale, inputs = jax.lax.rsqrt(state.degree[nodes] + weight)[:, None], self.inputs[nodes]
        message, alone = self._rescaled(state, nodes, scale, 0, around)
        through = scale**2 * (scale * state.heard[nodes] + self.first_bias[None] > self.floor)
        voice = weight * scale * jnp.hstack([inputs, message, weight * scale])
        near_scale = around.weights * jax.lax.rsqrt(state.degree[around.nodes])
        echo = (through * inputs) @ self.weight
        return Linearised(alone, voice, through, scale[:, 0], near_scale, echo, self.weight)

    def _message(self, heard: Array) -> Array:
        bias = jax.lax.broadcast_to_rank(self.first_bias, heard.ndim)
        return jnp.maximum(heard + bias, self.floor) @ self.weight

    def _rescaled(
        self, state: Activations, nodes: Array, scale: Array, incoming: Array | int, around: Around
    ) -> tuple[Array, Changes]:
        """Gives `nodes` a new `scale` and more to hear. Returns their new messages, and the logits' moves."""
        before = jax.lax.rsqrt(state.degree[nodes])[..., None]
        fading = (scale - before) * self.inputs[nodes]
        message = self._message(scale * (state.heard[nodes] + fading + incoming))
        sent = scale * message - before * state.message[nodes]

        weights, near_scale = around.weights[..., None], jax.lax.rsqrt(state.degree[around.nodes])[..., None]
        near_heard = state.heard[around.nodes] + weights * fading[..., None, :]
        near_sent = near_scale * (self._message(near_scale * near_heard) - state.message[around.nodes])
        returned = sum(jnp.unstack(weights * near_sent, axis=-2))  # many times faster than a short reduction
        own = (scale - before) * state.summed[nodes] + scale * (sent + returned)
        return message, Changes(own, near_scale * (weights * sent[..., None, :] + near_sent))
