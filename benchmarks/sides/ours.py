"""robustgraph, with its defaults."""

import dataclasses

import jax
import numpy as np
from measure import Work
from problem import (
    BETA,
    NETTACK_FLIPS,
    NETTACK_TARGETS,
    PRBCD_BLOCK,
    PRBCD_STEPS,
    PRO_GNN_EPOCHS,
    PRO_GNN_ROWS,
    PRODUCTS,
    SAMPLES,
    Problem,
)

import attacks
import res_jax
import robustgraph as rg
import sfr_jax
from res_jax.voting import count_votes
from robustgraph import registry
from robustgraph.graphs.propagation import normalize

FLIPS = 100


def as_dataset(problem: Problem) -> rg.Dataset:
    split = rg.Split(problem.train, problem.val, problem.test)
    return rg.from_scipy(problem.adjacency, problem.features, problem.classes, split)


def _inputs(problem: Problem) -> tuple[rg.Graph, rg.Labels]:
    dataset = as_dataset(problem)
    return dataset.graph(), dataset.labels()


def fit(problem: Problem, method: str) -> Work:
    graph, labels = _inputs(problem)
    model = (
        rg.GCN(epochs=problem.epochs, hidden=problem.hidden) if method == "gcn" else registry.method(method)
    )

    def call(seed: int) -> np.ndarray:
        params, _ = model.fit(jax.random.key(seed), graph, labels)
        return np.asarray(model.apply(params, graph)).argmax(axis=1)

    return Work(call)


def pro_gnn(problem: Problem) -> Work:
    graph, labels = _inputs(problem)
    model = sfr_jax.ProGNN(dataclasses.replace(sfr_jax.ProGNN().network, epochs=PRO_GNN_EPOCHS))

    def call(seed: int) -> np.ndarray:
        return np.asarray(model.fit(jax.random.key(seed), graph, labels)[0]["structure"])[:PRO_GNN_ROWS]

    return Work(call, PRO_GNN_EPOCHS)


def grace(problem: Problem) -> Work:
    (graph, labels), model = _inputs(problem), res_jax.Grace(epochs=problem.epochs)
    return Work(
        lambda seed: np.asarray(model.embed(model.fit(jax.random.key(seed), graph, labels)[0], graph))
    )


def mettack(problem: Problem) -> Work:
    (graph, labels), attack = _inputs(problem), attacks.Mettack()
    flips = FLIPS if graph.num_nodes < 10_000 else FLIPS // 25

    def call(seed: int) -> np.ndarray:
        key = jax.random.key(seed)
        knowledge = attacks.Knowledge(labels, attacks.guess_classes(key, graph, labels, problem.test))
        return attack(key, graph, knowledge, attack.threat(flips))[0].pairs

    return Work(call, flips)


def _evasion(problem: Problem, attack: rg.Attack, units: int = 1) -> Work:
    (graph, labels), test = _inputs(problem), rg.Labelled.select(problem.classes, problem.test)
    objective = rg.evasion(rg.GCN(), jax.device_put(problem.params), test, "probability-margin")
    knowledge, threat = attacks.Knowledge(labels, test, objective), attack.threat(problem.prbcd_budget)
    return Work(lambda seed: attack(jax.random.key(seed), graph, knowledge, threat)[0].pairs, units)


def prbcd(problem: Problem) -> Work:
    return _evasion(problem, attacks.PRBCD(steps=PRBCD_STEPS, block_size=PRBCD_BLOCK), PRBCD_STEPS)


def anneal(problem: Problem, effort: float) -> Work:
    return _evasion(problem, attacks.Anneal(effort=effort))


def nettack(problem: Problem) -> Work:
    (graph, labels), attack = _inputs(problem), attacks.Nettack()
    knowledge = attacks.Knowledge(labels, rg.Labelled.select(problem.classes, problem.targets))

    def call(seed: int) -> np.ndarray:
        flips, _ = attack(jax.random.key(seed), graph, knowledge, attack.threat(NETTACK_FLIPS))
        return np.array([flips.for_target(target).pairs for target in problem.targets])

    return Work(call, NETTACK_TARGETS)


def smoothing(problem: Problem) -> Work:
    graph, params = _inputs(problem)[0], jax.device_put(problem.params)
    return Work(
        lambda seed: count_votes(res_jax.Grace(), params, graph, jax.random.key(seed), BETA, SAMPLES), SAMPLES
    )


def propagation(problem: Problem, width: int) -> Work:
    graph, product = _inputs(problem)[0], jax.jit(rg.propagate)
    operator, x = normalize(graph.adjacency), graph.features[:, :width]

    def call(seed: int) -> np.ndarray:
        for _ in range(PRODUCTS):
            result = product(operator, x).block_until_ready()
        return np.asarray(result[:100])

    return Work(call, PRODUCTS)
