"""The files in samples/f320390 were written by the first release. They must open and mean the same."""

import functools
import json
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors
import safetensors.numpy

import robustgraph as rg
from robustgraph import hyperparameters, registry
from robustgraph.auditing.saved_settings import rebuilt
from robustgraph.data.encoding import Column

SAMPLES = Path(__file__).parent / "samples" / "f320390"
LOGITS = safetensors.numpy.load_file(SAMPLES / "logits.safetensors")


@functools.cache
def dataset(kind):
    if kind == "graphs":
        return rg.read_collection(SAMPLES / "graphs")
    return rg.read_dataset(
        SAMPLES / "edges.csv", SAMPLES / {"nodes": "nodes.csv", "bare": "bare-nodes.csv"}[kind]
    )


def opened(stem):
    return rg.load_model(SAMPLES / "models" / f"{stem}.safetensors")


def test_every_model_has_its_logits():
    assert {path.stem for path in (SAMPLES / "models").iterdir()} == set(LOGITS)


@pytest.mark.parametrize("stem", sorted(LOGITS))
def test_a_model_gives_the_same_logits(stem):
    model = opened(stem)
    graph = dataset(stem.split("-")[0]).encoded_as(model.columns).graph()
    method = rebuilt(model.method, graph.task, model.settings, registry.method)
    stored = hyperparameters.flattened(model.settings)
    assert stored.items() <= hyperparameters.flattened(hyperparameters.as_dict(method)).items()
    logits = method.apply(model.params, graph, jax.random.key(1))
    np.testing.assert_allclose(logits, LOGITS[stem], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("stem", ["nodes-gcn", "bare-gcn"])
def test_a_model_opens_whole_and_loses_only_its_text_when_saved_again(stem, tmp_path):
    with safetensors.safe_open(SAMPLES / "models" / f"{stem}.safetensors", "numpy") as file:
        header, vocabulary = file.metadata(), json.loads(file.get_tensor("vocabulary").tobytes())
    model = opened(stem)
    assert (header["format_version"], model.seen) == ("1", None)
    for part in ("method", "settings", "trained_on"):
        assert getattr(model, part) == json.loads(header[part])
    assert list(model.class_names) == vocabulary["class_names"]
    columns = json.loads(json.dumps([column._asdict() for column in model.columns]))
    assert columns == [Column._field_defaults | column for column in vocabulary["columns"]]

    rg.save_model(path := tmp_path / "model.safetensors", model)
    assert b"acct-" not in path.read_bytes() and b"Oslo" not in path.read_bytes()
    old, new = (dataset(stem.split("-")[0]).encoded_as(m.columns) for m in (model, rg.load_model(path)))
    assert (old.features != new.features).sum() == 0


def test_reading_with_a_models_columns_gives_its_encoding():
    columns = opened("nodes-gcn").columns
    read = rg.read_dataset(SAMPLES / "edges.csv", SAMPLES / "nodes.csv", columns=columns)
    assert (read.features != dataset("nodes").encoded_as(columns).features).sum() == 0
    assert read.features[0, 1] == np.float32(0.00027), "that release left small numbers as they were"


def test_the_flips_are_the_same():
    nodes = dataset("nodes")
    flips = rg.read_flips(SAMPLES / "flips.csv", nodes)
    found = {
        (*sorted(nodes.ids[pair]), bool(added)) for pair, added in zip(flips.pairs, flips.added, strict=True)
    }
    assert found == {
        ("acct-20", "acct-23", False),
        ("acct-05", "acct-14", False),
        ("acct-08", "acct-18", True),
        ("acct-16", "acct-18", True),
    }
