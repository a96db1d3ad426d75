"""The names of the defences. Nothing is built or imported until a name is used."""

import sfr_jax
from robustgraph.registry import Entry

METHODS = {
    "mlp": Entry("ignores the edges: the floor for any defence", lambda: sfr_jax.MLP()),
    "sfr": Entry("SFR-GNN: pre-trains on features, fine-tunes briefly on the graph", lambda: sfr_jax.SFR()),
    "sfr-auto": Entry(
        "our defence for any graph: features first, edges as they earn it", lambda: sfr_jax.SFRAuto()
    ),
    "sfr-plus": Entry(
        "its core: an MLP that learns from its guesses, smoothed over the graph", lambda: sfr_jax.SFRPlus()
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
    "rung": Entry("smooths an MLP's logits, and cuts the edges whose ends disagree", lambda: sfr_jax.RUNG()),
}
PREFIXES = {
    "adversarial-": Entry("trains any differentiable method under attack", lambda: sfr_jax.Adversarial)
}
ENTRIES = {"nodes": METHODS, "prefix": PREFIXES}
