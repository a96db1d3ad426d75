"""Generated data sets that are small enough to train on in an instant."""

import numpy as np

from robustgraph.data.dataset import Dataset
from robustgraph.data.splits import stratified_split
from robustgraph.data.synthetic import synthetic_dataset


def tiny_dataset(num_nodes: int = 36, num_features: int = 90, seed: int = 0) -> Dataset:
    """Returns a homophilous graph of three classes, with sparse features."""
    dataset = synthetic_dataset(num_nodes, 3, num_features, words=6, on_topic=0.8, seed=seed)
    return dataset.replace(split=stratified_split(dataset.classes, seed, train=0.25, val=0.25))


def tiny_collection(count: int = 18, seed: int = 0) -> Dataset:
    """Returns paths, rings and stars of 4 to 7 nodes. A node's kind hints at its graph's class."""
    rng, pairs, index = np.random.default_rng(seed), [], []
    classes = np.arange(count) % 3
    for number, shape in enumerate(classes):
        nodes = len(index) + np.arange(rng.integers(4, 8))
        others = [nodes[:-1], np.roll(nodes, 1), np.full(len(nodes) - 1, nodes[0])][shape]
        pairs += zip(others, nodes[-len(others) :], strict=True)
        index += [number] * len(nodes)
    features = np.float32(np.eye(4)[classes[index]] + rng.normal(0, 0.5, (len(index), 4)))
    split = stratified_split(classes, seed, train=0.34, val=0.17)
    names = ("path", "ring", "star")
    return Dataset("shapes", features, np.array(pairs), classes, split, names, graph_index=np.array(index))
