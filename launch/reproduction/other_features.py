"""Changed features for the paired effect. None of them reads a validation or test label, or an edge."""

import jax
import numpy as np
import scipy.sparse

from robustgraph import Dataset
from robustgraph.models.layers import linear
from sfr_jax import SFR


def _with(dataset: Dataset, features: object) -> Dataset:
    return dataset.replace(features=features, columns=())


def pretrained_embeddings(dataset: Dataset) -> Dataset:
    """The hidden layer after SFR-GNN's pre-training: the paper's Z_p."""
    graph = dataset.graph()
    params, _ = SFR().pretrain(jax.random.key(0), graph, dataset.labels())
    return _with(dataset, np.asarray(jax.nn.relu(linear(params["first"], graph.features))))


def half_the_columns(dataset: Dataset) -> Dataset:
    width = dataset.features.shape[1]
    return _with(
        dataset, dataset.features[:, np.sort(np.random.default_rng(0).permutation(width)[: -(-width // 2)])]
    )


def random_projection(dataset: Dataset, width: int = 256) -> Dataset:
    projection = np.random.default_rng(0).normal(0, width**-0.5, (dataset.features.shape[1], width))
    return _with(dataset, np.asarray(dataset.features @ projection, np.float32))


def node_ids(dataset: Dataset) -> Dataset:
    return _with(dataset, scipy.sparse.eye_array(dataset.num_nodes).tocsr().astype(np.float32))
