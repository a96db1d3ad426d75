"""The settings of RES's code (ventr1c/RES-GCL at ef7fdb7), and those behind GRACE's published figures."""

from collections.abc import Mapping
from typing import Any

from launch.reproduction.design import Case

Changes = dict[str, Any]
_DROPS = ("edge_drop_1", "edge_drop_2", "feature_drop_1", "feature_drop_2")
_CORA, _PUBMED, _PHYSICS, _ARXIV = "cora-planetoid", "pubmed-planetoid", "coauthor-physics", "ogbn-arxiv"


def _schedule(learning_rate: float, epochs: int) -> Changes:
    return {"learning_rate": learning_rate, "epochs": epochs}


def _grace(width: int, head: int, rate: float, epochs: int, temperature: float, *drops: float) -> Changes:
    network = {"hidden": width, "width": width, "head": head, "dropout": 0.5, "temperature": temperature}
    return network | _schedule(rate, epochs) | {"weight_decay": 1e-5} | dict(zip(_DROPS, drops, strict=True))


def _ariel(edge_step: float, feature_step: float, grace: Changes) -> Changes:
    attack = {"adversarial_weight": 0.01, "edge_step": edge_step, "feature_step": feature_step}
    return grace | attack | {"hidden": 2 * grace["width"], "dropout": 0.0, "normalized": True}


def _bgrl(width: int, rate: float, epochs: int, *edge_drops: float) -> Changes:
    """That code masks features at the rates of the edges."""
    network = {"layout": "res", "hidden": width, "width": width, "dropout": 0.1, "weight_decay": 0.0}
    return (
        network | _schedule(rate, epochs) | {"decay": 0.99} | dict(zip(_DROPS, edge_drops * 2, strict=True))
    )


def _dgi(width: int, rate: float, epochs: int) -> Changes:
    return {"hidden": width, "layers": 2, "activation": "relu"} | _schedule(rate, epochs)


def _gae(width: int, rate: float) -> Changes:
    return {"hidden": 2 * width, "width": width} | _schedule(rate, 500)


def _graphs(width: int, rate: float, epochs: int, temperature: float, bgrl: Changes) -> dict[str, Changes]:
    graphcl = {"hidden": width, "layers": 2, "dropout": 0.5, "temperature": temperature} | _schedule(
        rate, epochs
    )
    return {"graphcl": graphcl, "bgrl": {"dropout": 0.5, "epochs": 100} | bgrl}


