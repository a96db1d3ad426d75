"""The linear GCN with which an attacker stands in for a victim that it cannot see."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from robustgraph.graphs.graph import Graph, Labelled, Labels
from robustgraph.graphs.sparse import as_indices
from robustgraph.models.gcn import GCN

LINEAR_GCN = GCN(relu=False, weight_decay=0.0, keep="last")


@jax.jit
def pseudo_labels(key: PRNGKeyArray, graph: Graph, labels: Labels) -> Int[Array, "nodes"]:
    """Returns the classes that Mettack's self-training step gives to every node."""
    return jnp.argmax(LINEAR_GCN.apply(LINEAR_GCN.fit(key, graph, labels)[0], graph), axis=1)


def guess_classes(key: PRNGKeyArray, graph: Graph, labels: Labels, nodes: Int[Array, "targets"]) -> Labelled:
    """Returns targets for an attacker who does not know the test labels."""
    return Labelled(
        as_indices(nodes), as_indices(np.asarray(pseudo_labels(key, graph, labels))[np.asarray(nodes)])
    )
