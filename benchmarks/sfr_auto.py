"""Scores methods on many graphs, clean and poisoned. See docs/results/sfr-auto.md.

`run` stores each seed's score on the nodes for development and on the test nodes, and prints neither. On a
real graph the former are its validation nodes. A generated graph sets half of its test nodes aside for the
purpose. `table` shows the scores for development, and the test scores only with `--test`.
"""

import argparse
import dataclasses
import functools
import gc
import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import family
import graphs
import jax
import numpy as np
from stored import save

import attacks
import robustgraph as rg
from robustgraph import devices, hyperparameters
from robustgraph.auditing import choices, fitting, headline
from robustgraph.auditing.testbed import Testbed
from robustgraph.data.published import load_published
from robustgraph.graphs.graph import padded_size
from robustgraph.models import bias
from sfr_jax import SFRAuto

RIVALS = ("gcn", "sage", "mlp", "sfr", "sfr-plus")
_PUBLISHED = ("cora", "citeseer", "cora-ml", "polblogs", "pubmed")
_USUAL_METRICS = {"tolokers": "roc-auc"}
_METTACK_UP_TO, _MOST_ROUNDS = 6000, 40
"""The nodes up to which Mettack is run, and about how many meta-gradients it may take."""


def loaded(name: str, options: argparse.Namespace) -> rg.Dataset:
    if name in family.FAMILY:
        return family.member(name)
    dataset = graphs.arxiv_edges(options.data) if name == "arxiv-edges" else rg.load_dataset(name)
    return headline.applied(dataset, _USUAL_METRICS.get(name), None)


