"""DeepRobust's GCN and Metattack, unchanged."""

import contextlib
import importlib
import io
import sys
import warnings
from types import ModuleType
from typing import Any
from unittest import mock

import numpy as np
import torch
from measure import Work
from problem import EPOCHS, HIDDEN, Problem

warnings.filterwarnings("ignore", category=UserWarning, module="deeprobust")


def _imported(name: str) -> ModuleType:
    """Imports part of DeepRobust without the packages that neither its GCN nor its Metattack uses."""
    # PyTorch Geometric goes first, or it would take the stand-ins for real extensions.
    importlib.import_module("torch_geometric")
    for unused in ("gensim", "gensim.models", "torch_scatter", "torch_sparse"):
        sys.modules.setdefault(unused, mock.MagicMock())
    return importlib.import_module(f"deeprobust.graph.{name}")


def _gcn(problem: Problem, **options: Any) -> Any:
    sizes = problem.features.shape[1], HIDDEN, problem.num_classes
    return _imported("defense").GCN(*sizes, device="cpu", **options)


def fit(problem: Problem) -> Work:
    gcn, utils = _gcn(problem), _imported("utils")
    adjacency, features, classes = utils.to_tensor(problem.adjacency, problem.features, problem.classes)
    adjacency = utils.normalize_adj_tensor(adjacency, sparse=True)

    def call(seed: int) -> np.ndarray:
        torch.manual_seed(seed)
        gcn.fit(features, adjacency, classes, problem.train, problem.val, EPOCHS, normalize=False)
        return gcn.predict().argmax(dim=1).numpy()

    return Work(call)


def mettack(problem: Problem, sparse_features: bool) -> Work:
    """One flip a call. With sparse features Metattack computes A(XW), and with dense ones (AX)W."""
    torch.manual_seed(0)
    surrogate = _gcn(problem, with_relu=False)
    surrogate.fit(problem.features, problem.adjacency, problem.classes, problem.train)
    features = problem.features if sparse_features else problem.features.toarray()
    adjacency, unlabelled = problem.adjacency.toarray(), np.union1d(problem.val, problem.test)
    metattack = _imported("global_attack").Metattack

    def call(seed: int) -> np.ndarray:
        torch.manual_seed(seed)
        attack = metattack(surrogate, len(adjacency), lambda_=0)
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            attack.attack(
                features, adjacency, problem.classes, problem.train, unlabelled, 1, ll_constraint=False
            )
        return np.argwhere(np.triu(attack.modified_adj.numpy() != adjacency))

    return Work(call)
