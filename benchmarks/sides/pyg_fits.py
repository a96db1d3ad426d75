"""Supervised fits in PyTorch Geometric, with CSR matrices throughout and a fused Adam.

PyG ships none of the three defences, so they are written here, to the same recipes as ours.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse
import torch
from measure import Work
from problem import PRODUCTS, Problem
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import GCNConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import degree, spmm, to_torch_csr_tensor

from sides.tensors import entries, feature_product, product, tensors, with_loops


class _Layers(nn.Module):
    """The usual model: two `GCNConv`s, on CSR features and a normalised CSR adjacency."""

    def __init__(self, problem: Problem) -> None:
        super().__init__()
        self.first = GCNConv(problem.features.shape[1], problem.hidden, normalize=False)
        self.second = GCNConv(problem.hidden, problem.num_classes, normalize=False)
        self.to(problem.device).load(problem)

    def load(self, problem: Problem) -> None:
        self.adjacency = to_torch_csr_tensor(*gcn_norm(with_loops(problem), add_self_loops=False))
        if scipy.sparse.issparse(problem.features):
            self.features = to_torch_csr_tensor(*entries(problem, problem.features), problem.features.shape)
        else:
            (self.features,) = tensors(problem, problem.features)

    def reset(self, seed: int) -> None:
        torch.manual_seed(seed)
        self.first.reset_parameters()
        self.second.reset_parameters()

    def forward(self) -> Tensor:
        hidden = self.first(self.features, self.adjacency).relu()
        return self.second(functional.dropout(hidden, 0.5, self.training), self.adjacency)


class _Products(_Layers):
    """The same model and parameters, with each sparse product done by `EdgeIndex.matmul`."""

    def load(self, problem: Problem) -> None:
        self.features, self.shape = feature_product(problem, problem.features), problem.adjacency.shape
        self.use(with_loops(problem))

    def use(self, arcs: Tensor) -> None:
        self.propagate = product(*gcn_norm(arcs, add_self_loops=False), self.shape)

    def projected(self) -> Tensor:
        return self.features(self.first.lin.weight.T.contiguous())

    def network(self, projected: Tensor, propagate: Callable[[Tensor], Tensor]) -> Tensor:
        hidden = functional.dropout((propagate(projected) + self.first.bias).relu(), 0.5, self.training)
        return propagate(self.second.lin(hidden)) + self.second.bias

    def forward(self) -> Tensor:
        return self.network(self.projected(), self.propagate)


def _adam(model: nn.Module, weight_decay: float = 5e-4) -> torch.optim.Adam:
    return torch.optim.Adam(model.parameters(), 0.01, weight_decay=weight_decay, fused=True)


def _train(
    model: nn.Module,
    problem: Problem,
    loss: Callable[[Tensor, Tensor], Tensor] | None = None,
    weight_decay: float = 5e-4,
    by_loss_too: bool = True,
) -> np.ndarray:
    """Returns the predictions of the latest epoch that set a record on validation."""
    classes, train, val = tensors(problem, problem.classes, problem.train, problem.val)
    loss = loss or (lambda nodes, truth: functional.cross_entropy(model()[nodes], truth))
    optimizer, best_loss, best_accuracy = _adam(model, weight_decay), np.inf, -1.0
    for _ in range(problem.epochs):
        model.train()
        optimizer.zero_grad()
        loss(train, classes[train]).backward()
        optimizer.step()
        with torch.no_grad():
            logits = model.eval()()
        val_loss = functional.cross_entropy(logits[val], classes[val]).item()
        accuracy = (logits[val].argmax(dim=1) == classes[val]).float().mean().item()
        if (by_loss_too and val_loss < best_loss) or accuracy > best_accuracy:
            best_loss, best_accuracy, kept = min(val_loss, best_loss), max(accuracy, best_accuracy), logits
    return kept.argmax(dim=1).cpu().numpy()


def gcn(problem: Problem, edge_index: bool) -> Work:
    model = _Products(problem) if edge_index else _Layers(problem)

    def call(seed: int) -> np.ndarray:
        model.reset(seed)
        return _train(model, problem)

    return Work(call)


def gcn_jaccard(problem: Problem) -> Work:
    model, arcs = _Products(problem), with_loops(problem)
    sets, (rows, columns) = (problem.features != 0).astype(np.float32), arcs.cpu().numpy()

    def call(seed: int) -> np.ndarray:
        shared, sizes = np.ravel(sets[rows].multiply(sets[columns]).sum(axis=1)), np.ravel(sets.sum(axis=1))
        similar = shared >= 0.01 * np.maximum(sizes[rows] + sizes[columns] - shared, 1)
        model.use(arcs[:, tensors(problem, similar | (rows == columns))[0]])
        model.reset(seed)
        return _train(model, problem)

    return Work(call)


def _inter_class_mean(problem: Problem, seed: int) -> scipy.sparse.csr_matrix:
    """InterNAA as a matrix: a training node's row is the mean of `degree` training rows of other classes."""
    rng, degrees = np.random.default_rng(seed), np.diff(problem.adjacency.indptr)
    rows = np.repeat(problem.train, degrees[problem.train])
    columns = np.empty_like(rows)
    for label in range(problem.num_classes):
        own = problem.classes[rows] == label
        columns[own] = rng.choice(problem.train[problem.classes[problem.train] != label], own.sum())
    drawn = scipy.sparse.csr_matrix((1 / degrees[rows], (rows, columns)), problem.adjacency.shape)
    return drawn + scipy.sparse.diags((np.diff(drawn.indptr) == 0).astype(float))


