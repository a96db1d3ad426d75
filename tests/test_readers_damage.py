"""Missing, damaged and oversized files end in a short message that names them."""

import gzip
import zipfile

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from robustgraph.data.readers import guards, read_dataset
from robustgraph.errors import InputError

NAMES = ["g.csv", "g.csv.gz", "g.xlsx", "g.parquet", "g.graphml", "g.npz"]
ARRAYS = {"adj_data": [1], "adj_indices": [1], "adj_indptr": [0, 1, 1], "adj_shape": [2, 2], "labels": [0, 1]}


def refusal(path, **options):
    nodes = path.with_name("nodes.csv")
    nodes.write_text("id,label\n0,x\n1,y\n")
    with pytest.raises(InputError) as caught:
        read_dataset(path, None if path.suffix == ".npz" else nodes, **options)
    message = str(caught.value)
    assert message.startswith(str(path))
    assert len(message) - len(str(path)) < 250
    return message


def write(path):
    edges = pd.DataFrame({"source": [0] * 50, "target": [1] * 50})
    match path.suffix:
        case ".xlsx":
            edges.to_excel(path, index=False)
        case ".parquet":
            edges.to_parquet(path)
        case ".graphml":
            nx.write_graphml(nx.path_graph(2), path)
        case ".npz":
            np.savez_compressed(path, **ARRAYS)
        case _:
            edges.to_csv(path, index=False)
    return path


@pytest.mark.parametrize("name", NAMES)
def test_missing_empty_binary_and_truncated_files(tmp_path, name):
    path = tmp_path / name
    assert "does not exist" in refusal(path)
    path.mkdir()
    assert "directory" in refusal(path)
    path.rmdir()
    path.touch()
    assert "is empty" in refusal(path)
    path.write_bytes(np.random.default_rng(0).bytes(2000))
    assert ("binary" if name == "g.csv" else "damaged") in refusal(path)
    path.write_bytes(write(path).read_bytes()[:-19])
    assert ("cut short" if name == "g.csv" else "truncated") in refusal(path)


@pytest.mark.parametrize(("encoding", "row"), [("cp1252", 3), ("utf-16", 1), ("utf-16-le", 1)])
def test_another_encoding_is_not_guessed(tmp_path, encoding, row):
    text = "source,target\n0,1\n" + ("é,1\n" if encoding == "cp1252" else "")
    (tmp_path / "g.csv").write_bytes(text.encode(encoding))
    assert f"row {row} " in refusal(tmp_path / "g.csv")
    assert "`encoding=" in refusal(tmp_path / "g.csv")


@pytest.mark.parametrize("encoding", ["klingon", "hex"])
def test_an_unknown_encoding(tmp_path, encoding):
    with pytest.raises(InputError, match="Unknown encoding"):
        read_dataset(write(tmp_path / "g.csv"), encoding=encoding)


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        *((name, limit) for name in ("g.csv.gz", "g.parquet") for limit in ("ROWS", "CELLS", "BYTES")),
        ("g.xlsx", "XML_BYTES"),
        ("g.graphml", "XML_BYTES"),
        ("g.npz", "BYTES"),
    ],
)
def test_limits(tmp_path, monkeypatch, name, limit):
    monkeypatch.setattr(guards, f"MAX_{limit}", 40)
    assert "past the limit of 40" in refusal(write(tmp_path / name))


@pytest.mark.parametrize("name", ["g.csv.gz", "g.graphml.gz", "g.xlsx", "g.npz"])
def test_a_file_that_expands_hugely(tmp_path, monkeypatch, name):
    monkeypatch.setattr(guards, "_HARMLESS_BYTES", 1000)
    path, content = tmp_path / name, b"0,1\n" * 500_000
    if path.suffix == ".gz":
        path.write_bytes(gzip.compress(content))
    else:
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("member", content)
    assert "expands to more than 200 times" in refusal(path)


def test_xml_entities(tmp_path):
    xml = '<!DOCTYPE graphml [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><graphml>&b;</graphml>'
    (tmp_path / "g.graphml").write_text(xml)
    with zipfile.ZipFile(write(tmp_path / "clean.xlsx")) as clean:
        members = {name: clean.read(name) for name in clean.namelist()}
    for member in ("xl/workbook.xml", "xl/worksheets/sheet1.xml"):
        with zipfile.ZipFile(tmp_path / "g.xlsx", "w") as archive:
            for name, content in (members | {member: xml}).items():
                archive.writestr(name, content)
        assert "XML entities" in refusal(tmp_path / "g.xlsx")
    assert "XML entities" in refusal(tmp_path / "g.graphml")


def test_graphml_nodes_must_be_declared_once(tmp_path):
    text = write(path := tmp_path / "g.graphml").read_text()
    path.write_text(text.replace('<node id="1" />', '<node id="0" /><node id="1" />'))
    assert "line 5 repeats the id '0'" in refusal(path)
    path.write_text(text.replace('target="1"', 'target="2"'))
    assert "line 6 names node '2'" in refusal(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": np.array([{}, {}])}, "plain arrays"),
        ({"adj_indices": [9]}, "damaged"),
        ({"adj_shape": [2, 10**12]}, "past the limit"),
        ({"labels": [0, 1, 0]}, "2 nodes but 3 rows of 'label'"),
        ({"attr_data": [1]}, "lacks attr_indices"),
        ({"attr_matrix": [[0], [np.inf]]}, "node '1' has inf"),
        ({"idx_train": [2]}, "node 2 in idx_train"),
        ({"idx_train": [0, 1], "idx_test": [1]}, "node 1 in both idx_train and idx_test"),
    ],
)
def test_bad_arrays(tmp_path, change, message):
    np.savez(tmp_path / "g.npz", **{**ARRAYS, **change})
    assert message in refusal(tmp_path / "g.npz")
