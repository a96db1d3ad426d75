"""Tries other routes to the sparse product of `propagation-16`, on one core, and prints CPU milliseconds."""

import argparse
import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import graphs
import jax
import numpy as np
import scipy.sparse
import torch
from scipy.sparse.csgraph import reverse_cuthill_mckee

import robustgraph as rg

_HEAD = 16
_product = jax.jit(rg.Sparse.__matmul__)


def ours(matrix: Any, x: np.ndarray) -> Callable[[], Any]:
    return partial(_product, rg.Sparse.from_scipy(matrix), jax.device_put(x, may_alias=False))


def pytorch(matrix: Any, x: np.ndarray) -> Callable[[], Any]:
    parts = map(torch.tensor, (matrix.indptr, matrix.indices, matrix.data))
    return partial(torch.sparse.mm, torch.sparse_csr_tensor(*parts, matrix.shape), torch.tensor(x))


def padded_rows(matrix: Any, x: np.ndarray) -> Callable[[], Any]:
    """Sums each row's first entries in one fused loop, and the rest with our kernel (the format HYB).

    Copying the values into that form is off the clock, though every change of a weight would need it.
    """
    entries = matrix.tocoo()
    places = np.arange(matrix.nnz) - matrix.indptr[entries.row]
    head, shape = places < _HEAD, (len(x), _HEAD)
    values, columns = np.zeros(shape, np.float32), np.zeros(shape, np.int32)
    for table, source in ((values, entries.data), (columns, entries.col)):
        table[entries.row[head], places[head]] = source[head]
    rest = scipy.sparse.csr_array(
        (entries.data[~head], (entries.row[~head], entries.col[~head])), matrix.shape
    )

    def product(values: jax.Array, columns: jax.Array, rest: rg.Sparse, x: jax.Array) -> Any:
        take = partial(jax.numpy.take, x, axis=0, mode="clip")
        return rest @ x + sum(values[:, k, None] * take(columns[:, k]) for k in range(_HEAD))

    return partial(
        jax.jit(product), *jax.device_put((values, columns, rg.Sparse.from_scipy(rest), x), may_alias=False)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=15)
    repeats = parser.parse_args().repeats
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    dataset = graphs.generated(graphs.ARXIV)
    adjacency, features, *_ = rg.to_scipy(dataset)
    matrix = scipy.sparse.csr_array(adjacency + scipy.sparse.identity(len(features)), dtype=np.float32)
    orders = {
        "as generated": np.arange(len(features)),
        "by degree": np.argsort(np.diff(matrix.indptr), kind="stable"),
        "reverse Cuthill-McKee": reverse_cuthill_mckee(matrix, symmetric_mode=True),
        "by planted class": np.argsort(dataset.classes, kind="stable"),
    }
    routes, calls = (ours, padded_rows, pytorch), {}
    for name, order in orders.items():
        renumbered, x = matrix[order][:, order].sorted_indices(), np.ascontiguousarray(features[order, :16])
        exact = renumbered @ x
        for route in routes:
            calls[name, route] = route(renumbered, x)
            np.testing.assert_allclose(np.asarray(calls[name, route]()), exact, atol=1e-4)
    seconds = {key: [] for key in calls}
    for key in list(calls) * repeats:
        start = time.process_time()
        jax.block_until_ready(calls[key]())
        seconds[key].append(time.process_time() - start)
    print(f"{'order of the nodes':24}" + "".join(f"{route.__name__:>14}" for route in routes))
    for name in orders:
        print(f"{name:24}" + "".join(f"{1000 * np.median(seconds[name, route]):14.1f}" for route in routes))


if __name__ == "__main__":
    main()
