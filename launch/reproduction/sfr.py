"""The experiments of "SFR-GNN: Simple and Fast Robust GNNs against Structural Attacks" (Ai et al., 2024)."""

import functools
from collections.abc import Callable, Mapping, Sequence
from importlib import resources
from typing import Any

from launch.reproduction import figures, forms, layouts, measures, other_features
from launch.reproduction.design import Case, Experiment, Row, Variant
from robustgraph.auditing import search_spaces
from robustgraph.report import tables

_CITATIONS = ("cora", "citeseer", "pubmed")
_WIKIPEDIA = ("chameleon", "squirrel")
_RATES = (0.05, 0.1, 0.2)
_BASELINES = ("rgcn", "gcn-jaccard", "simp-gcn", "pro-gnn", "stable", "evennet", "gadc", "noisy-gcn")
_EXTRA_HYPERPARAMETERS = {"gcn": 0, "sfr": 0, "gcn-jaccard": 1, "simp-gcn": 2, "evennet": 2, "noisy-gcn": 2}
_EXTRA_HYPERPARAMETERS |= {"rgcn": 3, "gadc": 3, "pro-gnn": 4, "stable": 5}
"""As the paper counts them in its Table 1. The counts of RGCN and GCN-Jaccard are ours."""

_STABLE_KEYS = ("alpha", "neighbours", "jaccard_threshold", "cosine_threshold")
_STABLE = {
    "cora": {
        0: (-0.5, 1, 0.0, 0.1),
        0.05: (-0.3, 5, 0.03, 0.1),
        0.1: (0.3, 7, 0.03, 0.1),
        0.2: (0.6, 7, 0.03, 0.25),
    },
    "citeseer": {
        0: (-0.5, 3, 0.0, 0.1),
        0.05: (-0.3, 3, 0.02, 0.1),
        0.1: (-0.1, 5, 0.02, 0.1),
        0.2: (0.1, 5, 0.03, 0.1),
    },
    "pubmed": dict.fromkeys((0, *_RATES), (0.1, 5, 0.03, 0.1)),
}
_HETEROPHILOUS_GADC = {"transition": "heterophily", "hops": 16, "hidden": 64, "epochs": 200}
_HETEROPHILOUS_GADC |= {"learning_rate": 0.01, "weight_decay": 5e-4}
_HETEROPHILOUS_EVENNET = {"weight_decay": 0.0, "alpha": 0.1, "epochs": 1000, "patience": 200}
_LARGE_GDC = {"batch_norm": True, "weight_decay": 0.0, "alpha": 0.1, "patience": 300}
_WIDE = {"hidden": 256, "weight_decay": 0.0}
_PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "citeseer": {"pro-gnn": {"smoothness": 1e-4}},
    "pubmed": {
        "sfr": {"augmented_share": 0.2},
        "simp-gcn": {"gamma": 0.1, "similarity_weight": 10.0},
        "pro-gnn": {"alpha": 0.3, "beta": 2.5, "learning_rate": 0.01, "epochs": 100, "inner_steps": 30},
        "gadc": {"hops": 2, "epochs": 200},
        "hang-quad": {"steps": 6},
    },
    "chameleon": {"gadc": _HETEROPHILOUS_GADC, "evennet": _HETEROPHILOUS_EVENNET},
    "squirrel": {"gadc": _HETEROPHILOUS_GADC, "evennet": _HETEROPHILOUS_EVENNET | {"learning_rate": 0.05}},
    "ogbn-arxiv": {
        "gcn": _WIDE,
        "sfr": _WIDE,
        "gadc": {"hops": 1},
        "soft-medoid-gdc": _LARGE_GDC,
        "soft-median-gdc": _LARGE_GDC | {"hidden": 256, "layers": 3},
    },
    "ogbn-products": {
        "gcn": _WIDE | {"hidden": 64},
        "sfr": _WIDE | {"hidden": 64},
        "gadc": {"hops": 1},
        "soft-median-gdc": {
            "batch_norm": True,
            "hidden": 128,
            "neighbours": 32,
            "temperature": 5.0,
            "epochs": 500,
        },
    },
}


