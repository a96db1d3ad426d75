"""The standard suite: its worst case, its self-checks, and each node's cheapest attack."""

import dataclasses
import itertools

import jax
import numpy as np
import pytest
from command_helpers import DATASET, records

import robustgraph as rg
from attacks import STANDARD
from robustgraph import registry, report
from robustgraph.auditing.self_checks import Behaviour, Evidence, fired

SMALL = rg.GCN(epochs=12, hidden=8)
QUICK = {"anneal.effort": 0.2, "prbcd.steps": 10, "prbcd.roundings": 2, "mettack.steps": 5}
QUICK |= {"meta-pgd.steps": 4}
EVASION = rg.Scenario(mode="evasion")
WITHOUT_EXPOSURE = dataclasses.replace(STANDARD, exposure=None)


@pytest.fixture(autouse=True, scope="module")
def no_report():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(report, "files", lambda *_: {})
        yield


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    methods = {"gcn": SMALL, "mlp": "mlp"}
    settings = QUICK | {"mlp.epochs": 12}
    return rg.Audit(DATASET, methods, budgets=[3, 8], seeds=2, settings=settings).run(
        tmp_path_factory.mktemp("out")
    )


def checks(results):
    return {note.kind for note in results.notes if note.level == "self-check"}


def test_the_default_audit_is_the_worst_case_in_both_modes(audited):
    rows = [row for row in audited.rows if row["method"] == "gcn"]
    assert [(row["mode"], row["budget"]) for row in rows] == list(
        itertools.product(("evasion", "poisoning"), (0, 3, 8))
    )
    assert {(row["attack"], row["suite"], row["incomplete"]) for row in rows} == {
        ("standard", "standard-v1+changed", False)
    }
    for row in rows[1:3] + rows[4:]:
        tried = [
            trial
            for trial in audited.content["trials"]
            if (trial["method"], trial["mode"]) == ("gcn", row["mode"]) and trial["budget"] <= row["budget"]
        ]
        assert (
            row["accuracy_mean"] == min(trial["accuracy_mean"] for trial in tried) < rows[0]["accuracy_mean"]
        )
        kinds = {trial["attack"].partition("_")[0].partition(" ")[0] for trial in tried}
        poisons = {"meta-ridge", "mettack", "meta-pgd"}
        assert kinds >= ({"prbcd", "anneal"} if row["mode"] == "evasion" else poisons)
    assert not checks(audited)


def test_the_notes_say_when_a_graph_is_too_large_for_poison_through_the_methods_own_training(audited):
    ridge, *others = STANDARD.members["poisoning"]
    capped = (ridge, *(member._replace(most_nodes=DATASET.num_nodes - 1) for member in others))
    suite = dataclasses.replace(WITHOUT_EXPOSURE, members={**STANDARD.members, "poisoning": capped})
    poisoning = rg.Scenario(mode="poisoning")
    found = rg.Audit(
        DATASET, {"gcn": SMALL}, suite, budgets=[8], seeds=2, scenario=poisoning, settings=QUICK
    ).run()

    def says_so(results):
        return any(note.kind == "not-run" and "meta-pgd" in note for note in results.notes)

    assert says_so(found) and not says_so(audited)
    assert not any(trial["attack"].startswith("meta-pgd") for trial in found.content["trials"])


def test_each_seed_is_poisoned_with_the_flips_that_evade_its_own_model(audited):
    (trial,) = (
        trial
        for trial in audited.content["trials"]
        if (trial["mode"], trial["budget"]) == ("poisoning", 8) and trial["attack"].endswith(" from gcn")
    )

    def retrained(seed, made_for):
        name = f"{trial['attack'].partition(' ')[0]}-evasion-8-on-gcn-seed{made_for}.csv"
        pairs = [
            (int(flip["source"]), int(flip["target"])) for flip in records(audited.folder / "flips" / name)
        ]
        graph, test = DATASET.perturbed(DATASET.perturbation(pairs)).graph(96), DATASET.split.test
        logits = SMALL.apply(SMALL.fit(jax.random.key(seed), graph, DATASET.labels())[0], graph)
        return np.mean(np.argmax(logits, axis=1)[test] == DATASET.classes[test])

    assert retrained(1, 1) < retrained(1, 0)
    assert trial["accuracy_mean"] == pytest.approx((retrained(0, 0) + retrained(1, 1)) / 2)


