"""Readers for users' own graphs: tables in several formats, GraphML, `.npz` files and networkx graphs."""

from robustgraph.data.readers.graph_files import read_dataset
from robustgraph.data.readers.networkx_graphs import read_networkx

__all__ = ["read_dataset", "read_networkx"]