def _presets(case: Case, method: str) -> Mapping[str, Any]:
    if method == "stable" and case.dataset in _STABLE:
        return dict(zip(_STABLE_KEYS, _STABLE[case.dataset][case.rate], strict=True))
    return _PRESETS.get(case.dataset.removesuffix("-directed").removesuffix("-filtered"), {}).get(method, {})


@functools.cache
def _printed_figures() -> dict[tuple[str, str, str, float, str], str]:
    found, text = (
        {},
        resources.files("launch.reproduction").joinpath("sfr_printed.txt").read_text(encoding="utf-8"),
    )
    for block in text.strip().split("\n\n")[1:]:
        head, *lines = block.splitlines()
        table, methods = head[1:].split("] ")
        for dataset, attack, rate, *values in (line.split(", ") for line in lines):
            for method, value in zip(methods.split(", "), values, strict=True):
                found[table, dataset, attack, float(rate), method] = value
    return found


def _printed(table: str, row: Row) -> str | None:
    attack = "speed" if row["measure"] == "speed" else row["attack"].removesuffix("-fast")
    dataset = row["dataset"].removesuffix("-directed")
    return _printed_figures().get((table, dataset, attack, row["rate"], row["method"]))


def _under(
    attacks: Sequence[str], source: str | None, rates: Sequence[float] = _RATES
) -> Callable[[str], list[Case]]:
    """The published graphs serve the paper's citation graphs. Any other data set is attacked here."""

    def cases(dataset: str) -> list[Case]:
        published = source if dataset in _CITATIONS else None
        attacked = [
            Case(dataset, attack, rate, published, aimed_at="gcn") for attack in attacks for rate in rates
        ]
        return [Case(dataset, published=published), *attacked]

    return cases


def _table_2(dataset: str) -> list[Case]:
    """Pubmed's Mettack graphs meet both the split that they were made for and the usual one."""
    cases, first = _under(["mettack", "grad"], "sfr-gnn")(dataset), forms.own_split("first split")
    again = [case._replace(scored_on=first) for case in cases if case.attack != "grad"]
    return cases + again * (dataset == "pubmed")


def _table_6(dataset: str) -> list[Case]:
    """Mettack itself takes hours on the paper's dense graphs, so its approximation stands beside it there."""
    if not dataset.startswith(_WIKIPEDIA):
        return _under(["mettack"], None)(dataset)
    cases = _under(["mettack", "mettack-fast"], None)(dataset)
    return [case._replace(made_on=forms.deeprobust("")) for case in cases]


def _causes(dataset: str) -> list[Case]:
    """Each case differs from one of Table 6 in one respect, except the last on a directed graph."""
    if dataset.endswith("-directed"):
        steps = {"links inwards": (), "links outwards": ("reversed",)}
        steps |= {"the author's loader": ("reversed", "weights", "rows")}
        return [Case(dataset, made_on=forms.deeprobust(label, *own)) for label, own in steps.items()]
    usual, others = forms.deeprobust(""), [forms.deeprobust(f"split {seed}", seed=seed) for seed in range(4)]
    clean = [usual, *others, forms.own_split("our split"), forms.deeprobust("scaled rows", "rows")]
    attacked = [
        Case(dataset, attack, rate, made_on=usual)
        for attack in ("mettack-fast", "dice", "random")
        for rate in (0.05, 0.2)
    ]
    elsewhere = forms.deeprobust("made for split 0", seed=0)
    missed = [case._replace(made_on=elsewhere, scored_on=usual) for case in attacked[:2]]
    return [*(Case(dataset, made_on=form) for form in clean), *attacked[:2], *missed, *attacked[2:]]


def _plain(*names: str) -> list[Variant]:
    return [Variant(name, name) for name in names]


