"""Classifying whole graphs: batches, attacks inside each graph, TU folders and the commands."""

import html

import jax
import numpy as np
import pytest
from command_helpers import records, refusal, succeed
from helpers import KEY, pair_set, quick, tiny_collection

import robustgraph as rg
from attacks import Knowledge
from robustgraph import registry
from robustgraph.data.readers import read_collection
from robustgraph.graphs.batches import batches

DATASET = tiny_collection()
GRAPH, INDEX, METHOD = DATASET.graph(), DATASET.graph_index, quick(rg.GraphClassifier())
FILES = {
    "A": "1, 2\n2, 1\n3, 4\n4, 3\n4, 5\n5, 4\n",
    "graph_indicator": "1\n1\n2\n2\n2\n3\n",
    "graph_labels": "-1\n1\n1\n",
    "graph_split": "train\ntrain\ntest\n",
    "node_labels": "0\n2\n2\n0\n0\n2\n",
}


def folder(path, files):
    path.mkdir(exist_ok=True)
    for part, text in files.items():
        (path / f"Mine_{part}.txt").write_bytes(text.encode())
    return path


@pytest.fixture(scope="module")
def params():
    return METHOD.fit(KEY, GRAPH, DATASET.labels())[0]


def test_a_padded_batch_holds_whole_graphs_and_its_padding_counts_for_nothing(params):
    batch, places = jax.jit(lambda key: batches(GRAPH, 7)(key))(KEY)
    assert len(set(places.tolist())) == 7 and not batch.graph_index.real_nodes.all()
    np.testing.assert_allclose(METHOD.apply(params, batch), METHOD.apply(params, GRAPH)[places], atol=1e-4)
    _, running = METHOD.network(params, METHOD.prepare(params, batch.inputs), batch.adjacency, training=True)
    other = batch.replace(features=batch.features + 9 * ~batch.graph_index.real_nodes[:, None])
    _, same = METHOD.network(params, METHOD.prepare(params, other.inputs), batch.adjacency, training=True)
    np.testing.assert_allclose(running[-1]["variance"], same[-1]["variance"], rtol=1e-5)


def test_every_graph_gets_its_turn_when_the_chosen_ones_overflow_a_batch():
    index = np.repeat(range(44), [20] * 4 + [1] * 40)
    draw = batches(rg.Graph.create(np.ones((120, 1)), [], 4, index), 8, jax.numpy.arange(4))
    drawn = jax.jit(jax.vmap(draw))(jax.random.split(KEY, 20))
    kept = np.asarray(jax.vmap(lambda index: index.real_graphs)(drawn.graph.graph_index))
    assert not kept.all() and set(np.asarray(drawn.places)[kept]) == {0, 1, 2, 3}


@pytest.mark.parametrize("name", ["random", "pgd", "prbcd", "lrbcd", "grbcd"])
def test_an_attack_gives_each_test_graph_its_share_and_joins_no_two(params, name):
    attack, test = quick(registry.attack(name)), DATASET.test_labels()
    objective, budget = rg.evasion(METHOD, params, test), DATASET.edges_at_stake // 3
    threat = attack.threat(budget, mode="evasion", degree_share=None)
    flips, _ = attack(KEY, GRAPH, Knowledge(DATASET.labels(), test, objective), threat)
    owners = INDEX[flips.pairs]
    assert len(pair_set(flips.pairs)) == budget and (owners[:, 0] == owners[:, 1]).all()
    edges = np.bincount(INDEX[DATASET.pairs[:, 0]]) * np.isin(range(18), DATASET.split.test)
    assert np.abs(np.bincount(owners[:, 0], minlength=18) - edges * budget / edges.sum()).max() < 1
    assert name == "random" or objective(KEY, flips.apply(GRAPH)) > objective(KEY, GRAPH)


def test_a_jraph_batch_comes_back_whole():
    back = rg.from_jraph_batch(rg.to_jraph(DATASET))
    for part in ("features", "pairs", "classes", "graph_index"):
        np.testing.assert_array_equal(getattr(back, part), getattr(DATASET, part))
    np.testing.assert_array_equal(back.split.test, DATASET.split.test)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(", ", ";"),
        lambda text: text.replace(", ", "\t").replace("\n", "\n\n"),
        lambda text: text.replace(", ", " ").upper().rstrip(),
        lambda text: ("from, to\n" if "," in text else "value\n") + text,
    ],
    ids=["clean", "windows", "semicolons", "empty rows", "typed", "headers"],
)
def test_a_tu_folder_as_people_save_it(tmp_path, change):
    found = read_collection(folder(tmp_path, {part: change(text) for part, text in FILES.items()}))
    assert (found.pairs.tolist(), found.graph_index.tolist()) == (
        [[0, 1], [2, 3], [3, 4]],
        [0, 0, 1, 1, 1, 2],
    )
    assert [found.class_names[c] for c in found.classes] == ["-1", "1", "1"]
    assert (found.split.test.tolist(), found.item_ids.tolist()) == ([2], ["1", "2", "3"])
    assert np.asarray(found.graph().features).argmax(axis=1).tolist() == [0, 1, 1, 0, 0, 1]


