"""A tiny collection, a NumPy model that reads the kinds of its edges, and brute force on that model."""

import functools
import itertools

import jax
import numpy as np
from helpers import tiny_collection

from robustgraph.data.edge_features import EdgeFeatures
from robustgraph.threats.victim import Abilities, Victim

PLAIN = tiny_collection()
INDEX, TEST = PLAIN.graph_index, PLAIN.split.test
BONDS = np.array(["single", "single", "double"], object)[np.arange(PLAIN.num_edges) % 3]
BONDED = PLAIN.replace(edge_features=EdgeFeatures.create(PLAIN.pairs, {"bond": BONDS}).inserting("any"))
STRENGTHS = np.array([1.0, -1.5])
FIRST, SECOND = (np.random.default_rng(5).normal(size=shape) for shape in ((4, 6), (6, 3)))


def node_scores(summed, features):
    return np.sin(0.5 * summed @ FIRST) @ SECOND + 0.5 * features[:, :3]


def matrix_of(pairs, kinds, size):
    matrix = np.zeros((size, size))
    matrix[tuple(pairs.T)] = matrix[tuple(pairs.T[::-1])] = STRENGTHS[kinds]
    return matrix


class Model(Victim):
    """It notes how many graphs each call shows it."""

    def __init__(self, **abilities):
        self.declared, self.shown = Abilities(**{"graphs_apart": True} | abilities), []

    @property
    def abilities(self):
        return self.declared

    def scores(self, graph, key):
        pairs, index = graph.adjacency.present()[0], graph.graph_index
        self.shown.append(index.num_graphs)
        features, strengths = np.asarray(graph.features), STRENGTHS[graph.adjacency.host_kinds_of(pairs)]
        rows = np.arange(len(features)) if index.origin is None else np.asarray(index.origin)
        assert np.array_equal(features, PLAIN.features[rows])
        summed, scores = np.zeros(features.shape), np.zeros((index.num_graphs, 3))
        np.add.at(summed, pairs, strengths[:, None, None] * features[pairs[:, ::-1]])
        np.add.at(scores, np.asarray(index.of_node), node_scores(summed, features))
        noise = np.random.default_rng(np.asarray(jax.random.key_data(key))).normal(size=scores.shape)
        return scores + 0.02 * self.declared.random * noise


def margins_of(scores, classes):
    own = np.eye(3, dtype=bool)[classes]
    return np.where(own, scores, 0).sum(axis=-1) - np.where(own, -np.inf, scores).max(axis=-1)


def clean_matrix(dataset):
    kinds = 0 if dataset.edge_features is None else dataset.edge_features.of_edge
    return matrix_of(dataset.pairs, kinds, dataset.num_nodes)


def scores_of(dataset):
    rows = node_scores(clean_matrix(dataset) @ dataset.features, dataset.features)
    return np.array([rows[graph == INDEX].sum(axis=0) for graph in TEST])


@functools.cache
def every_set(dataset, graph, size):
    """Returns a graph's clean matrix, its matrices after all sets of so many flips, and their scores."""
    nodes = np.flatnonzero(graph == INDEX)
    clean, kinds = clean_matrix(dataset)[np.ix_(nodes, nodes)], 1 + (dataset is BONDED)
    pairs, matrices = list(itertools.combinations(range(len(nodes)), 2)), []
    for chosen in itertools.combinations(pairs, size):
        for values in itertools.product(*([0] if clean[pair] else STRENGTHS[:kinds] for pair in chosen)):
            matrices.append(clean.copy())
            for (u, v), value in zip(chosen, values, strict=True):
                matrices[-1][u, v] = matrices[-1][v, u] = value
    matrices, features = np.array(matrices), dataset.features[nodes]
    return clean, matrices, node_scores(matrices @ features, features).sum(axis=1)