def _paired_layout(dataset: str, rows: list[Row]) -> list[tables.Table]:
    clean = {row["method"]: row["accuracy_mean"] for row in rows if not row["rate"]}

    def text(row: Row) -> str:
        if not row["rate"] or clean.get(row["method"]) is None:
            return tables.score(row)
        return f"{tables.score(row)} ({100 * (row['accuracy_mean'] - clean[row['method']]):+.1f})"

    title = layouts.heading(dataset, "test accuracy (%) and the attack's effect", rows)
    return layouts.pivot(title, rows, lambda row: layouts.beside_paper(row, text))


def _experiment(name: str, title: str, **parts: Any) -> tuple[str, Experiment]:
    usual: dict[str, Any] = {
        "datasets": _CITATIONS,
        "measures": lambda case, method: [measures.accuracy],
        "layout": layouts.accuracies,
        "figures": figures.accuracy_against_rate,
        "seeds": 10,
        "presets": {"paper": _presets},
        "printed": functools.partial(_printed, f"sfr-{name}"),
    }
    return name, Experiment(title, **(usual | parts))


_SEARCHED_SFR = Variant("sfr", "sfr", search=search_spaces.PRESETS["sfr"])
_RETUNED = {
    "evennet": Variant("evennet", "evennet", search={"keep": ["loss", "accuracy"]}),
    # The step and the strength are at the ends of the paper's ranges, closest to a plain diffusion.
    "gadc": Variant(
        "gadc",
        "gadc",
        {"epsilon": 0.01, "strength": 32.0, "weight_decay": 0.0, "hops": 4},
        {"hops": [1, 2, 4]},
    ),
}
_AUTHORS = (
    "Baselines have their authors' settings. The epochs of sfr are chosen on each graph's validation nodes."
)
_MILDER = (
    "Cora, Citeseer and Pubmed have the attacked graphs that the paper's first author published. On Cora, "
    "those from Mettack are much milder than Pro-GNN's at the same rate, so every method looks more robust."
)

