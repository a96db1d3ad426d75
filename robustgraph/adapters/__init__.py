"""Users' own models as Methods, so that they can be attacked, smoothed and certified like ours."""

from robustgraph.adapters.flax_modules import from_flax
from robustgraph.adapters.functions import from_functions
from robustgraph.adapters.soundness import check_edge_weights

__all__ = ["check_edge_weights", "from_flax", "from_functions"]
