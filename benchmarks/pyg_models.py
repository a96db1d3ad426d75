"""PyTorch Geometric models as its examples write them, for `--model=benchmarks/pyg_models.py:NAME`.

Each is trained once for a data set and seed, and its weights are kept under results/pyg-models/.
"""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout, elu
from torch_geometric.nn import APPNP, GATConv, GCNConv, GINConv, SAGEConv

import robustgraph as rg

WEIGHTS = Path("results/pyg-models")
EPOCHS = 200


class TwoLayers(nn.Module):
    def __init__(self, first: nn.Module, second: nn.Module, activation: Any = torch.relu) -> None:
        super().__init__()
        self.first, self.second, self.activation = first, second, activation

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        hidden = dropout(self.activation(self.first(x, edge_index)), 0.5, self.training)
        return self.second(hidden, edge_index)


class GCN(nn.Module):
    def __init__(self, features: int, classes: int, cached: bool = False) -> None:
        super().__init__()
        self.first, self.second = GCNConv(features, 16, cached=cached), GCNConv(16, classes, cached=cached)

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        hidden = dropout(self.first(x, edge_index, edge_weight).relu(), 0.5, self.training)
        return self.second(hidden, edge_index, edge_weight)


class Propagated(nn.Module):
    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.mlp = nn.Sequential(nn.Linear(features, 64), nn.ReLU(), nn.Dropout(0.5), nn.Linear(64, classes))
        self.propagation = APPNP(K=10, alpha=0.1)

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        return self.propagation(self.mlp(x), edge_index, edge_weight)


def _gin_layer(inputs: int, outputs: int) -> GINConv:
    return GINConv(nn.Sequential(nn.Linear(inputs, 32), nn.ReLU(), nn.Linear(32, outputs)))


def _trained(name: str, build: Callable[[int, int], nn.Module], dataset: rg.Dataset, seed: int) -> Any:
    """Keeps the epoch with the best validation accuracy."""
    torch.manual_seed(seed)
    data, path = rg.to_pyg(dataset), WEIGHTS / f"{dataset.name}-{name}-{seed}.pt"
    model = build(data.num_features, dataset.num_classes)
    if not path.exists():
        optimiser, best, kept = torch.optim.Adam(model.parameters(), 0.01, weight_decay=5e-4), -1, None
        for _ in range(EPOCHS):
            optimiser.zero_grad()
            logits = model.train()(data.x, data.edge_index)
            cross_entropy(logits[data.train_mask], data.y[data.train_mask]).backward()
            optimiser.step()
            with torch.no_grad():
                correct = (model.eval()(data.x, data.edge_index).argmax(dim=1) == data.y)[data.val_mask].sum()
            if correct > best:
                best, kept = correct, copy.deepcopy(model.state_dict())
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.save(kept, path)
    model.load_state_dict(torch.load(path, weights_only=True))
    return model.eval()


def gcn(dataset: rg.Dataset, seed: int = 0) -> GCN:
    return _trained("gcn", GCN, dataset, seed)


def cached_gcn(dataset: rg.Dataset, seed: int = 0) -> GCN:
    """The weights of `gcn`, with the clean graph in its cache, as training leaves it."""
    model, data = _trained("gcn", lambda *sizes: GCN(*sizes, cached=True), dataset, seed), rg.to_pyg(dataset)
    model(data.x, data.edge_index)
    return model


def sage(dataset: rg.Dataset, seed: int = 0) -> nn.Module:
    return _trained("sage", lambda f, c: TwoLayers(SAGEConv(f, 16), SAGEConv(16, c)), dataset, seed)


def gat(dataset: rg.Dataset, seed: int = 0) -> nn.Module:
    def build(features: int, classes: int) -> nn.Module:
        return TwoLayers(GATConv(features, 8, heads=8, dropout=0.6), GATConv(64, classes, dropout=0.6), elu)

    return _trained("gat", build, dataset, seed)


def gin(dataset: rg.Dataset, seed: int = 0) -> nn.Module:
    return _trained("gin", lambda f, c: TwoLayers(_gin_layer(f, 32), _gin_layer(32, c)), dataset, seed)


def appnp(dataset: rg.Dataset, seed: int = 0) -> nn.Module:
    return _trained("appnp", Propagated, dataset, seed)


def _arrays(dataset: rg.Dataset, seed: int) -> dict[str, dict[str, np.ndarray]]:
    return {
        name: {"weight": layer.lin.weight.detach().numpy().T, "bias": layer.bias.detach().numpy()}
        for name, layer in gcn(dataset, seed).named_children()
    }


def gcn_in_jax(dataset: rg.Dataset, seed: int = 0) -> tuple[rg.Method, Any]:
    return rg.GCN(hidden=16), _arrays(dataset, seed)


def gcn_in_numpy(dataset: rg.Dataset, seed: int = 0) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    first, second = _arrays(dataset, seed).values()

    def model(x: np.ndarray, edge_index: np.ndarray) -> np.ndarray:
        senders, receivers = np.hstack([edge_index, np.tile(np.arange(len(x)), (2, 1))])
        scale = np.bincount(receivers).astype(np.float32) ** -0.5
        operator = scipy.sparse.coo_array((scale[senders] * scale[receivers], (receivers, senders)))
        hidden = np.maximum(operator @ (x @ first["weight"]) + first["bias"], 0)
        return operator @ (hidden @ second["weight"]) + second["bias"]

    return model
