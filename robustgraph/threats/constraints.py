"""Which flips a threat allows, as data. A new kind of limit subclasses `Constraint`."""

import abc
import dataclasses
from typing import NamedTuple

import numpy as np

from robustgraph.errors import InputError
from robustgraph.graphs import pairs as pair_sets
from robustgraph.graphs.graph import Graph
from robustgraph.settings import Settings, option
from robustgraph.threats.budget import share_of
from robustgraph.threats.rules import GroupRoom, KindMask, NodeMask, NodeRoom, Rule


class CleanGraph(NamedTuple):
    """What a constraint is compiled from, on the host.

    Attributes:
      pairs: the graph's edges, each once.
      degrees: how many of them touch each node.
      targets: the nodes under attack, or in a collection the graphs.
      budget: the flips that the attack may make in all.
    """

    graph: Graph
    pairs: np.ndarray
    degrees: np.ndarray
    targets: np.ndarray
    budget: int


@dataclasses.dataclass(frozen=True)
class Constraint(Settings, abc.ABC):
    """A limit on the flips, as a frozen dataclass. Put it in `Threat.constraints`, and all attacks obey."""

    @abc.abstractmethod
    def compile(self, clean: CleanGraph) -> Rule:
        """Returns the limit on one graph, as NumPy arrays."""

    @abc.abstractmethod
    def describe(self) -> str:
        """States the limit in a few words, which name no node."""


@dataclasses.dataclass(frozen=True)
class OneKind(Constraint):
    """Only insertions ("add") or only deletions ("remove")."""

    changes: str = option("add", choices=("add", "remove"))

    def compile(self, clean: CleanGraph) -> Rule:
        return KindMask(self.changes == "remove")

    def describe(self) -> str:
        return "insertions only" if self.changes == "add" else "deletions only"


@dataclasses.dataclass(frozen=True)
class NodeBudget(Constraint):
    """At most so many flips touch any one node."""

    node_budget: int = option(1, at_least=0)

    def compile(self, clean: CleanGraph) -> Rule:
        return NodeRoom(np.full(len(clean.degrees), min(self.node_budget, clean.budget), np.int32))

    def describe(self) -> str:
        return f"at most {self.node_budget} flips a node"


@dataclasses.dataclass(frozen=True)
class DegreeShare(Constraint):
    """At most floor(share × clean degree) flips touch each node (Gosch et al., NeurIPS 2023).

    The degree counts edges, whatever they weigh. At their share of one half, no leaf can be touched.
    """

    degree_share: float = option(0.5, at_least=0)

    def compile(self, clean: CleanGraph) -> Rule:
        degrees, places = np.unique(clean.degrees, return_inverse=True)
        room = [min(share_of(self.degree_share, degree), clean.budget) for degree in degrees.tolist()]
        return NodeRoom(np.array(room, np.int32)[places])

    def describe(self) -> str:
        return f"flips at a node at most {self.degree_share:g} × its degree"


@dataclasses.dataclass(frozen=True)
class Protected(Constraint):
    """No flip has one of these nodes as either end."""

    nodes: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "nodes", tuple(sorted({int(node) for node in self.nodes})))
        if self.nodes and self.nodes[0] < 0:
            raise InputError(f"Protected nodes are indices from 0; got {self.nodes[0]}.")

    def compile(self, clean: CleanGraph) -> Rule:
        free = np.ones(len(clean.degrees), bool)
        if self.nodes and self.nodes[-1] >= len(free):
            raise InputError(f"Protected node {self.nodes[-1]} is not in the graph.")
        free[list(self.nodes)] = False
        return NodeMask(free)

    def describe(self) -> str:
        return f"{len(self.nodes)} protected nodes"


@dataclasses.dataclass(frozen=True)
class KeepLastEdge(Constraint):
    """The singleton rule: no deletion takes a node's last edge."""

    def compile(self, clean: CleanGraph) -> Rule:
        return NodeRoom((clean.degrees - 1).astype(np.int32), insertion_cost=-1)

    def describe(self) -> str:
        return "no node loses its last edge"


@dataclasses.dataclass(frozen=True)
class BudgetByGraph(Constraint):
    """Divides the budget among the attacked graphs of a collection by their edges. No flip joins two.

    The parts are rounded up or down so that they add up. The ledger applies it to every collection.
    """

    def compile(self, clean: CleanGraph) -> Rule:
        if (index := clean.graph.graph_index) is None:
            raise InputError("Only a collection of graphs has a budget for each graph.")
        graph_of = np.asarray(index.of_node)
        weights = pair_sets.at_each_item(clean.pairs, index.num_graphs, graph_of)
        weights *= np.isin(np.arange(index.num_graphs), clean.targets)
        parts = np.diff(np.cumsum(weights) * clean.budget // max(weights.sum(), 1), prepend=0)
        sizes = np.bincount(graph_of)
        most = pair_sets.count_among(sizes, clean.graph.adjacency.directed)
        return GroupRoom(np.minimum(parts, most).astype(np.int32), graph_of)

    def describe(self) -> str:
        return "each graph's flips in proportion to its edges"
