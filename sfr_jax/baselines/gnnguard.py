"""GNNGuard: before each layer, edges are weighted by the similarity of their ends' states."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from robustgraph.graphs.graph import Edges, Graph
from robustgraph.graphs.propagation import symmetrically_scaled
from robustgraph.graphs.similarity import cosines, passes
from robustgraph.graphs.sparse import Matrix, dense, entrywise, scaled
from robustgraph.models.layers import Params, dropout, graph_convolution, two_glorot_layers, unit_rows
from robustgraph.models.method import Logits, Method, Traits
from robustgraph.settings import option
from robustgraph.sizes import Sizes
from sfr_jax.guided import Guided


class Guarded(NamedTuple):
    weights: Matrix
    remaining: Edges
    """The edges that the next layer may consider."""


@dataclasses.dataclass(frozen=True)
class GNNGuard(Guided):
    """Zhang & Zitnik, NeurIPS 2020. With s the cosines and n_i the surviving neighbours, there are two forms.

    "released" has the weights of the authors' code: it cuts edges with s below `threshold`, and weighs the
    others by exp(s_ij / Σ_j s_ij) and a node itself by exp(1 / (n_i + 1)). "paper" weighs an edge by
    s_ij / Σ_j s_ij · n_i / (n_i + 1) and a node by 1 / (n_i + 1). Both are then normalised as in a GCN.

    The defaults are those of Mujkanovic et al. (2022), who also leave out the learnt pruning: a step function
    gives it no gradient to learn from.
    """

    epoch_seconds = 0.005

    hidden: int = option(16, at_least=1)
    dropout: float = option(0.5, at_least=0, below=1)
    form: str = option("released", choices=("released", "paper"))
    remembers: bool = True
    """The paper's memory: the second layer judges all edges afresh, and mixes in the first's weights by a
    learnt share. Without it, as in the authors' code, an edge that the first layer cuts is gone for good."""
    threshold: float = option(0.1, above=0, at_most=1)
    softness: float = option(0.0, at_least=0)
    """Above 0, the step at the threshold becomes a sigmoid of this width. That is the relaxed form."""

    @property
    def traits(self) -> Traits:
        return Traits(local=True, needs_features=True)

    def memory(self, sizes: Sizes) -> int:
        return 9 * sizes.nodes * sizes.features + 160 * sizes.edges

    def relaxed(self) -> Method:
        return dataclasses.replace(self, softness=self.softness or self.threshold / 10)

    def init(self, key: PRNGKeyArray, graph: Graph, num_classes: int) -> Params:
        return two_glorot_layers(key, graph.num_features, self.hidden, num_classes) | (
            {"memory": jnp.float32(0)} if self.remembers else {}
        )

    def guide(self, features: Matrix) -> Float[Array, "nodes features"]:
        return unit_rows(dense(features))

    def project(self, params: Params, features: Matrix) -> Float[Array, "nodes hidden"]:
        return features @ params["first"]["weight"]

    def guided(self, guide: Any, adjacency: Edges) -> Guarded:
        similarity, released = jnp.maximum(cosines(guide, adjacency.pairs), 0), self.form == "released"
        lowest = self.threshold if released else 1e-6
        kept = adjacency.times(passes(similarity, lowest, self.softness if released else 0))
        counts, totals, ones = kept.degrees(), kept.times(similarity).degrees(), jnp.ones(len(guide))
        left = adjacency if self.remembers else kept
        # The floor and the cap change nothing for whole edges. They bound what a faint one can count for.
        shares = scaled(adjacency.replace(weights=similarity).matrix(), 1 / jnp.maximum(totals, lowest), ones)
        if released:
            looped = kept.matrix(self_weight=jnp.exp(1 / (counts + 1)))
            return Guarded(
                entrywise(lambda w, share: w * jnp.exp(jnp.minimum(share, 1)), looped, shares), left
            )
        edges = entrywise(lambda w, share: w * jnp.minimum(share, 1), kept.matrix(), shares)
        own = adjacency.times(0 * similarity).matrix(self_weight=1 / (counts + 1))
        return Guarded(entrywise(jnp.add, scaled(edges, counts / (counts + 1), ones), own), left)

    def network(
        self, params: Params, prepared: Any, operator: Any, dropout_key: PRNGKeyArray | None
    ) -> Logits:
        hidden = jax.nn.relu(
            symmetrically_scaled(operator.weights) @ prepared + params["first"]["bias"][None]
        )
        # Training takes the similarities for constants. An attacker gets their true gradient.
        states = hidden if dropout_key is None else jax.lax.stop_gradient(hidden)
        second = self.guided(unit_rows(states), operator.remaining).weights
        if self.remembers:
            share = jax.nn.sigmoid(params["memory"])
            second = entrywise(lambda old, new: share * old + (1 - share) * new, operator.weights, second)
        hidden = dropout(dropout_key, hidden, self.dropout)
        return graph_convolution(params["second"], symmetrically_scaled(second), hidden)
