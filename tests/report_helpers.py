"""Results of audits that never ran, with chosen figures."""

import html
import re

import numpy as np

import robustgraph as rg
from robustgraph.notes import Note
from robustgraph.report.singles import NEVER, Fate, Singles
from robustgraph.report.verdict import verdict

SYNTHETIC = Note("synthetic", "This graph is synthetic. It says nothing about real data.")
EVASION = {"mode": "evasion", "threat": "evasion, global"}
USUAL = {"gcn": [0.85, 0.7, 0.5], "mlp": [0.4, 0.4, 0.4], "sfr": [0.84, 0.8, 0.75]}


def audit(
    accuracies=USUAL,
    budgets=(0, 50, 200),
    seeds=3,
    std=0.01,
    targeted=False,
    node="n7",
    label="ant",
    edgeless=("mlp",),
):
    """Returns the results of a poisoning audit on 1,000 edges."""
    threat = f"poisoning, {'targeted' if targeted else 'global'}, test labels unknown"
    scored = 10 if targeted else 400
    levels = [
        {"rate": budget * (scored if targeted else 1) / 1000, "budget": budget, "targeted": targeted}
        for budget in budgets
    ]
    shared = {"attack": "mettack", "threat": threat, "mode": "poisoning", "scored_nodes": scored}
    shared |= {"seeds": seeds, "accuracy_std": std if seeds > 1 else 0.0}
    described = {"node": node, "label": label, "split": "test", "degree": 2, "flips": 3}
    flipped = {
        "victim": None,
        "flips": 40,
        "insertions": 30,
        "deletions": 10,
        "insertions_between_classes": 27,
        "deletions_within_a_class": 8,
        "touching_train": 38,
        "clean_edges_touching_train": 150,
        "class_pairs": [{"classes": [label, "bee"], "change": "add", "flips": 27}],
        "busiest_nodes": [described, described | {"label": None, "split": None}],
    }
    lost = [described | {"lost_at_rate": level["rate"]} for level in levels[1:2]]
    return {
        "command": "audit",
        "command_line": "robustgraph audit --seeds=3",
        "rows": [
            shared
            | level
            | {"method": name, "flips": level["budget"], "accuracy_mean": curve[index]}
            | {"uses_edges": name not in edgeless}
            for index, level in enumerate(levels)
            for name, curve in accuracies.items()
        ],
        "notes": [],
        "note_kinds": [],
        "dataset": {"name": "mine", "nodes": 500, "edges": 1000, "features": 9, "classes": 2}
        | {"train": 50, "val": 50, "test": 400, "directed": False, "weighted": False, "fingerprint": "abc"},
        "attacks": [shared | level | flipped for level in levels if level["budget"]],
        "exposed": [
            {"method": name, "threat": threat, "nodes": lost} for name in accuracies if not budgets[0]
        ],
        "certificates": [],
        "settings": {"methods": {name: {} for name in accuracies}, "attacks": {"mettack": {}}, "scenario": {}}
        | {"levels": [[level["rate"], level["budget"]] for level in levels], "seeds": list(range(seeds))}
        | {"samples": 200, "alpha": 0.001, "floor": None},
        "versions": {"robustgraph": "0.1.0", "jax": "0.10.2"},
        "device": "gpu: H100",
    }


def certified(content, method="sfr", insertions=(0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.0), control=0.6):
    entry = {"method": method, "rate": 0.0, "budget": 0, "targeted": False, "beta": 0.9, "samples": 200}
    entry |= {"alpha": 0.001, "insertions": list(insertions), "deletions": [0.8] * 9 + [0.0]}
    return content | {"certificates": [entry | {"abstained": 0.0, "no_edge_accuracy": control}]}


def adaptive(content, floor=0.55):
    rows = [
        row | {"attack": "adaptive", "worst_attack": "pgd_tanh-margin", "suite": "adaptive-v1"}
        for row in content["rows"]
    ]
    return content | {
        "rows": rows,
        "rauc": [
            row | {"rauc": 0.321, "floor": floor, "published_floor": False}
            for row in rows
            if not row["budget"]
        ],
        "trials": [row | {"attack": "dice-trial", "direct": False} for row in rows if row["budget"]],
    }


def said(content):
    headline, findings = verdict(content)
    return " ".join([headline, *(finding.text for finding in findings)])


def changed(content, where=lambda row: True, **fields):
    return content | {"rows": [row | fields if where(row) else row for row in content["rows"]]}


def joined(first, second, **fields):
    """Adds the rows of `second`, with these fields, to `first`."""
    return first | {"rows": first["rows"] + changed(second, **fields)["rows"]}


def by_metric(content, name, **fields):
    """Makes the accuracies those of another headline metric, beside an accuracy that never moves."""
    stem = name.replace("-", "_")
    return content | {
        "rows": [
            row
            | {"metric": name, f"{stem}_mean": row["accuracy_mean"], f"{stem}_std": row["accuracy_std"]}
            | {"accuracy_mean": 0.971, **fields}
            for row in content["rows"]
        ]
    }


def visible(page):
    return " ".join(html.unescape(re.sub(r"(?s)<style>.*?</style>|<[^>]*>", " ", page)).split())


def singles_of(count, name="acct-{}", ids=None, label="fraud", method="gcn"):
    """A path on which every 50th node is a fraud. Node 4 is wrong, and the attack turns 3 and then 9.

    Alone, node n is turned by 1 + n % 3 insertions, and the last node by none.
    """
    nodes = np.arange(count)
    names = np.array([(ids or {}).get(node, name.format(node)) for node in range(count)], object)
    classes, path = (nodes % 50 == 0).astype(int), np.column_stack([nodes[:-1], nodes[1:]])
    split = rg.Split(nodes[:0], nodes[:0], nodes)
    dataset = rg.Dataset("path", np.ones((count, 1)), path, classes, split, ("honest", label), names)
    lost = np.full(count, NEVER)
    lost[[4, 3, 9]] = 0, 1, 2
    flips = [dataset.perturbation(pairs) for pairs in ([], [(3, 20)], [(3, 20), (8, 9)])]
    labels = np.array(dataset.class_names, object)[classes]
    exposure = {"method": [method] * count, "node": names, "label": labels, "prediction": labels}
    exposure |= {"flips_to_turn": [*(1 + nodes[:-1] % 3), None], "certified_radius": [None] * count}
    edits = [
        (node, (node + 7 * step) % count) for node in range(count - 1) for step in range(1, 2 + node % 3)
    ]
    edits = [(node, other) for node, other in edits if node != other]
    turning = {method: dataset.perturbation(edits, [node for node, _ in edits])}
    fate = Fate(audit({method: [0.8, 0.7, 0.5]})["rows"], flips, lost)
    return Singles(dataset, nodes, np.bincount(path.ravel()), [fate], exposure, turning)