def test_a_class_name_keeps_its_spaces(tmp_path):
    found = read_collection(
        folder(tmp_path, FILES | {"graph_labels": "très toxique\nnot toxic\nnot toxic\n"})
    )
    assert [found.class_names[c] for c in found.classes] == ["très toxique", "not toxic", "not toxic"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"A": "1, 2\n2, 3\n"}, "row 2 joins the graphs 1 and 2"),
        ({"A": "0, 1\n"}, "numbered from 1 to 6"),
        ({"graph_labels": "0\n1\n0\n1\n0\n"}, "5 rows, but there are 3 graphs"),
        ({"graph_indicator": "1\n1\n3\n3\n3\n4\n"}, "gives graph 2 no node"),
        ({"node_attributes": "1\n2\nnan\n4\n5\n6\n"}, "row 3"),
    ],
)
def test_a_bad_tu_folder_is_refused_with_the_cause(tmp_path, changes, message):
    with pytest.raises(rg.InputError, match=message):
        read_collection(folder(tmp_path, FILES | changes))


@pytest.mark.exhaustive
def test_the_commands_work_in_a_chain_on_a_users_folder(tmp_path, capsys):
    rows = {
        "A": DATASET.pairs + 1,
        "graph_indicator": INDEX[:, None] + 1,
        "node_attributes": DATASET.features,
    }
    rows["graph_labels"] = DATASET.classes[:, None] > 0
    texts = {part: "\n".join(", ".join(map(str, row)) for row in 1 * values) for part, values in rows.items()}
    mine = f"--graphs={folder(tmp_path / 'mine', texts)}"
    small = "--set=res-graphcl.epochs=4,res-graphcl.layers=1"

    succeed(tmp_path / "attack", "attack", mine, "--attack=random", "--rate=0.2", "--set=gcn.layers=1")
    flips = f"--flips={tmp_path / 'attack/flips.csv'}"
    trained = succeed(tmp_path / "train", "train", mine, "--method=res-graphcl", small, "--embeddings")
    assert 0 <= trained["rows"][0]["roc_auc_mean"] <= 1
    ids = [str(number) for number in range(1, 19)]
    assert [row["node"] for row in records(tmp_path / "train/embeddings.csv")] == ids
    model = f"--model={tmp_path / 'train/model.safetensors'}"
    succeed(tmp_path / "certify", "certify", mine, model, flips, "--beta=0.9", "--radius=1", "--deletions=2")
    certificates = records(tmp_path / "certify/certificates.csv")
    assert [row["node"] for row in certificates] == ids
    for row in certificates:
        assert int(row["certified"]) == (float(row["margin"]) > 1 - 0.9**2 * (2 - 1 / 0.9))

    succeed(tmp_path / "anchors", "certify", mine, model, "--anchors=3")
    kept = f"--model={tmp_path / 'anchors/anchors.safetensors'}"
    assert succeed(tmp_path / "moved", "certify", mine, kept, flips)["rows"][0]["accuracy_mean"] is None
    before, after = (rg.load_model(tmp_path / name / "anchors.safetensors") for name in ("anchors", "moved"))
    np.testing.assert_array_equal(before.params["probe"]["weight"], after.params["probe"]["weight"])

    audit = ["--methods=gcn", "--attack=random", "--rates=0,0.2", "--seeds=1", "--set=gcn.layers=1"]
    succeed(tmp_path / "audit", "audit", mine, *audit)
    report = html.unescape((tmp_path / "audit/report.html").read_text("utf-8"))
    assert "20% of the test graphs' edges" in report and "of the edges" not in report

    assert "not defined for classifying graphs" in refusal(capsys, "attack", mine, "--attack=nettack")
    assert "does not classify graphs" in refusal(capsys, "train", mine, "--method=sfr")
    assert "graphs" in refusal(capsys, "predict", model)


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("mutag", (188, 3371, 3721)),
        ("proteins", (1113, 43471, 81044)),
        ("ogbg-molhiv", (41127, 1049163, 1129688)),
    ],
)
def test_named_collections_have_their_published_sizes(name, sizes):
    found = rg.load_dataset(name)
    assert (found.num_items, found.num_nodes, found.num_edges) == sizes
