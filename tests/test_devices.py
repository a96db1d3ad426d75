"""Eight simulated devices, and two hosts over loopback, against one device."""

import json
import os
import socket
import subprocess
import sys

import device_work
import numpy as np
import pytest
from command_helpers import records, refusal


def start(folder, count, *flags):
    command = [sys.executable, device_work.__file__, str(folder), *flags]
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(count), "JAX_PLATFORMS": "cpu"}
    return subprocess.Popen(
        command, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )


def finish(*processes):
    try:
        printed = [process.communicate(timeout=400)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert not any(process.returncode for process in processes), "\n".join(printed)
    return printed


@pytest.fixture(scope="module")
def one(tmp_path_factory):
    device_work.commands(folder := tmp_path_factory.mktemp("one"))
    return folder


@pytest.fixture(scope="module")
def eight(tmp_path_factory):
    finish(start(folder := tmp_path_factory.mktemp("eight"), 8))
    return folder


def assert_same_results(ours, theirs):
    for file in ("audit/flips/mettack-poisoning-3.csv", "audit/results.csv", "certify/certificates.csv"):
        assert records(ours / file) == records(theirs / file)
    notes = json.loads((ours / "audit/results.json").read_bytes())["notes"]
    assert any("2 finished cells" in note for note in notes)


def test_commands_on_eight_devices_give_the_flips_and_votes_of_one(one, eight):
    assert_same_results(eight, one)


def test_seeds_votes_and_a_sharded_graph_on_eight_devices(eight):
    expected, found = device_work.functions(sharded=False), np.load(eight / "functions.npz")
    for name in ("votes", "sharded votes"):
        np.testing.assert_array_equal(found[name], expected[name])
    for name in ("logits of seeds", "sharded logits", "sharded consensus", "sharded gradient"):
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-4, atol=1e-4)
    assert found["pairs on a device"] == expected["pairs on a device"] / 8
    # Beside its share of the edges, a device holds five numbers a node: the self-loops and the row pointers.
    for_nodes = 4 * (5 * 200 + 1)
    assert found["bytes on a device"] - for_nodes == (expected["bytes on a device"] - for_nodes) / 8
    assert found["gathers"] == 0


def test_two_hosts_give_the_results_of_one_and_only_the_first_writes(one, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        flags = [f"--coordinator=127.0.0.1:{server.getsockname()[1]}", "--hosts=2"]
    first, second = finish(*(start(tmp_path / str(host), 2, *flags, f"--host={host}") for host in range(2)))
    assert_same_results(tmp_path / "0", one)
    assert not (tmp_path / "1").exists() and "Wrote" in first and "Wrote" not in second
    assert all("differs in seed" in text and "The hosts differ" in text for text in (first, second))


@pytest.mark.parametrize(
    "flags",
    [
        ["--hosts=2", "--host=0"],
        ["--coordinator=127.0.0.1", "--hosts=2", "--host=0"],
        ["--coordinator=127.0.0.1:5000", "--hosts=2"],
        ["--coordinator=127.0.0.1:5000", "--hosts=2", "--host=2"],
    ],
)
def test_flags_that_name_no_host_are_refused(capsys, flags):
    assert "--host" in refusal(capsys, "train", *flags)
