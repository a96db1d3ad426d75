"""Graphs and labels as pytrees, with static shapes."""

import functools
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import scipy.sparse
from flax import struct
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Int

from robustgraph import devices
from robustgraph.errors import InputError
from robustgraph.graphs import arc_lists
from robustgraph.graphs import pairs as pair_sets
from robustgraph.graphs.edge_kinds import EdgeKinds
from robustgraph.graphs.graph_index import Collection, GraphIndex
from robustgraph.graphs.layouts import DenseLayout, SortedLayout, dense_layout, entries, sorted_layout
from robustgraph.graphs.sparse import Matrix, Sparse, as_indices

# Below this share of non-zero features the sparse product is the faster one on a CPU.
_SPARSE_BELOW = 0.15


def padded_size(count: int) -> int:
    """Rounds up to one of four sizes an octave, so that graphs of similar size share a compiled program."""
    step = 1 << max(count.bit_length() - 3, 3)
    return max(-(-count // step), 1) * step


class Edges(struct.PyTreeNode):
    """A graph's edges: each undirected pair once or, if `directed`, each arc as (source, target).

    A weight of 0 is exactly an absent edge, yet it has a gradient. Padding, dropped edges and an attacker's
    candidates are all such edges. Change weights with `replace(weights=...)`, and pairs with `with_pairs`,
    since `layout` is derived from them and `kinds` has to follow them.
    """

    pairs: Int[Array, "edges 2"]
    weights: Float[Array, "edges"]
    num_nodes: int = struct.field(pytree_node=False)
    layout: SortedLayout | DenseLayout | None = None
    mesh: Mesh | None = struct.field(pytree_node=False, default=None)
    """If set, each of its devices holds an equal run of the pairs, with the layout of that run."""
    directed: bool = struct.field(pytree_node=False, default=False)
    """Messages then go from source to target only, and an arc and its reverse are two edges."""
    inserted_weight: float = struct.field(pytree_node=False, default=1.0)
    """The weight of an edge that an attacker adds."""
    weighted: bool = struct.field(pytree_node=False, default=False)
    """False where a whole edge weighs 1, so that any other weight is an edge that is partly there."""
    counted_once: bool = struct.field(pytree_node=False, default=False, repr=False)
    """Set on construction, which gives an undirected edge listed in both directions the mean of the two."""
    kinds: EdgeKinds | None = None
    """The edges' features, if they have any. A model reads them with `arc_features`."""

    def __post_init__(self) -> None:
        # JAX and `replace` construct too, with the field already set.
        if not (self.counted_once or self.directed) and self.layout is None and len(self.pairs):
            object.__setattr__(self, "weights", arc_lists.counted_once(self.pairs, self.weights))
        object.__setattr__(self, "counted_once", True)

    @classmethod
    def from_arcs(
        cls, senders: Any, receivers: Any, num_nodes: int, weights: Any = None, *, directed: bool
    ) -> Self:
        """Is `from_pairs` for use in `jit`, where no value can be checked. It keeps one slot an arc."""
        pairs = jnp.stack([as_indices(jnp.asarray(ends)) for ends in (senders, receivers)], axis=1)
        merged = arc_lists.merged(pairs, None if weights is None else jnp.asarray(weights, float), directed)
        return cls(*merged, num_nodes, directed=directed, weighted=weights is not None, counted_once=True)

    @classmethod
    def from_pairs(
        cls,
        pairs: Any,
        num_nodes: int,
        capacity: int | None = None,
        sharded: bool = False,
        *,
        weights: Any = None,
        directed: bool = False,
        inserted_weight: float = 1.0,
        kinds: EdgeKinds | None = None,
    ) -> Self:
        """Checks pairs on the host, merges repeats, and drops self-loops. Not for use in `jit`.

        Without `weights` each edge weighs 1, and with them those of its repeats add up. An undirected edge
        that is listed in both directions weighs the mean of the two. The result is padded to `capacity`
        pairs, by default the next `padded_size`. If `sharded`, each device gets only its share.
        `kinds` has one entry for each of `pairs`, and a repeated edge takes its first.
        """
        if weights is not None and not directed:
            pairs = pair_sets.checked(pairs, num_nodes)
            weights = pair_sets.checked_weights(weights, len(pairs))
            weights = np.where(
                pair_sets.contains(pairs[weights != 0], pairs[:, ::-1], True), weights / 2, weights
            )
        kind = {"inserted_weight": inserted_weight, "weighted": weights is not None}
        merged, weights = pair_sets.weighed(pairs, weights, num_nodes, directed)
        capacity = padded_size(len(merged)) if capacity is None else capacity
        if capacity < len(merged):
            raise InputError(f"A capacity of {capacity} cannot hold {len(merged)} edges.")
        mesh = devices.mesh() if sharded else None
        shares = 1 if mesh is None else mesh.size
        padding = 0, capacity + -capacity % shares - len(merged)
        padded = np.pad(merged, (padding, (0, 0))).reshape(shares, -1, 2)
        weights = np.pad(np.ones(len(merged), bool) if weights is None else weights, padding)
        weights = weights.reshape(shares, -1)
        of_edge = None
        if kinds is not None:
            of_edge = np.asarray(kinds.of_edge)[pair_sets.positions(pairs, merged, directed)]
            of_edge = np.pad(of_edge, padding).reshape(shares, -1)

        def share(number: int) -> Self:
            edges = cls.from_host(padded[number], weights[number], num_nodes, directed=directed)
            if kinds is not None and of_edge is not None:
                rows = jax.device_put(np.asarray(kinds.features, np.float32))
                edges = edges.replace(kinds=EdgeKinds(as_indices(of_edge[number]), rows, kinds.insertable))
            return edges.replace(**kind)

        return share(0) if mesh is None else devices.from_parts(mesh, share).replace(mesh=mesh)

    @classmethod
    def from_host(
        cls,
        pairs: np.ndarray,
        weights: np.ndarray,
        num_nodes: int,
        dense: bool = False,
        directed: bool = False,
    ) -> Self:
        """Indexes distinct, valid pairs on the host, where sorting is fast, and keeps them in their order.

        With `dense` they propagate as a full matrix, which is faster when most pairs are listed.
        """
        layout = (dense_layout if dense else sorted_layout)(
            pairs.astype(np.int32, copy=False), num_nodes, directed
        )
        return cls(
            as_indices(pairs),
            jax.device_put(weights.astype(np.float32)),
            num_nodes,
            layout,
            directed=directed,
        )

    def with_pairs(
        self,
        pairs: Int[Array, "new 2"],
        weights: Float[Array, "new"],
        num_nodes: int | None = None,
        kinds: Int[Array, "new"] | None = None,
    ) -> Self:
        """Returns other edges of the same sort, without a layout.

        Where edges have features, each new slot gets the kind in `kinds`, which `kinds_at` gives cheaply.
        By default the pairs are looked up with `kinds_of`, which is impossible if the nodes are renumbered.
        """
        if kinds is None and self.kinds is not None:
            if num_nodes is not None:
                raise InputError("These edges have features, so new `num_nodes` must come with `kinds`.")
            kinds = self.kinds_of(pairs)
        return self.replace(
            pairs=pairs,
            weights=weights,
            num_nodes=self.num_nodes if num_nodes is None else num_nodes,
            layout=None,
            mesh=None,
            kinds=self.kinds and self.kinds.replace(of_edge=kinds),
        )

    def with_host_pairs(
        self, pairs: np.ndarray, weights: np.ndarray, dense: bool = False, kinds: np.ndarray | None = None
    ) -> Self:
        """Is `with_pairs` among the same nodes, indexed as by `from_host`. Not for use in `jit`."""
        edges = self.from_host(pairs, weights, self.num_nodes, dense, self.directed)
        if self.kinds is not None:
            of_edge = as_indices(self.host_kinds_of(pairs) if kinds is None else kinds)
            rows = (
                self.kinds.features
                if self.mesh is None
                else jnp.asarray(devices.on_host(self.kinds.features))
            )
            edges = edges.replace(kinds=self.kinds.replace(of_edge=of_edge, features=rows))
        return edges.replace(inserted_weight=self.inserted_weight, weighted=self.weighted)

    def kinds_at(self, slots: Any) -> Int[Array, "..."] | None:
        """Returns the kinds in some slots, or None without features. A slot out of range, as -1, gives 0."""
        if self.kinds is None:
            return None
        at = jnp.asarray(self.kinds.of_edge).at[slots]
        return at.get(mode="fill", fill_value=0, wrap_negative_indices=False)

    def kinds_of(self, pairs: Int[Array, "new 2"]) -> Int[Array, "new"] | None:
        """Returns the kinds of some pairs, or None without features. A pair that is no edge gets kind 0."""
        if self.kinds is None:
            return None
        return self.kinds_at(arc_lists.places(self.pairs, self.weights, pairs, self.directed))

    def host_kinds_of(self, pairs: np.ndarray) -> np.ndarray:
        """Is `kinds_of` in NumPy. Without features, every pair is of kind 0. Not for use in `jit`."""
        if self.kinds is None:
            return np.zeros(len(pairs), np.int32)
        present = devices.on_host(self.weights) != 0
        places = pair_sets.positions(devices.on_host(self.pairs)[present], pairs, self.directed)
        return np.append(devices.on_host(self.kinds.of_edge)[present], np.int32(0))[places]

    def present_pairs(self) -> np.ndarray:
        """Returns the pairs of non-zero weight in canonical order, on the host. Not for use in `jit`."""
        pairs = devices.on_host(self.pairs)[devices.on_host(self.weights) != 0]
        return pair_sets.canonical(pairs, self.num_nodes, self.directed)

    def present(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns `present_pairs` and their weights. Those of a repeated pair add up."""
        return pair_sets.summed(devices.on_host(self.pairs), devices.on_host(self.weights), self.directed)

    def flipped(
        self,
        flips: np.ndarray,
        capacity: int | None = None,
        present: tuple[np.ndarray, np.ndarray] | None = None,
        kinds: np.ndarray | None = None,
    ) -> Self:
        """Removes those of `flips` that are edges, and adds the others at `inserted_weight`. Not for `jit`.

        Without a `capacity` the shapes stay as they are if the padding has room. A caller that has the result
        of `present` saves time by passing it. `kinds` has one for each flip, and those of the added edges
        count. By default they are of kind 0.
        """
        pairs, weights = present or self.present()
        pairs, weights = pair_sets.flipped(pairs, weights, flips, self.inserted_weight, self.directed)
        if capacity is None:
            capacity = len(self.pairs) if len(pairs) <= len(self.pairs) else padded_size(len(pairs))
        padding = 0, capacity - len(pairs)
        if kinds is not None and self.kinds is not None:
            places = pair_sets.positions(flips, pairs, self.directed)
            kinds = np.where(places < 0, self.host_kinds_of(pairs), np.append(kinds, 0)[places])
            kinds = np.pad(kinds, padding)
        return self.with_host_pairs(np.pad(pairs, (padding, (0, 0))), np.pad(weights, padding), kinds=kinds)

    def indexed(self) -> Self:
        """Sorts the arcs, once, so that later products can use the fast kernels."""
        if self.layout is not None:
            return self
        if self.mesh is not None:
            shares = devices.on_each(self.mesh, Edges.indexed, self.replace(mesh=None), sharded=True)
            return shares.replace(mesh=self.mesh)
        return self.replace(layout=sorted_layout(self.pairs, self.num_nodes, self.directed))

    def undirected(self) -> Self:
        """Returns A + Aᵀ for a directed graph: each arc, in its place, becomes an undirected edge."""
        if not self.directed:
            return self
        edges = self.replace(directed=False, layout=None)
        return edges if self.layout is None else edges.indexed()

    def times(self, factors: Float[Array, "edges"] | Bool[Array, "edges"]) -> Self:
        """Multiplies each edge's weight by its factor."""
        return self.replace(weights=self.weights * factors)

    def with_fixed_padding(self) -> Self:
        """Returns the same edges, with no gradient in the slots that join a node to itself."""
        is_padding = self.pairs[:, 0] == self.pairs[:, 1]
        return self.replace(weights=jnp.where(is_padding, jax.lax.stop_gradient(self.weights), self.weights))

    def arcs(self) -> tuple[Int[Array, "arcs"], Int[Array, "arcs"], Float[Array, "arcs"]]:
        """Returns senders, receivers and weights. An undirected edge is listed in both directions."""
        if self.directed:
            return self.pairs[:, 0], self.pairs[:, 1], self.weights
        if self.mesh is not None:
            return devices.on_each(self.mesh, Edges.arcs, self.replace(mesh=None), sharded=True)
        return self.pairs.T.ravel(), self.pairs[:, ::-1].T.ravel(), jnp.tile(self.weights, 2)

    def arc_features(self, embed: Callable[[Array], Array] = lambda rows: rows) -> Float[Array, "arcs width"]:
        """Returns the features of each of `arcs`, or no columns if edges have none.

        `embed` is applied to each row, but computed once for a kind. An arc of weight 0 has features too,
        so multiply whatever comes of them by the weight.
        """
        if self.kinds is None:
            return embed(jnp.zeros((len(self.pairs) * (2 - self.directed), 0)))
        kinds, rows = self.kinds.of_edge, self.kinds.features
        if not self.directed:
            twice = functools.partial(jnp.tile, reps=2)
            kinds = (
                twice(kinds) if self.mesh is None else devices.on_each(self.mesh, twice, kinds, sharded=True)
            )
        return embed(rows)[kinds] if len(rows) <= len(kinds) else embed(rows[kinds])

    @property
    def num_features(self) -> int:
        return 0 if self.kinds is None else self.kinds.features.shape[1]

    def degrees(self) -> Float[Array, "nodes"]:
        """Returns the sum of the weights of the arcs into each node."""
        if self.mesh is not None:
            return devices.summed(self.mesh, Edges.degrees, self.replace(mesh=None))
        _, receivers, weights = self.arcs()
        return jraph.segment_sum(weights, receivers, self.num_nodes)

    def out_degrees(self) -> Float[Array, "nodes"]:
        """Returns the sum of the weights of the arcs out of each node."""
        return self.replace(pairs=self.pairs[:, ::-1], layout=None).degrees()

    def matrix(self, self_weight: float | Float[Array, "nodes"] = 0.0) -> Matrix:
        """Returns A + diag(self_weight), where A[i, j] weighs the arc from j into i."""
        if isinstance(self.layout, DenseLayout):
            shared = 0.0 if jnp.ndim(self_weight) else self_weight
            matrix = jnp.append(self.weights, jnp.array([shared, 0], self.weights.dtype))[self.layout.source]
            return matrix + jnp.diag(self_weight) if jnp.ndim(self_weight) else matrix
        shape = (self.num_nodes, self.num_nodes)
        diagonal = jnp.full(self.num_nodes, self_weight, self.weights.dtype)
        if self.mesh is not None:

            def share(edges: Edges, diagonal: Array) -> Matrix:
                return edges.matrix(diagonal * (jax.lax.axis_index(devices.AXIS) == 0))

            shares = devices.on_each(self.mesh, share, self.replace(mesh=None), diagonal, sharded=True)
            return shares.replace(mesh=self.mesh)
        if self.layout is None:
            values = jnp.concat([*[self.weights] * (1 if self.directed else 2), diagonal])
            return Sparse(values, *entries(self.pairs, self.num_nodes, self.directed), shape)
        values = jnp.concat([self.weights, diagonal])[self.layout.source]
        return Sparse(values, self.layout.rows, self.layout.columns, shape, self.layout.csr)


class Graph(struct.PyTreeNode):
    """Node features, dense or sparse, and the edges between the nodes.

    With a `graph_index` it is a collection of graphs, which are classified whole.
    """

    features: Matrix
    adjacency: Edges
    graph_index: GraphIndex | None = None

    @classmethod
    def create(
        cls,
        features: Any,
        pairs: Any,
        capacity: int | None = None,
        graph_index: Any = None,
        sharded: bool = False,
        *,
        weights: Any = None,
        directed: bool = False,
        inserted_weight: float = 1.0,
        kinds: EdgeKinds | None = None,
    ) -> Self:
        """Builds a graph from a NumPy or SciPy feature matrix and (edges, 2) node indices.

        One graph's features are stored sparse when most of them are zero, whichever form they came in.
        """
        is_sparse = scipy.sparse.issparse(features)
        features = features.tocsr() if is_sparse else np.asarray(features)
        values = features.data if is_sparse else features
        if features.ndim != 2 or 0 in features.shape:
            raise InputError(f"Features must have the shape (nodes, features); got {features.shape}.")
        if not np.isfinite(values.astype(np.float32, copy=False)).all():
            raise InputError("Features must be finite and fit in float32, but some are not.")
        adjacency = Edges.from_pairs(
            pairs,
            features.shape[0],
            capacity,
            sharded,
            weights=weights,
            directed=directed,
            inserted_weight=inserted_weight,
            kinds=kinds,
        )
        index = None if graph_index is None else GraphIndex.create(graph_index, pairs, features.shape[0])
        if index is None and np.count_nonzero(values) < _SPARSE_BELOW * features.shape[0] * features.shape[1]:
            return cls(Sparse.from_scipy(features), adjacency)
        array = features.toarray() if is_sparse else features
        return cls(jax.device_put(array.astype(np.float32, copy=False)), adjacency, index)

    @property
    def num_nodes(self) -> int:
        return self.adjacency.num_nodes

    @property
    def num_features(self) -> int:
        return self.features.shape[1]

    @property
    def task(self) -> str:
        return "nodes" if self.graph_index is None else "graphs"

    @property
    def num_items(self) -> int:
        """How many things are classified: the nodes, or a collection's graphs."""
        return self.num_nodes if self.graph_index is None else self.graph_index.num_graphs

    @property
    def inputs(self) -> Any:
        """All but the edges, as `Method.prepare` takes it: the features, or a `Collection` of them."""
        return self.features if self.graph_index is None else Collection(self.features, self.graph_index)

    def with_weights(self, weights: Float[Array, "edges"]) -> Self:
        return self.replace(adjacency=self.adjacency.replace(weights=weights))

    def without_edges(self) -> Self:
        """Returns the same shapes with every weight 0."""
        return self.with_weights(jnp.zeros_like(self.adjacency.weights))


def _node_indices(nodes: Any) -> np.ndarray:
    """Reads indices or a mask."""
    nodes = np.asarray(nodes)
    return np.flatnonzero(nodes) if nodes.dtype == bool else nodes.astype(np.int64)


class Labelled(struct.PyTreeNode):
    """Some nodes and their classes. In a collection, `nodes` numbers its graphs."""

    nodes: Int[Array, "labelled"]
    classes: Int[Array, "labelled"]
    weights: Float[Array, "labelled"] | None = None
    """What each node counts for in a training loss. They average 1, and None means that all count alike."""
    metric: Any = struct.field(pytree_node=False, default=None)
    """The `Metric` by which these nodes are judged. None means accuracy."""

    @classmethod
    def select(cls, classes: Any, nodes: Any) -> Self:
        """Picks `nodes` from an array of every node's class. Not for use in `jit`."""
        classes, nodes = np.asarray(classes), _node_indices(nodes)
        if nodes.size and (nodes.min() < 0 or nodes.max() >= len(classes)):
            raise InputError(f"Labelled nodes must be indices from 0 to {len(classes) - 1}.")
        chosen = classes[nodes]
        if (chosen < 0).any():
            raise InputError(f"Node {nodes[chosen < 0][0]} is in a split but has no class.")
        return cls(as_indices(nodes), as_indices(chosen))

    def __len__(self) -> int:
        return self.nodes.shape[-1]


class Labels(struct.PyTreeNode):
    """Everything that training may know of the classes. Test labels have no place here."""

    train: Labelled
    val: Labelled
    num_classes: int = struct.field(pytree_node=False)

    @classmethod
    def create(cls, classes: Any, train: Any, val: Any, num_classes: int | None = None) -> Self:
        """Keeps the classes of the `train` and `val` nodes (indices or masks), and forgets all others."""
        training, validation = Labelled.select(classes, train), Labelled.select(classes, val)
        known = [np.asarray(classes)[_node_indices(nodes)] for nodes in (train, val)]
        if len(np.unique(known[0])) < 2:
            raise InputError("The training nodes must hold at least two classes. Label more nodes.")
        seen = int(np.concatenate(known).max()) + 1
        if num_classes is not None and num_classes < seen:
            raise InputError(f"A node has class {seen - 1}, but there are only {num_classes} classes.")
        return cls(training, validation, num_classes or seen)
