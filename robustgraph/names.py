"""The names of the standard architectures. Nothing is built or imported until a name is used."""

import robustgraph
from robustgraph.registry import Entry

METHODS = {
    "gcn": Entry("the undefended two-layer GCN", lambda: robustgraph.GCN()),
    "sage": Entry("GraphSAGE: a node beside the mean of its neighbours", lambda: robustgraph.GraphSAGE()),
    "gat": Entry("attention over each node's neighbours", lambda: robustgraph.GAT()),
    "appnp": Entry("an MLP's logits, spread by personalised PageRank", lambda: robustgraph.APPNP()),
    "gprgnn": Entry("the same with a learnt weight for each hop", lambda: robustgraph.GPRGNN()),
    "dir-gnn": Entry("hears incoming and outgoing arcs apart", lambda: robustgraph.DirGNN()),
    "gine": Entry("a GIN that also reads the edges' features", lambda: robustgraph.GINE()),
}
GRAPH_METHODS = {
    "gcn": Entry("a supervised GCN with sum pooling", lambda: robustgraph.GraphClassifier()),
    "mlp": Entry("the same without edges: the floor", lambda: robustgraph.GraphMLP()),
    "gine": Entry("a GIN that also reads the edges' features", lambda: robustgraph.GraphGINE()),
}
METRICS = {
    "accuracy": Entry("the share of the nodes that are right", lambda: robustgraph.Accuracy()),
    "balanced-accuracy": Entry("the mean recall of the classes", lambda: robustgraph.BalancedAccuracy()),
    "macro-f1": Entry("the mean F1 of the classes", lambda: robustgraph.MacroF1()),
    "roc-auc": Entry("the chance that a positive outranks a negative", lambda: robustgraph.RocAuc()),
    "average-precision": Entry("the area under precision and recall", lambda: robustgraph.AveragePrecision()),
    "recall": Entry("the share of the positive class that is found", lambda: robustgraph.Recall()),
}
PREFIXES = {
    "degrees-": Entry("gives any method degree statistics too", lambda: lambda method: method.with_degrees())
}
CERTIFIERS = {
    "bound": Entry("a proof without samples, also for a budget in all", lambda: robustgraph.BoundCertifier())
}
ENTRIES = {
    "prefix": PREFIXES,
    "certifier": CERTIFIERS,
    "metric": METRICS,
    "nodes": METHODS,
    "graphs": GRAPH_METHODS,
}
