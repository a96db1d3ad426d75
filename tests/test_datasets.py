"""The named data sets and published attacks against their known counts, and downloads from a local server."""

import csv
import hashlib
import http.server
import json
import os
import pickle
import socket
import threading
from pathlib import Path

import numpy as np
import pytest

from launch import cli
from robustgraph import InputError, load_dataset, load_published
from robustgraph.data import download
from robustgraph.data.catalog import DATASETS
from robustgraph.data.planetoid import read_pickle
from robustgraph.data.published import published_files

PUBLIC_HOST = download._HOST
FILE, CONTENT = "planetoid/sample", b"a graph"
COUNTS = {  # nodes, edges, features, classes, train, val, test
    "cora": (2485, 5069, 1433, 7, 247, 249, 1988),
    "citeseer": (2110, 3668, 3703, 6, 210, 211, 1688),
    "cora-ml": (2810, 7981, 2879, 7, 280, 282, 2248),
    "polblogs": (1222, 16714, 1490, 2, 121, 123, 978),
    "pubmed": (19717, 44324, 500, 3, 1971, 1972, 15774),
    "cora-planetoid": (2708, 5278, 1433, 7, 140, 500, 1000),
    "citeseer-planetoid": (3327, 4552, 3703, 6, 120, 500, 1000),
    "pubmed-planetoid": (19717, 44324, 500, 3, 60, 500, 1000),
}


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Stands in for the public host in every test here. It answers with `content`, or with 404."""

    class Handler(http.server.BaseHTTPRequestHandler):
        content, requests = None, 0

        def do_GET(self):
            Handler.requests += 1
            self.send_response(404 if self.content is None else 200)
            self.end_headers()
            self.wfile.write(self.content or b"")

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as listening:
        threading.Thread(target=listening.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(download, "_HOST", f"http://127.0.0.1:{listening.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield Handler
        listening.shutdown()


@pytest.fixture
def cached(tmp_path, monkeypatch):
    """Where the sample file belongs in an empty cache."""
    monkeypatch.setenv("ROBUSTGRAPH_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("ROBUSTGRAPH_DATA", raising=False)
    monkeypatch.setattr(download, "checksums", lambda: {FILE: hashlib.sha256(CONTENT).hexdigest()})
    return tmp_path / "cache/data" / FILE


def test_a_file_is_downloaded_once(server, cached):
    server.content = CONTENT
    assert download.fetch(FILE) == download.fetch(FILE) == cached
    assert cached.read_bytes() == CONTENT and server.requests == 1


@pytest.mark.parametrize("cause", ["SHA-256 is wrong", "HTTP 404", "ConnectionError"])
def test_a_failed_download_says_what_to_put_where(server, cached, monkeypatch, cause):
    server.content = CONTENT[:-1] if "SHA" in cause else None
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        if cause == "ConnectionError":
            monkeypatch.setattr(download, "_HOST", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(InputError, match=cause) as caught:
            download.fetch(FILE)
    assert download.url(FILE) in str(caught.value) and str(caught.value).endswith(str(cached.parent))
    assert not any(cached.parent.iterdir())
    cached.write_bytes(CONTENT)
    assert download.fetch(FILE) == cached


def test_a_wrong_file_in_the_cache_is_named_and_then_replaced(server, cached):
    cached.parent.mkdir(parents=True)
    cached.write_bytes(b"<html>")
    with pytest.raises(InputError, match="whose copy fails its SHA-256 check"):
        download.fetch(FILE)
    server.content = CONTENT
    assert download.fetch(FILE).read_bytes() == CONTENT


def test_the_data_folder_comes_first_and_is_never_written(server, cached, tmp_path):
    server.content, local = CONTENT, tmp_path / "data" / FILE
    local.parent.mkdir(parents=True)
    assert download.fetch(FILE, tmp_path / "data") == cached and not local.exists()
    local.write_bytes(CONTENT)
    assert download.fetch(FILE, tmp_path / "data") == local
    local.write_bytes(b"other")
    with pytest.raises(InputError, match="fails its SHA-256"):
        download.fetch(FILE, tmp_path / "data")
    assert local.read_bytes() == b"other"


@pytest.mark.parametrize("name", ["os\nmkdir", "builtins\nopen", "numpy\nload", "numpy\nndarray.tofile"])
def test_a_pickle_may_name_only_plain_data(tmp_path, name):
    (tmp_path / "bad").write_bytes(f"c{name}\n(V{tmp_path}/made\ntR.".encode())
    with pytest.raises(InputError, match="not plain data"):
        read_pickle(tmp_path / "bad")
    assert not (tmp_path / "made").exists()
    (tmp_path / "good").write_bytes(pickle.dumps({0: [1, 2]}, protocol=2))
    assert read_pickle(tmp_path / "good") == {0: [1, 2]}


def test_every_data_set_has_known_counts():
    assert DATASETS.keys() == {"synthetic", *COUNTS}


@pytest.mark.real_data
@pytest.mark.parametrize("name", COUNTS)
def test_counts(name):
    data = load_dataset(name)
    found = (data.num_nodes, data.num_edges, data.features.shape[1], data.num_classes, *map(len, data.split))
    assert found == COUNTS[name] and DATASETS[name].startswith(f"{data.num_nodes:,} ")
    assert data.has_features == (name != "polblogs")
    assert (data.classes < 0).sum() == (15 if name == "citeseer-planetoid" else 0)
    # Labels in another order than the edges would agree only by chance.
    assert np.mean(np.equal(*data.classes[data.pairs].T)) > 0.7


@pytest.mark.real_data
def test_urls_and_hashes_match_the_manifest(monkeypatch):
    manifest = Path(os.environ["ROBUSTGRAPH_DATA"], "MANIFEST.tsv")
    if not manifest.exists():
        pytest.skip("the data folder has no manifest")
    with manifest.open(encoding="utf-8") as file:
        listed = {row["path"]: row for row in csv.DictReader(file, delimiter="\t")}
    for path, checksum in download.checksums().items():
        assert download.url(path).replace(download._HOST, PUBLIC_HOST) == listed[path]["url"]
        assert checksum == listed[path]["sha256"] and listed[path]["status"].startswith("identical")


def touching_train(published):
    return np.isin(published.perturbation.pairs, published.dataset.split.train).any(axis=1).mean()


@pytest.mark.real_data
@pytest.mark.parametrize("name", ["cora", "citeseer", "cora-ml", "polblogs", "pubmed"])
def test_pro_gnn_flips_exactly_its_rate(name):
    dataset = load_dataset(name)
    assert list(published_files(name, "pro-gnn", "mettack")) == [0.05, 0.1, 0.15, 0.2, 0.25]
    for percent in (0, 5, 25):
        published = load_published(dataset, "pro-gnn", "mettack", percent / 100)
        assert len(published.perturbation) == percent * dataset.num_edges // 100
        assert not percent or name == "pubmed" or touching_train(published) > 0.85


@pytest.mark.real_data
def test_each_pubmed_graph_gets_the_split_that_it_aims_at():
    pubmed = load_dataset("pubmed")
    for rate in (0.05, 0.25):
        published = load_published(pubmed, "sfr-gnn", "mettack", rate)
        assert touching_train(published) > 0.97
        assert np.array_equal(published.dataset.split.train, pubmed.split.train) == (rate == 0.25)
    with pytest.raises(InputError, match=r"0.15, 0.25, but not at 0.2"):
        load_published(pubmed, "sfr-gnn", "mettack", 0.2)


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("name", "count"), [("cora", 83), ("citeseer", 63), ("polblogs", 540), ("pubmed", 186)]
)
def test_nettack_is_scored_on_its_targets(name, count):
    dataset, flips = load_published(load_dataset(name), "pro-gnn", "nettack", 2)
    assert len(dataset.split.test) == count and 1.8 * count < len(flips) <= 2 * count
    assert np.isin(flips.pairs, dataset.split.test).any(axis=1).all()


@pytest.mark.real_data
def test_grad_warns_of_its_unknown_split_and_another_graph_is_refused():
    cora = load_dataset("cora")
    dataset, flips = load_published(cora, "sfr-gnn", "grad", 0.1)
    assert dataset.notes[-1].startswith("Warning: the split")
    assert len(flips) / cora.num_edges == pytest.approx(0.1, abs=3e-4)
    with pytest.raises(InputError, match="not this graph"):
        load_published(cora.replace(pairs=cora.pairs[1:]), "pro-gnn", "mettack", 0.05)


@pytest.mark.real_data
def test_on_published_cora_the_gcn_falls_and_sfr_holds(tmp_path):
    flags = "--dataset=cora --published=pro-gnn --methods=gcn,sfr --rates=0,0.2 --seeds=1"
    assert cli.run(["audit", *flags.split(), f"--out={tmp_path}"]) == 0
    rows = json.loads((tmp_path / "results.json").read_bytes())["rows"]
    accuracy = {(row["method"], row["flips"]): row["accuracy_mean"] for row in rows}
    assert accuracy["gcn", 0] > 0.8 and accuracy["gcn", 1013] < 0.65
    assert accuracy["sfr", 0] > 0.8 and accuracy["sfr", 1013] > 0.76
