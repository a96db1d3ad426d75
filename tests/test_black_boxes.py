"""Any function from features and edges to scores is a victim, and one that only looks robust never passes."""

import inspect
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.special
from command_helpers import DATASET, SETTINGS, records, refusal, succeed, write_tables
from helpers import directed_dataset, tiny_collection, tiny_dataset

import robustgraph as rg
from launch import api, cli
from robustgraph.data import units

LARGER = tiny_dataset(150)
BLIND = {"attack": "random", "budgets": [0, 20]}


def averaged(x, edge_index, edge_weight=None):
    adjacency = np.eye(len(x))
    adjacency[edge_index[1], edge_index[0]] = 1 if edge_weight is None else edge_weight
    return adjacency @ x / adjacency.sum(axis=1, keepdims=True)


def by_centres(dataset):
    """A nearest-centre classifier over the mean of each node's neighbourhood."""
    x, train = dataset.features.astype("float32"), dataset.split.train
    x = x.toarray() if hasattr(x, "toarray") else x
    centres = np.stack([x[train][dataset.classes[train] == c].mean(0) for c in range(dataset.num_classes)])

    def model(x, edge_index, edge_weight=None):
        return 4 * averaged(x @ centres.T, edge_index, edge_weight) - 2 * (centres**2).sum(axis=1)

    return model


def arcs(dataset):
    return np.concatenate([dataset.pairs, dataset.pairs[:, ::-1]]).T


def accuracies(results):
    return [row["accuracy_mean"] for row in results.rows]


def kinds(results):
    return {note.kind for note in results.notes}


def test_a_file_names_the_model_and_the_flips_replay_in_numpy(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import numpy as np\n" + inspect.getsource(averaged) + inspect.getsource(by_centres)
    )
    given = [*write_tables(tmp_path), f"--model={tmp_path}/mine.py:by_centres"]
    content = succeed(tmp_path / "attack", "attack", *given, "--attack=dice", "--budget=60")
    (row,) = content["rows"]
    assert (row["method"], row["mode"]) == ("by_centres", "evasion")

    dataset = rg.read_dataset(tmp_path / "edges.csv", tmp_path / "nodes.csv")
    attacked, test = (
        dataset.perturbed(rg.read_flips(tmp_path / "attack/flips.csv", dataset)),
        dataset.split.test,
    )
    predicted = by_centres(dataset)(DATASET.features.toarray(), arcs(attacked)).argmax(axis=1)
    assert row["accuracy_mean"] == np.mean(predicted[test] == dataset.classes[test]) < row["clean_accuracy"]

    succeed(tmp_path / "predict", "predict", *given, f"--flips={tmp_path}/attack/flips.csv")
    written = [line["prediction"] for line in records(tmp_path / "predict/predictions.csv")]
    assert written == [dataset.class_names[number] for number in predicted]


def test_it_gets_the_numeric_columns_unscaled_and_in_order():
    amounts, ids = np.array([1000.5, 3, 250, 7, 0.1, 99]), list("fedcba")
    nodes = {"id": ids, "amount": amounts, "kind": list("xyxyxy"), "age": amounts[::-1] * 2}
    nodes |= {"label": ["10", "9", "10", "9", "10", "9"], "split": ["train"] * 4 + ["test"] * 2}
    edges = pd.DataFrame({"source": list("fe"), "target": list("ea"), "weight": [2.0, 0.5]})
    dataset, calls = rg.read_dataset(edges, pd.DataFrame(nodes)), []

    def model(x, edge_index, edge_weight):
        calls.append((x, edge_index, edge_weight))
        return averaged(x, edge_index, edge_weight)

    results = api.predict(dataset, model=model)
    x, edge_index, edge_weight = calls[0]
    np.testing.assert_array_equal(x, np.float32([amounts, amounts[::-1] * 2]).T, strict=True)
    np.testing.assert_array_equal(edge_index, [[0, 1, 1, 5], [1, 0, 5, 1]], strict=True)
    np.testing.assert_array_equal(edge_weight, np.float32([2, 2, 0.5, 0.5]), strict=True)
    assert list(results.predictions) == [("9", "10")[j] for j in model(*calls[0]).argmax(axis=1)]

    edited = np.concatenate([dataset.features, dataset.features[:1]])
    edited[1] = edited[2]
    np.testing.assert_allclose(units.Decoder(dataset)(edited), x[[0, 2, 2, 3, 4, 5, 0]], rtol=1e-4)


