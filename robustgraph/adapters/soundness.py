"""Tests the one thing that attacks and certificates assume of a model: weight 0 is an absent edge."""

import jax
import jax.numpy as jnp
import numpy as np

from robustgraph import pairs as pair_sets
from robustgraph.errors import InputError
from robustgraph.graph import Edges, Graph
from robustgraph.layers import Params
from robustgraph.method import Method

_PADDING = 8


def check_edge_weights(method: Method, params: Params, graph: Graph) -> None:
    """Raises unless the model treats an edge of weight 0 as no edge. Not for use in `jit`.

    Attacks and smoothing edit weights, never pairs. A model that ignores weights or counts array slots would
    look immune to both, and earn a false certificate. This compares two forms of one graph: with a random
    half of its edges deleted, and with those edges, other pairs and padding all there at weight 0. Passing is
    evidence, not proof.
    """
    rng, num_nodes = np.random.default_rng(0), graph.num_nodes
    present = graph.adjacency.present_pairs()
    kept = rng.permutation(present)[: len(present) // 2]
    candidates = rng.integers(num_nodes, size=(max(len(present) // 2, _PADDING), 2))
    slots = pair_sets.canonical(np.concatenate([present, candidates]), num_nodes)
    weights = np.pad(pair_sets.contains(kept, slots), (0, _PADDING)).astype(np.float32)
    zeroed = Edges.from_pairs(slots, num_nodes, len(weights)).replace(weights=jax.device_put(weights))
    deleted = Edges.from_pairs(kept, num_nodes, capacity=len(kept))

    # An accelerator's default products round enough to hide a small dependence, or to fake one.
    with jax.default_matmul_precision("highest"):
        outputs = [method.apply(params, graph.replace(adjacency=edges)) for edges in (zeroed, deleted)]
    found, wanted = (np.asarray(output, np.float64) for output in outputs)

    if not (np.isfinite(found).all() and np.isfinite(wanted).all()):
        raise InputError(
            "The model's logits are not finite once some edges are dropped. Unless its training diverged, it "
            "probably divides by a degree of 0 or takes a maximum or softmax over no neighbours. Add "
            "self-loops, or guard that step."
        )
    # Each node is held to its own scale, so that a hub's large logits excuse nobody else.
    scale = np.abs(wanted).max(axis=1)
    rounding = 4 * float(jnp.finfo(jnp.result_type(outputs[0], float)).eps)
    gaps = np.abs(found - wanted).max(axis=1)
    if wrong := np.count_nonzero(gaps > max(1e-4, rounding) * (scale + np.median(scale))):
        raise InputError(
            f"The model tells an edge of weight 0 from an absent one: the logits of {wrong:,} of "
            f"{num_nodes:,} nodes differ, by up to {gaps.max():.2g}. Attacks on it and certificates for it "
            "would be wrong. Multiply each message by its weight from edges.arcs(), and count neighbours "
            "with edges.degrees(), or use robustgraph.propagate(edges, x)."
        )
