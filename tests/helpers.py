"""Small graphs, quick settings, and dense NumPy oracles that share no code with the package."""

import itertools

import jax
import numpy as np

from res_jax import Flip
from robustgraph import hyperparameters
from robustgraph.testing.samples import tiny_collection as tiny_collection
from robustgraph.testing.samples import tiny_dataset

KEY = jax.random.key(0)
_QUICK = {
    "effort": 0.1,
    "epochs": 12,
    "pretrain_epochs": 12,
    "finetune_epochs": 4,
    "self_training_epochs": 4,
    "encoder_epochs": 6,
    "rank": 4,
    "neighbours": 5,
    "warm_epochs": 2,
    "hidden": 8,
    "width": 8,
    "head": 8,
    "steps": 5,
    "roundings": 2,
    "rounds": 3,
    "samples": 9,
    "probe_samples": 2,
    "relaxed_samples": 3,
    "beta": 0.6,
    "block_size": 120,
    "attack_steps": 2,
    "batch_size": 12,
}


def directed_dataset(num_nodes=36, seed=0):
    """Weighted arcs, of which some have their reverse."""
    dataset, rng = tiny_dataset(num_nodes, seed=seed), np.random.default_rng(seed)
    arcs = np.concatenate([dataset.pairs, dataset.pairs[:, ::-1]])
    arcs = arcs[rng.random(len(arcs)) < 0.65]
    return dataset.replace(pairs=arcs, weights=rng.uniform(0.3, 3, len(arcs)), directed=True)


def arc_matrix(dataset):
    """Entry (i, j) is the weight of the arc from j into i."""
    matrix = np.zeros((dataset.num_nodes,) * 2)
    matrix[dataset.pairs[:, 1], dataset.pairs[:, 0]] = dataset.weights
    return matrix


def quick(settings):
    """Shrinks whatever sizes a method or an attack has."""
    names = {path.split(".")[-1] for path in hyperparameters.flattened(hyperparameters.as_dict(settings))}
    if isinstance(settings, Flip):
        names.remove("beta")  # toggling most pairs leaves the probe nothing but rounding errors to vote on
    return hyperparameters.updated(settings, {name: value for name, value in _QUICK.items() if name in names})


def adjacency_matrix(pairs, num_nodes, weights=1.0):
    matrix = np.zeros((num_nodes, num_nodes))
    np.add.at(matrix, tuple(np.asarray(pairs).reshape(-1, 2).T), weights)
    return matrix + matrix.T


def normalized(matrix, xp=np):
    looped = matrix + xp.eye(len(matrix))
    scale = looped.sum(axis=1) ** -0.5
    return scale[:, None] * looped * scale[None]


def softmax(logits):
    exponentials = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


def assert_trees_close(first, second, atol=1e-4):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=atol, rtol=1e-4), first, second)


def pair_set(pairs):
    return {frozenset(pair) for pair in np.asarray(pairs).tolist()}


def subsets(count):
    return np.array(list(itertools.product([False, True], repeat=count)))


def subset_probabilities(edges, beta):
    """The chance of each subset of all pairs being what survives of `edges`."""
    survive = subsets(len(edges))
    return np.where(edges, np.where(survive, 1 - beta, beta), ~survive).prod(axis=1)
