"""Sets of node pairs on the host, in NumPy. With `directed`, (u, v) and (v, u) are different pairs.

A pair's code is a 64-bit integer, so nothing overflows on graphs with more than 65,536 nodes.
"""

from typing import Any

import numpy as np

from robustgraph.errors import InputError
from robustgraph.fingerprints import sha256

NO_NEGATIVE = (
    "A weight says how strongly two nodes are joined, so it cannot be negative: a node's degree could then "
    "be 0 or less. Use absolute values, or give `weight=''` to leave the weights out."
)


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


def checked_weights(weights: Any, count: int) -> np.ndarray:
    """Returns one finite weight of at least 0 for each of `count` edges, or raises."""
    array = np.asarray(weights)
    if array.shape != (count,) or array.dtype.kind not in "biuf":
        raise InputError(f"{count} edges need one number each as weights; got {array.dtype} {array.shape}.")
    if (array < 0).any():
        raise InputError(f"Edge {np.argmax(array < 0)} has the weight {array[array < 0][0]:g}. {NO_NEGATIVE}")
    if not (array <= np.finfo(np.float32).max).all():
        raise InputError("Edge weights must be finite and fit in float32, but some are not.")
    return array


def encode(pairs: Any, directed: bool = False) -> np.ndarray:
    """Returns one integer a pair."""
    u, v = np.asarray(pairs).reshape(-1, 2).T
    return codes_between(u, v, directed)


def codes_between(u: np.ndarray, v: np.ndarray, directed: bool = False) -> np.ndarray:
    """Is `encode` for the pairs (u[i], v[i])."""
    u, v = u.astype(np.int64), v.astype(np.int64)
    if not directed:
        u, v = np.minimum(u, v), np.maximum(u, v, out=v)
    u <<= 32
    u |= v
    return u


def decode(codes: np.ndarray) -> np.ndarray:
    pairs = np.empty((len(codes), 2), np.int32)
    pairs[:, 0], pairs[:, 1] = codes >> 32, codes  # the cast keeps the low half
    return pairs


def canonical(pairs: Any, num_nodes: int, directed: bool = False) -> np.ndarray:
    """Returns each pair once, in sorted rows and without self-loops. An undirected one is (low, high)."""
    array = checked(pairs, num_nodes)
    return decode(distinct(encode(array, directed)[array[:, 0] != array[:, 1]]))


def summed(pairs: np.ndarray, weights: np.ndarray, directed: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Returns the canonical pairs of non-zero weight, each with the sum of its weights."""
    kept = (weights != 0) & (pairs[:, 0] != pairs[:, 1])
    codes, places = np.unique(encode(pairs[kept], directed), return_inverse=True)
    return decode(codes), np.bincount(places, weights[kept], len(codes)).astype(np.float32)


def weighed(pairs: Any, weights: Any, num_nodes: int, directed: bool) -> tuple[np.ndarray, np.ndarray | None]:
    """Checks a user's edges, and returns them `summed`, or `canonical` if `weights` is None."""
    if weights is None:
        return canonical(pairs, num_nodes, directed), None
    pairs = checked(pairs, num_nodes)
    with np.errstate(over="ignore"):
        pairs, weights = summed(pairs, checked_weights(weights, len(pairs)), directed)
    if (weights < np.finfo(np.float32).tiny).any():
        raise InputError(
            "Some edge weights are too small for float32, which would make them 0. Scale them up."
        )
    return pairs, checked_weights(weights, len(pairs))


def merged(*sets: np.ndarray, directed: bool = False) -> np.ndarray:
    """Returns the canonical union of sets without self-loops."""
    return decode(distinct(np.concatenate([encode(pairs, directed) for pairs in sets])))


def distinct(codes: np.ndarray) -> np.ndarray:
    """Returns each code once, in order."""
    codes, firsts = np.sort(codes), np.ones(len(codes), bool)
    np.not_equal(codes[1:], codes[:-1], out=firsts[1:])
    return codes[firsts]


def among(codes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Marks those of `codes` that are among `others`. Both are `distinct`, and the shorter is looked up."""
    if len(codes) < len(others):
        return others[np.minimum(others.searchsorted(codes), len(others) - 1)] == codes
    marks, places = np.zeros(len(codes), bool), np.minimum(codes.searchsorted(others), len(codes) - 1)
    marks[places[codes[places] == others]] = True
    return marks


def positions(pairs: Any, queries: Any, directed: bool = False) -> np.ndarray:
    """Returns the row of `pairs` that holds each of `queries`, or -1."""
    codes, wanted = encode(pairs, directed), encode(queries, directed)
    order = np.argsort(codes, kind="stable")
    found = np.searchsorted(codes[order], wanted)
    return np.where(np.append(codes[order], -1)[found] == wanted, np.append(order, -1)[found], -1)


def contains(pairs: Any, queries: Any, directed: bool = False) -> np.ndarray:
    """Says for each of `queries` whether it is one of `pairs`."""
    return positions(pairs, queries, directed) >= 0


def toggled(pairs: Any, flips: Any, directed: bool = False) -> np.ndarray:
    """Returns the pairs that are in just one of two sets of distinct pairs, in canonical order."""
    return decode(np.setxor1d(encode(pairs, directed), encode(flips, directed), assume_unique=True))


def flipped(
    pairs: np.ndarray, weights: np.ndarray, flips: Any, inserted_weight: float, directed: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the `toggled` pairs with their weights, which for an untouched pair is what it had."""
    result = toggled(pairs, flips, directed)
    return result, np.append(weights, np.float32(inserted_weight))[positions(pairs, result, directed)]


def count_among(num_nodes: Any, directed: bool = False) -> Any:
    """Counts the pairs that so many nodes can form."""
    return num_nodes * (num_nodes - 1) // (1 if directed else 2)


def both_ways(pairs: np.ndarray, directed: bool) -> np.ndarray:
    """Returns the flips that could join the ends of `pairs`: for a directed graph, each and its reverse."""
    return np.concatenate([pairs, pairs[:, ::-1]]) if directed else pairs


def degrees(pairs: Any, num_nodes: int) -> np.ndarray:
    """Counts the pairs at each node. An arc counts at both of its ends."""
    return np.bincount(np.asarray(pairs, np.int64).ravel(), minlength=num_nodes)


def at_each_item(pairs: np.ndarray, num_items: int, graph_index: np.ndarray | None) -> np.ndarray:
    """Counts the pairs at each node or, given each node's graph, in each graph."""
    return degrees(pairs if graph_index is None else graph_index[pairs[:, 0]], num_items)


def digest(*arrays: Any) -> str:
    """Returns a short fingerprint of some integer arrays."""
    integers = (np.ascontiguousarray(array, "<i8") for array in arrays)
    return sha256(
        *(chunk for values in integers for chunk in (values.size.to_bytes(8, "little"), values.tobytes()))
    )[:12]
