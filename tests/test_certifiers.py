"""The contract of every registered certifier, and one from outside the package in every job."""

import dataclasses
import itertools

import jax
import numpy as np
import pytest
from command_helpers import DATASET, records, refusal, succeed
from helpers import KEY, quick, subsets

import robustgraph as rg
from launch import api
from robustgraph import registry
from robustgraph.certifier import UNBOUNDED

PAIRS = np.array(list(itertools.combinations(range(4), 2)))
QUICK_MLP = {"mlp.epochs": 12, "mlp.hidden": 8}


@dataclasses.dataclass(frozen=True)
class Edgeless(rg.Certifier):
    """No edit moves a model that reads no edge."""

    def covers(self, method):
        return not method.traits.uses_edges and not method.traits.random

    def prove(self, key, victim, graph, threat):
        return rg.Radii.of(victim, graph, UNBOUNDED, UNBOUNDED)


@dataclasses.dataclass(frozen=True)
class Modest(Edgeless):
    """Claims less than it could, and counts a global budget in its own way."""

    radius: int = 1

    def prove(self, key, victim, graph, threat):
        return rg.Radii.of(victim, graph, self.radius, self.radius)

    def proved_accuracy(self, proof, test, budget):
        return super().proved_accuracy(proof, test, 0) - 2 * budget / len(test)


@dataclasses.dataclass(frozen=True)
class Boastful(Edgeless):
    def covers(self, method):
        return True


@pytest.fixture(autouse=True)
def plugged_in(monkeypatch):
    monkeypatch.setitem(registry._added, "certifier", {})
    rg.register("edgeless", Edgeless)
    rg.register("modest", Modest)


@pytest.fixture(scope="module")
def square():
    """Four nodes, few enough to list every graph on them."""
    split = rg.Split(np.arange(4), np.arange(0), np.arange(0))
    features, classes = np.eye(4, dtype=np.float32), np.array([0, 0, 1, 1])
    return DATASET.replace(features=features, pairs=PAIRS[[0, 1, 5]], classes=classes, split=split)


def present_in(dataset):
    return (PAIRS[:, None] == dataset.pairs).all(axis=2).any(axis=1)


def classes_on_every_graph(method, params, dataset):
    """Returns the true class of each node for each subset of PAIRS. A vote gets its exact probabilities."""
    base, complete = method.unwrapped(), dataset.replace(pairs=PAIRS, weights=None).graph()
    slots = len(complete.adjacency.weights)
    full = np.full(len(PAIRS), dataset.inserted_weight if dataset.weights is not None else 1.0)
    full[present_in(dataset)] = 1.0 if dataset.weights is None else dataset.weights
    weights = np.pad(subsets(len(PAIRS)) * full, ((0, 0), (0, slots - len(PAIRS)))).astype(np.float32)
    logits = jax.vmap(lambda row: base.apply(params, complete.with_weights(row)))(weights)
    classes = np.asarray(logits).argmax(axis=2)
    if not method.traits.smoothed:
        return classes
    votes = np.eye(dataset.num_classes)[classes]
    kept = subsets(len(PAIRS)).astype(bool)
    chances = [
        np.where(edges, np.where(kept, 1 - method.beta, method.beta), ~kept).prod(axis=1) for edges in kept
    ]
    return np.einsum("gs,snc->gnc", chances, votes).argmax(axis=2)


def broken_claims(certifier, method, dataset):
    """Returns how many claims against at least one edit the certifier makes, and how many are false."""
    graph = dataset.graph()
    params, _ = method.fit(KEY, graph, dataset.labels())
    proof = certifier.prove(KEY, rg.MethodVictim(method, params), graph, None)
    turned = classes_on_every_graph(method, params, dataset) != proof.prediction
    present = present_in(dataset)
    claims = false = 0
    for edges, lost in zip(subsets(len(PAIRS)).astype(bool), turned, strict=True):
        inserted, deleted = int(np.sum(edges & ~present)), int(np.sum(~edges & present))
        radius = proof.insertion_radius if inserted else proof.deletion_radius
        claimed = proof.holds(rg.Edits(inserted, deleted)) | (radius >= inserted + deleted)
        claims, false = claims + claimed.sum() * (inserted + deleted > 0), false + np.sum(claimed & lost)
        if certifier.bounds_accuracy:
            truth = rg.Labelled.select(proof.prediction, np.arange(dataset.num_nodes))
            false += certifier.proved_accuracy(proof, truth, inserted + deleted) > 1 - lost.mean()
    return claims, false


def first_covered(certifier):
    methods = (certifier.classifier(quick(registry.method(name))) for name in registry.entries("nodes"))
    return next(method.with_beta(0.8) for method in methods if certifier.covers(method))


