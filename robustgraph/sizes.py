"""The dimensions of a problem, from which methods and attacks estimate their memory and time."""

from typing import NamedTuple


class Sizes(NamedTuple):
    nodes: int
    edges: int
    features: int
    classes: int
    train: int
    """The number of training nodes."""
