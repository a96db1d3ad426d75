"""Flips go out and come back in the user's ids, and only onto the graph that they fit."""

from pathlib import Path

import numpy as np
import pytest

from robustgraph.data.csv_files import read_csv
from robustgraph.data.dataset import Dataset, Split
from robustgraph.data.flips import read_flips, write_flips
from robustgraph.errors import InputError

IDS = ("007", "7", "NA", "=1+1", "'=1+1", "Zoë", " padded ", "# a, b")
SAMPLE = Path(__file__).parent / "samples" / "flips-v1.csv"


def chain(order=range(8)):
    """The path through IDS, with its nodes stored in `order`."""
    order = np.array(order)
    place = np.argsort(order)
    return Dataset(
        name="chain",
        features=np.eye(8),
        pairs=np.column_stack([place[:-1], place[1:]]),
        classes=order % 2,
        split=Split(place[:2], place[2:4], place[4:]),
        class_names=("a", "b"),
        node_ids=np.array(IDS, object)[order],
    )


def changes(dataset, flips):
    return {
        (frozenset(ends), added) for ends, added in zip(dataset.ids[flips.pairs], flips.added, strict=True)
    }


@pytest.fixture
def path(tmp_path):
    return tmp_path / "flips.csv"


def test_awkward_ids_come_back_whatever_the_order_of_nodes(path):
    flips = chain().perturbation([[3, 4], [0, 2], [1, 6], [5, 7], [6, 7]])
    write_flips(path, chain(), flips)
    assert list(read_csv(path)) == ["source", "target", "change", "made_for"]
    assert "\n'=1+1,''=1+1,remove," in path.read_text("utf-8")
    for dataset in (chain(), chain([5, 2, 7, 0, 3, 1, 6, 4])):
        back = read_flips(path, dataset)
        assert changes(dataset, back) == changes(chain(), flips)
        assert dataset.perturbed(back).num_edges == 8


def test_the_sample_of_version_1_opens():
    flips = read_flips(SAMPLE, chain())
    assert flips.pairs.tolist() == [[0, 2], [3, 4], [1, 5]]
    assert flips.added.tolist() == [True, False, True]


def test_targets_may_share_a_pair(path):
    write_flips(path, chain(), chain().perturbation([[0, 3], [0, 3], [3, 4]], [0, 3, 3]))
    flips = read_flips(path, chain())
    assert list(read_csv(path))[3:] == ["attacked_node", "made_for"]
    assert flips.for_target(0).pairs.tolist() == [[0, 3]]
    assert flips.for_target(3).pairs.tolist() == [[0, 3], [3, 4]]


def test_no_flips(path):
    write_flips(path, chain(), chain().perturbation([]))
    assert chain().perturbed(read_flips(path, chain())).num_edges == 7


@pytest.mark.parametrize(
    "text",
    [
        "source,target,change\n007,NA,add\n'=1+1,=1+1,remove\n",
        "\ufeffMy attack\r\n\r\nChange; Target; Source\r\nADD; 007; NA\r\nRemove; =1+1; '=1+1\r\n",
        "007 NA add\n=1+1 '=1+1 remove\n",
    ],
)
def test_a_users_own_file(path, text):
    path.write_bytes(text.encode())
    flips = read_flips(path, chain())
    assert (flips.pairs.tolist(), flips.added.tolist()) == ([[0, 2], [3, 4]], [True, False])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("7,007,add", "adds the edge '7' – '007', which exists"),
        ("7,Zoë,remove", "removes the edge '7' – 'Zoë', which does not exist"),
        ("7,07,add", "names node '07'"),
        ("7,7,add", "is a self-loop"),
        ("NA,007,add", "repeats row 2"),
        ("NA,007,remove", "contradicts row 2"),
        ("7,Zoë,toggle", "has the change 'toggle'"),
        ("7,,add", "has no target"),
        ("7,Zo", "has 2 cells"),
    ],
)
def test_a_bad_row_is_named(path, row, message):
    path.write_text(f"source,target,change\n007,NA,add\n\n{row}\n", "utf-8")
    with pytest.raises(InputError, match=f"flips.csv row 4 {message}"):
        read_flips(path, chain())


def test_another_graph_or_split_is_refused():
    dataset = chain()
    with pytest.raises(InputError, match="another graph"):
        read_flips(SAMPLE, dataset.replace(pairs=dataset.pairs[:-1]))
    with pytest.raises(InputError, match="another split"):
        read_flips(SAMPLE, dataset.replace(split=Split(*reversed(dataset.split))))
    assert len(read_flips(SAMPLE, dataset.replace(split=Split(*np.zeros((3, 0), int))))) == 3


def test_a_newer_or_damaged_file_is_refused(path):
    path.write_bytes(SAMPLE.read_bytes().replace(b"v1:", b"v2:"))
    with pytest.raises(InputError, match="newer format version 2"):
        read_flips(path, chain())
    path.write_bytes(SAMPLE.read_bytes()[:-6])
    with pytest.raises(InputError, match="row 4 has a damaged made_for"):
        read_flips(path, chain())
