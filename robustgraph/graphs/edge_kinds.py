"""Edge features on the device. Edges with equal features are of one *kind*, and share a row of them."""

from flax import struct
from jaxtyping import Array, Float, Int


class EdgeKinds(struct.PyTreeNode):
    """What the slots of an `Edges` carry besides their weights.

    A slot of weight 0 has a kind too: that which its edge would have, so that its gradient means something.
    """

    of_edge: Int[Array, "edges"]
    features: Float[Array, "kinds width"]
    insertable: int = struct.field(pytree_node=False, default=1)
    """An attacker's edge is of one of the first so many kinds, and of kind 0 unless the attack chooses."""
