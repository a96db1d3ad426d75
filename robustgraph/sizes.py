"""The dimensions of a problem, from which methods and attacks estimate their memory and time."""

from typing import NamedTuple

_CORA_NODES, _CORA_EDGES = 2485, 5069


class Sizes(NamedTuple):
    """The dimensions of a problem, from which time and memory are estimated."""

    nodes: int
    edges: int
    features: int
    classes: int
    train: int
    """The number of training nodes."""
    directed: bool = False

    @property
    def pairs(self) -> int:
        """How many different flips there are."""
        return self.nodes * (self.nodes - 1) // (1 if self.directed else 2)

    @property
    def coras(self) -> float:
        """The work of one pass of a small network over the graph, as a multiple of that on Cora."""
        return (3 * self.nodes / _CORA_NODES + self.edges / _CORA_EDGES) / 4 * max(1, self.classes / 32)