def poison(name: str, dataset: rg.Dataset, rate: float, folder: Path, informed: bool) -> np.ndarray:
    """Returns Pro-GNN's flips, or those of `mettack-fast`, or where that does not fit those of `meta-ridge`.

    Mettack guesses the test labels, and so does `meta-ridge` unless it is `informed` of them. Its flips then
    give those labels away to any method that reads an edge as a sign of another class.
    """
    if not rate:
        return np.empty((0, 2), int)
    if name in _PUBLISHED:
        return load_published(dataset, "pro-gnn", "mettack", rate).perturbation.pairs
    if not (path := folder / f"{name}-{rate}.npz").exists():
        budget = attacks.budget_for(rate, dataset.num_edges)
        testbed = Testbed(dataset, dataset.split.test, [0], budget)
        nodes_a_flip = int(np.clip(dataset.num_nodes * _MOST_ROUNDS // budget, 4, 64))

        def flips_of(attack: rg.Attack) -> np.ndarray:
            print(f"{name}: {budget} flips by {type(attack).__name__}", flush=True)
            threat = dataclasses.replace(attack.threat(budget), knows_test_labels=informed)
            return testbed.attack(attack, threat)[0].pairs.astype(np.int32)

        mettack = attacks.FastMettack(nodes_a_flip=nodes_a_flip)
        try:
            flips = flips_of(mettack if dataset.num_nodes <= _METTACK_UP_TO else attacks.MetaRidge())
        except rg.CannotAttackError as error:
            print(error)
            flips = flips_of(attacks.MetaRidge())
        np.savez_compressed(path, flips=flips)
    return np.load(path)["flips"]


def configured(text: str, dataset: rg.Dataset) -> rg.Method:
    """Reads a name with settings, such as sfr-auto:experts=false:topics=32."""
    name, *settings = text.split(":")
    method = choices.method(name, "nodes", dataset)[1]
    return hyperparameters.updated(method, dict(one.split("=") for one in settings))


def room_for(name: str, dataset: rg.Dataset) -> int:
    """Returns a number of edges that serves the graph under every attack, and its like in the family."""
    if name in family.FAMILY:
        return padded_size(9 * dataset.num_nodes)
    return int((1.25 if name in _PUBLISHED else 1.1) * dataset.num_edges) + 1


def scored(name: str, dataset: rg.Dataset, method: rg.Method, seeds: list[int], room: int) -> list[dict]:
    """Returns each seed's two scores, and the weights of any experts."""
    test = dataset.split.test
    parts = np.random.default_rng(0).permutation(test) if name in family.FAMILY else None
    parts = [dataset.split.val, test] if parts is None else np.array_split(parts, 2)
    testbed, rows = Testbed(dataset, test, seeds, max(room - dataset.num_edges, 0)), []
    victims: list[Any] = testbed.victims(method)
    for seed, victim in zip(seeds, victims, strict=True):
        logits = np.asarray(victim.scores(testbed.graph, fitting.prediction_key(seed)), np.float64)
        scores = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
        weights = bias.split(victim.params)[0].get("weights", [1])
        row = {"seed": seed, "weights": [round(float(weight), 3) for weight in weights]}
        for part, nodes in zip(("development", "test"), parts, strict=True):
            answers = scores[nodes].argmax(axis=1), scores[nodes], dataset.classes[nodes]
            row[part] = float(testbed.metric.value(*answers))
        rows.append(row)
    return rows


def stored(folder: Path) -> dict[tuple[str, str], dict[int, dict]]:
    """Returns the rows by graph and method, and then by seed."""
    found = {}
    for path in sorted(folder.glob("*.jsonl")):
        for row in map(json.loads, path.read_text().splitlines()):
            found.setdefault((row["graph"], row["method"]), {})[row["seed"]] = row
    return found


def run(options: argparse.Namespace) -> None:
    """Fits every seed that `--store` does not hold yet. Each core takes a method, as compiling is serial."""
    options.store.mkdir(parents=True, exist_ok=True)
    known = stored(options.store)

    def fill(name: str, rate: float, dataset: rg.Dataset, room: int, text: str) -> None:
        key = {"graph": f"{name}@{rate:g}", "method": text}
        if seeds := [s for s in range(options.seeds) if s not in known.get((key["graph"], text), ())]:
            rows = scored(name, dataset, configured(text, dataset), seeds, room)
            with (options.store / f"{text.partition(':')[0]}.jsonl").open("a") as file:
                file.write("".join(json.dumps(key | row) + "\n" for row in rows))

    for name, rates in options.graphs:
        clean = loaded(name, options)
        for rate in rates:
            flips = poison(name, clean, rate, options.store, options.informed)
            dataset = clean.perturbed(clean.perturbation(flips))
            one = functools.partial(fill, name, rate, dataset, room_for(name, clean))
            with ThreadPoolExecutor(devices.threads()) as pool:
                list(pool.map(one, options.methods[::-1]))
        print(f"{name} is done after {time.process_time():.0f} CPU seconds", flush=True)


def table(options: argparse.Namespace) -> None:
    """Shows the stored means, with the last method's lead over the best rival, and its seeds with experts."""
    known, lines, part = stored(options.store), [], "test" if options.test else "development"
    for name, rate in ((name, rate) for name, rates in options.graphs for rate in rates):
        rows = {text: list(known.get((f"{name}@{rate:g}", text), {}).values()) for text in options.methods}
        means = {text: 100 * np.mean([row[part] for row in some]) for text, some in rows.items() if some}
        if not means:
            continue
        line = {"graph": name, "budget": f"{rate:.0%}", "seeds": min(len(rows[text]) for text in means)}
        line |= {text: f"{means[text]:.1f}" if text in means else "" for text in options.methods}
        last, rivals = options.methods[-1], [means[text] for text in RIVALS if text in means]
        if set(RIVALS) < set(options.methods):
            line["lead"] = f"{means[last] - max(rivals):+.1f}" if rivals and last in means else ""
            line["with experts"] = (
                f"{sum(any(row['weights'][1:]) for row in rows[last])} of {len(rows[last])}"
            )
        lines.append(line)
    _show(options, lines, keys=2)


def framing(options: argparse.Namespace) -> None:
    """Poisons the weighing: PRBCD makes the core look bad on the validation nodes, whose labels it knows."""
    lines, seeds = [], list(range(options.seeds))
    for name, rates in options.graphs:
        clean = loaded(name, options)
        room, attack = room_for(name, clean), attacks.PRBCD(steps=50, block_size=50_000)
        testbed = Testbed(clean, clean.split.val, [0], room - clean.num_edges)
        for rate in rates:
            threat = dataclasses.replace(attack.threat(int(rate * clean.num_edges)), knows_test_labels=True)
            flips = testbed.attack(attack, threat, SFRAuto().teacher())[0] if rate else testbed.untouched
            line = {"graph": name, "budget": f"{rate:.1%}"}
            for text in options.methods:
                rows = scored(name, clean.perturbed(flips), configured(text, clean), seeds, room)
                for title, part in (("validation", "development"), ("test", "test"))[: 1 + options.test]:
                    line[f"{text}, {title}"] = f"{100 * np.mean([row[part] for row in rows]):.1f}"
            shares = [row["weights"][0] / sum(row["weights"]) for row in rows]
            lines.append(line | {"the core's share": f"{np.mean(shares):.2f}"})
    _show(options, lines, keys=2)


def cost(options: argparse.Namespace) -> None:
    """Shows the CPU seconds to fit and predict: at first, and once compiled."""
    lines = []
    for name, _ in options.graphs:
        dataset, line = loaded(name, options), {"graph": name}
        graph, labels = dataset.graph(), dataset.labels()
        for text in options.methods:
            method, times = configured(text, dataset), []
            for seed in range(1 + options.seeds):
                start = time.process_time()
                method.apply(method.fit(jax.random.key(seed), graph, labels)[0], graph).block_until_ready()
                times.append(time.process_time() - start)
            line |= {f"{text}, first": f"{times[0]:.1f}", text: f"{np.median(times[1:]):.2f}"}
        lines.append(line)
    _show(options, lines, keys=1)


def _show(options: argparse.Namespace, lines: list[dict], keys: int) -> None:
    for cells in (*lines[:1], *(line.values() for line in lines)):
        print("|", " | ".join(map(str, cells)), "|")
    if options.out:
        save(options.out, {options.title: lines}, keys)


def _graphs(text: str) -> list[tuple[str, list[float]]]:
    entries = [entry.split("@") for entry in text.split(",")]
    return [
        (name, list(map(float, rates)) or [0])
        for group, *rates in entries
        for name in (family.FAMILY if group == "family" else [group])
    ]


def main(arguments: list[str] | None = None) -> None:
    parts = {"run": run, "table": table, "framing": framing, "cost": cost}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--graphs", type=_graphs, default="cora", help="such as cora@0@0.1,telegram,family")
    parser.add_argument(
        "--methods", type=lambda text: text.split(","), default=[*RIVALS, "sfr-auto"], help=configured.__doc__
    )
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--test", action="store_true", help="show the scores on the test nodes")
    parser.add_argument(
        "--informed", action="store_true", help="the poison knows the test labels. Give it its own --store"
    )
    parser.add_argument("--store", type=Path, default="results/sfr-auto", help="holds the scores and flips")
    parser.add_argument("--out", type=Path, help="a results.json for the table")
    parser.add_argument("--title", default="Scores", help="the table's title there")
    parser.add_argument("--data", type=Path, help="the folder that holds the files for arxiv-edges")
    options = parser.parse_args(arguments)
    gc.set_threshold(100_000, 20, 100)  # as the commands do: tracing makes many objects that live on
    parts[options.part](options)


if __name__ == "__main__":
    main()
