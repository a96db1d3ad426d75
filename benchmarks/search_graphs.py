"""The search in a collection beside `prbcd`, in no more CPU time. See docs/results/anneal.md.

`prbcd` runs with its defaults. The search runs with its own, and again at an effort that takes nearly as long
as `prbcd` did and no longer. Only the clock chooses that effort. Both are compiled before they are timed.
"""

import argparse
import time
import warnings
from typing import Any

import jax
import numpy as np
from search import Trained
from stored import save

import attacks
import robustgraph as rg

TITLE = "Test accuracy (%) in a collection, and CPU seconds a run"


def timed(trained: Trained, attack: attacks.Attack, rate: float, limits: rg.Scenario) -> tuple[float, float]:
    dataset = trained.dataset
    threat = limits.threat(attack, dataset).at("edges", attacks.budget_for(rate, dataset.edges_at_stake))
    start = time.process_time()
    flips, _ = attack(jax.random.key(trained.seed), trained.graph, trained.knowledge, threat)
    seconds = time.process_time() - start
    return float(trained.accuracy(flips.apply(trained.graph))), seconds


def compared(trained: Trained, rate: float, limits: rg.Scenario) -> list[float]:
    for short in (attacks.PRBCD(steps=2, roundings=1), attacks.Anneal(effort=0.02)):
        timed(trained, short, rate, limits)
    gradient, effort = timed(trained, attacks.PRBCD(), rate, limits), 1.0
    usual = search = timed(trained, attacks.Anneal(), rate, limits)
    while (search is usual or search[1] > gradient[1]) and effort > 0.01:
        effort *= 0.85 * gradient[1] / search[1]
        search = timed(trained, attacks.Anneal(effort), rate, limits)
    print(trained.dataset.name, "seed", trained.seed, gradient, usual, search, effort, flush=True)
    return [float(trained.accuracy(trained.graph)), *gradient, *usual, *search]


def summary(runs: np.ndarray) -> dict[str, str]:
    left, seconds = runs[:, 1::2].T, runs[:, 2::2].T
    names = ("prbcd", "anneal", "anneal in prbcd's time")
    return {
        "clean": f"{runs[:, 0].mean():.1f}",
        **{
            name: f"{own.mean():.1f} ± {own.std():.1f} ({times.mean():.1f} s)"
            for name, own, times in zip(names, left, seconds, strict=True)
        },
        "seeds won in that time": f"{(left[2] < left[0]).sum()} of {len(runs)}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", nargs="+", default=["mutag", "proteins"])
    parser.add_argument("--victim", default="graphcl")
    parser.add_argument("--rates", nargs="+", type=float, default=[0.05])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", default="search-graphs.json")
    given = parser.parse_args()
    warnings.simplefilter("ignore", attacks.ShortBudgetWarning)
    lines: list[dict[str, Any]] = []
    for name in given.datasets:
        dataset = rg.load_dataset(name)
        models = [Trained.create(dataset, given.victim, seed) for seed in range(given.seeds)]
        threats = {"none": rg.Scenario(max_degree="")}
        threats |= {"valences": rg.Scenario()} if dataset.degree_column else {}
        for (limit, scenario), rate in ((threat, rate) for threat in threats.items() for rate in given.rates):
            where = {"data set": name, "victim": given.victim, "limits": limit, "budget": f"{rate:.0%}"}
            lines.append(where | summary(np.array([compared(model, rate, scenario) for model in models])))
            print(*lines[-1].values(), sep=" | ", flush=True)
            save(given.out, {TITLE: lines}, keys=len(where))


if __name__ == "__main__":
    main()
