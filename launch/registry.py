"""The names of the methods and attacks. Listing them is quick, since the packages load lazily."""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import attacks
import res_jax
import robustgraph
import sfr_jax
from robustgraph.errors import InputError, unknown_name

T = TypeVar("T")
SMOOTHED = "smoothed-"
"""In front of any method's name, this smooths it at test time."""


class Defaults(NamedTuple):
    """What a job uses where it is told nothing."""

    audited: tuple[str, ...]
    trained: tuple[str, ...]
    """The first of these that can use the graph is taken, and likewise of `certified`."""
    certified: tuple[str, ...]
    attack: str


DEFAULTS = {
    "nodes": Defaults(
        ("gcn", "mlp", "sfr", "sfr-plus", "res-grace"), ("sfr", "gcn"), ("res-grace",), "mettack"
    ),
    "graphs": Defaults(("gcn", "mlp", "graphcl", "res-graphcl"), ("gcn",), ("res-graphcl",), "prbcd"),
}


class Entry(NamedTuple, Generic[T]):
    summary: str
    build: Callable[[], T]


METHODS: dict[str, Entry["robustgraph.Method"]] = {
    "gcn": Entry("the undefended two-layer GCN", lambda: robustgraph.GCN()),
    "mlp": Entry("ignores the edges: the floor for any defence", lambda: sfr_jax.MLP()),
    "sfr": Entry("SFR-GNN: pre-trains on features, fine-tunes briefly on the graph", lambda: sfr_jax.SFR()),
    "sfr-plus": Entry(
        "our defence: an MLP that learns from its guesses, smoothed over the graph", lambda: sfr_jax.SFRPlus()
    ),
    "gcn-jaccard": Entry("a GCN on the edges whose ends share features", lambda: sfr_jax.GCNJaccard()),
    "rgcn": Entry("Gaussian hidden states that discount uncertain neighbours", lambda: sfr_jax.RGCN()),
    "gcn-svd": Entry("a GCN on a low-rank approximation of the graph", lambda: sfr_jax.GCNSVD()),
    "simp-gcn": Entry("mixes the graph with the features' nearest neighbours", lambda: sfr_jax.SimPGCN()),
    "pro-gnn": Entry("learns a clean dense graph; cubic in the nodes", lambda: sfr_jax.ProGNN()),
    "stable": Entry("mends the graph with contrastive embeddings", lambda: sfr_jax.STABLE()),
    "evennet": Entry("a learnt filter over even numbers of hops", lambda: sfr_jax.EvenNet()),
    "gadc": Entry("an MLP on features diffused along similar edges", lambda: sfr_jax.GADC()),
    "noisy-gcn": Entry("a GCN trained with noise in its hidden layer", lambda: sfr_jax.NoisyGCN()),
    "hang-quad": Entry("a Hamiltonian flow, as its authors released it", lambda: sfr_jax.HANGQuad()),
    "gnnguard": Entry("weighs edges by similarity before each layer", lambda: sfr_jax.GNNGuard()),
    "soft-medoid-gdc": Entry("a soft medoid over PageRank neighbours", lambda: sfr_jax.SoftMedoidGDC()),
    "soft-median-gdc": Entry("a soft median over PageRank neighbours", lambda: sfr_jax.SoftMedianGDC()),
    "grace": Entry("contrastive embeddings with a linear probe", lambda: res_jax.Grace()),
    "res-grace": Entry(
        "GRACE with randomized edge-drop smoothing, which certifies",
        lambda: res_jax.RES(res_jax.Grace(epochs=300, learning_rate=2e-3, temperature=0.5)),
    ),
    "bgrl": Entry("embeddings that predict their own moving average", lambda: res_jax.BGRL()),
    "res-bgrl": Entry("BGRL with edge-drop smoothing", lambda: res_jax.RES(res_jax.BGRL())),
    "dgi": Entry("embeddings that tell the graph from a shuffled one", lambda: res_jax.DGI()),
    "res-dgi": Entry("DGI with edge-drop smoothing", lambda: res_jax.RES(res_jax.DGI())),
    "ariel": Entry("GRACE with an adversarial third view", lambda: res_jax.Ariel()),
    "gcl-jaccard": Entry("GRACE on the edges whose ends share features", lambda: res_jax.GCLJaccard()),
    "node2vec": Entry("embeddings from random walks; holds its graph", lambda: res_jax.Node2Vec()),
    "gae": Entry("embeddings whose products rebuild the edges", lambda: res_jax.GAE()),
    "flip-grace": Entry("RES's ablation, which toggles pairs; quadratic", lambda: res_jax.Flip()),
}

