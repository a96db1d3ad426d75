"""The named data sets and published attacks against their known counts, and downloads from a local server."""

import csv
import gzip
import hashlib
import http.server
import io
import json
import os
import pickle
import socket
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest

from launch import cli
from robustgraph import InputError, load_dataset, load_published
from robustgraph.data import download
from robustgraph.data.catalog import DATASETS
from robustgraph.data.planetoid import read_pickle
from robustgraph.data.published import published_files

OPTIMISE = True
HOSTS = {name: getattr(download, name) for name in ("_HOST", "_TU_HOST", "_OGB_HOST")}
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
    "chameleon": (2277, 31371, 2325, 5, 228, 228, 1821),
    "chameleon-directed": (2277, 36051, 2325, 5, 228, 228, 1821),
    "chameleon-filtered": (890, 8854, 2325, 5, 88, 88, 714),
    "squirrel": (5201, 198353, 2089, 5, 520, 520, 4161),
    "squirrel-directed": (5201, 216933, 2089, 5, 520, 520, 4161),
    "squirrel-filtered": (2223, 46998, 2089, 5, 223, 223, 1777),
    "coauthor-physics": (34493, 247962, 8415, 5, 3449, 3449, 27595),
}
OGB = {
    "raw/node-feat.csv.gz": "0.5,-1\n0,2\n1e-3,3\n4,4\n5,5\n",
    "raw/node-label.csv.gz": "0\n2\n1\nnan\n0\n",
    "raw/edge.csv.gz": "0,1\n1,0\n3,2\n4,4\n",
    "split/{}/train.csv.gz": "1\n0\n",
    "split/{}/valid.csv.gz": "2\n",
    "split/{}/test.csv.gz": "4\n",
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
        for name in HOSTS:
            monkeypatch.setattr(download, name, f"http://127.0.0.1:{listening.server_port}")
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


def test_a_file_may_be_known_by_its_git_blob(server, cached, monkeypatch):
    server.content = b"hello\n"
    monkeypatch.setattr(
        download, "checksums", lambda: {FILE: "ce013625030ba8dba906f756967f9e9ca394464a " + "0" * 64}
    )
    assert download.fetch(FILE).read_bytes() == b"hello\n"
    cached.unlink()
    server.content = b"other\n"
    with pytest.raises(InputError, match="is wrong"):
        download.fetch(FILE)
    assert not cached.exists()


def ogb_members(split):
    return {name.format(split): gzip.compress(text.encode()) for name, text in OGB.items()}


@pytest.mark.parametrize(("name", "split"), [("arxiv", "time"), ("products", "sales_ranking")])
def test_a_folder_in_ogbs_layout_is_read_and_its_faults_are_named(server, tmp_path, name, split):
    folder = tmp_path / "ogb" / name
    for member, content in ogb_members(split).items():
        (folder / member).parent.mkdir(parents=True, exist_ok=True)
        (folder / member).write_bytes(content)
    data = load_dataset(f"ogbn-{name}", tmp_path)
    assert data.features[[0, 2]].tolist() == np.float32([[0.5, -1], [1e-3, 3]]).tolist()
    assert data.pairs.tolist() == [[0, 1], [2, 3]] and data.classes.tolist() == [0, 2, 1, -1, 0]
    assert [part.tolist() for part in data.split] == [[0, 1], [2], [4]]
    for member, content, message in [
        (f"split/{split}/test.csv.gz", gzip.compress(b"5\n"), "outside 0 to 4"),
        ("raw/edge.csv.gz", gzip.compress(b"source,target\n0,1\n"), "edge.csv.gz is damaged"),
        ("raw/node-feat.csv.gz", gzip.compress(b"1,2\n" * 99)[:-9], "node-feat.csv.gz is damaged"),
    ]:
        (folder / member).write_bytes(content)
        with pytest.raises(InputError, match=message):
            load_dataset(f"ogbn-{name}", tmp_path)
    (folder / "raw/edge.csv.gz").unlink()
    with pytest.raises(InputError, match=rf"lacks raw/edge.csv.gz. Fetch .*/{name}.zip and unpack it in"):
        load_dataset(f"ogbn-{name}", tmp_path)
    assert not server.requests


def test_ogbs_archive_is_downloaded_only_if_its_members_can_be_checked(server, cached, monkeypatch):
    members, packed = ogb_members("time"), io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for member, content in members.items():
            archive.writestr(f"arxiv/{member}", content)
    server.content = packed.getvalue()
    known = {
        f"ogb/arxiv/{member}": hashlib.sha256(content).hexdigest() for member, content in members.items()
    }
    monkeypatch.setattr(download, "checksums", lambda: known | {"ogb/arxiv/raw/edge.csv.gz": "0" * 64})
    with pytest.raises(InputError, match="SHA-256 is wrong"):
        load_dataset("ogbn-arxiv")
    monkeypatch.setattr(download, "checksums", lambda: known)
    with pytest.raises(InputError, match=r"products\.zip and unpack it"):
        load_dataset("ogbn-products")
    assert load_dataset("ogbn-arxiv").num_edges == load_dataset("ogbn-arxiv").num_edges == 2
    assert server.requests == 2


@pytest.mark.parametrize("name", ["os\nmkdir", "builtins\nopen", "numpy\nload", "numpy\nndarray.tofile"])
def test_a_pickle_may_name_only_plain_data(tmp_path, name):
    (tmp_path / "bad").write_bytes(f"c{name}\n(V{tmp_path}/made\ntR.".encode())
    with pytest.raises(InputError, match="not plain data"):
        read_pickle(tmp_path / "bad")
    assert not (tmp_path / "made").exists()
    (tmp_path / "good").write_bytes(pickle.dumps({0: [1, 2]}, protocol=2))
    assert read_pickle(tmp_path / "good") == {0: [1, 2]}


APPLIED = {  # nodes, edges, directed, weighted, class sizes, training nodes of the first split
    "tolokers": (11758, 519000, False, False, [9192, 2566], 5879),
    "bitcoin-otc": (5881, 35592, True, False, [136, 180], 200),
    "telegram": (245, 8912, True, True, [39, 84, 30, 92], 146),
    "chameleon-filtered-directed": (890, 13534, True, False, [242, 134, 209, 164, 141], 409),
}


@pytest.mark.real_data
@pytest.mark.parametrize("name", APPLIED)
def test_the_graphs_with_ten_splits(name):
    data, other = load_dataset(name), load_dataset(name, split_index=9, directed=False, weight="")
    sizes, train = np.bincount(data.classes[data.classes >= 0]).tolist(), data.split.train.tolist()
    assert (data.num_nodes, data.num_edges, data.directed, data.weighted, sizes, len(train)) == APPLIED[name]
    assert other.split.train.tolist() != train and not (other.directed or other.weighted)
    assert set(map(frozenset, data.pairs.tolist())) == set(map(frozenset, other.pairs.tolist()))


def test_every_data_set_has_known_counts():
    collections = {"mutag", "proteins", "ogbg-molhiv"}  # in test_collections.py
    assert DATASETS.keys() == {"synthetic", "ogbn-arxiv", "ogbn-products", *collections, *COUNTS, *APPLIED}


@pytest.mark.real_data
@pytest.mark.parametrize("name", COUNTS)
def test_counts(name):
    data = load_dataset(name)
    found = (data.num_nodes, data.num_edges, data.features.shape[1], data.num_classes, *map(len, data.split))
    assert found == COUNTS[name] and DATASETS[name].startswith(f"{data.num_nodes:,} ")
    assert data.has_features == (name != "polblogs")
    assert (data.classes < 0).sum() == (15 if name == "citeseer-planetoid" else 0)
    # Labels in another order than the edges would agree only by chance.
    homophily = np.mean(np.equal(*data.classes[data.pairs].T))
    assert 0.2 < homophily < 0.25 if name.startswith(("chameleon", "squirrel")) else homophily > 0.7


@pytest.mark.real_data
def test_urls_and_hashes_match_the_manifest(monkeypatch):
    manifest = Path(os.environ["ROBUSTGRAPH_DATA"], "MANIFEST.tsv")
    if not manifest.exists():
        pytest.skip("the data folder has no manifest")
    with manifest.open(encoding="utf-8") as file:
        listed = {row["path"]: row for row in csv.DictReader(file, delimiter="\t")}
    # A file that is published plain may be kept gzipped.
    listed |= {path.removesuffix(".gz"): row for path, row in listed.items() if row["sha256_gunzipped"]}
    for name, host in HOSTS.items():
        monkeypatch.setattr(download, name, host)
    known = download.checksums()
    assert known.keys() - listed.keys() == {"ogb/arxiv/raw/edge.csv.gz", "ogb/arxiv/raw/node-feat.csv.gz"}
    for path in known.keys() & listed.keys():
        assert download.url(path) == listed[path]["url"].partition("#")[0].replace("http:", "https:")
        assert listed[path]["sha256"] in known[path].split()
        assert listed[path]["status"].startswith(("identical", "member")) or len(known[path].split()) == 2


@pytest.mark.real_data
def test_chameleons_links_are_its_edges_with_a_direction():
    linked, plain = load_dataset("chameleon-directed", directed=False), load_dataset("chameleon")
    assert np.array_equal(linked.pairs, plain.pairs) and np.array_equal(linked.split.train, plain.split.train)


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
