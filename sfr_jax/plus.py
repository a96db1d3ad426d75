"""`sfr-plus`: the setting of `sfr-auto` that learns from the graph only through its own smoothed guesses."""

import dataclasses

from robustgraph.settings import option
from sfr_jax.auto import SFRAuto


@dataclasses.dataclass(frozen=True)
class SFRPlus(SFRAuto):
    """`SFRAuto` without topics and experts. It is faster, but can use only edges that join like with like.

    No label's gradient ever crosses an edge, which is the route that Mettack uses.
    """

    topic_weight: float = option(0.0, at_least=0)
    experts: bool = False
    any_edges: bool = False
