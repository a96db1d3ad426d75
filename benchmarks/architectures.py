"""Fits sage, gat, appnp and gprgnn beside the same networks in PyTorch Geometric, on the CPU.

Both sides train the same number of epochs, and validate after each. PyG gets a fused Adam and sparse
features, so that its input dropout and first product touch only the non-zero entries.
"""

import argparse
import dataclasses
import time
import warnings
from collections.abc import Callable

import jax
import numpy as np
import torch
from stored import save, spread
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric import EdgeIndex
from torch_geometric.nn import APPNP, GATConv, SAGEConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import from_scipy_sparse_matrix, to_torch_csr_tensor

import robustgraph as rg
from robustgraph import registry

warnings.filterwarnings("ignore", "Sparse (CSR|invariant)")


class Peer(nn.Module):
    """The graph in the forms that PyG's layers take. A subclass has the layers of one of our methods."""

    def __init__(self, dataset: rg.Dataset, method: rg.Supervised) -> None:
        super().__init__()
        adjacency, features, *_ = rg.to_scipy(dataset)
        self.method, self.arcs = method, from_scipy_sparse_matrix(adjacency)[0]
        indices, self.values = from_scipy_sparse_matrix(features.tocsr().sorted_indices().astype(np.float32))
        self.words = EdgeIndex(indices, sparse_size=features.shape, sort_order="row").fill_cache_()
        self.build(features.shape[1], dataset.num_classes)

    def dropped(self, x: Tensor) -> Tensor:
        return functional.dropout(x, self.method.dropout, self.training)

    def project(self, layer: nn.Linear, values: Tensor) -> Tensor:
        return self.words.matmul(layer.weight.T.contiguous(), input_value=values)


class Sage(Peer):
    """`SAGEConv` would average the wide features. Here it averages their product with W2, as we do."""

    def build(self, features: int, classes: int) -> None:
        self.first = nn.Linear(features, 2 * self.method.hidden)
        self.second = SAGEConv(self.method.hidden, classes)
        self.adjacency = to_torch_csr_tensor(self.arcs, size=self.words.num_rows)

    def forward(self) -> Tensor:
        own, sent = (self.project(self.first, self.values) + self.first.bias).chunk(2, dim=1)
        hidden = own + self.second.propagate(self.adjacency, x=(sent, sent))
        return self.second(self.dropped(hidden.relu()), self.adjacency)


class Gat(Peer):
    def build(self, features: int, classes: int) -> None:
        heads, hidden, rate = self.method.heads, self.method.hidden, self.method.dropout
        self.first = GATConv(features, hidden, heads, dropout=rate, add_self_loops=False)
        self.second = GATConv(heads * hidden, classes, dropout=rate, add_self_loops=False)
        self.projection, self.first.lin = self.first.lin, nn.Identity()
        self.arcs = torch.hstack([self.arcs, torch.arange(self.words.num_rows).expand(2, -1)])

    def forward(self) -> Tensor:
        hidden = self.first(self.project(self.projection, self.dropped(self.values)), self.arcs)
        return self.second(self.dropped(functional.elu(hidden)), self.arcs)


class Appnp(Peer):
    def build(self, features: int, classes: int) -> None:
        self.first, self.second = (
            nn.Linear(features, self.method.hidden),
            nn.Linear(self.method.hidden, classes),
        )
        self.spread = APPNP(self.method.hops, self.method.alpha, normalize=False)
        self.arcs, self.weights = gcn_norm(self.arcs, num_nodes=self.words.num_rows)

    def scores(self) -> Tensor:
        hidden = (self.project(self.first, self.dropped(self.values)) + self.first.bias).relu()
        return self.dropped(self.second(self.dropped(hidden)))

    def forward(self) -> Tensor:
        return self.spread(self.scores(), self.arcs, self.weights)


class Gprgnn(Appnp):
    """PyG has no such layer, so this takes APPNP's steps one at a time, as the authors' code does."""

    def build(self, features: int, classes: int) -> None:
        super().build(features, classes)
        start = rg.APPNP(hops=self.method.hops, alpha=self.method.alpha).coefficients(None)
        self.filter = nn.Parameter(torch.tensor(np.asarray(start)))

    def forward(self) -> Tensor:
        scores = self.scores()
        total = self.filter[0] * scores
        for coefficient in self.filter[1:]:
            scores = self.spread.propagate(self.arcs, x=scores, edge_weight=self.weights)
            total = total + coefficient * scores
        return total


