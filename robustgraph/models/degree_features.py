"""Gives any method degree statistics for features, computed from whichever edges it is shown."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import scipy.sparse
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from robustgraph import hyperparameters
from robustgraph.errors import InputError
from robustgraph.graphs.degree_profile import PROFILE_WIDTH, degree_profile
from robustgraph.graphs.graph import Edges, Graph, Labels
from robustgraph.graphs.graph_index import Collection
from robustgraph.graphs.sparse import Matrix, Sparse, on_host, row_sums
from robustgraph.models.layers import Params
from robustgraph.models.method import Logits, Method, Traits, Wrapper, compiled
from robustgraph.settings import option
from robustgraph.sizes import Sizes

_LEAST_VARIANCE = 0.01
"""Without it, one edit to a graph whose degrees are all alike would give a feature without bound."""


class _Ids(struct.PyTreeNode):
    """A matrix with at most one entry a row. Unlike a `Sparse`, it can be cut down to some nodes' rows."""

    values: Float[Array, "nodes"]
    columns: Int[Array, "nodes"]
    width: int = struct.field(pytree_node=False)


class Parts(NamedTuple):
    """The parameters of the method inside, and the mean and deviation of each statistic in training."""

    own: Params
    scaling: Float[Array, "2 statistics"]


@dataclasses.dataclass(frozen=True)
class WithDegrees(Wrapper):
    """Runs `base` on the nodes' features joined by their `degree_profile`, standardised as in training.

    The profile is computed in `forward`, so an attacker's edits and the noise of smoothing both reach it, and
    a node that training never saw has one too. Get this class from `method.with_degrees()`, which puts it
    inside any smoothing.
    """

    degrees_beside: str = option("features", choices=("features", "ids", "nothing"))
    """What else is read: any features, the one-hot ids of a graph that has none, or nothing."""
    relaxed_counts: bool = False
    """Gives attackers a slope in the number of heavy edges. It changes no logit."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.base.traits.smoothed:
            raise InputError(
                "Degrees that are counted outside the noise would void a certificate. Use "
                "method.with_degrees(), which counts them inside it."
            )

    @property
    def traits(self) -> Traits:
        inner = self.base.traits
        hops = inner.hops if inner.uses_edges else 0
        return inner._replace(
            uses_edges=True,
            tallies=False,
            local=inner.local and self.degrees_beside != "features",  # sparse ones are not one row a node
            hops=None if hops is None else hops + 1,
        )

    def with_degrees(self, beside: str = "features") -> Method:
        return dataclasses.replace(self, degrees_beside=beside)

    def split(self, params: Params) -> Parts:
        return Parts(params["base"], params["degrees"])

    def joined(self, parts: Parts) -> Params:
        return {"base": parts.own, "degrees": parts.scaling}

    def scaling(self, adjacency: Edges) -> Float[Array, "2 statistics"]:
        profile = degree_profile(adjacency, self.relaxed_counts)
        return jnp.stack([profile.mean(axis=0), jnp.sqrt(profile.var(axis=0) + _LEAST_VARIANCE)])

    def inputs(self, scaling: Array, prepared: Any, adjacency: Edges) -> Any:
        """Returns what `base.prepare` takes, from the result of `prepare`."""
        profile = (degree_profile(adjacency, self.relaxed_counts) - scaling[:1]) / scaling[1:]
        if isinstance(prepared, Collection):
            return prepared._replace(rows=_beside(prepared.rows, profile))
        return _beside(prepared, profile)

    def shown(self, scaling: Array, graph: Graph) -> Graph:
        """Returns the graph that `base` trains on."""
        adjacency = graph.adjacency.indexed()
        features = self.inputs(scaling, self.prepare(None, graph.features), adjacency)
        features = features.indexed() if isinstance(features, Sparse) else features
        return graph.replace(features=features, adjacency=adjacency)

    @compiled
    def fit(self, key: PRNGKeyArray, graph: Graph, labels: Labels) -> tuple[Params, Any]:
        scaling = self.scaling(graph.adjacency)
        own, history = self.base.fit(key, self.shown(scaling, graph), labels)
        return self.joined(Parts(own, scaling)), history

    def prepare(self, params: Params, features: Any) -> Any:
        """The statistics share a layer with the features, so no product can be taken ahead of the edges."""
        if isinstance(features, Collection):
            return features._replace(rows=self.prepare(params, features.rows))
        if self.degrees_beside == "nothing":
            return jnp.zeros((features.shape[0], 0))
        return _as_ids(features) if self.degrees_beside == "ids" else features

    def forward(self, params: Params, prepared: Any, adjacency: Edges, key: PRNGKeyArray | None) -> Logits:
        own, scaling = self.split(params)
        inputs = self.base.prepared(own, self.inputs(scaling, prepared, adjacency))
        return self.base.logits_from(own, inputs, adjacency, key)

    def in_training(self, params: Params, features: Any, adjacency: Edges, key: PRNGKeyArray) -> Logits:
        own, scaling = self.split(params)
        inputs = self.inputs(jax.lax.stop_gradient(scaling), self.prepare(params, features), adjacency)
        return self.base.in_training(own, inputs, adjacency, key)

    def votes(self, key: PRNGKeyArray, params: Params, graph: Graph, samples: int) -> np.ndarray | None:
        own, scaling = self.split(params)
        return self.base.votes(key, own, self.shown(scaling, graph), samples) if self.traits.random else None

    def typical_logits(self, key: PRNGKeyArray, params: Params, graph: Graph, nodes: Array) -> Logits:
        own, scaling = self.split(params)
        return self.base.typical_logits(key, own, self.shown(scaling, graph), nodes)

    def with_bias(self, params: Params, offsets: Float[Array, "classes"]) -> Params:
        own, scaling = self.split(params)
        return self.joined(Parts(self.base.with_bias(own, offsets), scaling))

    def embedder(self) -> Callable[[Params, Graph], Array] | None:
        if (embed := self.base.embedder()) is None:
            return None
        return lambda params, graph: embed(
            self.split(params).own, self.shown(self.split(params).scaling, graph)
        )

    def adapted_to(self, features: Any) -> Method:
        return super().adapted_to(self._like_inputs(features))

    def remarks(self, features: Any, pairs: np.ndarray) -> list[str]:
        return super().remarks(self._like_inputs(features), pairs)

    def _like_inputs(self, features: Any) -> Any:
        """Returns a matrix of the kind that `base` gets: with dense columns that have either sign."""
        kept = on_host(features)[:, : 0 if self.degrees_beside == "nothing" else None]
        profile = np.tile(np.linspace(-1, 1, PROFILE_WIDTH, dtype=np.float32), (kept.shape[0], 1))
        return scipy.sparse.hstack([scipy.sparse.csr_array(part) for part in (kept, profile)], format="csr")

    def memory(self, sizes: Sizes) -> int:
        return super().memory(sizes) + 60 * PROFILE_WIDTH * sizes.nodes + 16 * sizes.edges

    def forward_seconds(self, sizes: Sizes) -> float:
        return super().forward_seconds(sizes) + 0.001 * sizes.coras

    def unwrapped(self) -> Method:
        return dataclasses.replace(self, base=self.base.unwrapped())

    def relaxed(self) -> Method:
        return dataclasses.replace(self, base=self.base.relaxed(), relaxed_counts=True)

    def teacher(self) -> Method | None:
        teacher = self.base.teacher()
        return None if teacher is None else teacher.with_degrees(self.degrees_beside)


def recorded_beside(settings: Mapping[str, Any]) -> str | None:
    """Returns the `degrees_beside` in a method's nested settings, or None if it reads no degrees."""
    flat = hyperparameters.flattened(settings)
    return next((value for path, value in flat.items() if path.split(".")[-1] == "degrees_beside"), None)


