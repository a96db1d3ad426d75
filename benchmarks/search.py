"""The search `anneal` beside other attacks, by evasion with known test labels. See docs/results/anneal.md.

All runs share one process, so only the first on each graph pays for compiling the search.
"""

import argparse
import dataclasses
import itertools
import time

import jax
import numpy as np

import attacks
import robustgraph as rg
from robustgraph import registry


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", nargs="+", default=["cora"])
    parser.add_argument("--victims", nargs="+", default=["gcn"])
    parser.add_argument("--attacks", nargs="+", default=["anneal"])
    parser.add_argument("--rates", nargs="+", type=float, default=[0.05])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--efforts", nargs="+", type=float, default=[1.0], help="of the search")
    parser.add_argument("--queries", type=int, default=0, help="makes it a search from scores alone")
    given = parser.parse_args()
    settings = {"queries": given.queries, "scores_only": given.queries > 0}
    runs = [(name, registry.attack(name)) for name in given.attacks if name != "anneal"]
    if "anneal" in given.attacks:
        runs[:0] = [(f"anneal × {effort:g}", attacks.Anneal(effort, **settings)) for effort in given.efforts]

    print("data set | victim | seed | rate | attack | clean | left | queries | CPU seconds | seconds")
    for name, victim, seed in itertools.product(given.datasets, given.victims, range(given.seeds)):
        trained = Trained.create(rg.load_dataset(name), victim, seed)
        for rate, (label, attack) in itertools.product(given.rates, runs):
            print(name, victim, seed, rate, label, *trained.attacked(attack, rate), sep=" | ", flush=True)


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

    def accuracy(self, graph: rg.Graph) -> str:
        """Scores the untouched model. A random one gets the mean over noise that no attack saw."""
        victim, test = self.knowledge.victim, self.knowledge.targets
        keys = jax.random.split(jax.random.key(2**20), 5 if victim.abilities.random else 1)
        right = [
            np.asarray(victim.scores(graph, key)).argmax(axis=1)[test.nodes] == test.classes for key in keys
        ]
        return f"{100 * np.mean(right):.2f}"

    def attacked(self, attack: attacks.Attack, rate: float) -> list[str]:
        threat = attack.threat(attacks.budget_for(rate, self.dataset.edges_at_stake))
        cpu, wall = time.process_time(), time.perf_counter()
        flips, info = attack(jax.random.key(self.seed), self.graph, self.knowledge, threat)
        times = f"{time.process_time() - cpu:.2f}", f"{time.perf_counter() - wall:.2f}"
        return [
            self.accuracy(self.graph),
            self.accuracy(flips.apply(self.graph)),
            str(info.get("queries", "")),
            *times,
        ]


if __name__ == "__main__":
    main()