@pytest.mark.parametrize("name", [*registry.entries("certifier"), "edgeless", "modest"])
def test_no_edit_within_a_radius_turns_a_node(name, square):
    certifier = registry.build("certifier", name)
    method = first_covered(certifier)
    certifier.check(method, None)
    assert certifier.classifier(method) == method
    claims, false = broken_claims(certifier, method, square)
    assert claims and not false


@pytest.mark.parametrize("name", registry.entries("certifier"))
def test_weights_change_nothing_that_is_promised(name, square):
    certifier = registry.build("certifier", name)
    weighted = square.replace(weights=np.array([0.3, 3, 1.5]), inserted_weight=5.0)
    claims, false = broken_claims(certifier, first_covered(certifier), weighted)
    assert claims and not false


def test_the_contract_catches_a_false_proof(square):
    assert broken_claims(Boastful(), quick(rg.GCN()), square)[1]


def test_a_certifier_from_outside_certifies_on_the_command_line(tmp_path, capsys):
    flags = ["--method=mlp", "--set=mlp.epochs=12,mlp.hidden=8", "--rule=modest", "--budget=3", "--radius=2"]
    content = succeed(tmp_path, "certify", *flags)
    (row,), listed = content["rows"], records(tmp_path / "certificates.csv")
    assert row["certified_at_1"] == row["accuracy_mean"] > row["certified_at_2"] == row["certified"] == 0
    assert row["proved_accuracy"] == pytest.approx(row["accuracy_mean"] - 6 / row["scored_nodes"])
    assert list(listed[0]) == ["node", "prediction", "insertion_radius", "deletion_radius", "certified"]
    assert {entry["insertion_radius"] for entry in listed} == {"1"}
    assert rg.load_model(tmp_path / "model.safetensors").method == "mlp"
    shown = " ".join(capsys.readouterr().out.split())
    assert "by the rule modest" in shown and "β" not in shown and "smooth" not in shown


def test_an_audit_puts_the_proved_accuracy_under_the_attacked_one(tmp_path):
    def audit(mode, **options):
        scenario, settings = rg.Scenario(mode=mode), QUICK_MLP | {"gcn.epochs": 12, "gcn.hidden": 8}
        options |= {"budgets": [0, 2], "seeds": 1, "scenario": scenario, "settings": settings}
        return api.audit(DATASET, "gcn,mlp", "random", **options)

    results = audit("evasion", rule=Modest(), out=tmp_path)
    for row in results.rows:
        floor = row["accuracy_mean"] - 2 * row["budget"] / row["scored_nodes"]
        assert row.get("proved_accuracy") == (pytest.approx(floor) if row["method"] == "mlp" else None)
    assert f"proved {100 * results.rows[-1]['proved_accuracy']:.1f}" in repr(results)
    assert len(records(tmp_path / "certificates.csv")) == DATASET.num_nodes
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "by the rule modest" in page and "β" not in page
    assert not any("proved_accuracy" in row for row in audit("poisoning", rule="edgeless").rows)


def test_a_stored_proof_is_reused_until_its_certifier_changes(tmp_path):
    def certify(rule, **options):
        return api.certify(DATASET, "mlp", rule=rule, settings=QUICK_MLP, out=tmp_path, **options)

    first, again = certify(Modest()), certify(Modest())
    assert "1 finished cells were taken from the output folder." in again.content["notes"]
    assert again.rows == first.rows and isinstance(again.certificates, rg.Radii)
    with pytest.raises(rg.InputError, match="differs in certifier"):
        certify(Modest(radius=2))
    changed = certify(Modest(radius=2), overwrite=True).certificates
    assert changed is not None and set(changed.insertion_radius) == {2}


def test_fresh_seeds_leave_no_pile_of_cells(tmp_path):
    model = api.certify(DATASET, "mlp", rule="edgeless", settings=QUICK_MLP).model
    runs = [api.certify(DATASET, model=model, rule="edgeless", out=tmp_path) for _ in range(2)]
    assert runs[0].content["noise_seed"] != runs[1].content["noise_seed"]
    assert len(list((tmp_path / "cells").iterdir())) == 1


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("certify --rule=edgless", "edgeless"),
        ("certify --rule=edgeless --method=gcn", "cannot certify gcn"),
        ("certify --rule=edgeless --method=mlp --samples=50", "no use for --samples"),
        ("certify --rule=edgeless --method=mlp --beta=0.5", "no use for --beta"),
        ("certify --rule=edgeless --method=mlp --anchors=3", "cannot certify --anchors"),
        ("certify --rate=0.01", "proves no accuracy"),
        ("audit --rule=edgeless --alpha=0.1", "no use for --alpha"),
    ],
)
def test_what_a_rule_cannot_do_is_refused(tmp_path, capsys, line, expected):
    assert expected in refusal(capsys, *line.split(), f"--out={tmp_path}")
