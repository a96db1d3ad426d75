"""Scores each injection attack on Cora, with 60 new nodes of 20 edges. It prints docs/results/injection.md.

python benchmarks/injection.py METHOD,METHOD ATTACK,ATTACK [SEEDS] [RANGE] [SETTING=VALUE ...]
"""

import sys
import time

import robustgraph as rg
from robustgraph.scenario import Scenario


def main(methods: str, attacks: str, seeds: str = "3", inject_range: str = "columns", *settings: str) -> None:
    dataset, scenario = (
        rg.load_dataset("cora"),
        Scenario(inject=60, inject_degree=20, inject_range=inject_range),
    )
    chosen = dict(setting.split("=") for setting in settings)
    start = time.process_time()
    results = rg.Audit(dataset, methods, attacks, seeds=int(seeds), scenario=scenario, settings=chosen).run()
    for row in results.rows:
        figure = f"{100 * row['accuracy_mean']:.1f} ± {100 * row['accuracy_std']:.1f}"
        print(row["method"], row["attack"], row["injected_nodes"], row["injected_edges"], figure)
    print(f"{time.process_time() - start:.0f} s of CPU time")


if __name__ == "__main__":
    main(*sys.argv[1:])