_PRESETS: dict[str, dict[str, Changes]] = {
    _CORA: {
        "grace": _grace(128, 128, 5e-4, 400, 0.4, 0.3, 0.4, 0.3, 0.2),
        "res-grace": _grace(128, 128, 1e-3, 500, 0.1, 0.2, 0.4, 0.3, 0.4),
        "gcl-jaccard": _grace(128, 128, 5e-4, 200, 0.1, 0.2, 0.4, 0.3, 0.4),
        "ariel": _ariel(200.0, 0.01, _grace(128, 128, 5e-4, 800, 0.4, 0.2, 0.4, 0.3, 0.4)),
        "bgrl": _bgrl(512, 5e-4, 500, 0.5, 0.2),
        "res-bgrl": _bgrl(512, 5e-4, 1500, 0.3, 0.3),
        "dgi": _dgi(512, 5e-4, 500),
        "node2vec": {"width": 128} | _schedule(0.01, 100),
        "gae": _gae(128, 0.01),
    },
    _PUBMED: {
        "grace": _grace(256, 256, 1e-3, 1500, 0.7, 0.4, 0.1, 0.0, 0.2),
        "res-grace": _grace(256, 256, 1e-4, 2000, 0.1, 0.4, 0.1, 0.0, 0.2),
        "gcl-jaccard": _grace(256, 128, 1e-3, 1500, 0.7, 0.4, 0.1, 0.0, 0.2),
        "ariel": _ariel(200.0, 0.01, _grace(256, 256, 5e-4, 800, 0.7, 0.4, 0.1, 0.0, 0.2)),
        "bgrl": _bgrl(512, 1e-3, 1000, 0.3, 0.3),
        "dgi": _dgi(512, 1e-3, 500),
        "res-dgi": _dgi(512, 1e-3, 1000),
        "node2vec": {"width": 256} | _schedule(0.01, 100),
        "gae": _gae(128, 0.01),
    },
    _PHYSICS: {
        "grace": _grace(128, 64, 0.01, 1500, 0.5, 0.4, 0.1, 0.1, 0.4),
        "res-grace": _grace(128, 64, 0.01, 1000, 0.1, 0.4, 0.1, 0.1, 0.4),
        "gcl-jaccard": _grace(128, 64, 0.01, 1000, 0.5, 0.4, 0.1, 0.1, 0.4) | {"similarity": "cosine"},
        "ariel": _ariel(50.0, 0.001, _grace(128, 64, 0.01, 1500, 0.5, 0.4, 0.1, 0.1, 0.4)),
        "bgrl": _bgrl(256, 1e-3, 500, 0.4, 0.1),
        "dgi": _dgi(128, 0.01, 1500),
        "node2vec": {"width": 64} | _schedule(1e-3, 100),
        "gae": _gae(128, 1e-3),
    },
    _ARXIV: {
        "grace": _grace(512, 256, 5e-4, 400, 0.2, 0.2, 0.3, 0.0, 0.0),
        "gcl-jaccard": _grace(512, 256, 5e-4, 400, 0.2, 0.2, 0.3, 0.0, 0.0),
        "ariel": _ariel(50.0, 0.0011, _grace(256, 256, 5e-4, 400, 0.4, 0.2, 0.3, 0.0, 0.0)),
        "bgrl": _bgrl(512, 1e-3, 2000, 0.5, 0.2),
        "dgi": _dgi(256, 5e-4, 800),
        "res-dgi": _dgi(256, 5e-4, 1000),
        "node2vec": {"width": 32} | _schedule(1e-3, 100),
        "gae": _gae(32, 1e-3),
    },
    "mutag": _graphs(128, 5e-4, 100, 0.4, {"hidden": 128, "width": 128}),
    "proteins": _graphs(256, 5e-4, 150, 0.7, _schedule(1e-4, 200)),
    "ogbg-molhiv": _graphs(32, 0.01, 100, 0.7, {"batch_size": 1024}),
}


def _public_split(width: int, rate: float, epochs: int, temperature: float, *drops: float) -> Changes:
    changes = {"hidden": 2 * width, "dropout": 0.0, "contrastive_batch": 20_000}
    return _grace(width, width, rate, epochs, temperature, *drops) | changes


_GRACE_ON_PUBLIC_SPLITS = {
    _CORA: _public_split(256, 5e-4, 400, 0.4, 0.3, 0.4, 0.3, 0.4),
    "citeseer-planetoid": _public_split(512, 1e-3, 100, 0.4, 0.3, 0.3, 0.3, 0.3) | {"slope": 0.25},
    _PUBMED: _public_split(256, 1e-3, 1500, 0.7, 0.4, 0.1, 0.0, 0.2),
}


WIDE_GRACE = {"hidden": 1024, "width": 512, "head": 512, "slope": 0.25, "learning_rate": 5e-4}
WIDE_GRACE |= dict.fromkeys(_DROPS, 0.3)
"""The best on Citeseer's validation nodes of some 15 settings that we tried."""


def hosts(case: Case, method: str) -> Mapping[str, Any]:
    """GRACE as DGL's example tuned it, with all nodes in the loss. Its PReLU's slope is fixed here."""
    return _GRACE_ON_PUBLIC_SPLITS.get(case.dataset, {}) if method == "grace" else {}


def authors(case: Case, method: str) -> Mapping[str, Any]:
    """A smoothed method with no settings of its own has its host's. FLIP has those of RES-GRACE."""
    known, method = _PRESETS.get(case.dataset, {}), method.replace("flip-", "res-")
    return known.get(method) or known.get(method.removeprefix("res-"), {})
