"""Adds 60 nodes of 20 edges to Cora by each attack that does so. See docs/results/injection.md."""

import argparse

from stored import save, spread

import robustgraph as rg

ATTACKS = ("inject-pgd", "tdgia", "inject", "inject-disguised")
VICTIMS = (("gcn", "columns"), ("gcn", "global"), ("gcn-jaccard", "columns"), ("gnnguard", "columns"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", default="injection.json")
    given, lines = parser.parse_args(), []
    for victim, limits in VICTIMS:
        scenario = rg.Scenario(inject=60, inject_degree=20, inject_range=limits, knows_test_labels=True)
        rows = rg.Audit("cora", victim, ATTACKS, seeds=given.seeds, scenario=scenario).run().rows
        line = {"victim": victim, "range": limits, "seeds": given.seeds}
        lines.append(
            line
            | {row["attack"] if row["budget"] else "clean": spread(row["accuracy_by_seed"]) for row in rows}
        )
        print(lines[-1], flush=True)
        save(given.out, {"Test accuracy (%)": lines}, keys=2)


if __name__ == "__main__":
    main()
