"""Which flips a threat allows, as data. A new kind of limit subclasses `Constraint`."""

import abc
import dataclasses
from typing import Any, NamedTuple

import numpy as np

from robustgraph.errors import InputError
from robustgraph.graphs import pairs as pair_sets
from robustgraph.graphs.graph import Graph
from robustgraph.settings import Settings, check_number, option
from robustgraph.threats.arrays import FAR
from robustgraph.threats.budget import flips_worth_trying, share_of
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

    def injected_degree(self) -> int:
        """Returns the most edges that it allows at a new node."""
        return FAR

    def own_parts(self, clean: CleanGraph) -> np.ndarray | None:
        """Returns how many flips each node brings to the budget, if the budget is just their sum."""
        return None


def marked(nodes: tuple[int, ...], clean: CleanGraph, kind: str) -> np.ndarray:
    """Returns a mask of the nodes that a constraint lists, or raises if the graph lacks one."""
    mask = np.zeros(len(clean.degrees), bool)
    if outside := [node for node in nodes if not 0 <= node < len(mask)]:
        raise InputError(f"{kind} node {outside[-1]} is not in the graph.")
    mask[list(nodes)] = True
    return mask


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
        return NodeMask(~marked(self.nodes, clean, "Protected"))

    def describe(self) -> str:
        return f"{len(self.nodes)} protected nodes"


@dataclasses.dataclass(frozen=True, init=False)
class MaxDegree(Constraint):
    """No node that gains an edge ends up with more than its limit. A deletion makes room for an insertion.

    The degree counts edges, whatever they weigh, and on a directed graph the arcs in and out together.
    """

    limits: int | bytes = dataclasses.field(repr=False)
    """One for all nodes, or each node's as packed integers, so that equal constraints hash alike."""

    def __init__(self, limits: Any) -> None:
        """`limits` is a whole number, or one for each node. NaN and infinity set no limit."""
        if np.ndim(limits):
            limits = np.nan_to_num(np.asarray(limits, float), nan=FAR)
            if limits.ndim > 1 or (limits < 0).any() or (limits != np.floor(limits)).any():
                raise InputError("`max_degree` needs a whole number of at least 0 for each node.")
            limits = np.minimum(limits, FAR).astype("<i4").tobytes()
        elif not isinstance(limits, bytes):
            check_number("`max_degree`", limits, whole=True, at_least=0)
        object.__setattr__(self, "limits", limits if isinstance(limits, bytes) else min(int(limits), FAR))

    def compile(self, clean: CleanGraph) -> Rule:
        limits = np.frombuffer(self.limits, "<i4") if isinstance(self.limits, bytes) else self.limits
        if np.shape(limits) not in ((), clean.degrees.shape):
            raise InputError(f"`max_degree` has {np.size(limits):,} limits for {len(clean.degrees):,} nodes.")
        return NodeRoom((limits - clean.degrees).astype(np.int32), deletion_cost=-1)

    def injected_degree(self) -> int:
        return FAR if isinstance(self.limits, bytes) else self.limits

    def describe(self) -> str:
        most = "the node's own limit" if isinstance(self.limits, bytes) else f"{self.limits:,}"
        return f"no insertion takes a degree past {most}"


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

    Attributes:
      others: the threat's constraints. Where each node has a budget of its own, a graph gets its nodes' sum.
      each: gives every attacked graph so many flips instead, as a targeted attack does.
      frugal: gives none more than `flips_worth_trying`.
    """

    others: tuple[Constraint, ...] = ()
    each: int | None = None
    frugal: bool = False

    def compile(self, clean: CleanGraph) -> Rule:
        if (index := clean.graph.graph_index) is None:
            raise InputError("Only a collection of graphs has a budget for each graph.")
        graph_of, attacked = np.asarray(index.of_node), np.isin(np.arange(index.num_graphs), clean.targets)
        edges = pair_sets.at_each_item(clean.pairs, index.num_graphs, graph_of)
        if self.each is None:
            weights = edges * attacked
            parts = np.diff(np.cumsum(weights) * clean.budget // max(weights.sum(), 1), prepend=0)
            for own in (constraint.own_parts(clean) for constraint in self.others):
                parts = parts if own is None else np.bincount(graph_of, own, index.num_graphs) * attacked
        else:
            parts = attacked * min(self.each, clean.budget)
        most = pair_sets.count_among(np.bincount(graph_of), clean.graph.adjacency.directed)
        most = np.minimum(most, flips_worth_trying(edges)) if self.frugal else most
        return GroupRoom(np.minimum(parts, most).astype(np.int32), graph_of)

    def describe(self) -> str:
        return "each graph's flips in proportion to its edges"