GRAPH_METHODS: dict[str, Entry["robustgraph.Method"]] = {
    "gcn": Entry("a supervised GCN with sum pooling", lambda: robustgraph.GraphClassifier()),
    "mlp": Entry("the same without edges: the floor", lambda: robustgraph.GraphMLP()),
    "graphcl": Entry("contrastive GIN embeddings with a linear probe", lambda: res_jax.GraphCL()),
    "res-graphcl": Entry("GraphCL with edge-drop smoothing", lambda: res_jax.RES(res_jax.GraphCL())),
    "bgrl": Entry("nodes predict their graph's embedding", lambda: res_jax.GraphBGRL()),
    "res-bgrl": Entry("that BGRL with edge-drop smoothing", lambda: res_jax.RES(res_jax.GraphBGRL())),
}
BY_TASK = {"nodes": METHODS, "graphs": GRAPH_METHODS}

ATTACKS: dict[str, Entry["attacks.Attack"]] = {
    "mettack": Entry("poisoning by the exact meta-gradient of a linear GCN", lambda: attacks.Mettack()),
    "meta-train": Entry("Mettack on the training nodes' loss", lambda: attacks.Mettack(train_share=1.0)),
    "mettack-approx": Entry(
        "A-Meta, the weaker approximation of Mettack", lambda: attacks.ApproximateMettack()
    ),
    "grad": Entry("Mettack with GraD's loss", lambda: attacks.GraD()),
    "meta-pgd": Entry("poisoning through the victim's own training", lambda: attacks.MetaPGD()),
    "pgd": Entry("evasion by projected gradient ascent on all pairs", lambda: attacks.PGD()),
    "prbcd": Entry("PGD on a sampled block of pairs, for large graphs", lambda: attacks.PRBCD()),
    "grbcd": Entry("greedy evasion on sampled blocks of pairs", lambda: attacks.GRBCD()),
    "nettack": Entry("the best flips at one target node at a time", lambda: attacks.Nettack()),
    "clga": Entry("poisoning without labels; retrains for each flip", lambda: attacks.CLGA(res_jax.Grace())),
    "clga-fast": Entry(
        "CLGA with warm starts and several flips a round", lambda: attacks.FastCLGA(res_jax.Grace())
    ),
    "dice": Entry("random deletions within classes and insertions between them", lambda: attacks.Dice()),
    "random": Entry("uniformly random flips", lambda: attacks.Random()),
}


def method(name: str, task: str = "nodes") -> "robustgraph.Method":
    plain, entries = name.removeprefix(SMOOTHED), BY_TASK[task]
    if plain not in entries:
        if plain in METHODS or plain in GRAPH_METHODS:
            raise InputError(
                f"Here the {task} have the labels, and {name} does not classify {task}. "
                f"Use one of: {', '.join(entries)}."
            )
        raise unknown_name("method", name, entries)
    built = entries[plain].build()
    return built if plain == name or isinstance(built, res_jax.Smoothed) else res_jax.Smoothed(built)


def attack(name: str) -> "attacks.Attack":
    if name not in ATTACKS:
        raise unknown_name("attack", name, ATTACKS)
    return ATTACKS[name].build()
