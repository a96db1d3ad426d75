"""PyTorch Geometric, with CSR matrices throughout and nothing computed twice."""

import copy
import warnings
from collections.abc import Callable

import numpy as np
import scipy.sparse
import torch
from measure import Work
from problem import BETA, EPOCHS, HIDDEN, SAMPLES, Problem
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric import EdgeIndex
from torch_geometric.nn import GCNConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import from_scipy_sparse_matrix, spmm, to_torch_csr_tensor

warnings.filterwarnings("ignore", "Sparse (CSR|invariant)")
Product = Callable[[Tensor], Tensor]


def _with_loops(problem: Problem) -> Tensor:
    """Returns the arcs and self-loops, sorted by row."""
    matrix = (problem.adjacency + scipy.sparse.identity(len(problem.classes))).tocsr().sorted_indices()
    return from_scipy_sparse_matrix(matrix)[0]


def _product(arcs: Tensor, values: Tensor, shape: tuple[int, int]) -> Product:
    """`EdgeIndex` keeps its transpose, which a plain CSR tensor would rebuild in every backward pass."""
    index = EdgeIndex(arcs, sparse_size=shape, sort_order="row").fill_cache_()
    return lambda x: index.matmul(x, input_value=values)


class _Layers(nn.Module):
    """The usual model: two `GCNConv`s, on CSR features and a normalised CSR adjacency."""

    def __init__(self, problem: Problem) -> None:
        super().__init__()
        self.first = GCNConv(problem.features.shape[1], HIDDEN, normalize=False)
        self.second = GCNConv(HIDDEN, problem.num_classes, normalize=False)
        self.adjacency = to_torch_csr_tensor(*gcn_norm(_with_loops(problem), add_self_loops=False))
        self.features = torch.from_numpy(problem.features.toarray()).to_sparse_csr()

    def forward(self) -> Tensor:
        hidden = self.first(self.features, self.adjacency).relu()
        return self.second(functional.dropout(hidden, 0.5, self.training), self.adjacency)


class _Products(_Layers):
    """The same model and parameters, with each sparse product done by `EdgeIndex.matmul`."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.propagate = _product(*gcn_norm(_with_loops(problem), add_self_loops=False), self.adjacency.shape)
        self.project = _product(*from_scipy_sparse_matrix(problem.features), problem.features.shape)

    def forward(self) -> Tensor:
        hidden = (self.propagate(self.project(self.first.lin.weight.T.contiguous())) + self.first.bias).relu()
        hidden = functional.dropout(hidden, 0.5, self.training)
        return self.propagate(self.second.lin(hidden)) + self.second.bias


def fit(problem: Problem, edge_index: bool) -> Work:
    model = _Products(problem) if edge_index else _Layers(problem)
    classes, train, val = map(torch.from_numpy, (problem.classes, problem.train, problem.val))

    def call(seed: int) -> np.ndarray:
        torch.manual_seed(seed)
        model.first.reset_parameters()
        model.second.reset_parameters()
        optimizer = torch.optim.Adam(model.parameters(), 0.01, weight_decay=5e-4, fused=True)
        best_loss, best_accuracy, kept = np.inf, -1.0, model.state_dict()
        for _ in range(EPOCHS):
            optimizer.zero_grad()
            functional.cross_entropy(model.train()()[train], classes[train]).backward()
            optimizer.step()
            with torch.no_grad():
                logits = model.eval()()[val]
            loss = functional.cross_entropy(logits, classes[val]).item()
            accuracy = (logits.argmax(dim=1) == classes[val]).float().mean().item()
            if loss < best_loss or accuracy > best_accuracy:
                best_loss, best_accuracy = min(loss, best_loss), max(accuracy, best_accuracy)
                kept = copy.deepcopy(model.state_dict())
        model.load_state_dict(kept)
        return model().argmax(dim=1).numpy()

    return Work(call)


def smoothing(problem: Problem) -> Work:
    first, second, probe = (
        {name: torch.tensor(value) for name, value in layer.items()}
        for layer in (*(problem.params["encoder"][n] for n in ("first", "second")), problem.params["probe"])
    )
    features = functional.normalize(torch.from_numpy(problem.features.toarray()), p=1).to_sparse_csr()
    arcs, num_nodes = _with_loops(problem), len(problem.classes)
    # Both arcs of an edge share a coin. Masking keeps the arcs sorted, so no sample has to sort them.
    edges, coins = torch.unique(arcs.amin(dim=0) * num_nodes + arcs.amax(dim=0), return_inverse=True)
    loops, nodes = arcs[0] == arcs[1], torch.arange(num_nodes)

    @torch.inference_mode()
    def call(seed: int) -> np.ndarray:
        torch.manual_seed(seed)
        projected = features @ first["weight"]
        votes = torch.zeros(num_nodes, problem.num_classes, dtype=torch.int32)
        for _ in range(SAMPLES):
            kept = arcs[:, (torch.rand(len(edges)) >= BETA)[coins] | loops]
            normalised = gcn_norm(kept, num_nodes=num_nodes, add_self_loops=False)
            adjacency = to_torch_csr_tensor(*normalised, size=num_nodes, is_coalesced=True)
            hidden = spmm(adjacency, projected).add_(first["bias"]).relu_()
            embeddings = spmm(adjacency, hidden @ second["weight"]).add_(second["bias"]).relu_()
            logits = torch.addmm(probe["bias"], functional.normalize(embeddings), probe["weight"])
            votes[nodes, logits.argmax(dim=1)] += 1
        return votes.numpy()

    return Work(call, SAMPLES)
