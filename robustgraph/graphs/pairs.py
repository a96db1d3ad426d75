"""Sets of undirected node pairs on the host, in NumPy.

A pair's code is a 64-bit integer, so nothing overflows on graphs with more than 65,536 nodes.
"""

import hashlib
from typing import Any

import numpy as np

from robustgraph.errors import InputError


def checked(pairs: Any, num_nodes: int) -> np.ndarray:
    """Returns `pairs` as an (edges, 2) int64 array. JAX would silently clamp a bad index, so this raises."""
    array = np.asarray(pairs)
    if not array.size:
        return np.zeros((0, 2), np.int64)
    if array.ndim != 2 or array.shape[1] != 2 or array.dtype.kind not in "iu":
        raise InputError(f"Edges must be integers of shape (edges, 2); got {array.dtype} {array.shape}.")
    if array.min() < 0 or array.max() >= num_nodes:
        bad = array[(array < 0) | (array >= num_nodes)][0]
        raise InputError(f"An edge names node {bad}, but the nodes are 0 to {num_nodes - 1}.")
    return array.astype(np.int64, copy=False)


def encode(pairs: Any) -> np.ndarray:
    """Returns one integer a pair, the same for (u, v) and (v, u)."""
    u, v = np.asarray(pairs, np.int64).reshape(-1, 2).T
    return np.minimum(u, v) << 32 | np.maximum(u, v)


def decode(codes: np.ndarray) -> np.ndarray:
    return np.stack([codes >> 32, codes & 0xFFFFFFFF], axis=1).astype(np.int32)


def canonical(pairs: Any, num_nodes: int) -> np.ndarray:
    """Returns each undirected pair once, as sorted (low, high) rows, without self-loops."""
    array = checked(pairs, num_nodes)
    return _distinct(np.sort(encode(array)[array[:, 0] != array[:, 1]]))


def merged(*sets: np.ndarray) -> np.ndarray:
    """Returns the canonical union of sets without self-loops. It takes linear time if they are sorted."""
    return _distinct(np.sort(np.concatenate([encode(pairs) for pairs in sets]), kind="stable"))


def _distinct(codes: np.ndarray) -> np.ndarray:
    return decode(codes[np.diff(codes, prepend=-1) != 0])


def positions(pairs: Any, queries: Any) -> np.ndarray:
    """Returns the row of `pairs` that holds each of `queries`, or -1."""
    codes, wanted = encode(pairs), encode(queries)
    order = np.argsort(codes, kind="stable")
    found = np.searchsorted(codes[order], wanted)
    return np.where(np.append(codes[order], -1)[found] == wanted, np.append(order, -1)[found], -1)


def contains(pairs: Any, queries: Any) -> np.ndarray:
    """Says for each of `queries` whether it is one of `pairs`."""
    return positions(pairs, queries) >= 0


def toggled(pairs: Any, flips: Any) -> np.ndarray:
    """Returns the pairs that are in just one of two sets of distinct pairs, in canonical order."""
    return decode(np.setxor1d(encode(pairs), encode(flips), assume_unique=True))


def degrees(pairs: Any, num_nodes: int) -> np.ndarray:
    return np.bincount(np.asarray(pairs, np.int64).ravel(), minlength=num_nodes)


def at_each_item(pairs: np.ndarray, num_items: int, graph_index: np.ndarray | None) -> np.ndarray:
    """Counts the pairs at each node or, given each node's graph, in each graph."""
    return degrees(pairs if graph_index is None else graph_index[pairs[:, 0]], num_items)


def digest(*arrays: Any) -> str:
    """Returns a short fingerprint of some integer arrays."""
    hasher = hashlib.sha256()
    for array in arrays:
        values = np.ascontiguousarray(array, "<i8")
        hasher.update(values.size.to_bytes(8, "little"))
        hasher.update(values.tobytes())
    return hasher.hexdigest()[:12]