def as_recorded(method: Method, settings: Mapping[str, Any]) -> Method:
    """Returns the method with degree statistics if the one that had these `settings` read them."""
    beside = recorded_beside(settings)
    return method if beside is None else method.with_degrees(beside)


def _as_ids(features: Matrix) -> _Ids:
    if isinstance(features, Sparse):
        filled = jnp.where(features.values != 0, features.columns, 0)
        columns = jnp.maximum(jraph.segment_max(filled, features.rows, features.shape[0]), 0)
    else:
        columns = jnp.argmax(features != 0, axis=1).astype(jnp.int32)
    return _Ids(row_sums(features), columns, features.shape[1])


def _beside(features: Matrix | _Ids, profile: Float[Array, "nodes statistics"]) -> Matrix:
    count, more = profile.shape
    if not isinstance(features, Sparse | _Ids):
        return jnp.hstack([features, profile.astype(features.dtype)])
    width = features.width if isinstance(features, _Ids) else features.shape[1]
    columns = jnp.tile(width + jnp.arange(more, dtype=jnp.int32), (count, 1))
    if isinstance(features, _Ids):
        values = jnp.column_stack([features.values, profile])
        return Sparse.from_table(values, jnp.column_stack([features.columns, columns]), width + more)
    new = Sparse.from_table(profile, columns, width + more)
    return Sparse(
        jnp.concat([features.values, new.values]),
        jnp.concat([features.rows, new.rows]),
        jnp.concat([features.columns, new.columns]),
        new.shape,
    )
