"""The parts of a perturbation that change the feature matrix: edited entries, and rows for new nodes.

Values are as the model reads them, after a data set's encoding.
"""

from typing import Any, NamedTuple, Self

import jax
import numpy as np
import scipy.sparse

from robustgraph.errors import InputError
from robustgraph.graphs import pairs as pair_sets
from robustgraph.graphs.graph import Graph
from robustgraph.graphs.sparse import Sparse


class FeatureEdits(NamedTuple):
    """Entries of the feature matrix that go from an `old` value to a `new` one."""

    nodes: np.ndarray
    columns: np.ndarray
    old: np.ndarray
    new: np.ndarray
    cells: int
    """How many cells of the user's table they stand for."""

    @classmethod
    def create(cls, graph: Graph, nodes: Any, columns: Any, values: Any, cells: int | None = None) -> Self:
        """Records that each (node, column) of this graph gets its entry of `values`."""
        nodes, columns, new = np.asarray(nodes), np.asarray(columns), _finite(values)
        if not nodes.shape == columns.shape == new.shape == (new.size,):
            raise InputError("Feature edits need three flat lists of one length: nodes, columns and values.")
        old = _entries(_on_host(graph), nodes, columns)
        if len(np.unique(np.column_stack([nodes, columns]), axis=0)) < len(nodes):
            raise InputError("Each entry of the features may be edited only once.")
        return cls(
            nodes.astype(np.int64), columns.astype(np.int64), old, new, len(new) if cells is None else cells
        )

    @classmethod
    def from_lists(cls, nodes: Any, columns: Any, old: Any, new: Any, cells: int) -> Self:
        """Rebuilds the record from its fields as JSON holds them."""
        return cls(np.array(nodes, np.int64), np.array(columns, np.int64), _finite(old), _finite(new), cells)

    def apply(self, graph: Graph) -> Graph:
        features = _on_host(graph)
        if not np.array_equal(_entries(features, self.nodes, self.columns), self.old):
            raise InputError("These feature edits were made for other features. Attack this graph itself.")
        edited = with_entries(features, self.nodes, self.columns, self.new)
        return graph.replace(features=_on_device(edited))


class InjectedNodes(NamedTuple):
    """New nodes, numbered on from the graph's last one, and their edges. Each edge holds a new node."""

    features: np.ndarray
    pairs: np.ndarray
    degrees: np.ndarray
    """The edges at each new node."""
    ids: tuple[str, ...] | None = None
    """Their names, if they were read from a file."""

    @classmethod
    def create(cls, graph: Graph, features: Any, pairs: Any) -> Self:
        _check_fit(graph, _finite(features))
        return cls.among(graph.num_nodes, features, pairs, graph.adjacency.directed)

    @classmethod
    def among(cls, num_nodes: int, features: Any, pairs: Any, directed: bool = False) -> Self:
        """Is `create` for any graph of so many nodes."""
        rows = _finite(features)
        total = num_nodes + len(rows)
        listed = pair_sets.checked(pairs, total)
        edges = pair_sets.canonical(listed, total, directed)
        if len(edges) < len(listed) or (edges.max(axis=1) < num_nodes).any():
            raise InputError(
                "The edges of injected nodes must be distinct pairs of two different nodes, of which one is "
                f"new: {num_nodes} or above."
            )
        return cls(rows, edges, pair_sets.degrees(edges, total)[num_nodes:])

    def apply(self, graph: Graph) -> Graph:
        _check_fit(graph, self.features)
        features, edges = _on_host(graph), graph.adjacency
        if scipy.sparse.issparse(features):
            grown = scipy.sparse.vstack([features, scipy.sparse.csr_array(self.features)])
        else:
            grown = np.vstack([features, self.features])
        wider = edges.replace(num_nodes=graph.num_nodes + len(self.features), layout=None)
        return graph.replace(features=_on_device(grown), adjacency=wider.flipped(self.pairs))


def with_entries(matrix: Any, rows: np.ndarray, columns: np.ndarray, values: np.ndarray) -> Any:
    """Returns a copy of a NumPy or SciPy matrix in which some distinct entries have new values."""
    if not scipy.sparse.issparse(matrix):
        edited = matrix.astype(np.result_type(matrix, values))
        edited[rows, columns] = values
        return edited
    touched = scipy.sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), matrix.shape)
    return matrix - matrix.multiply(touched) + scipy.sparse.csr_array((values, (rows, columns)), matrix.shape)


def _check_fit(graph: Graph, rows: np.ndarray) -> None:
    if graph.graph_index is not None:
        raise InputError("Nodes cannot be injected into a collection of graphs.")
    if rows.ndim != 2 or rows.shape[1] != graph.num_features:
        raise InputError(
            f"Injected features must have the shape (nodes, {graph.num_features}); got {rows.shape}."
        )


def _finite(values: Any) -> np.ndarray:
    with np.errstate(over="ignore"):
        array = np.asarray(values, np.float32)
    if not np.isfinite(array).all():
        raise InputError("Features must be finite and fit in float32, but some are not.")
    return array


def _entries(features: Any, nodes: np.ndarray, columns: np.ndarray) -> np.ndarray:
    if not len(nodes):
        return np.zeros(0, np.float32)
    for kind, indices, count in zip(("node", "column"), (nodes, columns), features.shape, strict=True):
        if indices.dtype.kind not in "iu" or indices.min() < 0 or indices.max() >= count:
            raise InputError(f"A feature edit's {kind} must be an index from 0 to {count - 1}.")
    return np.asarray(features[nodes, columns], np.float32).ravel()


def _on_host(graph: Graph) -> Any:
    if not isinstance(features := graph.features, Sparse):
        return np.asarray(features)
    values, rows, columns = map(np.asarray, (features.values, features.rows, features.columns))
    return scipy.sparse.csr_array((values, (rows, columns)), features.shape)


def _on_device(features: Any) -> Any:
    return Sparse.from_scipy(features) if scipy.sparse.issparse(features) else jax.device_put(features)
