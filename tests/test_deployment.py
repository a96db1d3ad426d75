"""From `train` through `certify` to `predict`: what is deployed, and on which nodes it may be scored."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from command_helpers import CLASSES, DATASET, IDS, QUICK, node_rows, records, refusal, succeed, write_tables

import robustgraph as rg
from launch import api
from res_jax import Smoothed
from robustgraph import registry
from robustgraph.auditing import choices, fitting
from robustgraph.graphs.sparse import dense
from sfr_jax import GCNJaccard

SMALL = rg.GCN(epochs=12, hidden=8)
RELEASED = Path(__file__).parent / "samples/f320390"


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return write_tables(tmp_path_factory.mktemp("graph"))


@pytest.fixture(scope="module")
def trained(tmp_path_factory, graph):
    folder = tmp_path_factory.mktemp("train")
    succeed(folder, "train", *graph, "--method=gcn", QUICK)
    return folder / "model.safetensors"


@pytest.fixture(scope="module")
def certified(tmp_path_factory, graph, trained):
    folder = tmp_path_factory.mktemp("certify")
    succeed(folder, "certify", *graph, f"--model={trained}", "--beta=0.95", "--samples=1000")
    return folder


def worst_flips(method, params, dataset, node, chosen, count, key):
    """Flips greedily at `node`, for an attacker who has the model and the key of its noise."""
    flips, capacity = [], dataset.num_edges + 8

    def lead(pairs):
        attacked = dataset.perturbed(dataset.perturbation(pairs)).graph(capacity)
        logits = np.asarray(method.apply(params, attacked, key))[node]
        return logits[chosen] - np.delete(logits, chosen).max()

    for _ in range(count):
        pairs = [(node, other) for other in range(dataset.num_nodes) if other != node]
        flips.append(
            min((pair for pair in pairs if pair not in flips), key=lambda pair: lead([*flips, pair]))
        )
    return dataset.perturbation(flips), lead(flips) < 0


def test_knowing_the_model_and_the_default_seeds_turns_no_certified_node(graph, certified):
    model = rg.load_model(certified / "model.safetensors")
    assert (model.method, model.settings["beta"]) == ("smoothed-gcn", 0.95)
    dataset = rg.read_dataset(*(flag.partition("=")[2] for flag in graph))
    rows = [
        row
        for row in enumerate(records(certified / "certificates.csv"))
        if int(row[1]["insertion_radius"]) >= 5
    ]
    undefended = 0
    for node, row in rows[:3]:
        chosen = model.class_names.index(row["prediction"])
        for victim in (SMALL, Smoothed(SMALL, 0.95, samples=9)):
            flips, turned = worst_flips(
                victim, model.params, dataset, node, chosen, 5, fitting.prediction_key(0)
            )
            undefended += turned
            assert api.predict(dataset, model=model, flips=flips).predictions[node] in (
                row["prediction"],
                None,
            )
    assert undefended


def test_deployed_noise_is_fresh_and_can_be_repeated(graph, certified, trained, tmp_path):
    predict = ["predict", *graph, f"--model={certified}/model.safetensors"]
    first, second = (succeed(tmp_path / "same", *predict)["noise_seed"] for _ in range(2))
    assert first != second and max(first, second) > 2**32

    certify = ["certify", *graph, f"--model={trained}", "--beta=0.95", "--samples=1000"]
    seed = json.loads((certified / "results.json").read_bytes())["noise_seed"]
    for name, flags in (("fresh", []), ("repeated", [f"--seed={seed}"])):
        succeed(tmp_path / name, *certify, *flags)
        same = records(tmp_path / name / "certificates.csv") == records(certified / "certificates.csv")
        assert same == bool(flags)


def test_a_close_vote_abstains_and_counts_as_wrong(graph, certified, tmp_path):
    # Not even a unanimous vote of five is significant.
    (row,) = succeed(tmp_path, "predict", *graph, f"--model={certified}/model.safetensors", "--samples=5")[
        "rows"
    ]
    assert (row["abstained"], row["accuracy_mean"]) == (len(IDS), 0)
    assert {line["prediction"] for line in records(tmp_path / "predictions.csv")} == {""}


def test_certify_does_not_replace_the_model_that_it_reads(graph, trained, tmp_path, capsys):
    out = shutil.copytree(trained.parent, tmp_path / "out")
    message = refusal(
        capsys, "certify", *graph, f"--model={out}/model.safetensors", f"--out={out}", "--overwrite"
    )
    assert "is an input" in message and (out / "model.safetensors").read_bytes() == trained.read_bytes()


def test_a_users_certified_model_votes_even_if_the_plain_method_is_passed():
    model = api.certify(DATASET, type("Own", (rg.GCN,), {})(epochs=12, hidden=8), beta=1, samples=20).model
    voted = api.predict(DATASET, model=model, method=SMALL).predictions
    alone = np.asarray(SMALL.apply(model.params, DATASET.graph().without_edges())).argmax(axis=1)
    assert voted.tolist() == [DATASET.class_names[number] for number in alone]


def without_split(rows):
    return [{name: value for name, value in row.items() if name != "split"} for row in rows]


@pytest.mark.parametrize("command", ["predict", "certify"])
def test_only_nodes_that_the_model_has_not_seen_are_scored(trained, tmp_path, command):
    flags = write_tables(tmp_path, without_split(node_rows()))
    (row,) = succeed(tmp_path / "out", command, *flags, f"--model={trained}")["rows"]
    drawn = rg.read_dataset(tmp_path / "edges.csv", tmp_path / "nodes.csv")
    unseen = set(drawn.ids[drawn.split.test]) & {IDS[node] for node in DATASET.split.test}
    assert row["scored_nodes"] == len(unseen) < len(drawn.split.test)
    listed = records(tmp_path / "out" / ("predictions.csv" if command == "predict" else "certificates.csv"))
    labels = {row["id"]: row["label"] for row in node_rows()}
    right = [line["prediction"] == labels[line["node"]] for line in listed if line["node"] in unseen]
    assert row["accuracy_mean"] == pytest.approx(np.mean(right))


def test_where_the_training_nodes_are_unknown_a_split_must_be_given(graph, trained, tmp_path):
    model = rg.load_model(trained)._replace(seen=None)
    write_tables(tmp_path, without_split(node_rows()))
    drawn = rg.read_dataset(tmp_path / "edges.csv", tmp_path / "nodes.csv")
    results = api.predict(drawn, model=model)
    assert results.rows[0]["accuracy_mean"] is None and "Give a split" in results.content["notes"][-1]
    assert api.predict(drawn.replace(split_drawn=False), model=model).rows[0]["accuracy_mean"] is not None

    def apply(params, features, edges, key=None):
        return rg.propagate(edges, features) @ params

    pretrained = rg.from_functions(None, apply, params=np.ones((drawn.features.shape[1], 3), np.float32))
    assert api.train(drawn, pretrained).rows[0]["accuracy_mean"] is None
    with pytest.raises(rg.InputError, match="has no split"):
        api.audit(drawn, pretrained, "pgd")
    with pytest.raises(rg.InputError, match="has no split"):
        api.attack(drawn, "pgd", pretrained)


def test_a_released_model_is_still_scored_on_the_split_of_its_training():
    dataset = rg.read_dataset(RELEASED / "edges.csv", RELEASED / "nodes.csv").replace(split_drawn=True)
    results = api.predict(dataset, model=RELEASED / "models/nodes-gcn.safetensors")
    assert results.rows[0]["scored_nodes"] == len(dataset.split.test)


def test_a_class_that_the_model_lacks_leaves_predictions_but_no_score(trained, tmp_path):
    rows = [row | {"label": "other"} if row["label"] == CLASSES[1] else row for row in node_rows()]
    content = succeed(tmp_path / "out", "predict", *write_tables(tmp_path, rows), f"--model={trained}")
    assert (
        content["rows"][0]["accuracy_mean"] is None and "lacks these classes: 'other'" in content["notes"][-1]
    )
    assert len(records(tmp_path / "out/predictions.csv")) == len(IDS)


def test_without_features_the_method_is_one_that_needs_none(tmp_path, capsys):
    flags = write_tables(tmp_path, [{name: row[name] for name in ("id", "label")} for row in node_rows()])
    assert succeed(tmp_path / "train", "train", *flags, QUICK)["rows"][0]["method"] == "gcn"
    succeed(tmp_path / "predict", "predict", *flags, f"--model={tmp_path}/train/model.safetensors")
    assert records(tmp_path / "predict/predictions.csv") == records(tmp_path / "train/predictions.csv")
    for command, able in (("train", "sfr-auto"), ("certify", "res-grace")):
        assert f"--method={able}" in refusal(
            capsys, command, *flags, "--method=sfr", f"--out={tmp_path}/other"
        )
    dataset = rg.read_dataset(tmp_path / "edges.csv", tmp_path / "nodes.csv")
    notes = api.audit(dataset, "mlp", "dice", budgets=[0], seeds=1).content["notes"]
    assert any("lose their point: mlp" in note for note in notes)


def test_a_filter_that_drops_no_edge_is_named():
    dense = DATASET.replace(features=DATASET.features.toarray() + 1)
    for dataset, idle in ((dense, True), (DATASET, False)):
        notes = api.audit(dataset, GCNJaccard(SMALL), "dice", budgets=[0], seeds=1).content["notes"]
        assert any("drops no edge" in note for note in notes) == idle


def test_an_inductive_model_learns_nothing_from_the_test_nodes_features(tmp_path, monkeypatch):
    seen, fit = [], fitting.fit
    monkeypatch.setattr(fitting, "fit", lambda *parts: seen.append(parts[2].features) or fit(*parts))
    for outlier in (1000, 9000):
        rows = [row | {"amount": 10 * place} for place, row in enumerate(node_rows())]
        rows[DATASET.split.test[0]]["amount"] = outlier
        flags = [*write_tables(tmp_path, rows), "--attack=random", "--budget=0", "--inductive", QUICK]
        succeed(tmp_path / str(outlier), "attack", *flags)
    np.testing.assert_array_equal(*map(dense, seen))


def test_the_default_method_is_sfr_auto_unless_the_settings_name_an_earlier_default():
    names = registry.DEFAULTS["nodes"].trained
    for dataset in (None, DATASET, DATASET.replace(has_features=False)):
        assert choices.default(names, "nodes", None, dataset) == "sfr-auto"
    assert choices.default(names, "nodes", {"sfr.finetune_epochs": 3}, DATASET) == "sfr"
