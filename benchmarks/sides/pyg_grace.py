"""GRACE and its smoothing in PyTorch Geometric, with CSR matrices throughout and nothing computed twice."""

import numpy as np
import torch
from measure import Work
from problem import BETA, SAMPLES, Problem
from sklearn.preprocessing import normalize
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import GCNConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import dropout_edge, spmm, to_torch_csr_tensor

from sides.tensors import entries, feature_product, product, tensors, with_loops

_BATCH, _TEMPERATURE = 768, 0.4


class _Arcs:
    """Both arcs of an edge share a coin. Masking keeps the arcs sorted, so no sample has to sort them."""

    def __init__(self, problem: Problem) -> None:
        self.arcs, self.num_nodes = with_loops(problem), len(problem.classes)
        codes = self.arcs.amin(dim=0) * self.num_nodes + self.arcs.amax(dim=0)
        self.edges, self.coins = torch.unique(codes, return_inverse=True)
        self.loops = self.arcs[0] == self.arcs[1]

    def sample(self, drop: float) -> tuple[Tensor, Tensor]:
        kept = (torch.rand_like(self.edges, dtype=torch.float32) >= drop)[self.coins] | self.loops
        return gcn_norm(self.arcs[:, kept], num_nodes=self.num_nodes, add_self_loops=False)


def _info_nce(first: Tensor, second: Tensor) -> Tensor:
    first, second = functional.normalize(first), functional.normalize(second)
    across = torch.exp(first @ (second.T / _TEMPERATURE))
    loss = -across.diagonal().log()
    for view, axis in ((first, 1), (second, 0)):
        within = torch.exp(view @ (view.T / _TEMPERATURE))
        loss = loss + (across.sum(axis) + within.sum(1) - within.diagonal()).log() / 2
    return loss.mean()


def fit(problem: Problem) -> Work:
    """Our recipe, with its batch of nodes, which is several times cheaper than the authors' all pairs."""
    arcs, features = _Arcs(problem), feature_product(problem, normalize(problem.features, "l1"))
    width = problem.features.shape[1]

    def call(seed: int) -> np.ndarray:
        torch.manual_seed(seed)
        with torch.device(problem.device):
            weights = [nn.init.xavier_uniform_(torch.empty(shape)) for shape in ((width, 256), (256, 128))]
            layers = nn.ParameterList([*weights, torch.zeros(256), torch.zeros(128)])
            head = nn.Sequential(nn.Linear(128, 128), nn.ELU(), nn.Linear(128, 128))
        first, second, first_bias, second_bias = layers

        def embed(edge_drop: float, feature_drop: float) -> Tensor:
            propagate = product(*arcs.sample(edge_drop), problem.adjacency.shape)
            masked = first * (torch.rand(width, 1, device=problem.device) >= feature_drop)
            hidden = (propagate(features(masked)) + first_bias).relu_()
            return (propagate(hidden @ second) + second_bias).relu_()

        optimizer = torch.optim.Adam([*layers, *head.parameters()], 1e-3, fused=True)
        for _ in range(problem.epochs):
            optimizer.zero_grad()
            batch = torch.randperm(arcs.num_nodes, device=problem.device)[:_BATCH]
            _info_nce(head(embed(0.2, 0.3)[batch]), head(embed(0.4, 0.4)[batch])).backward()
            optimizer.step()
        return embed(0, 0).detach().cpu().numpy()

    return Work(call)


def _layers(problem: Problem) -> list[dict[str, Tensor]]:
    return [
        dict(zip(layer, tensors(problem, *layer.values()), strict=True))
        for layer in (*(problem.params["encoder"][n] for n in ("first", "second")), problem.params["probe"])
    ]


def usual_smoothing(problem: Problem) -> Work:
    """The loop that PyG's own parts make: `dropout_edge`, then the whole model, on CSR features."""
    *layers, probe = _layers(problem)
    first, second = (GCNConv(*layer["weight"].shape).to(problem.device) for layer in layers)
    for convolution, layer in zip((first, second), layers, strict=True):
        convolution.load_state_dict({"lin.weight": layer["weight"].T, "bias": layer["bias"]})
    arcs, _ = entries(problem, problem.adjacency)
    rows = normalize(problem.features, "l1")
    features = to_torch_csr_tensor(*entries(problem, rows), rows.shape)
    nodes = torch.arange(len(problem.classes), device=problem.device)

    @torch.no_grad()
    def call(seed: int) -> np.ndarray:
        torch.manual_seed(seed)
        votes = torch.zeros(len(nodes), problem.num_classes, dtype=torch.int32, device=problem.device)
        for _ in range(SAMPLES):
            kept, _ = dropout_edge(arcs, BETA, force_undirected=True)
            embeddings = second(first(features, kept).relu_(), kept).relu_()
            logits = torch.addmm(probe["bias"], functional.normalize(embeddings), probe["weight"])
            votes[nodes, logits.argmax(dim=1)] += 1
        return votes.cpu().numpy()

    return Work(call, SAMPLES)


def smoothing(problem: Problem) -> Work:
    first, second, probe = _layers(problem)
    arcs, features = _Arcs(problem), feature_product(problem, normalize(problem.features, "l1"))
    nodes = torch.arange(arcs.num_nodes, device=problem.device)

    @torch.inference_mode()
    def call(seed: int) -> np.ndarray:
        torch.manual_seed(seed)
        projected = features(first["weight"])
        votes = torch.zeros(len(nodes), problem.num_classes, dtype=torch.int32, device=problem.device)
        for _ in range(SAMPLES):
            adjacency = to_torch_csr_tensor(*arcs.sample(BETA), size=len(nodes), is_coalesced=True)
            hidden = spmm(adjacency, projected).add_(first["bias"]).relu_()
            embeddings = spmm(adjacency, hidden @ second["weight"]).add_(second["bias"]).relu_()
            logits = torch.addmm(probe["bias"], functional.normalize(embeddings), probe["weight"])
            votes[nodes, logits.argmax(dim=1)] += 1
        return votes.cpu().numpy()

    return Work(call, SAMPLES)