def sfr(problem: Problem) -> Work:
    model, rows = _Products(problem), feature_product(problem, problem.features[problem.train])
    (truth,) = tensors(problem, problem.classes[problem.train])

    def call(seed: int) -> np.ndarray:
        model.train().reset(seed)
        optimizer = _adam(model)
        for _ in range(problem.epochs):
            optimizer.zero_grad()
            logits = model.network(rows(model.first.lin.weight.T.contiguous()), lambda x: x)
            functional.cross_entropy(logits, truth).backward()
            optimizer.step()
        mix = feature_product(problem, _inter_class_mean(problem, seed))

        def loss(nodes: Tensor, truth: Tensor) -> Tensor:
            projected = model.projected()
            views = [model.network(x, model.propagate)[nodes] for x in (projected, mix(projected))]
            scores = functional.normalize(views[0]) @ functional.normalize(views[1]).T / 0.2
            contrast = (scores.logsumexp(0) + scores.logsumexp(1)) / 2 - scores.diagonal()
            return functional.cross_entropy(views[0], truth) + contrast.mean()

        return _train(model, problem._replace(epochs=20), loss, by_loss_too=False)

    return Work(call)


class _Gaussians(nn.Module):
    """RGCN. Each layer's two weight matrices lie side by side, so that the features are multiplied once."""

    def __init__(self, problem: Problem, hidden: int = 32) -> None:
        super().__init__()
        self.first = nn.Parameter(torch.empty(problem.features.shape[1], 2 * hidden))
        self.second = nn.Parameter(torch.empty(hidden, 2 * problem.num_classes))
        self.to(problem.device)
        arcs, (indices, self.values) = with_loops(problem), entries(problem, problem.features)
        self.features = product(indices, self.values, problem.features.shape)
        scales = 1 / degree(arcs[0])[arcs].prod(dim=0)
        self.operators = [
            product(arcs, values, problem.adjacency.shape) for values in (scales.sqrt(), scales)
        ]

    def reset(self, seed: int) -> None:
        torch.manual_seed(seed)
        for weight in self.parameters():
            for half in weight.data.chunk(2, dim=1):
                nn.init.xavier_uniform_(half)

    def propagated(self, mean: Tensor, variance: Tensor) -> list[Tensor]:
        attention = torch.exp(-variance)
        return [self.operators[0](mean * attention), self.operators[1](variance * attention**2)]

    def gaussians(self) -> tuple[list[Tensor], list[Tensor]]:
        projected = self.features(self.first, functional.dropout(self.values, 0.6, self.training))
        mean, variance = projected.chunk(2, dim=1)
        first = [functional.elu(mean), variance.relu()]
        mean, variance = (
            functional.dropout(x, 0.6, self.training) @ weight
            for x, weight in zip(self.propagated(*first), self.second.chunk(2, dim=1), strict=True)
        )
        return first, self.propagated(functional.elu(mean), variance.relu())

    def forward(self) -> Tensor:
        return self.gaussians()[1][0]

    def loss(self, nodes: Tensor, truth: Tensor) -> Tensor:
        (mean, variance), last = self.gaussians()
        logits = last[0][nodes] + torch.randn_like(last[0][nodes]) * (last[1][nodes] + 1e-8).sqrt()
        divergence = (mean**2 + variance - (variance + 1e-8).log()).mean(dim=1).sum() / 2
        return functional.cross_entropy(logits, truth) + 5e-4 * (divergence + self.first.square().sum())


def rgcn(problem: Problem) -> Work:
    model = _Gaussians(problem)

    def call(seed: int) -> np.ndarray:
        model.reset(seed)
        return _train(model, problem, model.loss, weight_decay=0)

    return Work(call)


def propagation(problem: Problem, width: int) -> Work:
    operator = to_torch_csr_tensor(*gcn_norm(with_loops(problem), add_self_loops=False))
    (x,) = tensors(problem, np.ascontiguousarray(problem.features[:, :width]))

    def call(seed: int) -> np.ndarray:
        for _ in range(PRODUCTS):
            result = spmm(operator, x)
        return result[:100].cpu().numpy()

    return Work(call, PRODUCTS)
