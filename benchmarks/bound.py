"""Measures the rule `bound` on test nodes that training never saw. See docs/results/bound.md.

`floors` sets the proved accuracy beside what it costs, and beside models that use no edges at test time.
`search` attacks the provable model, and stops if it ever gets below the bound.
"""

import argparse
import dataclasses

import jax
import numpy as np
from stored import save, spread

import robustgraph as rg
from robustgraph.auditing.testbed import Testbed
from robustgraph.threats.budget import budget_for
from sfr_jax import MLP, SFRAuto

PROVABLE, RULE, KEY = SFRAuto(provable=True), rg.BoundCertifier(), jax.random.key(0)
RATES = (0.005, 0.01, 0.02)


def floors(graph: str, seeds: int) -> dict[str, list[dict[str, str]]]:
    dataset = rg.Scenario(inductive=True).encoded(rg.load_dataset(graph))
    test = dataset.split.test
    testbed = Testbed(dataset, test, list(range(seeds)), inductive=True)

    def accuracies(victims: list[rg.Victim], graph: rg.Graph) -> list[float]:
        found = (np.asarray(victim.scores(graph, KEY)).argmax(axis=1) for victim in victims)
        return [float(np.mean(classes[test] == dataset.classes[test])) for classes in found]

    methods = {"provable": PROVABLE, "sfr-auto": SFRAuto(), "mlp": MLP(), "gprgnn": rg.GPRGNN()}
    victims = {name: testbed.victims(method) for name, method in methods.items()}
    deaf = dataclasses.replace(SFRAuto(), final_strength=0)
    victims["sfr-auto's self-trained MLP"] = [
        rg.MethodVictim(deaf, {name: part for name, part in victim.params.items() if name != "experts"})  # pyright: ignore[reportAttributeAccessIssue]
        for victim in victims["sfr-auto"]
    ]
    alone = {name: accuracies(each, testbed.graph.without_edges()) for name, each in victims.items()}
    proofs = [RULE.prove(KEY, victim, testbed.graph, None) for victim in victims["provable"]]
    proved = {
        rate: [
            RULE.proved_accuracy(one, testbed.truth, budget_for(rate, dataset.num_edges)) for one in proofs
        ]
        for rate in RATES
    }
    line = {"graph": graph}
    line |= {
        f"{name}, clean": spread(accuracies(victims[name], testbed.graph))
        for name in ("sfr-auto", "provable")
    }
    line |= {f"proved at {100 * rate:g}%": spread(values) for rate, values in proved.items()}
    best = max(map(np.mean, alone.values()))
    line |= {
        "best without edges": f"{100 * best:.1f}",
        "lead at 1%": f"{100 * (np.mean(proved[0.01]) - best):+.1f}",
    }
    controls = {"graph": graph} | {name: spread(values) for name, values in alone.items()}
    return {"Proved accuracy (%)": [line], "Accuracy (%) with no edges at test time": [controls]}


def search(graph: str, seeds: int) -> dict[str, list[dict[str, str]]]:
    audit = rg.Audit(
        graph, PROVABLE, "anneal", rates=[0.01], seeds=seeds, scenario=rg.Scenario(inductive=True)
    )
    row = audit.run().rows[-1]
    assert row["accuracy_mean"] >= row["proved_accuracy"] - 1e-9
    found = {"left by the search": row["accuracy_mean"], "proved": row["proved_accuracy"]}
    line = {"graph": graph, "seeds": str(seeds), "flips": str(row["budget"])}
    return {"The search at 1%": [line | {name: f"{100 * value:.2f}" for name, value in found.items()}]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("floors", "search"))
    parser.add_argument("--graphs", default="cora,citeseer,pubmed")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", default="bound.json")
    args, tables = parser.parse_args(), {}
    for name in args.graphs.split(","):
        for title, lines in {"floors": floors, "search": search}[args.part](name, args.seeds).items():
            print(title, *lines)
            tables.setdefault(title, []).extend(lines)
        save(args.out, tables)
