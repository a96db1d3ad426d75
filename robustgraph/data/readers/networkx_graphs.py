"""networkx graphs."""

from typing import Any

from robustgraph.data.dataset import Column, Dataset
from robustgraph.data.readers.assembly import assemble
from robustgraph.data.readers.attributes import whole_graph
from robustgraph.data.readers.choices import Choices, Names
from robustgraph.data.readers.node_tables import NodeTable


def read_networkx(
    graph: Any,
    *,
    name: str = "graph",
    split_seed: int = 0,
    columns: tuple[Column, ...] | None = None,
    directed: bool | None = None,
    weight: str | None = None,
    inserted_weight: float | None = None,
    id_column: str | None = None,
    label_column: str | None = None,
    ignore_columns: Names = None,
    unknown_label: Names = None,
    keep_label_case: bool = False,
) -> Dataset:
    """Reads any kind of networkx graph, by the rules and with the keywords of `read_dataset`.

    The node attributes `label` and `split` are those columns. Every other one is a feature, and may be a
    vector. A node's id is `str(node)`. An edge without the attribute `weight` weighs 1.
    """
    choices = Choices(
        None,
        None,
        weight,
        id_column,
        label_column,
        ignore_columns,
        unknown_label,
        keep_label_case,
        split_seed,
        directed,
        inserted_weight,
    )
    defaults = graph.graph.get("node_default", {}), graph.graph.get("edge_default", {})
    whole = whole_graph(name, graph.nodes, list(graph.edges(data=True)), defaults, graph.is_directed())
    nodes = NodeTable.of(whole.node_table(choices), choices, columns, training=columns is None)
    return assemble(name, nodes, lambda: whole.read_edges(choices))
