"""Eight simulated devices, and two hosts over loopback, against one device."""

import json
import os
import socket
import subprocess
import sys
from unittest import mock

import device_work
import jax
import numpy as np
import pytest
from command_helpers import records, refusal
from jax._src import clusters

from launch import hosts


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
    assert any("3 finished cells" in note for note in notes)


def test_commands_on_eight_devices_give_the_flips_and_votes_of_one(one, eight):
    assert_same_results(eight, one)


def test_seeds_votes_and_a_sharded_graph_on_eight_devices(eight):
    expected, found = device_work.functions(sharded=False), np.load(eight / "functions.npz")
    for name in ("votes", "sharded votes"):
        np.testing.assert_array_equal(found[name], expected[name])
    for name in (
        "logits of seeds",
        "sharded logits",
        "sharded consensus",
        "sharded gradient",
        "sharded arcs",
        "sharded arcs made undirected",
    ):
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-4, atol=1e-4)
    assert found["pairs on a device"] == expected["pairs on a device"] / 8
    # Beside its share of the edges, a device holds five numbers a node: the self-loops and the row pointers.
    for_nodes = 4 * (5 * 200 + 1)
    assert found["bytes on a device"] - for_nodes == (expected["bytes on a device"] - for_nodes) / 8
    assert found["gathers"] == 0


@pytest.mark.exhaustive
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


SLURM = {
    "SLURM_JOB_ID": "7",
    "SLURM_STEP_NODELIST": "node[03-04]",
    "SLURM_NTASKS": "2",
    "SLURM_PROCID": "0",
    "SLURM_LOCALID": "0",
}


@pytest.fixture
def initialize(monkeypatch):
    """Stands in for JAX's service, so nothing listens. Only Slurm is looked for, which takes no network."""
    monkeypatch.setattr(clusters.ClusterEnv, "_cluster_types", [clusters.SlurmCluster])
    for name in (*SLURM, "JAX_COORDINATOR_ADDRESS", "JAX_COORDINATOR_PORT"):
        monkeypatch.delenv(name, raising=False)
    with mock.patch.object(jax.distributed, "initialize", autospec=True) as stand_in:
        yield stand_in


@pytest.mark.parametrize(
    ("place", "variables", "address"),
    [
        (("127.0.0.1:5000", 2, 0), {}, "127.0.0.1:5000"),
        (("auto", None, None), {}, "node03:61447"),
        (("auto", None, None), {"JAX_COORDINATOR_PORT": "5001"}, "node03:5001"),
        (("auto", None, None), {"JAX_COORDINATOR_ADDRESS": "127.0.0.1:5002"}, "127.0.0.1:5002"),
    ],
)
def test_the_first_host_listens_only_where_the_others_are_told(initialize, place, variables, address):
    with mock.patch.dict(os.environ, SLURM | variables):
        hosts.join(*place)
    assert initialize.call_args.args[0] == initialize.call_args.kwargs["coordinator_bind_address"] == address


@pytest.mark.parametrize("variables", [{}, {"JAX_COORDINATOR_ADDRESS": "127.0.0.1:5002"}])
def test_auto_is_refused_outside_a_cluster(capsys, initialize, variables):
    with mock.patch.dict(os.environ, variables):
        assert "found no cluster" in refusal(capsys, "train", "--coordinator=auto")
    initialize.assert_not_called()
