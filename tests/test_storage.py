import collections
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors
import safetensors.numpy
from flax.core import freeze

from robustgraph import GCN, IdDigests, InputError
from robustgraph.data.dataset import Column
from robustgraph.data.storage import SavedModel, load_model, save_model
from robustgraph.data.synthetic import synthetic_dataset

SAMPLE = Path(__file__).parent / "samples" / "model-v1.safetensors"
MODEL = SavedModel(
    method="res-grace",
    settings={"beta": 0.9, "encoder": {"widths": [8, 4], "norm": None}},
    params={"weight": np.arange(6, dtype=np.float32).reshape(2, 3)},
    class_names=("007", "NA", "é東"),
    columns=(
        Column("age", offset=41.5, scale=0.1, bounds=(-2, 3)),
        Column("place", 2, offset=(0, 1), scale=(2, 3)),
        Column("town", 2, IdDigests.in_order(("", "=1+1"))),
    ),
    trained_on={"dataset": "mine", "seed": 3},
    seen=IdDigests.of(["ann", "bo"]),
)


@pytest.fixture
def path(tmp_path):
    save_model(tmp_path / "new" / "model.safetensors", MODEL)
    return tmp_path / "new" / "model.safetensors"


def header(path):
    with safetensors.safe_open(path, "numpy") as file:
        return file.metadata()


def test_everything_beside_the_parameters_comes_back(path):
    assert load_model(path)._replace(params=None) == MODEL._replace(params=None)
    assert json.loads(header(path)["settings"]) == MODEL.settings


MATRIX = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.mark.parametrize(
    "params",
    [
        None,
        MATRIX,
        {"views": [MATRIX.T, MATRIX[::2, ::-1], np.broadcast_to(MATRIX[0], (2, 4))]},
        {"layers": {0: (MATRIX, None), 1: []}, "named": {"0": (), "\ud800": {}}},
        {"a.b": MATRIX, "a": {"b": -MATRIX}, "vocabulary": MATRIX + 1},
        [np.float32(2), 0.1, 2**40, True, np.zeros((0, 3), np.int32), np.array([True, False])],
        (MATRIX.astype(jnp.bfloat16).T, jnp.bfloat16(1.5), MATRIX.astype(np.float16)),
    ],
)
def test_parameters_keep_their_structure_dtypes_and_values(path, params):
    save_model(path, MODEL._replace(params=params))
    loaded = load_model(path).params
    assert jax.tree.structure(loaded) == jax.tree.structure(params)
    for found, wanted in zip(jax.tree.leaves(loaded), jax.tree.leaves(params), strict=True):
        np.testing.assert_array_equal(np.asarray(found), np.asarray(wanted), strict=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"params": {"a": [collections.namedtuple("Layer", "w")(MATRIX)]}}, r"params\.a\.0: it is a Layer"),
        ({"params": {"a": "text"}}, "it is a str"),
        ({"params": {(1, 2): MATRIX}}, r"key \(1, 2\)"),
        ({"params": np.array([object()])}, "dtype is object"),
        ({"params": [jax.random.key(0)]}, "random key"),
        ({"settings": {"activation": abs}}, "settings"),
    ],
)
def test_what_cannot_be_stored_is_refused_and_the_old_file_stays(path, change, message):
    before = path.read_bytes()
    with pytest.raises(InputError, match=message):
        save_model(path, MODEL._replace(**change))
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_an_unwritable_place_is_named(path):
    for place in (path / "model.safetensors", path.parent):
        with pytest.raises(InputError, match="Cannot write"):
            save_model(place, MODEL)


def test_frozen_parameters_come_back_as_dicts(path):
    save_model(path, MODEL._replace(params=freeze({"params": {"Dense_0": {"kernel": MATRIX}}})))
    loaded = load_model(path).params
    assert jax.tree.map(lambda leaf: leaf.tolist(), loaded) == {
        "params": {"Dense_0": {"kernel": MATRIX.tolist()}}
    }


def test_no_id_or_category_can_be_read_from_a_file(path):
    ids, towns = ("account-17", "account-4"), ("Reykjavik", "Valparaiso")
    columns = (Column("id", 2, ids), Column("town", 2, towns))
    loaded = []
    for _ in range(2):
        save_model(path, MODEL._replace(columns=columns, seen=IdDigests.of(ids[:1])))
        assert not [text for text in ids + towns if text.encode() in path.read_bytes()]
        loaded.append(model := load_model(path))
        assert [column.name for column in model.columns] == ["id", "town"]
        assert model.columns[1].categories.positions(["Valparaiso", "Oslo", "Reykjavik"]).tolist() == [
            1,
            -1,
            0,
        ]
        assert model.seen.contains(ids).tolist() == [True, False]
    assert loaded[0].columns[0].categories.digests != loaded[1].columns[0].categories.digests


def test_having_seen_nothing_is_not_the_same_as_unknown(path):
    for seen in (None, IdDigests.of([])):
        save_model(path, MODEL._replace(seen=seen))
        assert load_model(path).seen == seen


def test_a_flipped_bit_in_any_byte_is_noticed(path):
    content = path.read_bytes()
    for at, byte in enumerate(content):
        path.write_bytes(content[:at] + bytes([byte ^ 1 << at % 8]) + content[at + 1 :])
        with pytest.raises(InputError, match=path.name):
            load_model(path)


@pytest.mark.parametrize("size", [0, 5, 100, -1])
def test_a_truncated_file_is_refused(path, size):
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(InputError, match=rf"{path.name} is not an intact model"):
        load_model(path)


def test_other_paths_and_files_are_refused(path):
    with pytest.raises(InputError, match="new is not a file"):
        load_model(path.parent)
    with pytest.raises(InputError, match="absent does not exist"):
        load_model(path.parent / "absent")
    safetensors.numpy.save_file({"weight": MATRIX}, path)
    with pytest.raises(InputError, match="not a robustgraph model"):
        load_model(path)


def test_a_newer_version_asks_for_an_upgrade(path):
    safetensors.numpy.save_file({"weight": MATRIX}, path, header(path) | {"format_version": "3"})
    with pytest.raises(InputError, match=r"format version 3.*Upgrade"):
        load_model(path)


def test_the_sample_of_version_1_still_predicts():
    model, dataset = load_model(SAMPLE), synthetic_dataset(600, on_topic=0.25)
    assert (model.method, model.trained_on) == ("gcn", {"dataset": "synthetic", "seed": 0})
    assert (model.class_names, model.columns) == (dataset.class_names, dataset.columns)
    logits = GCN(**model.settings).apply(model.params, dataset.graph())
    assert "".join(map(str, logits[:24].argmax(axis=1).tolist())) == "012301200123011001210120"
    np.testing.assert_allclose(logits[0], [1.309, -1.643, -2.130, -3.576], atol=0.02)
