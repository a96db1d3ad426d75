"""What the PyTorch sides share: sparse matrices in their fastest form, on the problem's device."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
import torch
from measure import Work
from problem import Problem
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.utils import from_scipy_sparse_matrix

warnings.filterwarnings("ignore", "Sparse (CSR|invariant)")
Product = Callable[..., Tensor]


def tensors(problem: Problem, *arrays: Any) -> list[Tensor]:
    return [torch.tensor(array, device=problem.device) for array in arrays]


def entries(problem: Problem, matrix: Any) -> tuple[Tensor, Tensor]:
    """Returns the indices, sorted by row, and the values."""
    indices, values = from_scipy_sparse_matrix(matrix.tocsr().sorted_indices().astype(np.float32))
    return indices.to(problem.device), values.to(problem.device)


def with_loops(problem: Problem) -> Tensor:
    return entries(problem, problem.adjacency + scipy.sparse.identity(len(problem.classes)))[0]


def product(indices: Tensor, values: Tensor, shape: tuple[int, int]) -> Product:
    """`EdgeIndex` keeps its transpose, which a plain CSR tensor would rebuild in every backward pass."""
    index = EdgeIndex(indices, sparse_size=shape, sort_order="row").fill_cache_()
    return lambda x, values=values: index.matmul(x, input_value=values)


def feature_product(problem: Problem, features: Any) -> Product:
    if scipy.sparse.issparse(features):
        return product(*entries(problem, features), features.shape)
    return tensors(problem, features)[0].matmul


def bandwidth(problem: Problem) -> Work:
    """STREAM's "add" on arrays far larger than any cache. Its unit is a byte."""
    a, b, c = torch.ones(3, 2**27, device=problem.device)

    def call(seed: int) -> np.ndarray:
        for _ in range(5):
            torch.add(a, b, out=c)
        return c[:1].cpu().numpy()

    return Work(call, 5 * 3 * a.nbytes)
