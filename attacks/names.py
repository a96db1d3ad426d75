"""The names of the attacks. Nothing is built or imported until a name is used."""

from typing import Any

import attacks
from robustgraph import registry
from robustgraph.registry import Entry


def _grace() -> Any:
    return registry.method("grace")


ATTACKS = {
    "anneal": Entry("a search over sets of flips; needs only scores", lambda: attacks.Anneal()),
    "mettack": Entry("poisoning by the exact meta-gradient of a linear GCN", lambda: attacks.Mettack()),
    "meta-train": Entry("Mettack on the training nodes' loss", lambda: attacks.Mettack(train_share=1.0)),
    "mettack-approx": Entry(
        "A-Meta, the weaker approximation of Mettack", lambda: attacks.ApproximateMettack()
    ),
    "mettack-fast": Entry("Mettack with several flips a round", lambda: attacks.FastMettack()),
    "grad": Entry("Mettack with GraD's loss", lambda: attacks.GraD()),
    "meta-pgd": Entry("poisoning through the victim's own training", lambda: attacks.MetaPGD()),
    "meta-ridge": Entry(
        "quick poisoning of a GCN that is trained in closed form", lambda: attacks.MetaRidge()
    ),
    "pgd": Entry("evasion by projected gradient ascent on all pairs", lambda: attacks.PGD()),
    "prbcd": Entry("PGD on a sampled block of pairs, for large graphs", lambda: attacks.PRBCD()),
    "lrbcd": Entry("PRBCD within a budget at each node, by its degree", lambda: attacks.LRBCD()),
    "grbcd": Entry("greedy evasion on sampled blocks of pairs", lambda: attacks.GRBCD()),
    "nettack": Entry("the best flips at one target node at a time", lambda: attacks.Nettack()),
    "clga": Entry("poisoning without labels; retrains for each flip", lambda: attacks.CLGA(_grace())),
    "clga-fast": Entry("CLGA with warm starts and several flips a round", lambda: attacks.FastCLGA(_grace())),
    "inject": Entry("new nodes, with edges and features chosen together", lambda: attacks.Inject()),
    "inject-disguised": Entry(
        "new nodes that look like their neighbours", lambda: attacks.Inject(disguise=1.0)
    ),
    "inject-pgd": Entry("new nodes with random edges, as in GRB", lambda: attacks.PGDInjection()),
    "tdgia": Entry("new nodes at targets of low degree, in batches", lambda: attacks.TDGIA()),
    "feature": Entry("edits of the features that may change", lambda: attacks.Feature()),
    "dice": Entry("random deletions within classes and insertions between them", lambda: attacks.Dice()),
    "random": Entry("uniformly random flips", lambda: attacks.Random()),
}
SUITES = {
    "standard": Entry(
        "the worst case over a gradient attack, the search and transfers", lambda: attacks.STANDARD
    ),
    "adaptive": Entry("the worst case over many attacks and transfers; slow", lambda: attacks.ADAPTIVE),
}
ENTRIES = {"attack": ATTACKS, "suite": SUITES}