PEERS = {"sage": Sage, "gat": Gat, "appnp": Appnp, "gprgnn": Gprgnn}


def peer_fit(name: str, method: rg.Supervised, dataset: rg.Dataset, seed: int) -> np.ndarray:
    """Returns the predictions of the latest epoch that set a record on validation, as ours does."""
    torch.manual_seed(seed)
    model, classes = PEERS[name](dataset, method), torch.tensor(dataset.classes).long()
    train, val = (torch.tensor(nodes).long() for nodes in dataset.split[:2])
    groups = [
        {"params": [weights], "weight_decay": method.weight_decay * (part != "filter")}
        for part, weights in model.named_parameters()
    ]
    optimizer, best_loss, best_accuracy = (
        torch.optim.Adam(groups, method.learning_rate, fused=True),
        np.inf,
        -1,
    )
    for _ in range(method.epochs):
        optimizer.zero_grad()
        functional.cross_entropy(model.train()()[train], classes[train]).backward()
        optimizer.step()
        with torch.no_grad():
            logits = model.eval()()
        loss = functional.cross_entropy(logits[val], classes[val]).item()
        accuracy = (logits[val].argmax(dim=1) == classes[val]).float().mean().item()
        if loss < best_loss or accuracy > best_accuracy:
            best_loss, best_accuracy, kept = min(loss, best_loss), max(accuracy, best_accuracy), logits
    return kept.argmax(dim=1).numpy()


def compare(name: str, dataset: rg.Dataset, epochs: int, seeds: int) -> dict[str, str]:
    method = dataclasses.replace(registry.method(name), epochs=epochs, patience=0)
    graph, labels, test = dataset.graph(), dataset.labels(), dataset.split.test

    def ours(seed: int) -> np.ndarray:
        return np.asarray(method.apply(method.fit(jax.random.key(seed), graph, labels)[0], graph)).argmax(
            axis=1
        )

    def timed(fit: Callable[[int], np.ndarray], seed: int) -> tuple[float, float]:
        start = time.process_time()
        right = fit(seed)[test] == dataset.classes[test]
        return time.process_time() - start, float(right.mean())

    first, sides = timed(ours, 0)[0], (ours, lambda seed: peer_fit(name, method, dataset, seed))
    # The sides take turns, so that a change in the machine's load meets both.
    runs = np.array([[timed(fit, seed) for fit in sides] for seed in range(seeds)])
    (seconds, peer_seconds), accuracies = np.median(runs[:, :, 0], axis=0), runs[:, :, 1].mean(axis=0)
    return {
        "our first fit": f"{first:.1f}",
        "our warm fit": f"{seconds:.2f}",
        "PyG's fit": f"{peer_seconds:.2f}",
        "ratio": f"{peer_seconds / seconds:.1f}",
        f"accuracy after {epochs} epochs, ours and PyG's": ", ".join(map(spread, accuracies)),
    }


def default_accuracy(name: str, dataset: rg.Dataset, seeds: int) -> str:
    method, graph, test = registry.method(name), dataset.graph(), dataset.split.test
    fits = (method.fit(jax.random.key(seed), graph, dataset.labels())[0] for seed in range(seeds))
    classes = np.array([method.apply(params, graph).argmax(axis=1) for params in fits])
    return spread((classes[:, test] == dataset.classes[test]).mean(axis=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="cora-planetoid")
    parser.add_argument("--methods", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--epochs", type=int, default=200)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", default="architectures.json")
    arguments, lines = parser.parse_args(), []
    jax.config.update("jax_platforms", "cpu")
    dataset = rg.load_dataset(arguments.dataset)
    for name in arguments.methods:
        timings = compare(name, dataset, arguments.epochs, arguments.seeds)
        lines.append({"method": name, "accuracy": default_accuracy(name, dataset, arguments.seeds)} | timings)
        print(lines[-1], flush=True)
        save(arguments.out, {f"Test accuracy (%) and CPU seconds, {arguments.seeds} seeds": lines})


if __name__ == "__main__":
    main()