@pytest.mark.parametrize(
    "form",
    [
        lambda logits: scipy.special.softmax(logits, axis=1).tolist(),
        lambda logits: scipy.special.expit(logits[:, 1] - logits[:, 0]),
        lambda logits: logits[:, 1:] - logits[:, :1],
        lambda logits: logits.argmax(axis=1),
        lambda logits: logits[:, 1] > logits[:, 0],
        lambda logits: np.array(["ham", "spam"])[logits.argmax(axis=1)],
    ],
    ids=["probabilities", "one probability", "one logit", "numbers", "booleans", "names"],
)
def test_every_form_of_answer_gives_the_same_figures(form):
    two = LARGER.replace(classes=np.minimum(LARGER.classes, 1), class_names=("spam", "ham"))
    model = by_centres(units.with_sorted_classes(two))
    plain, formed = (api.audit(two, model=f, **BLIND) for f in (model, lambda *given: form(model(*given))))
    assert accuracies(formed) == accuracies(plain) and accuracies(plain)[0] > 0.7


def stored(model):
    return lambda x, edge_index: model(x, arcs(LARGER))


def cached_by_size(model):
    kept = {}
    return lambda x, edge_index: model(x, kept.setdefault(edge_index.shape, edge_index))


def stored_in_one_layer(model):
    return lambda x, edge_index: model(averaged(x, arcs(LARGER)), edge_index)


def noisy(model):
    rng = np.random.default_rng(0)
    return lambda x, edge_index: model(x * (rng.random(x.shape) < 0.98), edge_index)


def nan_when_isolated(model):
    return lambda x, edge_index: np.where(
        np.isin(np.arange(len(x)), edge_index)[:, None], model(x, edge_index), np.nan
    )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (stored, "keeps an adjacency of its own"),
        (cached_by_size, "keeps an adjacency of its own"),
        (stored_in_one_layer, "along edges that were removed"),
        (noisy, "dropout is probably left on"),
        (lambda model: rg.black_box(stored(noisy(model)), random=True), "keeps an adjacency of its own"),
        (lambda model: rg.black_box(model, uses_edges=False), "change with the edges"),
        (lambda model: lambda x, arcs: model(x, arcs)[:, [1, 2, 0]], "no better than chance"),
        (lambda model: lambda x, arcs: model(x, arcs)[:, [1, 0, 2]], "in another order"),
        (lambda model: lambda x, arcs: model(x, arcs)[:, :2], "2 scores a row, but there are 3 classes"),
        (lambda model: lambda x, arcs: model(x, arcs).T, r"shape \(3, 150\)"),
        (lambda model: lambda x, arcs: (model(x, arcs), x), "tuple that is no array"),
        (lambda model: lambda x, arcs: np.full(len(x), "cat"), "the class 'cat'"),
        (nan_when_isolated, "NaN or infinity in"),
        (lambda model: rg.GCN(), "comes with its parameters"),
        (lambda model: 3, "got a int"),
    ],
)
def test_a_model_that_would_mislead_is_refused(spoil, message):
    with pytest.raises(rg.InputError, match=message):
        api.audit(LARGER, model=spoil(by_centres(LARGER)), **BLIND)


def test_what_cannot_be_refused_is_named():
    model, x = by_centres(LARGER), LARGER.features.toarray()
    beforehand = model(x, arcs(LARGER))
    cases = {
        "holds-rows": lambda x, edge_index: model(x, edge_index) + beforehand,
        "random-model": rg.black_box(noisy(model), random=True),
    }
    for kind, doubtful in cases.items():
        assert kind in kinds(api.audit(LARGER, model=doubtful, **BLIND))

    def normalised(x, edge_index):
        return model(x / np.linalg.norm(x) * 30, edge_index)

    for honest in (model, normalised, rg.black_box(lambda x, arcs: model(x, arcs[:, :0]), uses_edges=False)):
        assert not kinds(api.audit(LARGER, model=honest, **BLIND)) & set(cases)