EXPERIMENTS = dict(
    [
        _experiment(
            "robustness",
            "SFR-GNN, Table 2",
            cases=_table_2,
            variants=[*_plain("mlp", "gcn", *_BASELINES), _SEARCHED_SFR],
            notes=[
                _MILDER,
                "The split for which the author's GraD graphs were made is unknown, so they understate GraD.",
                "Pubmed's clean and Mettack columns have Pro-GNN's second split, for which the attack was "
                "made, unless they say 'first split'.",
                "The paper has neither mlp nor gcn here, "
                "and its Pro-GNN figures seem to come from other graphs.",
            ],
            settings_notes=[_AUTHORS],
        ),
        _experiment(
            "large",
            "SFR-GNN, Table 3",
            datasets=("ogbn-arxiv", "ogbn-products"),
            cases=_under(["prbcd"], None, (0.01, 0.05, 0.1)),
            variants=[
                *_plain("gcn", "gadc", "evennet", "soft-medoid-gdc", "soft-median-gdc"),
                Variant("sfr w/o CL", "sfr", {"contrastive_weight": 0.0}),
                *_plain("sfr"),
            ],
            measures=lambda case, method: (
                [measures.accuracy] if case.rate else [measures.accuracy, measures.speed]
            ),
            layout=lambda dataset, rows: layouts.accuracies(dataset, rows) + layouts.speeds(dataset, rows),
            notes=[
                "PRBCD is aimed at a GCN here, and every method is retrained on the result. The paper loads "
                "graphs that others attacked, and does not give its networks' widths."
            ],
        ),
        _experiment(
            "speed",
            "SFR-GNN, Table 4 and Figure 1",
            cases=lambda dataset: [Case(dataset)],
            variants=[
                Variant(name, name, {"epochs": 5} if name == "pro-gnn" else {})
                for name in ("gcn", *_BASELINES, "sfr")
            ],
            measures=lambda case, method: [measures.speed],
            layout=layouts.speeds,
            figures=functools.partial(figures.time_against_hyperparameters, counts=_EXTRA_HYPERPARAMETERS),
            seeds=3,
            notes=[
                "An epoch's time is a whole fit's, with its preprocessing, "
                "over the epochs of all its stages. "
                "The paper's times are from PyTorch on an NVIDIA L20."
            ],
            settings_notes=["A fit of pro-gnn is cut to 5 epochs."],
        ),
        _experiment(
            "heterophily",
            "SFR-GNN, Table 6",
            datasets=_WIKIPEDIA,
            cases=_table_6,
            variants=[
                *(_RETUNED.get(name, Variant(name, name)) for name in ("mlp", "gcn", *_BASELINES)),
                _SEARCHED_SFR,
                *(Variant(f"{name}, untuned", name) for name in _RETUNED),
            ],
            notes=[
                "The paper's splits and attacked graphs are not published. The split is DeepRobust's with "
                "the seed 15, as in the first author's later code, and the attack is run here."
            ],
            settings_notes=[
                _AUTHORS,
                "Unless they are marked untuned, evennet and gadc are tuned on those nodes too, since their "
                "authors' settings are for six times as many training nodes.",
            ],
        ),
        _experiment(
            "causes",
            "SFR-GNN, what may explain the gaps in Table 6",
            datasets=(*_WIKIPEDIA, *(f"{name}-directed" for name in _WIKIPEDIA)),
            cases=_causes,
            variants=_plain("gcn", "sfr"),
            layout=functools.partial(layouts.accuracies, down="case", across="method"),
            figures=lambda rows: [],
            printed=functools.partial(_printed, "sfr-heterophily"),
            seeds=3,
            notes=["Unless a line says otherwise, the split is DeepRobust's with the seed 15."],
        ),
        _experiment(
            "ablation",
            "SFR-GNN, Figure 3",
            datasets=_CITATIONS[:2],
            cases=_under(["mettack"], "sfr-gnn", (0.05, 0.1, 0.15, 0.2, 0.25)),
            variants=[
                *_plain("sfr"),
                Variant("w/o CL", "sfr", {"contrastive_weight": 0.0}),
                Variant("w/o Fin", "mlp", {"keep": "last"}),
                Variant("w/ Ran", "sfr", {"augmentation": "random"}),
                Variant("w/ ND", "sfr", {"augmentation": "node-drop"}),
                Variant("w/ ER", "sfr", {"augmentation": "edge-removal"}),
                Variant("w/ FM", "sfr", {"augmentation": "feature-mask"}),
                Variant("InterNAA on 20%", "sfr", {"augmented_share": 0.2}),
            ],
            presets={"paper": lambda case, method: {}},
            notes=[_MILDER, "The paper draws these results and prints no figures."],
        ),
        _experiment(
            "paired",
            "SFR-GNN, Lemma 2: the paired effect",
            datasets=_CITATIONS[:2],
            cases=_under(["mettack"], "pro-gnn"),
            variants=[
                Variant("gcn, true features", "gcn"),
                Variant("gcn, half the columns", "gcn", features=other_features.half_the_columns),
                Variant("gcn, a random projection", "gcn", features=other_features.random_projection),
                Variant("gcn, pre-trained embeddings", "gcn", features=other_features.pretrained_embeddings),
                Variant("gcn, node ids only", "gcn", features=other_features.node_ids),
            ],
            layout=_paired_layout,
            notes=[
                "Each graph was attacked with the true features, "
                "on the citation graphs by Pro-GNN's authors. "
                "The lemma says that it does less harm with any others."
            ],
        ),
        _experiment(
            "harsher",
            "SFR-GNN on Pro-GNN's Mettack graphs",
            datasets=_CITATIONS,
            cases=_under(["mettack"], "pro-gnn"),
            variants=[
                *_plain("mlp", "gcn", "rgcn", "gcn-jaccard", "gcn-svd", "pro-gnn", "sfr"),
                Variant("sfr, graph_share=0.5", "sfr", {"graph_share": 0.5}),
            ],
            notes=["The published figures are those of Jin et al. (2020), as others have quoted them."],
        ),
    ]
)