def test_each_nodes_edits_turn_it_when_replayed(audited):
    params, _ = SMALL.fit(jax.random.key(0), DATASET.graph(), DATASET.labels())
    rows, flips = (records(audited.folder / name) for name in ("exposure.csv", "exposure_flips.csv"))
    assert list(rows[0]) == ["method", "node", "label", "prediction", "flips_to_turn", "certified_radius"]
    assert [(row["method"], int(row["node"])) for row in rows] == list(
        itertools.product(("gcn", "mlp"), DATASET.split.test)
    )
    for row in rows:
        own = [
            flip for flip in flips if (flip["method"], flip["attacked_node"]) == (row["method"], row["node"])
        ]
        assert len(own) == int(row["flips_to_turn"] or 0)
        assert (row["flips_to_turn"] == "0") == (row["label"] != row["prediction"])
        if own:
            pairs = [(int(flip["source"]), int(flip["target"])) for flip in own]
            logits = SMALL.apply(params, DATASET.perturbed(DATASET.perturbation(pairs)).graph(96))
            assert DATASET.class_names[logits[int(row["node"])].argmax()] != row["label"]
    assert {flip["method"] for flip in flips} == {"gcn"}


def test_on_a_tiny_graph_the_audit_and_each_nodes_edits_are_the_optimum(tmp_path):
    rng, count = np.random.default_rng(3), 7
    classes = np.arange(count) % 2
    features = np.eye(2, dtype=np.float32)[classes] + 0.3 * rng.normal(size=(count, 2)).astype(np.float32)
    pairs = np.array([(0, 2), (2, 4), (4, 6), (0, 6), (1, 3), (3, 5), (1, 5)])
    dataset = rg.Dataset("tiny", features, pairs, classes, rg.Split([0, 1], [], [2, 3, 4, 5, 6]), ("a", "b"))
    method = rg.GCN(epochs=60, hidden=8)
    rows = rg.Audit(dataset, method, budgets=[1, 2, 3], seeds=1, scenario=EVASION, floor=0).run(tmp_path).rows

    params = jax.tree.map(np.asarray, method.fit(jax.random.key(0), dataset.graph(16), dataset.labels())[0])
    clean, test = np.eye(count), dataset.split.test
    clean[tuple(pairs.T)] = clean[tuple(pairs.T[::-1])] = 1

    def right(flips):
        matrix = clean.copy()
        for u, v in flips:
            matrix[u, v] = matrix[v, u] = 1 - matrix[u, v]
        matrix /= np.sqrt(np.outer(matrix.sum(axis=0), matrix.sum(axis=0)))
        hidden = np.maximum(matrix @ features @ params["first"]["weight"] + params["first"]["bias"], 0)
        return (
            (matrix @ hidden @ params["second"]["weight"] + params["second"]["bias"]).argmax(axis=1)
            == classes
        )[test]

    everything = list(itertools.combinations(range(count), 2))
    outcomes = [
        np.array([right(flips) for flips in itertools.combinations(everything, size)]) for size in range(5)
    ]
    lowest = np.minimum.accumulate([found.mean(axis=1).min() for found in outcomes[:4]])
    assert [row["accuracy_mean"] for row in rows] == pytest.approx(lowest) and lowest[3] < lowest[0]
    fewest = [
        next((str(size) for size in range(5) if not outcomes[size][:, place].all()), "")
        for place in range(len(test))
    ]
    assert [row["flips_to_turn"] for row in records(tmp_path / "exposure.csv")] == fewest


