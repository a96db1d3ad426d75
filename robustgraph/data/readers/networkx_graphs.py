"""networkx graphs."""

from typing import Any

from robustgraph.data.dataset import Column, Dataset
from robustgraph.data.readers.assembly import assemble
from robustgraph.data.readers.attributes import whole_graph
from robustgraph.data.readers.choices import Choices
from robustgraph.data.readers.node_tables import NodeTable


def read_networkx(
    graph: Any, *, name: str = "graph", columns: tuple[Column, ...] | None = None, **keywords: Any
) -> Dataset:
    """Reads any kind of networkx graph, by the rules and with the keywords of `read_dataset`.

    The node attributes `label` and `split` are those columns. Every other one is a feature, and may be a
    vector. A node's id is `str(node)`. An edge without the attribute `weight` weighs 1.
    """
    choices = Choices(**keywords)
    defaults = graph.graph.get("node_default", {}), graph.graph.get("edge_default", {})
    whole = whole_graph(name, graph.nodes, list(graph.edges(data=True)), defaults, graph.is_directed())
    nodes = NodeTable.of(whole.node_table(choices), choices, columns, training=columns is None)
    return assemble(name, nodes, lambda: whole.read_edges(choices))
