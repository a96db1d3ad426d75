"""The ablation of `sfr-plus`, and attacks made for each of its steps. See docs/results/sfr-plus.md."""

import argparse
import time
from collections.abc import Iterator
from typing import Any

import graphs
import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from numpy.typing import ArrayLike
from stored import save, spread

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

Line = dict[str, str]
SEEDS = range(3)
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
    return float(losses.accuracy(method.apply(params, graph)[nodes.nodes], nodes.classes))


def fitted(method: rg.Method, dataset: rg.Dataset, graph: rg.Graph, seed: int = 0) -> object:
    return method.fit(jax.random.key(seed), graph, dataset.labels())[0]


def poisoned(method: rg.Method, dataset: rg.Dataset, flips: ArrayLike = (), seed: int = 0) -> float:
    graph = graph_of(dataset, flips)
    return accuracy(method, fitted(method, dataset, graph, seed), graph, dataset.test_labels())


def searched(method: rg.Method, dataset: rg.Dataset, rate: float, seed: int) -> tuple[np.ndarray, float]:
    """Returns the flips with which `anneal` evades that seed's model, and the accuracy that they leave."""
    graph, test, attack = graph_of(dataset), dataset.test_labels(), attacks.Anneal()
    params = fitted(method, dataset, graph, seed)
    knowledge = attacks.Knowledge(dataset.labels(), test, rg.evasion(method, params, test))
    threat = attack.threat(attacks.budget_for(rate, dataset.num_edges))
    flips = attack(jax.random.key(seed), graph, knowledge, threat)[0].pairs
    return flips, accuracy(method, params, graph_of(dataset, flips), test)


def ablation() -> Iterator[Line]:
    cora = rg.load_dataset("cora")
    shuffled = cora.replace(pairs=np.random.default_rng(0).permutation(cora.num_nodes)[cora.pairs])
    given = {"Cora": (cora, ()), "Cora, shuffled edges": (shuffled, ())}
    for name in ("cora", "pubmed"):
        dataset, flips = load_published(rg.load_dataset(name), "pro-gnn", "mettack", 0.2)
        given[f"{name.title()}, Mettack 20%"] = dataset, flips.pairs
    for name, method in VARIANTS.items():
        found = {title: [poisoned(method, *each, seed) for seed in SEEDS] for title, each in given.items()}
        found["search, poison"] = found["search, evasion"] = found["Cora"]
        if method.strength:
            poisons = [searched(method.teacher() or method, cora, 0.1, seed)[0] for seed in SEEDS]
            found["search, poison"] = [poisoned(method, cora, poisons[seed], seed) for seed in SEEDS]
        if method.final_strength:
            found["search, evasion"] = [searched(method, cora, 0.1, seed)[1] for seed in SEEDS]
        yield {"variant": name} | {title: spread(each) for title, each in found.items()}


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


def steps() -> Iterator[Line]:
    cora, rates, first = rg.load_dataset("cora"), ADAPTIVE.rates, WHOLE.teacher()
    graph, labels, prbcd = graph_of(cora), cora.labels(), attacks.PRBCD(steps=50, step_size=0.15)
    models = [fitted(first, cora, graph, seed) for seed in SEEDS]

    def aimed(objective: Objective, rate: float, seed: int) -> ArrayLike:
        knowledge = attacks.Knowledge(labels, objective.targets, objective)
        threat = prbcd.threat(attacks.budget_for(rate, cora.num_edges))
        return prbcd(jax.random.key(seed), graph, knowledge, threat)[0].pairs if rate else ()

    for rate in rates:
        framed = [aimed(rg.evasion(first, models[seed], labels.val), rate, seed) for seed in SEEDS]
        doubts = [Distrust(rg.MethodVictim(first, params), cora.test_labels()) for params in models]
        yield {
            "budget": f"{rate:.1%}",
            "framed, test": spread([poisoned(WHOLE, cora, framed[seed], seed) for seed in SEEDS]),
            "framed, validation": spread(
                [accuracy(first, models[seed], graph_of(cora, framed[seed]), labels.val) for seed in SEEDS]
            ),
            "no edges, validation": spread(
                [accuracy(first, params, graph.without_edges(), labels.val) for params in models]
            ),
            "distrusted, test": spread(
                [poisoned(WHOLE, cora, aimed(doubts[seed], rate, seed), seed) for seed in SEEDS]
            ),
        }


def splits() -> Iterator[Line]:
    """With 10% of a small graph for training, one split says little."""
    methods = {"gcn": rg.GCN(), "mlp": MLP(), "sfr-plus": WHOLE}
    for name in ("chameleon-filtered", "squirrel-filtered", "polblogs"):
        whole = rg.load_dataset(name)
        drawn = [whole.replace(split=stratified_split(whole.classes, seed)) for seed in range(1, 11)]
        yield {"graph": name} | {
            title: spread([poisoned(method, each) for each in drawn]) for title, method in methods.items()
        }


def cost() -> Iterator[Line]:
    generated = (graphs.generated(graphs.ARXIV.times(share)) for share in (0.1, 1))
    for dataset, calls in zip((rg.load_dataset("cora"), *generated), (11, 2, 2), strict=True):
        graph, labels, line = dataset.graph(), dataset.labels(), {"nodes": f"{dataset.num_nodes:,}"}
        for name, method in (("sfr", SFR()), ("sfr-plus", WHOLE)):
            times, found = [], []
            for seed in range(calls):
                start = time.process_time()
                found.append(accuracy(method, fitted(method, dataset, graph, seed), graph, labels.val))
                times.append(time.process_time() - start)
            line |= {f"{name}, seconds": f"{np.median(times[1:]):.2f}", f"{name}, validation": spread(found)}
        yield line


def main() -> None:
    parts = {
        "ablation": (ablation, "Test accuracy (%) without one part, 3 seeds"),
        "steps": (steps, "Accuracy (%) under attacks on single steps, 3 seeds"),
        "splits": (splits, "Test accuracy (%) on the clean graph, 10 splits"),
        "cost": (cost, "CPU seconds to fit and predict once compiled, and validation accuracy (%)"),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--out", default="sfr-plus.json")
    given, lines = parser.parse_args(), []
    measure, title = parts[given.part]
    for line in measure():
        lines.append(line)
        print(line, flush=True)
        save(given.out, {title: lines})


if __name__ == "__main__":
    main()
