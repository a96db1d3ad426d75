"""A generated stand-in for a citation graph, so that everything runs offline."""

import numpy as np
import scipy.sparse

from robustgraph.data.dataset import Column, Dataset
from robustgraph.data.splits import stratified_split
from robustgraph.notes import SYNTHETIC, Note


def synthetic_dataset(
    num_nodes: int = 400,
    num_classes: int = 4,
    num_features: int = 400,
    mean_degree: float = 4.0,
    homophily: float = 0.8,
    words: int = 16,
    on_topic: float = 0.4,
    seed: int = 0,
    rivals: int | None = None,
    directed: bool = False,
) -> Dataset:
    """Draws a degree-corrected block model whose nodes are bags of words, with a 10/10/80 split.

    The default degree, homophily, words a node and MLP accuracy are close to Cora's. No node is isolated.

    Args:
      homophily: the share of edges that join two nodes of one class.
      words: how many words each node draws.
      on_topic: the chance that a word comes from the class's own part of the vocabulary, not from all of it.
      rivals: the other edges lead from a class to one of the next so many classes. By default to any other.
      directed: whether an edge is an arc from the node that drew it.
    """
    rng = np.random.default_rng(seed)
    classes = np.arange(num_nodes) % num_classes

    count = max(round(num_nodes * mean_degree / 2), num_nodes)
    sources = np.concatenate([np.arange(num_nodes), rng.integers(num_nodes, size=count - num_nodes)])
    reach = num_classes if rivals is None else rivals + 1
    shift = np.where(rng.random(count) < homophily, 0, rng.integers(1, reach, count))
    # Squaring a uniform rank favours each class's first nodes, which become its hubs.
    rank = (rng.random(count) ** 2 * (num_nodes // num_classes)).astype(np.int64)
    targets = rank * num_classes + (classes[sources] + shift) % num_classes
    targets = np.where(targets == sources, (targets + num_classes) % num_nodes, targets)

    nodes = np.repeat(np.arange(num_nodes), words)
    topic_size = num_features // num_classes
    topical = classes[nodes] * topic_size + rng.integers(topic_size, size=len(nodes))
    drawn = np.where(rng.random(len(nodes)) < on_topic, topical, rng.integers(num_features, size=len(nodes)))
    counts = scipy.sparse.csr_array((np.ones(len(nodes)), (nodes, drawn)), (num_nodes, num_features))

    return Dataset(
        name="synthetic",
        features=counts.minimum(1).astype(np.float32),
        pairs=np.column_stack([sources, targets]),
        directed=directed,
        classes=classes,
        split=stratified_split(classes, seed),
        class_names=tuple(map(str, range(num_classes))),
        columns=(Column("generated words", num_features),),
        notes=(
            Note(
                SYNTHETIC,
                "This graph is synthetic. It shows how the tool works, and says nothing about real data.",
            ),
        ),
    )
