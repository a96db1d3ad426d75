"""The experiments of "Certifiably Robust Graph Contrastive Learning" (Lin et al., NeurIPS 2023)."""

import itertools
from collections.abc import Sequence
from typing import Any

from launch.reproduction import figures, layouts, measures, res_presets
from launch.reproduction.design import NO_EDGES, Case, Experiment, Measure, Row, Variant
from robustgraph import Method
from robustgraph.report import tables

_NODES = ("cora-planetoid", "pubmed-planetoid", "coauthor-physics", "ogbn-arxiv")
_PLANETOID = ("cora-planetoid", "citeseer-planetoid", "pubmed-planetoid")
_PUBLISHED = {
    "grace": ("81.9", "71.2", "80.6"),
    "bgrl": ("82.7", "71.1", "79.6"),
    "dgi": ("82.3", "71.8", "76.8"),
    "node2vec": ("67.2", "43.2", "65.3"),
    "gae": ("71.5", "65.8", "72.1"),
}
"""Clean accuracy on the public splits, as DGL's example of GRACE and GraphMAE's authors tabulate it. That of
node2vec is DeepWalk's, as quoted beside DGI."""
_NETTACK_SHARE = 0.15
_NOTE = (
    "We have none of the paper's printed figures, so any in brackets are from the baselines' own literature. "
    "'no edges' is the same model with every edge removed."
)


def _clean(dataset: str) -> list[Case]:
    return [Case(dataset, mode="evasion"), Case(dataset, NO_EDGES, mode="evasion")]


def _transferred(dataset: str, attack: str, rate: float) -> Case:
    """As in the paper, an attack is made on a surrogate and shown to a trained model."""
    flips = 3 if attack == "nettack" else 0
    return Case(dataset, attack, rate, mode="evasion", aimed_at="gcn", flips_a_target=flips)


def _with_and_without_res(*hosts: str) -> list[Variant]:
    return [Variant(name, name) for host in hosts for name in (host, f"res-{host}")]


def _measures(case: Case, method: Method) -> Sequence[Measure]:
    if case.attack == NO_EDGES:
        return [] if method.traits.stores_graph else [measures.without_edges]
    return [measures.retrained if method.traits.stores_graph else measures.accuracy]


def _graph_measures(case: Case, method: Method) -> Sequence[Measure]:
    certified = case.attack == "none" and method.traits.smoothed
    return [*_measures(case, method), *[measures.certified] * certified]


def _layout(dataset: str, rows: list[Row]) -> list[tables.Table]:
    return layouts.accuracies(dataset, rows) + layouts.certified(dataset, rows)


def _published(row: Row) -> str | None:
    figures = dict(zip(_PLANETOID, _PUBLISHED.get(row["method"], ()), strict=False))
    return figures.get(row["dataset"]) if row["attack"] == "none" else None


def _without_structure(views: int, at_test: int) -> Variant:
    changes = {"noisy_views": views, "training_beta": 1.0, "beta": float(at_test), "samples": 1}
    return Variant(f"RES_{views}S{at_test}S", "res-grace", changes | {"probe_samples": 1})


def _experiment(name: str, title: str, notes: Sequence[str], **parts: Any) -> tuple[str, Experiment]:
    usual: dict[str, Any] = {"datasets": _NODES, "measures": _measures, "layout": _layout, "seeds": 5}
    presets = {"ours": lambda case, method: {}, "paper": res_presets.authors, "hosts": res_presets.hosts}
    usual |= {"presets": presets, "printed": _published}
    return name, Experiment(title, **(usual | parts), notes=[_NOTE, *notes])


