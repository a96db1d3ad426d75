"""Reads the fields of PyTorch Geometric's `Data`, and joins a list of those, without importing it."""

from collections.abc import Sequence, Sized
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from robustgraph.data.dataset import Split
from robustgraph.errors import InputError

_EDGE_FIELDS = ("edge_weight", "edge_attr")


def field(data: Any, name: str) -> Any:
    """Returns a tensor as a NumPy or SciPy array, or None if there is none."""
    tensor = getattr(data, name, None)
    if not hasattr(tensor, "detach"):
        return tensor if tensor is None or scipy.sparse.issparse(tensor) else np.asarray(tensor)
    tensor = tensor.detach().cpu()  # pyright: ignore[reportOptionalMemberAccess]
    tensor = tensor.float() if tensor.is_floating_point() else tensor  # NumPy has no bfloat16
    if "sparse" not in str(tensor.layout):
        return tensor.numpy()
    tensor = tensor.to_sparse_coo().coalesce()
    return scipy.sparse.csr_array((tensor.values().numpy(), tensor.indices().numpy()), tuple(tensor.shape))


def arcs_and_size(data: Any, holder: str) -> tuple[np.ndarray, int]:
    """Returns one graph's arcs, a row each, and its number of nodes."""
    arcs = field(data, "edge_index")
    if arcs is None or arcs.ndim != 2 or arcs.shape[0] != 2:
        found = "none" if arcs is None else f"one of shape {arcs.shape}"
        raise InputError(
            f"from_pyg needs one graph with an edge_index of shape (2, edges), or a list of those; {holder} "
            f"has {found}. Pass data.to_homogeneous() for HeteroData."
        )
    if (size := getattr(data, "num_nodes", None)) is None:
        arrays = (field(data, name) for name in ("x", "y"))
        rows = [array.shape[0] for array in arrays if array is not None and array.ndim]
        size = rows[0] if rows else arcs.max(initial=-1) + 1
    return arcs.T, int(size)


def members(data: Any) -> list[Any] | None:
    """Returns the graphs of a list, a `Batch` or a PyG data set. It is None for a single `Data`."""
    if hasattr(data, "to_data_list"):
        return data.to_data_list()
    is_data_set = isinstance(data, Sized) and hasattr(data, "index_select")
    return list(data) if isinstance(data, list | tuple) or is_data_set else None  # pyright: ignore[reportArgumentType]


class Joined(NamedTuple):
    arcs: np.ndarray
    graph_index: np.ndarray
    x: Any
    labels: list[Any]
    edge_fields: dict[str, Any]
    split: list[np.ndarray] | None
    ids: np.ndarray | None


def joined(graphs: Sequence[Any], edge_fields: Sequence[str], ids: Sequence[Any] | None) -> Joined:
    """`edge_fields` are those that are wanted beside the usual ones."""
    if not graphs:
        raise InputError("from_pyg got no graph.")
    arcs, sizes = zip(*(arcs_and_size(one, f"graph {at}") for at, one in enumerate(graphs)), strict=True)
    for at, (own, size) in enumerate(zip(arcs, sizes, strict=True)):
        if not size or (own.size and not 0 <= own.min() <= own.max() < size):
            raise InputError(
                f"Graph {at} has {size:,} nodes. It needs one at least, and no edge to any other."
            )
    starts, counts = np.cumsum(sizes) - sizes, [*map(len, arcs)]
    return Joined(
        np.concatenate(arcs).astype(np.int64) + np.repeat(starts, counts)[:, None],
        np.repeat(np.arange(len(sizes)), sizes),
        _stacked(graphs, "x", sizes),
        [_single(one, "y", at) for at, one in enumerate(graphs)],
        {name: _stacked(graphs, name, counts) for name in (*_EDGE_FIELDS, *edge_fields)},
        _split(graphs),
        _ids(graphs, ids),
    )


def _stacked(graphs: Sequence[Any], name: str, counts: Sequence[int]) -> np.ndarray | None:
    parts = {at: field(one, name) for at, one in enumerate(graphs) if counts[at]}
    shapes = {at: getattr(part, "shape", ()) for at, part in parts.items()}
    if not any(shapes.values()):
        return None
    row = next(filter(None, shapes.values()))[1:]
    if wrong := [at for at, shape in shapes.items() if shape != (counts[at], *row)]:
        found = shapes[wrong[0]] or "none"
        raise InputError(f"Graph {wrong[0]} needs {name} of shape {(counts[wrong[0]], *row)}; got {found}.")
    return np.concatenate(
        [part.toarray() if scipy.sparse.issparse(part) else part for part in parts.values()]
    )


def _single(data: Any, name: str, at: int) -> Any:
    if (value := field(data, name)) is not None and value.size != 1:
        raise InputError(
            f"Graph {at} has {value.size:,} values in {name}, where a graph that is classified whole has "
            "one. Keep one column of it. To classify the nodes of one graph, pass that graph alone."
        )
    return None if value is None else value.item()


def _split(graphs: Sequence[Any]) -> list[np.ndarray] | None:
    parts = np.array([_single(one, "split", at) or "" for at, one in enumerate(graphs)], object)
    if unknown := [at for at, part in enumerate(parts) if part not in ("", *Split._fields)]:
        raise InputError(f"Graph {unknown[0]} has the split {parts[unknown[0]]!r}. Write train, val or test.")
    return [np.asarray(parts == name) for name in Split._fields] if parts.any() else None


def _ids(graphs: Sequence[Any], given: Sequence[Any] | None) -> np.ndarray | None:
    found = [_single(one, "id", at) for at, one in enumerate(graphs)] if given is None else list(given)
    if given is None and set(found) == {None}:
        return None
    texts = [str(one.item() if hasattr(one, "item") else one) for one in found if one is not None]
    if len(set(texts)) != len(graphs) or len(texts) != len(graphs):
        raise InputError(
            f"The {len(graphs):,} graphs need an id each; got {len(set(texts)):,} different ones."
        )
    return np.array(texts, object)
