"""robustgraph, through its public calls and with its defaults."""

import jax
import numpy as np
from measure import Work
from problem import BETA, EPOCHS, HIDDEN, SAMPLES, Problem

import attacks
import res_jax
import robustgraph as rg
from res_jax.voting import count_votes

FLIPS = 20


def fit(problem: Problem) -> Work:
    dataset = rg.load_dataset(problem.name)
    graph, labels, gcn = dataset.graph(), dataset.labels(), rg.GCN(epochs=EPOCHS, hidden=HIDDEN)

    def call(seed: int) -> np.ndarray:
        params, _ = gcn.fit(jax.random.key(seed), graph, labels)
        return np.asarray(gcn.apply(params, graph)).argmax(axis=1)

    return Work(call)


def mettack(problem: Problem) -> Work:
    dataset = rg.load_dataset(problem.name)
    graph, labels, attack = dataset.graph(), dataset.labels(), attacks.Mettack()

    def call(seed: int) -> np.ndarray:
        key = jax.random.key(seed)
        knowledge = attacks.Knowledge(labels, attacks.guess_classes(key, graph, labels, problem.test))
        return attack(key, graph, knowledge, attack.threat(FLIPS))[0].pairs

    return Work(call, FLIPS)


def smoothing(problem: Problem) -> Work:
    graph, params = rg.load_dataset(problem.name).graph(), jax.device_put(problem.params)
    return Work(
        lambda seed: count_votes(res_jax.Grace(), params, graph, jax.random.key(seed), BETA, SAMPLES), SAMPLES
    )