EXPERIMENTS = dict(
    [
        _experiment(
            "robustness",
            "RES: node classification under attack",
            [
                "The attacks come after training, and are aimed at no encoder. node2vec is retrained on each "
                "attacked graph. Nettack is scored on its targets alone, 15% of the test nodes."
            ],
            cases=lambda dataset: [
                *_clean(dataset),
                *(_transferred(dataset, attack, 0.1) for attack in ("random", "prbcd", "clga-fast")),
                _transferred(dataset, "nettack", _NETTACK_SHARE),
            ],
            variants=[
                *_with_and_without_res("grace", "bgrl", "dgi"),
                *(Variant(name, name) for name in ("ariel", "gcl-jaccard", "node2vec", "gae")),
            ],
        ),
        _experiment(
            "tuned",
            "RES: the baselines, tuned",
            ["Each method keeps the settings that do best on the validation nodes, out of a small grid."],
            settings_notes=["grace has the wide, leaky network behind its published figure on Citeseer."],
            datasets=("citeseer-planetoid",),
            cases=lambda dataset: [Case(dataset, mode="evasion")],
            variants=[
                Variant("grace", "grace", res_presets.WIDE_GRACE, {"epochs": [20, 40]}),
                Variant("bgrl", "bgrl", search={"width": [128, 512], "learning_rate": [1e-3, 5e-3]}),
                Variant("dgi", "dgi", search={"epochs": [100, 300]}),
            ],
            layout=layouts.choices,
            seeds=3,
        ),
        _experiment(
            "certified",
            "RES: certified accuracy",
            [
                "Unless a row says otherwise: the tight rule, μ = 200 samples and α = 0.001.",
                "'all edges' is the same model run without the noise, which has no certificate.",
            ],
            settings_notes=["β is 0.9 unless a row says otherwise."],
            datasets=(*_NODES, "polblogs"),
            cases=lambda dataset: [Case(dataset, mode="evasion")],
            variants=[
                *(Variant(f"β = {beta}", "res-grace", {"beta": beta}) for beta in (0.5, 0.7, 0.9, 0.99)),
                *(Variant(f"μ = {n:,}", "res-grace", certify={"samples": n}) for n in (50, 1000, 10_000)),
                *(Variant(f"α = {alpha}", "res-grace", certify={"alpha": alpha}) for alpha in (0.1, 1e-6)),
                Variant("all nodes together", "res-grace", certify={"simultaneous": True}),
                Variant("the paper's rule", "res-grace", certify={"rule": "paper"}),
                Variant("exact", "res-grace", certify={"rule": "exact"}),
            ],
            measures=lambda case, method: [measures.certified],
            figures=figures.certified_against_radius,
        ),
        _experiment(
            "graphs",
            "RES: graph classification",
            [
                "Each test graph gets its share of the flips, and prbcd is aimed at each model. MUTAG and "
                "PROTEINS are split 10/10/80 as the paper says, where its code trains on 80%."
            ],
            task="graphs",
            datasets=("mutag", "proteins", "ogbg-molhiv"),
            cases=lambda dataset: [
                *_clean(dataset),
                *(Case(dataset, attack, 0.1, mode="evasion") for attack in ("random", "prbcd")),
            ],
            variants=[
                Variant("gcn", "gcn"),
                Variant("mlp", "mlp"),
                *_with_and_without_res("graphcl", "bgrl"),
            ],
            measures=_graph_measures,
            figures=figures.certified_against_radius,
        ),
        _experiment(
            "ablation",
            "RES: ablations",
            ["RES_iSjS has no edges in i of its training views and, if j is 1, none at test time."],
            datasets=_NODES[:2],
            cases=lambda dataset: [
                *_clean(dataset),
                *(_transferred(dataset, "prbcd", rate) for rate in (0.05, 0.1, 0.25)),
                _transferred(dataset, "nettack", _NETTACK_SHARE),
            ],
            variants=[
                *_with_and_without_res("grace"),
                Variant("trained without noise", "res-grace", {"noisy_views": 0}),
                Variant("noise in both views", "res-grace", {"noisy_views": 2}),
                *(Variant(f"β = {beta}", "res-grace", {"beta": beta}) for beta in (0.1, 0.5, 0.7)),
                *itertools.starmap(_without_structure, itertools.product(range(3), range(2))),
                Variant("FLIP", "flip-grace", search={"beta": [tenths / 10 for tenths in range(1, 10)]}),
            ],
            figures=figures.accuracy_against_rate,
        ),
    ]
)
