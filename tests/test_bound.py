"""The rule `bound` against brute force and the search, and the provable form of sfr-auto."""

import dataclasses
import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from command_helpers import DATASET, records, refusal
from helpers import KEY, directed_dataset, quick, subsets

import robustgraph as rg
from attacks.suites import STANDARD
from launch import api
from robustgraph.certifier import UNBOUNDED
from robustgraph.models import bias
from sfr_jax import SFRAuto, SFRPlus

BOUND, CLASSES = rg.BoundCertifier(), 3
PROVABLE = dataclasses.replace(quick(SFRPlus()), provable=True, pretrain_epochs=40)


@dataclasses.dataclass(frozen=True)
class Given(rg.Method):
    """Its parameters are its tally."""

    @property
    def traits(self):
        return rg.Traits(tallies=True)

    def fit(self, key, graph, labels):
        raise NotImplementedError

    def tally(self, params, prepared):
        return rg.Tally(*params)

    def forward(self, params, prepared, adjacency, key):
        return self.tally(params, prepared).logits(adjacency)


def proof_of(params, pairs, method=None, **edges):
    count = len(bias.split(params)[0][0])
    graph = rg.Graph.create(np.ones((count, 1)), np.reshape(pairs, (-1, 2)).astype(int), 16, **edges)
    return BOUND.prove(KEY, rg.MethodVictim(method or Given(), params), graph, None)


@pytest.mark.parametrize(("directed", "replies"), list(itertools.product([False, True], repeat=2)))
def test_no_graph_on_a_few_nodes_breaks_a_radius_or_the_proved_accuracy(directed, replies):
    """An inserted edge is far heavier than any other, votes have either sign, and there is a threshold."""
    count, rng = 4 if directed else 5, np.random.default_rng(0)
    pairs = np.array(list((itertools.permutations if directed else itertools.combinations)(range(count), 2)))
    graphs, tight, shared = subsets(len(pairs)), 0, 0
    for _ in range(40):
        own, votes, back = np.float32(
            rng.normal(size=(3, count, CLASSES)) * np.reshape([2, 0.5, 0.5], (3, 1, 1))
        )
        offsets, present = np.float32(rng.normal(size=CLASSES)), rng.random(len(pairs)) < 0.5
        weights = np.where(present, rng.uniform(0.2, 3, len(pairs)), 1e6)
        params = bias.attach((own, votes, back if replies else None, np.float32(2)), offsets)
        proof = proof_of(params, pairs[present], weights=weights[present], directed=directed)

        matrices = np.zeros((len(graphs), count, count))
        matrices[:, pairs[:, 1], pairs[:, 0]] = graphs * np.minimum(weights / 2, 1)
        matrices = matrices if directed else matrices + matrices.swapaxes(1, 2)
        logits = own + offsets + matrices @ votes + replies * matrices.swapaxes(1, 2) @ back
        turned, edits = logits.argmax(axis=2) != proof.prediction, (graphs != present).sum(axis=1)
        costs = np.where(turned, edits[:, None], UNBOUNDED + 1)
        assert (costs.min(axis=0) > proof.insertion_radius).all()
        # With deletions alone the bound is exact.
        fewest = costs[(graphs <= present).all(axis=1)].min(axis=0)
        assert (fewest == proof.deletion_radius + 1).all()
        tight += np.sum(costs.min(axis=0) == proof.insertion_radius + 1)

        scored = rng.permutation(count)[: rng.integers(2, count + 1)]
        truth = rg.Labelled.select(np.where(rng.random(count) < 0.9, proof.prediction, 0), scored)
        accuracies = (logits.argmax(axis=2)[:, scored] == np.asarray(truth.classes)).mean(axis=1)
        for budget in range(5):
            proved, worst = BOUND.proved_accuracy(proof, truth, budget), accuracies[edits <= budget].min()
            assert proved <= worst + 1e-9
            shared += proved > rg.Certifier.proved_accuracy(BOUND, proof, truth, budget)
    assert tight > 30 and shared > 5


def test_one_edge_can_turn_both_of_its_ends_and_one_arc_only_one():
    own = np.float32([[0.5, 0], [0, 0.5], [0.5, 0], [0, 0.5]])
    params, truth = (own, 2 * own), rg.Labelled.select([0, 1, 0, 1], range(4))
    assert BOUND.proved_accuracy(proof_of(params, []), truth, 1) == 0.5
    assert BOUND.proved_accuracy(proof_of(params, [], directed=True), truth, 1) == 0.75
    assert BOUND.proved_accuracy(proof_of((*params, 2 * own), [], directed=True), truth, 1) == 0.5


