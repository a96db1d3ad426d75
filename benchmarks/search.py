"""The search `anneal` beside other attacks, by evasion with known test labels. See docs/results/anneal.md.

The time is the median over the seeds, so with three or more it leaves out compiling.
"""

import argparse
import dataclasses
import itertools
import time

import jax
import numpy as np
from stored import save, spread

import attacks
import robustgraph as rg
from robustgraph import registry


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", nargs="+", default=["cora"])
    parser.add_argument("--victims", nargs="+", default=["gcn"])
    parser.add_argument("--attacks", nargs="+", default=["anneal"])
    parser.add_argument("--rates", nargs="+", type=float, default=[0.05])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--efforts", nargs="+", type=float, default=[1.0], help="of the search")
    parser.add_argument("--queries", type=int, default=0, help="makes it a search from scores alone")
    parser.add_argument("--title", default="Test accuracy (%)", help="of the stored table")
    parser.add_argument("--out", default="search.json")
    given = parser.parse_args()
    settings = {"queries": given.queries, "scores_only": given.queries > 0}
    runs = [(name, registry.attack(name)) for name in given.attacks if name != "anneal"]
    if "anneal" in given.attacks:
        title = "anneal" + ", from scores alone" * (given.queries > 0)
        runs[:0] = [
            (title + f", effort {effort:g}" * (effort != 1), attacks.Anneal(effort, **settings))
            for effort in given.efforts
        ]

    lines = []
    for name, victim in itertools.product(given.datasets, given.victims):
        models = [Trained.create(rg.load_dataset(name), victim, seed) for seed in range(given.seeds)]
        clean = spread([model.accuracy(model.graph) for model in models])
        for rate, (label, attack) in itertools.product(given.rates, runs):
            left, queries, seconds = np.transpose([model.attacked(attack, rate) for model in models])
            line = {"data set": name, "victim": victim, "budget": f"{rate:.0%}", "attack": label}
            line |= {"seeds": given.seeds, "clean": clean, "left": spread(left)}
            line |= {"queries": f"{queries.mean():,.0f}" if queries.any() else ""}
            lines.append(line | {"CPU seconds": f"{np.median(seconds):.1f}"})
            print(*lines[-1].values(), sep=" | ", flush=True)
            save(given.out, {given.title: lines}, keys=4)


@dataclasses.dataclass
class Trained:
    dataset: rg.Dataset
    graph: rg.Graph
    knowledge: attacks.Knowledge
    seed: int

    @classmethod
    def create(cls, dataset: rg.Dataset, victim: str, seed: int) -> "Trained":
        graph, labels, test = dataset.graph(), dataset.labels(), dataset.test_labels()
        method = registry.method(victim, dataset.task)
        objective = rg.evasion(
            method, method.fit(jax.random.key(seed), graph, labels)[0], test, "probability-margin"
        )
        return cls(dataset, graph, attacks.Knowledge(labels, test, objective), seed)

    def accuracy(self, graph: rg.Graph) -> float:
        """Scores the untouched model. A random one gets the mean over noise that no attack saw."""
        victim, test = self.knowledge.victim, self.knowledge.targets
        keys = jax.random.split(jax.random.key(2**20), 5 if victim.abilities.random else 1)
        right = [
            np.asarray(victim.scores(graph, key)).argmax(axis=1)[test.nodes] == test.classes for key in keys
        ]
        return float(np.mean(right))

    def attacked(self, attack: attacks.Attack, rate: float) -> tuple[float, float, float]:
        """Returns the accuracy that is left, the queries and the CPU seconds."""
        threat = attack.threat(attacks.budget_for(rate, self.dataset.edges_at_stake))
        started = time.process_time()
        flips, info = attack(jax.random.key(self.seed), self.graph, self.knowledge, threat)
        seconds = time.process_time() - started
        return self.accuracy(flips.apply(self.graph)), info.get("queries", 0), seconds


if __name__ == "__main__":
    main()
