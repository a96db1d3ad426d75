"""What a saved model means where it does not store a setting. Files depend on these values for ever.

To change a default, edit the method's class and nothing here. To add a setting to a method, add it to
`ADDED`. To register a method, add it to `FIRST_DEFAULTS`. tests/test_saved_settings.py insists on both.
"""

# ruff: noqa: C408
from typing import Any

ADDED: dict[str, dict[str, Any]] = {
    "FeatureEncoder": {"normalized": True},
    "GraphBGRL": {"normalized": False},
    "AdamTrained": {"eps_root": 1e-20},
    "SFRPlus": {"topics": 96, "topic_weight": 0.0, "experts": False, "caution": 0.02, "any_edges": False},
    "SFRAuto": {"provable": False, "vote_strength": 3.5},
    "GADC": {"normalized": True},
    "Grace": {"slope": 0.0},
    "GraphClassifier": {"keep": "last", "edge_drop": 0.0, "oversample": False, "cosine_decay": False},
}
"""For the name of a class, each setting that it gained, with the value that gives the behaviour from before.

That value is often not the new default. An entry also covers the subclasses, wherever they are nested.
"""

# fmt: off
_SUPERVISED = dict(epochs=200, learning_rate=0.01, weight_decay=0.0005, keep="either", patience=0, hidden=16,
    dropout=0.5)
_GCN = dict(_SUPERVISED, relu=True)
_APPNP = dict(_SUPERVISED, epochs=1000, patience=100, hidden=64, hops=10, alpha=0.1)
_GDC = dict(_SUPERVISED, epochs=3000, weight_decay=0.001, keep="loss", patience=50, hidden=64, layers=2,
    batch_norm=False, alpha=0.15, neighbours=64, temperature=0.5)
_GRACE = dict(epochs=200, learning_rate=0.001, weight_decay=0.0, edge_drop_1=0.2, edge_drop_2=0.4,
    feature_drop_1=0.3, feature_drop_2=0.4, hidden=256, width=128, head=128, dropout=0.0, temperature=0.4,
    contrastive_batch=768)
_BGRL = dict(epochs=100, learning_rate=0.005, weight_decay=1e-05, edge_drop_1=0.5, edge_drop_2=0.5,
    feature_drop_1=0.5, feature_drop_2=0.5, layer="gcn", layout="original", hidden=256, width=128, head=256,
    dropout=0.0, decay=0.9)
_DGI = dict(epochs=300, learning_rate=0.001, weight_decay=0.0, hidden=512, layers=1, activation="prelu")
_SMOOTHED = dict(beta=0.9, samples=50, relaxed_samples=8, soft=False)
_ADVERSARIAL = dict(epochs=200, warm_epochs=10, patience=0, validate_every=10, learning_rate=0.01,
    weight_decay=0.001, self_training=True, hides_validation=True, attack=dict(rate=0.2, degree_share=0.5,
    least_flips=1, partners=6, attack_steps=4, step_size=1.0))
_RES = dict(_SMOOTHED, probe_samples=20, noisy_views=1, training_beta=-1.0)
_POOLED = dict(layer="gcn", hidden=32, layers=3)
_GRAPH_GCN = dict(network=_POOLED, epochs=50, learning_rate=0.01, weight_decay=0.0005, batch_size=128)
_GRAPH_GINE = dict(network=dict(hidden=64, layers=2, dropout=0.5, pooling="sum"), epochs=-1,
    learning_rate=0.003, weight_decay=0.0, batch_size=64)
_GRAPHCL = dict(_GRAPH_GCN, epochs=20, weight_decay=0.0, network=dict(_POOLED, layer="gin"), drop_rate=0.1,
    dropout=0.0, temperature=0.2)
_GRAPH_BGRL = dict(epochs=20, learning_rate=0.01, weight_decay=0.0, edge_drop_1=0.2, edge_drop_2=0.2,
    feature_drop_1=0.1, feature_drop_2=0.1, layer="gin", layout="res", hidden=32, width=32, head=32,
    dropout=0.0, decay=0.99, batch_size=128)

