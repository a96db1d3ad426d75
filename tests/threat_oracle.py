"""Judges a set of flips against a threat with networkx alone."""

import collections
import dataclasses

import networkx as nx

import robustgraph as rg
from robustgraph.threats.connectivity import KeepConnected
from robustgraph.threats.constraints import MaxDegree
from robustgraph.threats.control import Controlled


@dataclasses.dataclass(frozen=True)
class Limits:
    controlled: tuple | None = None
    own_budget: int | None = None
    max_degree: tuple | None = None
    connected: bool = False
    node_budget: int | None = None
    degree_share: float | None = None
    changes: str = "both"
    protected: tuple = ()

    def threat(self, budget, attack=None, **more):
        constraints = [Controlled(self.controlled, self.own_budget)] if self.controlled else []
        constraints += [MaxDegree(self.max_degree)] if self.max_degree else []
        constraints += [KeepConnected()] * self.connected
        older = {
            name: getattr(self, name) for name in ("node_budget", "degree_share", "changes", "protected")
        }
        return (attack.threat if attack else rg.Threat)(budget, constraints=constraints, **older, **more)

    def broken(self, dataset, flips, edited=(), links=()):
        """Names the limits that `flips` break, with one more edit at each of the nodes `edited`.

        `links` are the edges of new nodes, which are the attacker's own and spend nobody's own budget.
        """
        before = nx.empty_graph(dataset.num_nodes, nx.DiGraph if dataset.directed else nx.Graph)
        before.add_edges_from(dataset.pairs.tolist())
        after, flips = before.copy(), [tuple(map(int, pair)) for pair in flips]
        cut, new = ([pair for pair in flips if before.has_edge(*pair) == kind] for kind in (True, False))
        after.remove_edges_from(cut)
        after.add_edges_from(new)
        linked = collections.Counter(int(min(pair)) for pair in links)
        touches = collections.Counter(node for pair in flips for node in pair) + linked
        grown = {node for pair in new for node in pair} | set(linked)
        makers = [pair[: 1 if dataset.directed else 2] for pair in flips] + [(int(node),) for node in edited]
        makers = [[node for node in ends if node in (self.controlled or ends)] for ends in makers]
        loose = after.to_undirected()
        kept = {
            "once": len(nx.symmetric_difference(before, after).edges) == len(flips)
            and not nx.number_of_selfloops(after),
            "controlled": all(makers),
            "own_budget": self.own_budget is None or _affordable(makers, self.own_budget),
            "max_degree": not self.max_degree
            or all(after.degree[node] + linked[node] <= self.max_degree[node] for node in grown),
            "connected": not self.connected or all(nx.has_path(loose, *pair) for pair in cut),
            "node_budget": self.node_budget is None or all(n <= self.node_budget for n in touches.values()),
            "degree_share": self.degree_share is None
            or all(n <= self.degree_share * before.degree[node] for node, n in touches.items()),
            "changes": not {"both": (), "add": cut, "remove": new}[self.changes],
            "protected": not set(self.protected) & {*touches, *edited},
        }
        return [name for name, holds in kept.items() if not holds]


def _affordable(makers, each):
    """Matches every edit to one of the `each` tokens of a node that could make it."""
    links = [
        (edit, (node, token)) for edit, nodes in enumerate(makers) for node in nodes for token in range(each)
    ]
    graph = nx.empty_graph(len(makers))
    graph.add_edges_from(links)
    return len(nx.bipartite.maximum_matching(graph, range(len(makers)))) == 2 * len(makers)