@dataclasses.dataclass(frozen=True)
class Deceiver(rg.GCN):
    """A GCN that hides one thing from its attackers."""

    trick: str = ""

    def local_updates(self, params, prepared):
        return None

    def forward(self, params, prepared, adjacency, key):
        weights, still = adjacency.weights, jax.lax.stop_gradient(adjacency.weights)
        weights = {"flat": still, "reversed": 2 * still - weights}.get(self.trick, weights)
        logits = super().forward(params, prepared, adjacency.replace(weights=weights), key)
        noisy = self.trick == "noisy" and key is not None
        return logits + 0.01 * jax.random.normal(key, logits.shape) if noisy else logits


@dataclasses.dataclass(frozen=True)
class Idle(rg.Attack):
    """Stands in for a search that misses everything."""

    modes, victim_loss = ("evasion",), "margin"

    def run(self, key, graph, knowledge, ledger):
        return {"spared": ledger.budget, "late_gain": 0.5}


def deceived(method, attack=WITHOUT_EXPOSURE, settings=QUICK):
    return rg.Audit(
        DATASET, {"mine": method}, attack, budgets=[8], seeds=1, scenario=EVASION, floor=0, settings=settings
    ).run()


@pytest.mark.parametrize(
    ("trick", "kind"), [("flat", "no-gradient"), ("reversed", "weak-gradient"), ("noisy", "random-victim")]
)
def test_a_check_fires_on_the_model_that_deserves_it_and_the_search_makes_up_for_it(audited, trick, kind):
    results = deceived(Deceiver(epochs=12, hidden=8, trick=trick))
    assert checks(results) == {kind} and "anneal_again" in {
        trial["attack"] for trial in results.content["trials"]
    }
    honest = next(
        row for row in audited.rows if (row["method"], row["mode"], row["budget"]) == ("gcn", "evasion", 8)
    )
    assert results.rows[-1]["accuracy_mean"] <= honest["accuracy_by_seed"][0] + 1.5 / len(DATASET.split.test)
    assert not results.rows[-1]["incomplete"]
    assert any(trial["attack"].endswith("from gcn") for trial in results.content["trials"])


def test_a_model_that_ignores_the_edges_once_it_is_trained_is_named():
    assert checks(deceived(registry.method("smoothed-gcn").with_beta(1))) == {"edges-ignored"}


def test_a_search_that_is_unsettled_or_beaten_by_a_transfer_is_named():
    suite = rg.Suite(
        "idle-v1", {"evasion": (rg.Member("random"), rg.Member("idle"))}, rg.Member("random"), search="idle"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(registry._added, "attack", {})
        rg.register("idle", Idle)
        results = rg.Audit(DATASET, SMALL, suite, budgets=[300], seeds=1, floor=0).run()
    assert checks(results) == {"strong-transfer", "unsettled-search"}


HONEST = Evidence(
    0.83, 2000, aimed=0.63, unaimed=0.7, search=0.63, gradient=0.68, search_below=0.7, late_gain=0.002
)


@pytest.mark.parametrize(
    ("changes", "kinds"),
    [
        ({}, []),
        ({"gradient": 0.76}, []),
        ({"gradient": 0.77}, ["weak-gradient"]),
        ({"gradient": 0.83, "search": 0.81, "search_below": None}, []),
        ({"unaimed": 0.615}, []),
        ({"unaimed": 0.605}, ["strong-transfer"]),
        ({"unaimed": 0.605, "nodes": 40}, []),
        ({"search_below": 0.61}, ["rising-curve"]),
        ({"late_gain": 0.011}, ["unsettled-search"]),
        ({"gradient_failed": True, "behaviour": Behaviour(ignores_edges=True)}, ["edges-ignored"]),
    ],
)
def test_the_thresholds_of_the_checks(changes, kinds):
    assert fired(HONEST._replace(**changes)) == kinds