def test_a_model_that_was_trained_on_scaled_features_is_stopped():
    x = LARGER.features.toarray() @ np.eye(3).repeat(30, axis=0) * [1, 50, 1] + [0, 900, 0]
    parts = {node: name for name, part in LARGER.split._asdict().items() for node in part}
    nodes = pd.DataFrame(x, columns=list("abc")).assign(id=range(150), label=LARGER.classes, split=parts)
    dataset = rg.read_dataset(pd.DataFrame(LARGER.pairs, columns=["source", "target"]), nodes)
    with pytest.raises(rg.InputError, match="expect scaled features"):
        api.predict(dataset, model=by_centres(dataset))
    np.testing.assert_array_equal(rg.unscaled(dataset).features, np.float32(x))


def test_an_exception_shows_the_users_own_frames(tmp_path, capsys):
    (tmp_path / "mine.py").write_text("def net(dataset):\n    return lambda x, edge_index: x @ x\n")
    assert cli.run(["predict", *write_tables(tmp_path), f"--model={tmp_path}/mine.py:net"]) == 2
    message = capsys.readouterr().err
    assert "net(x, edge_index) failed" in message and 'mine.py", line 2' in message
    assert message.count("File ") == 1
    assert "Did you mean 'net'" in refusal(capsys, "audit", f"--model={tmp_path}/mine.py:nett")
    assert "mine.py:NAME" in refusal(capsys, "audit", f"--model={tmp_path}/mine.py")


def test_a_module_names_the_model_too(tmp_path):
    content = succeed(tmp_path / "out", "predict", *write_tables(tmp_path), f"--model={__name__}:by_centres")
    assert content["rows"][0]["method"] == "by_centres"


def test_queries_are_counted_and_limited():
    calls, model = [], by_centres(LARGER)

    def counted(*given):
        calls.append(None)
        return model(*given)

    assert api.audit(LARGER, model=counted, **BLIND).content["model_queries"] == len(calls)
    calls.clear()
    searched = api.audit(LARGER, model=counted, attack="anneal", budgets=[0, 10, 20], max_queries=200)
    assert 100 < len(calls) <= 200 and accuracies(searched)[2] < accuracies(searched)[0] - 0.05
    calls.clear()
    with pytest.raises(rg.InputError, match="the 30 queries"):
        api.certify(LARGER, model=counted, max_queries=30)
    assert len(calls) == 30


def test_stored_flips_are_scored_again(tmp_path):
    model, state = by_centres(LARGER), {"changed": False}

    def service(x, edge_index):
        """It changes only for graphs with added edges, which its examination does not show."""
        grown = edge_index.shape[1] > 2 * LARGER.num_edges
        return model(x, edge_index) * (-1 if state["changed"] and grown else 1)

    options = {"attack": "random", "budgets": [20], "scenario": rg.Scenario(changes="add"), "out": tmp_path}
    before = api.audit(LARGER, model=service, **options)
    state["changed"] = True
    after = api.audit(LARGER, model=service, **options)
    assert "resumed" in kinds(after) and accuracies(after)[0] < 0.2 < accuracies(before)[0]


def test_poison_reaches_a_model_that_can_be_retrained():
    train, seen = LARGER.split.train, []

    def retrain(x, edge_index):
        seen.append(edge_index.shape[1])
        return by_centres(LARGER.replace(features=averaged(x, edge_index), split=(train, [], [])))

    clean = retrain(LARGER.features.toarray(), arcs(LARGER))
    options = {"attack": "random", "budgets": [10, 20], "scenario": rg.Scenario("poisoning", changes="add")}
    results = api.audit(LARGER, model=rg.black_box(clean, retrain=retrain), **options)
    assert seen == [2 * (LARGER.num_edges + flips) for flips in (0, 10, 20)]
    assert {row["mode"] for row in results.rows} == {"poisoning"}
    with pytest.raises(rg.InputError, match="poison cannot reach it"):
        api.audit(LARGER, model=rg.black_box(clean, retrain=lambda *_: clean), **options)