def test_a_tie_or_a_lead_that_rounding_could_close_is_not_certified():
    own = np.float32([[1, 1], [1 + 1e-6, 1], [3, 1], [3.01, 1], [1e8 + 8, 1e8], [np.nan, 0]])
    proof = proof_of((own, np.float32([[0, 1]] * 6)), [])
    assert proof.insertion_radius.tolist() == [-1, -1, 1, 2, -1, -1]
    assert proof.deletion_radius.tolist() == [-1, -1, UNBOUNDED, UNBOUNDED, -1, -1]


def test_a_forward_that_is_not_its_tally_is_refused():
    class Averaging(Given):
        def forward(self, params, prepared, adjacency, key):
            return super().forward(params, prepared, adjacency, key) / (1 + adjacency.degrees()[:, None])

    rows = np.eye(3, dtype=np.float32)
    with pytest.raises(rg.InputError, match="does not declare"):
        proof_of((rows, rows), [[0, 1]], Averaging())


@pytest.mark.parametrize("name", ["gcn", "smoothed-sfr-auto", "degrees-sfr-plus", "degrees-mlp"])
def test_a_method_that_allows_no_bound_is_refused_with_the_reason(name, tmp_path, capsys):
    said = refusal(capsys, "certify", "--rule=bound", f"--method={name}", f"--out={tmp_path}")
    assert "Nothing bounds what one edit does" in said


def test_an_audit_that_could_prove_nothing_names_the_setting(tmp_path, capsys):
    said = refusal(capsys, "audit", "--rule=bound", "--methods=sfr-auto", f"--out={tmp_path}")
    assert "provable=true" in said


@pytest.mark.exhaustive
def test_the_search_never_gets_below_the_bound(tmp_path):
    members = {"evasion": STANDARD.members["evasion"][1:]}
    search = dataclasses.replace(STANDARD, members=members, settings={})
    options = {"budgets": [0, 1, 3], "seeds": 1, "scenario": rg.Scenario(inductive=True), "out": tmp_path}
    results = api.audit(DATASET, PROVABLE, search, settings={"anneal.effort": 0.1}, **options)
    clean, *attacked = results.rows
    assert clean["proved_accuracy"] == pytest.approx(clean["accuracy_mean"])
    for row in attacked:
        assert 0 < row["proved_accuracy"] <= row["accuracy_mean"] + 1e-9 < clean["accuracy_mean"]
    turned = [row for row in records(tmp_path / "exposure.csv") if row["flips_to_turn"] not in ("", "0")]
    assert turned and all(int(row["flips_to_turn"]) > int(row["certified_radius"]) for row in turned)
    for name in ("summary.md", "report.html"):
        assert "can take the accuracy of sfr-plus below" in " ".join(
            (tmp_path / name).read_text("utf-8").split()
        )


def test_nothing_is_proved_under_poisoning():
    scenario = rg.Scenario(mode="poisoning")
    results = api.audit(DATASET, PROVABLE, "random", budgets=[0, 2], seeds=1, scenario=scenario, rule="bound")
    assert not any("proved_accuracy" in row for row in results.rows)


def test_certify_trains_the_provable_form_and_saves_it(tmp_path):
    method = dataclasses.replace(PROVABLE, provable=False)
    (row,) = api.certify(DATASET, method, rule="bound", rate=0.02, out=tmp_path).rows
    assert row["certified_at_5"] <= row["proved_accuracy"] <= row["accuracy_mean"]
    assert rg.load_model(tmp_path / "model.safetensors").settings["provable"] is True
    listed = [entry["prediction"] for entry in records(tmp_path / "certificates.csv")]
    assert api.predict(DATASET, model=tmp_path / "model.safetensors").predictions.tolist() == listed


def test_the_vote_hears_both_ends_of_an_arc_and_no_weight_beyond_the_typical():
    dataset, method = directed_dataset(), dataclasses.replace(quick(SFRAuto()), provable=True)
    graph = dataset.graph()
    params = method.fit(KEY, graph, dataset.labels())[0] | {"vote": jnp.ones(2)}
    beliefs = np.asarray(method.prepare(params, graph.features).beliefs)
    matrix = np.zeros((dataset.num_nodes,) * 2)
    matrix[tuple(dataset.pairs.T)] = np.minimum(dataset.weights / np.exp(np.log(dataset.weights).mean()), 1)
    expected = np.log(beliefs + 1e-3) + 3.5 * (matrix + matrix.T) @ beliefs
    np.testing.assert_allclose(method.apply(params, graph), expected, atol=1e-3)
    assert BOUND.prove(KEY, rg.MethodVictim(method, params), graph, None).reach == 2


@pytest.mark.exhaustive
def test_the_provable_form_keeps_the_contract():
    rg.testing.check_method(dataclasses.replace(quick(SFRAuto()), provable=True))
