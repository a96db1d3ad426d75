"""The names of the standard architectures. Nothing is built or imported until a name is used."""

import robustgraph
from robustgraph.registry import Entry

METHODS = {
    "gcn": Entry("the undefended two-layer GCN", lambda: robustgraph.GCN()),
}
GRAPH_METHODS = {
    "gcn": Entry("a supervised GCN with sum pooling", lambda: robustgraph.GraphClassifier()),
    "mlp": Entry("the same without edges: the floor", lambda: robustgraph.GraphMLP()),
}
ENTRIES = {"nodes": METHODS, "graphs": GRAPH_METHODS}
