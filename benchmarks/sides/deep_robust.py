"""DeepRobust's models and attacks, unchanged."""

import contextlib
import importlib
import io
import sys
import warnings
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import torch
from measure import Work
from problem import AUDIT_IN_FITS, NETTACK_FLIPS, NETTACK_TARGETS, PRO_GNN_EPOCHS, PRO_GNN_ROWS, Problem

from sides.tensors import tensors


def _imported(name: str) -> ModuleType:
    """Imports part of DeepRobust without the packages that none of these jobs uses."""
    # PyTorch Geometric goes first, or it would take the stand-ins for real extensions.
    importlib.import_module("torch_geometric")
    for unused in ("gensim", "gensim.models", "torch_scatter", "torch_sparse"):
        sys.modules.setdefault(unused, mock.MagicMock())
    warnings.simplefilter("ignore")
    return importlib.import_module(f"deeprobust.graph.{name}")


def _work(run: Callable[[], np.ndarray], units: float = 1) -> Work:
    def call(seed: int) -> np.ndarray:
        torch.manual_seed(seed)
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            return run()

    return Work(call, units)


def _model(problem: Problem, name: str = "GCN", **options: Any) -> Any:
    sizes = problem.features.shape[1], problem.hidden, problem.num_classes
    return getattr(_imported("defense"), name)(*sizes, device=problem.device, **options).to(problem.device)


def _classes(log_probabilities: torch.Tensor) -> np.ndarray:
    return log_probabilities.argmax(dim=1).cpu().numpy()


def gcn(problem: Problem) -> Work:
    model, utils = _model(problem), _imported("utils")
    # Its sparse normalisation runs on the host, and only once, so it is left off the clock.
    adjacency, features, classes = utils.to_tensor(
        utils.normalize_adj(problem.adjacency), problem.features, problem.classes, problem.device
    )

    def run() -> np.ndarray:
        model.fit(features, adjacency, classes, problem.train, problem.val, problem.epochs, normalize=False)
        return _classes(model.predict())

    return _work(run)


def audit(problem: Problem) -> Work:
    fit = gcn(problem)
    return Work(lambda seed: np.array(problem.accuracy(fit.call(seed))), 1 / AUDIT_IN_FITS)


def _inputs(problem: Problem) -> tuple[Any, ...]:
    return problem.features, problem.adjacency, problem.classes, problem.train, problem.val


def gcn_jaccard(problem: Problem) -> Work:
    model = _model(problem, "GCNJaccard")

    def run() -> np.ndarray:
        model.fit(*_inputs(problem), verbose=False)
        return _classes(model.predict())

    return _work(run)


def rgcn(problem: Problem) -> Work:
    sizes = *problem.features.shape, 32, problem.num_classes
    model = _imported("defense").RGCN(*sizes, device=problem.device).to(problem.device)

    def run() -> np.ndarray:
        model.fit(*_inputs(problem), verbose=False)
        return _classes(model.output)

    return _work(run)


def pro_gnn(problem: Problem) -> Work:
    """The authors' settings for Cora, and their dense inputs."""
    steps = {"epochs": PRO_GNN_EPOCHS, "outer_steps": 1, "inner_steps": 2}
    rates = {"lr": 5e-4, "lr_adj": 0.01, "weight_decay": 5e-4}
    weights = {"alpha": 5e-4, "beta": 1.5, "gamma": 1, "lambda_": 1e-3, "phi": 0}
    settings = SimpleNamespace(**steps, **rates, **weights, symmetric=False, only_gcn=False, debug=False)
    build = _imported("defense").ProGNN
    inputs = tensors(problem, problem.features.toarray(), problem.adjacency.toarray(), problem.classes)

    def run() -> np.ndarray:
        model = build(_model(problem), settings, problem.device)
        model.fit(*inputs, problem.train, problem.val)
        return model.estimator.estimated_adj.detach()[:PRO_GNN_ROWS].cpu().numpy()

    return _work(run, PRO_GNN_EPOCHS)


def mettack(problem: Problem, sparse_features: bool) -> Work:
    """One flip a call. With sparse features Metattack computes A(XW), and with dense ones (AX)W."""
    torch.manual_seed(0)
    surrogate = _model(problem, with_relu=False)
    surrogate.fit(*_inputs(problem)[:-1])
    features = problem.features if sparse_features else problem.features.toarray()
    adjacency, unlabelled = problem.adjacency.toarray(), np.union1d(problem.val, problem.test)
    metattack = _imported("global_attack").Metattack

    def run() -> np.ndarray:
        attack = metattack(surrogate, len(adjacency), lambda_=0, device=problem.device).to(problem.device)
        attack.attack(features, adjacency, problem.classes, problem.train, unlabelled, 1, ll_constraint=False)
        return np.argwhere(np.triu(attack.modified_adj.cpu().numpy() != adjacency))

    return _work(run)


def nettack(problem: Problem) -> Work:
    torch.manual_seed(0)
    surrogate = _model(problem, dropout=0, with_relu=False, with_bias=False)
    surrogate.fit(*_inputs(problem))
    build = _imported("targeted_attack").Nettack

    def flips(target: int) -> list[tuple[int, int]]:
        attack = build(surrogate, len(problem.classes), device=problem.device)
        attack.attack(*_inputs(problem)[:3], target, NETTACK_FLIPS, verbose=False)
        return attack.structure_perturbations

    return _work(lambda: np.array([flips(target) for target in problem.targets]), NETTACK_TARGETS)
