"""The names of the encoders and certifiers. Nothing is built or imported until a name is used."""

import res_jax
import robustgraph
from robustgraph.registry import Entry

METHODS = {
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
GRAPH_METHODS = {
    "graphcl": Entry("contrastive GIN embeddings with a linear probe", lambda: res_jax.GraphCL()),
    "res-graphcl": Entry("GraphCL with edge-drop smoothing", lambda: res_jax.RES(res_jax.GraphCL())),
    "bgrl": Entry("nodes predict their graph's embedding", lambda: res_jax.GraphBGRL()),
    "res-bgrl": Entry("that BGRL with edge-drop smoothing", lambda: res_jax.RES(res_jax.GraphBGRL())),
    "res-gine": Entry(
        "gine, trained and run with edge-drop smoothing", lambda: res_jax.RES(robustgraph.GraphGINE(), 0.7)
    ),
}
PREFIXES = {"smoothed-": Entry("smooths any method at test time", lambda: res_jax.as_smoothed)}
CERTIFIERS = {
    "tight": Entry(
        "smoothing, with the best bound that its votes allow", lambda: res_jax.SmoothingCertifier()
    ),
    "paper": Entry(
        "smoothing, with the RES paper's looser bound", lambda: res_jax.SmoothingCertifier("paper")
    ),
    "exact": Entry("smoothing, by enumeration without a sample", lambda: res_jax.SmoothingCertifier("exact")),
}
ENTRIES = {"nodes": METHODS, "graphs": GRAPH_METHODS, "prefix": PREFIXES, "certifier": CERTIFIERS}