def test_one_model_gets_the_same_votes_and_certificates_in_jax_and_outside():
    saved = api.train(DATASET, "gcn", settings=SETTINGS).model
    method = rg.GCN(epochs=12, hidden=8)

    def outside(x, edge_index):
        graph = rg.Graph.create(x, edge_index.T, capacity=128)
        return np.asarray(method.apply(saved.params, graph))

    options = {"beta": 0.8, "samples": 40, "seed": 3}
    inside, found = (api.certify(DATASET, model=model, **options) for model in (saved, outside))
    for name in ("prediction", "votes_top", "insertion_radius", "deletion_radius", "no_edge_prediction"):
        np.testing.assert_array_equal(getattr(found.certificates, name), getattr(inside.certificates, name))
    assert found.model is None and found.certificates.insertion_radius.max() > 0

    deployed = api.predict(DATASET, model=inside.model, samples=40, seed=4)
    assert list(api.predict(DATASET, model=outside, **options | {"seed": 4}).predictions) == list(
        deployed.predictions
    )
    pair = api.certify(DATASET, model=(method, saved.params), **options)
    np.testing.assert_array_equal(pair.certificates.votes_top, inside.certificates.votes_top)


def test_beta_is_chosen_and_an_audit_certifies_the_smoothed_model(tmp_path):
    model = by_centres(DATASET)
    chosen = api.certify(DATASET, model=model, radius=1, samples=40, seed=0, out=tmp_path)
    assert "tables" in chosen.content and not (tmp_path / "model.safetensors").exists()
    (entry, *_) = api.audit(DATASET, model=model, beta=0.7, samples=40, **BLIND).content["certificates"]
    assert (entry["method"], entry["beta"]) == ("smoothed-model", 0.7)
    with pytest.raises(rg.InputError, match="tight rule"):
        api.certify(DATASET, model=model, rule="exact")


def test_arcs_keep_their_direction_and_weights():
    dataset = directed_dataset()
    model, results = by_centres(dataset), api.attack(dataset, "random", model=by_centres(dataset), budget=20)
    attacked, test = dataset.perturbed(results.perturbation), dataset.split.test
    predicted = model(dataset.features.toarray(), attacked.pairs.T, attacked.weights).argmax(axis=1)
    assert accuracies(results) == [np.mean(predicted[test] == dataset.classes[test])]


def test_new_nodes_reach_it_as_new_rows():
    model = by_centres(DATASET)
    results = api.attack(DATASET, "inject", model=model, scenario=rg.Scenario(inject=4), max_queries=100)
    attacked, test = DATASET.perturbed(results.perturbation), DATASET.split.test
    predicted = model(attacked.features.toarray(), arcs(attacked)).argmax(axis=1)
    assert attacked.num_nodes > DATASET.num_nodes
    assert accuracies(results) == [np.mean(predicted[test] == DATASET.classes[test])]


def test_a_model_of_whole_graphs_gets_the_batch():
    shapes = units.with_sorted_classes(tiny_collection())

    def model(x, edge_index, *, batch):
        return np.eye(batch.max() + 1)[batch].T @ averaged(x, edge_index)[:, :3]

    results = api.attack(shapes, "random", model=model, budget=5)
    attacked, test = shapes.perturbed(results.perturbation), shapes.split.test
    predicted = model(shapes.features, arcs(attacked), batch=shapes.graph_index).argmax(axis=1)
    assert accuracies(results) == [np.mean(predicted[test] == shapes.classes[test])]


def test_without_pytorch_all_else_works_and_the_extra_is_named(tmp_path):
    (tmp_path / "net.py").write_text("import torch\n")
    program = f"""
import sys, robustgraph as rg, launch.api
rg.black_box(len)
assert "torch" not in sys.modules
sys.modules["torch"] = None
net = {str(tmp_path)!r} + "/net.py:net"
for attempt in (lambda: rg.from_torch(None), lambda: launch.api.predict(model=net)):
    try:
        attempt()
    except rg.InputError as error:
        print(error)
"""
    shown = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert shown.count("robustgraph[torch]") == 2
