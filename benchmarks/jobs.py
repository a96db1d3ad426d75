"""The jobs of `peers.py`, and the sides that do each."""

import importlib
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

from measure import Work
from problem import Problem


class Side(NamedTuple):
    name: str
    function: str
    """Where in `sides` to find it, so that a process imports only its own library."""
    options: dict[str, Any] | None = None
    checkout: Path | None = None
    """Another version of the project, which brings its own `sides`."""

    def prepare(self, problem: Problem) -> Work:
        if self.checkout:
            sys.path[:0] = [str(self.checkout / "benchmarks"), str(self.checkout)]
            os.chdir(self.checkout)  # for `python -m launch`
        module, function = self.function.split(".")
        return getattr(importlib.import_module(f"sides.{module}"), function)(problem, **self.options or {})


class Job(NamedTuple):
    """`problem` and `score` name functions of judge.py, which only the driver may import: it loads JAX."""

    unit: str
    problem: str
    score: str
    ours: Side
    peers: tuple[Side, ...]
    graphs: tuple[str, ...] = ("cora", "pubmed")


def _ours(function: str, **options: Any) -> Side:
    return Side("robustgraph", f"ours.{function}", options)


def _fit(method: str, *peers: Side) -> Job:
    return Job("fit", "plain", "score_fits", _ours("fit", method=method), peers)


def _product(width: int) -> Job:
    peer = Side("PyG, CSR", "pyg_fits.propagation", {"width": width})
    return Job("product", "arxiv_size", "score_products", _ours("propagation", width=width), (peer,), _ARXIV)


_ARXIV = ("arxiv-size",)
_DEEPROBUST_GCN = Side("DeepRobust GCN", "deep_robust.gcn")
_GCNS = (
    _DEEPROBUST_GCN,
    Side("PyG, GCNConv", "pyg_fits.gcn", {"edge_index": False}),
    Side("PyG, EdgeIndex", "pyg_fits.gcn", {"edge_index": True}),
)
JOBS = {
    "gcn": _fit("gcn", *_GCNS),
    "sfr": _fit("sfr", _DEEPROBUST_GCN, Side("PyG", "pyg_fits.sfr")),
    "rgcn": _fit("rgcn", Side("DeepRobust", "deep_robust.rgcn"), Side("PyG", "pyg_fits.rgcn")),
    "gcn-jaccard": _fit(
        "gcn-jaccard", Side("DeepRobust", "deep_robust.gcn_jaccard"), Side("PyG", "pyg_fits.gcn_jaccard")
    ),
    "pro-gnn": Job(
        "epoch",
        "plain",
        "score_structures",
        _ours("pro_gnn"),
        (Side("DeepRobust", "deep_robust.pro_gnn"),),
        ("cora",),
    ),
    "grace": Job("fit", "for_encoders", "score_embeddings", _ours("grace"), (Side("PyG", "pyg_grace.fit"),)),
    "mettack": Job(
        "flip",
        "plain",
        "score_flips",
        _ours("mettack"),
        (
            Side("DeepRobust, dense", "deep_robust.mettack", {"sparse_features": False}),
            Side("DeepRobust, sparse", "deep_robust.mettack", {"sparse_features": True}),
        ),
    ),
    "prbcd": Job("epoch", "with_victim", "score_evasion", _ours("prbcd"), (Side("PyG", "pyg_prbcd.attack"),)),
    "nettack": Job(
        "target",
        "with_victim",
        "score_targets",
        _ours("nettack"),
        (Side("DeepRobust", "deep_robust.nettack"),),
    ),
    "smoothing": Job(
        "sample",
        "with_encoder",
        "score_votes",
        _ours("smoothing"),
        (Side("PyG, GCNConv", "pyg_grace.usual_smoothing"), Side("PyG, by hand", "pyg_grace.smoothing")),
    ),
    "audit": Job(
        "audit",
        "plain",
        "score_audits",
        Side("robustgraph", "command.audit"),
        (Side("DeepRobust, 15 fits", "deep_robust.audit"),),
        ("cora",),
    ),
    "epoch": Job("fit", "arxiv_size", "score_fits", _ours("fit", method="gcn"), _GCNS, _ARXIV),
    "propagation-16": _product(16),
    "propagation-128": _product(128),
}
BANDWIDTH = Side("bandwidth", "tensors.bandwidth")
