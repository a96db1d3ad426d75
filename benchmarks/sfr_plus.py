"""The ablation of `sfr-plus`, and attacks made for each of its steps. See docs/results/sfr-plus.md."""

import argparse
import time
from collections.abc import Sequence
from typing import Any

import graphs
import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from numpy.typing import ArrayLike

import attacks
import robustgraph as rg
from attacks import ADAPTIVE
from robustgraph.data.published import load_published
from robustgraph.data.splits import stratified_split
from robustgraph.models import losses
from robustgraph.threats.objectives import Objective
from sfr_jax import MLP, SFR, SFRPlus
from sfr_jax.consensus import homophily
from sfr_jax.directions import Directions

KEY = jax.random.key(0)
WHOLE = SFRPlus()
VARIANTS = {
    "whole": WHOLE,
    "no self-training": WHOLE.teacher(),
    "no final consensus": SFRPlus(final_strength=0),
    "no scepticism": SFRPlus(scepticism=0),
    "no balance": SFRPlus(balance=0),
    "full trust": SFRPlus(adapts=False),
    "no edges": SFRPlus(strength=0, final_strength=0),
}


def graph_of(dataset: rg.Dataset, flips: ArrayLike = ()) -> rg.Graph:
    """All of a data set's graphs get one shape, and so one compiled program."""
    return dataset.perturbed(dataset.perturbation(flips)).graph(int(1.3 * dataset.num_edges))


def accuracy(method: rg.Method, params: object, graph: rg.Graph, nodes: rg.Labelled) -> float:
    return 100 * float(losses.accuracy(method.apply(params, graph)[nodes.nodes], nodes.classes))


def fitted(method: rg.Method, dataset: rg.Dataset, graph: rg.Graph, seed: int = 0) -> object:
    return method.fit(jax.random.key(seed), graph, dataset.labels())[0]


def poisoned(method: rg.Method, dataset: rg.Dataset, flips: ArrayLike = (), seeds: int = 3) -> float:
    graph, test = graph_of(dataset, flips), dataset.test_labels()
    return float(
        np.mean(
            [accuracy(method, fitted(method, dataset, graph, seed), graph, test) for seed in range(seeds)]
        )
    )


def searched(method: rg.Method, dataset: rg.Dataset, rates: Sequence[float]) -> list[np.ndarray]:
    graph, test, attack = graph_of(dataset), dataset.test_labels(), attacks.Anneal()
    knowledge = attacks.Knowledge(
        dataset.labels(), test, rg.evasion(method, fitted(method, dataset, graph), test)
    )
    threats = [attack.threat(attacks.budget_for(rate, dataset.num_edges)) for rate in rates]
    return [attack(jax.random.key(0), graph, knowledge, threat)[0].pairs for threat in threats]


def evaded(method: rg.Method, dataset: rg.Dataset, rates: Sequence[float]) -> list[float]:
    params, test = fitted(method, dataset, graph_of(dataset)), dataset.test_labels()
    return [
        accuracy(method, params, graph_of(dataset, each), test) for each in searched(method, dataset, rates)
    ]


def show(name: str, figures: Sequence[float], digits: int = 1) -> None:
    print(f"| {name} | " + " | ".join(f"{figure:.{digits}f}" for figure in figures) + " |", flush=True)


def ablation() -> None:
    cora = rg.load_dataset("cora")
    published = [load_published(rg.load_dataset(n), "pro-gnn", "mettack", 0.2) for n in ("cora", "pubmed")]
    shuffled = cora.replace(pairs=np.random.default_rng(0).permutation(cora.num_nodes)[cora.pairs])
    print("Cora, its Mettack 20%, Pubmed's, Cora shuffled, and the search at 10% as poison and as evasion")
    for name, method in VARIANTS.items():
        figures = [clean := poisoned(method, cora)]
        figures += [poisoned(method, dataset, flips.pairs) for dataset, flips in published]
        figures.append(poisoned(method, shuffled))
        figures.append(
            poisoned(method, cora, *searched(method.teacher() or method, cora, [0.1]))
            if method.strength
            else clean
        )
        show(name, figures + (evaded(method, cora, [0.1]) if method.final_strength else [clean]))


