"""Our CSV files are safe in a spreadsheet, and give back the text that went in."""

import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robustgraph.data.csv_files import escape, read_csv, unescape, write_csv


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("text", ["=1+1", "+x", "-x", "-1+2", "@x", "\tx", "\rx", " =1", "'=1", "''@", "-"])
def test_formulas_stay_text(tmp_path, text):
    write_csv(tmp_path / "out.csv", {"node": [text]})
    assert rows_of(tmp_path / "out.csv") == [{"node": "'" + text}]
    assert read_csv(tmp_path / "out.csv") == {"node": [text]}


def test_other_cells_are_written_plainly(tmp_path):
    ids = ["007", "NA", "Zoë 北京", "'tis", 'a,"b"\nc', "-1", ""]
    columns = {"node": np.array(ids, object), "radius": np.full(7, -1), "share": np.full(7, -0.1, np.float32)}
    write_csv(tmp_path / "out.csv", columns)
    assert rows_of(tmp_path / "out.csv") == [{"node": node, "radius": "-1", "share": "-0.1"} for node in ids]
    assert read_csv(tmp_path / "out.csv")["node"] == ids


@given(st.text("'=+-@\t\r\n 1.a", max_size=6))
def test_the_escape_is_exactly_invertible(text):
    assert unescape(escape(text)) == text
    assert not escape(text).startswith(("=", "@", "\t", "\r"))


def test_a_failed_write_keeps_the_old_file(tmp_path):
    write_csv(tmp_path / "out.csv", {"node": ["a"]})
    with pytest.raises(ValueError, match="shorter"):
        write_csv(tmp_path / "out.csv", {"node": ["b", "c"], "prediction": ["x"]})
    assert [path.name for path in tmp_path.iterdir()] == ["out.csv"]
    assert read_csv(tmp_path / "out.csv") == {"node": ["a"]}
