"""Measures `rung` and adversarial training. See docs/results/strong-baselines.md.

`inductive` runs the standard audit on test nodes that training never saw. `screen` gives every method only
a short search, which is quick and leaves more. `authors` runs `rung` on its authors' splits of Cora. All
leave out the attack on each node alone, which changes no accuracy.
"""

import argparse
import dataclasses
import time
from collections.abc import Sequence

import numpy as np
from sklearn.model_selection import train_test_split
from stored import save, spread

import attacks
import robustgraph as rg
from attacks.suites import STANDARD
from robustgraph import hyperparameters, registry
from robustgraph.auditing.testbed import Testbed
from robustgraph.threats.suite import Member
from sfr_jax import RUNG

SUITE = dataclasses.replace(STANDARD, exposure=None)
RATES = (0, 0.05, 0.1)
SCREENING_EFFORT = 0.25
SPLIT_SEEDS = (1534, 2021, 1323, 1535, 1698)
"""Those of `get_splits` in the authors' repository, chris-hzc/RUNG."""
PUBLISHED = ("84.6 ± 0.5", "78.9 ± 0.4", "75.7 ± 0.2")
"""From the README of that repository."""


def figures(cells: Sequence[str]) -> dict[str, str]:
    return {f"{rate:.0%}" if rate else "clean": cell for rate, cell in zip(RATES, cells, strict=True)}


def inductive(args: argparse.Namespace) -> None:
    lines = []
    for graph in args.graphs.split(","):
        for chosen in args.methods.split(","):
            name, *changes = chosen.split(":")
            method = hyperparameters.updated(registry.method(name), dict(each.split("=") for each in changes))
            scenario = rg.Scenario(inductive=True)
            results = rg.Audit(
                graph, method, SUITE, rates=RATES, seeds=args.seeds, scenario=scenario, floor=0
            ).run()
            cells = [spread(row["accuracy_by_seed"]) for row in results.rows]
            line = {"graph": graph, "method": ", ".join([name, *changes]), "seeds": args.seeds} | figures(
                cells
            )
            print(line, *results.content["notes"], sep="\n")
            lines.append(line)
            save(args.out, {"New nodes under the standard audit": lines}, keys=2)


def screen(args: argparse.Namespace) -> None:
    lines: dict[str, dict[str, str]] = {}
    search, seeds = attacks.Anneal(effort=SCREENING_EFFORT), list(range(args.seeds))
    for graph in args.graphs.split(","):
        dataset = rg.load_dataset(graph)
        budgets = [attacks.budget_for(rate, dataset.num_edges) for rate in RATES]
        testbed = Testbed(dataset, dataset.split.test, seeds, budgets[-1], inductive=True)
        for name in registry.entries("nodes"):
            if (method := registry.method(name)).traits.stores_graph or name in args.without.split(","):
                continue
            cells, flips = [], [testbed.untouched] * len(seeds)
            for budget in budgets:
                if budget:
                    threat = dataclasses.replace(search.threat(budget), knows_test_labels=True)
                    flips = [testbed.attack(search, threat, method, s, hint=flips[s])[0] for s in seeds]
                predicted = testbed.score(testbed.evaluations(method, flips, "evasion"))["predicted"]
                cells.append(spread(np.mean(predicted == np.asarray(testbed.truth.classes), axis=-1)))
            line = lines.setdefault(name, {"method": name})
            line |= {f"{graph}, {title}": cell for title, cell in figures(cells).items()}
            print(line, f"after {time.process_time():.0f} CPU seconds", flush=True)
            save(args.out, {"New nodes under a short search": list(lines.values())})


def authors_split(dataset: rg.Dataset, seed: int) -> rg.Dataset:
    classes = dataset.classes
    known, test = train_test_split(
        np.arange(len(classes)), train_size=0.2, stratify=classes, random_state=seed
    )
    train, val = train_test_split(known, train_size=0.5, stratify=classes[known], random_state=seed)
    return dataset.replace(split=rg.Split(*map(np.sort, (train, val, test))))


def authors(args: argparse.Namespace) -> None:
    splits = [authors_split(rg.load_dataset("cora"), seed) for seed in SPLIT_SEEDS]
    lines = [{"attack": "as published: PGD, detached", "splits": len(splits)} | figures(PUBLISHED)]
    sizes = {"prbcd.block_size": 50_000, "prbcd.block_per_edge": 10} if args.gradient == "prbcd" else {}
    member, settings = Member(args.gradient, "tanh-margin"), sizes | {f"{args.gradient}.steps": args.steps}
    gradient = rg.Suite("gradient", {"evasion": (member,)}, member, settings=settings)
    cases = {
        "none": (RUNG(), gradient, len(splits)),
        f"{args.gradient}, detached": (RUNG(detached=True), gradient, args.seeds),
        "the standard audit": (RUNG(), SUITE, args.seeds),
    }
    for title, (method, attack, count) in cases.items():
        rates, scenario = RATES[: 1 if title == "none" else None], rg.Scenario(mode="evasion")
        runs = [
            rg.Audit(split, method, attack, rates=rates, seeds=1, scenario=scenario, floor=0)
            for split in splits
        ]
        found = np.array([[row["accuracy_mean"] for row in audit.run().rows] for audit in runs[:count]])
        cells = [*map(spread, found.T), *[""] * (len(RATES) - len(rates))]
        lines.append({"attack": title, "splits": count} | figures(cells))
        print(lines[-1])
        save(args.out, {"RUNG on its authors' splits of Cora": lines})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("inductive", "screen", "authors"))
    parser.add_argument("--graphs", default="cora,citeseer")
    parser.add_argument("--methods", default="rung,adversarial-gprgnn", help="each is NAME or NAME:KEY=VALUE")
    parser.add_argument(
        "--without", default="mlp,sfr-plus,sfr-auto,rung,flip-grace", help="what `screen` leaves out"
    )
    parser.add_argument("--seeds", type=int, default=3, help="for `authors`, how many splits are attacked")
    parser.add_argument(
        "--gradient", default="prbcd", help="pgd is the authors' dense attack, and far slower"
    )
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--out", default="strong-baselines.json")
    arguments = parser.parse_args()
    {"inductive": inductive, "screen": screen, "authors": authors}[arguments.part](arguments)