class Distrust(Objective):
    """Lowers the estimated homophily, so that the defence gives up the graph."""

    def __call__(self, key: PRNGKeyArray, graph: rg.Graph) -> Array:
        victim: Any = self.victim
        return -homophily(
            victim.method.prepare(victim.params, graph.features).beliefs, Directions(graph.adjacency.matrix())
        )

    def gradient(self, key: PRNGKeyArray, graph: rg.Graph) -> tuple[Array, Array]:
        return jax.value_and_grad(lambda weights: self(key, graph.with_weights(weights)))(
            graph.adjacency.weights
        )

    def harm(self, key: PRNGKeyArray, graph: rg.Graph) -> tuple[Array, Array]:
        return self(key, graph), self(key, graph)


def steps() -> None:
    cora, rates, first = rg.load_dataset("cora"), ADAPTIVE.rates[1:], WHOLE.teacher()
    graph, labels, test = graph_of(cora), cora.labels(), cora.test_labels()
    params, prbcd = fitted(first, cora, graph), attacks.PRBCD(steps=50, step_size=0.15)

    def aimed(objective: Objective) -> list[np.ndarray]:
        knowledge = attacks.Knowledge(labels, objective.targets, objective)
        return [
            prbcd(KEY, graph, knowledge, prbcd.threat(int(rate * cora.num_edges)))[0].pairs for rate in rates
        ]

    print("Test accuracy on Cora at the rates", *rates)
    poisons = {
        "the validation nodes": (framed := aimed(rg.evasion(first, params, labels.val))),
        "the trust": aimed(Distrust(rg.MethodVictim(first, params), test)),
        "the guesses, by search": searched(first, cora, rates),
    }
    for name, each in poisons.items():
        show(name, [poisoned(WHOLE, cora, flips) for flips in each])
    show("the final consensus, by search", evaded(WHOLE, cora, rates))
    show("a GCN, by search", evaded(rg.GCN(), cora, rates))
    framed_graphs = [graph.without_edges(), *(graph_of(cora, flips) for flips in framed)]
    show(
        "validation accuracy: no edges, then framed",
        [accuracy(first, params, g, labels.val) for g in framed_graphs],
    )


def splits() -> None:
    """With 10% of a small graph for training, one split says little."""
    print("Mean test accuracy over 10 random splits of the clean graph: gcn, mlp, sfr-plus")
    for name in ("chameleon-filtered", "squirrel-filtered", "polblogs"):
        whole = rg.load_dataset(name)
        drawn = [whole.replace(split=stratified_split(whole.classes, seed)) for seed in range(1, 11)]
        show(name, [np.mean([poisoned(m, d, seeds=1) for d in drawn]) for m in (rg.GCN(), MLP(), WHOLE)])


def cost() -> None:
    print("Seconds to fit and predict, first and warm, and validation accuracy")
    generated = (graphs.generated(graphs.ARXIV.times(share)) for share in (0.1, 1))
    for dataset, calls in zip((rg.load_dataset("cora"), *generated), (11, 2, 2), strict=True):
        graph, labels = dataset.graph(), dataset.labels()
        for method in (SFR(), WHOLE):
            times = []
            for seed in range(calls):
                start = time.perf_counter()
                found = accuracy(
                    method, method.fit(jax.random.key(seed), graph, labels)[0], graph, labels.val
                )
                times.append(time.perf_counter() - start)
            show(
                f"{dataset.num_nodes} nodes, {type(method).__name__}",
                [times[0], float(np.median(times[1:])), found],
                3,
            )


if __name__ == "__main__":
    parts = {"ablation": ablation, "steps": steps, "splits": splits, "cost": cost}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()
