"""Readers for users' own graphs: tables in several formats, GraphML, `.npz`, TU folders and networkx."""

from robustgraph.data.readers.collections import read_collection
from robustgraph.data.readers.graph_files import read_dataset
from robustgraph.data.readers.networkx_graphs import read_networkx

__all__ = ["read_collection", "read_dataset", "read_networkx"]