FIRST_DEFAULTS: dict[str, dict[str, dict[str, Any]]] = {
    "nodes": {
        "gcn": _GCN,
        "mlp": _GCN,
        "sage": dict(_SUPERVISED, least_degree=1.0),
        "gat": dict(_SUPERVISED, learning_rate=0.005, hidden=8, heads=8, dropout=0.6),
        "appnp": _APPNP,
        "gprgnn": _APPNP,
        "dir-gnn": dict(epochs=500, learning_rate=0.001, weight_decay=0.0, keep="accuracy", patience=0,
            hidden=64, layers=3, dropout=0.0, alpha=0.5, unit_rows=False, root=False),
        "gine": dict(_SUPERVISED, hidden=32, layers=2),
        "sfr": dict(hidden=16, dropout=0.5, learning_rate=0.01, weight_decay=0.0005, pretrain_epochs=200,
            finetune_epochs=20, contrastive_weight=1.0, temperature=0.2, contrastive_batch=2048,
            augmentation="internaa", augmented_share=1.0, drop_rate=0.2, graph_share=1.0),
        "sfr-plus": dict(hidden=32, dropout=0.5, learning_rate=0.02, weight_decay=0.0015, pretrain_epochs=100,
            self_training_epochs=100, strength=2.5, final_strength=1.25, scepticism=2.0, rounds=4,
            balance=0.5, sharpness=3.0, adapts=True, is_relaxed=False),
        "sfr-auto": dict(hidden=32, dropout=0.5, learning_rate=0.02, weight_decay=0.0015, pretrain_epochs=100,
            self_training_epochs=100, strength=2.5, final_strength=1.25, scepticism=2.0, rounds=4,
            balance=0.5, sharpness=3.0, adapts=True, is_relaxed=False, topics=96, topic_weight=0.75,
            experts=True, caution=0.02, any_edges=True),
        "gcn-jaccard": dict(network=_GCN, threshold=0.01, softness=0.0),
        "rgcn": dict(_SUPERVISED, weight_decay=0.0, hidden=32, dropout=0.6, gamma=1.0,
            divergence_weight=0.0005, norm_weight=0.0005),
        "gcn-svd": dict(_GCN, rank=200, sweeps=30, turning=False),
        "simp-gcn": dict(_SUPERVISED, keep="accuracy", hidden=128, neighbours=20, gamma=0.01,
            similarity_weight=0.1, extremes=5, pair_batch=10000, binarize=True),
        "pro-gnn": dict(network=dict(_GCN, epochs=1000, learning_rate=0.0005), inner_steps=2,
            structure_rate=0.01, alpha=0.0005, beta=1.5, gamma=1.0, smoothness=0.001, decomposition="svd"),
        "stable": dict(network=_GCN, width=512, encoder_epochs=10000, encoder_patience=20, encoder_rate=0.001,
            self_weight=2.0, restored_share=0.2, jaccard_threshold=0.03, cosine_threshold=0.1, neighbours=7,
            alpha=0.3, softness=0.0),
        "evennet": dict(_SUPERVISED, keep="loss", patience=30, hidden=64, hops=10, alpha=0.9),
        "gadc": dict(network=dict(_GCN, epochs=100, learning_rate=0.02, weight_decay=1e-05, keep="loss",
            hidden=32), hops=6, strength=1.0, transition="attack", epsilon=1.0),
        "noisy-gcn": dict(_GCN, noise=0.1),
        "hang-quad": dict(epochs=800, learning_rate=0.005, weight_decay=0.0005, keep="accuracy", patience=150,
            hidden=64, dropout=0.4, steps=8, flow="released"),
        "gnnguard": dict(_SUPERVISED, form="released", remembers=True, threshold=0.1, softness=0.0),
        "soft-medoid-gdc": _GDC,
        "soft-median-gdc": _GDC,
        "rung": dict(_SUPERVISED, epochs=300, patience=100, keep="loss", hidden=64, hops=10, gamma=6.0,
            fidelity=1 / 9, second_root=True, detached=False),
        "grace": _GRACE,
        "res-grace": dict(_RES, base=dict(_GRACE, epochs=300, learning_rate=0.002, temperature=0.5)),
        "bgrl": _BGRL,
        "res-bgrl": dict(_RES, base=_BGRL),
        "dgi": _DGI,
        "res-dgi": dict(_RES, base=_DGI),
        "ariel": dict(_GRACE, epochs=300, learning_rate=0.0005, weight_decay=1e-05, contrastive_batch=500,
            adversarial_weight=0.5, information_weight=0.0, attack_steps=5, edge_step=200.0, edge_budget=0.2,
            feature_step=0.01, feature_budget=0.04, normalized=False),
        "gcl-jaccard": dict(_GRACE, similarity="jaccard", threshold=0.03, softness=0.0),
        "node2vec": dict(epochs=30, learning_rate=0.01, weight_decay=0.0, width=128, walks=10, length=20,
            window=10, batch_size=128, p=1.0, q=1.0),
        "gae": dict(epochs=200, learning_rate=0.01, weight_decay=0.0, hidden=256, width=128, dropout=0.5),
        "flip-grace": dict(base=_GRACE, beta=0.1, samples=50, probe_samples=20, soft=False),
    },
    "graphs": {
        "gcn": _GRAPH_GCN,
        "mlp": dict(_GRAPH_GCN, network=dict(_POOLED, layer="none")),
        "gine": _GRAPH_GINE,
        "res-gine": dict(_RES, beta=0.7, base=_GRAPH_GINE),
        "graphcl": _GRAPHCL,
        "res-graphcl": dict(_RES, base=_GRAPHCL),
        "bgrl": _GRAPH_BGRL,
        "res-bgrl": dict(_RES, base=_GRAPH_BGRL),
    },
}
"""Each method's settings on the day that it was registered. Add a line for a new method; change none."""
# fmt: on

WRAPPERS: dict[str, dict[str, Any]] = {"smoothed-": _SMOOTHED, "adversarial-": _ADVERSARIAL}
"""The same for each prefix of a name, which wraps any method as its `base`."""
DEGREES = dict(degrees_beside="features", relaxed_counts=False)
"""The same for `WithDegrees`."""
