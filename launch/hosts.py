"""Keeps the hosts of one run in step. The first host alone reads and writes the results."""

import json
import os
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from robustgraph import Dataset, InputError, Perturbation


def join(coordinator: str | None, hosts: int | None, host: int | None) -> None:
    """Waits for the other hosts. The first one listens at `coordinator`, and on no other interface."""
    if coordinator == "auto" and hosts is None and host is None:
        address = _address_in_cluster()
        return jax.distributed.initialize(address, coordinator_bind_address=address)
    name, _, port = (coordinator or "").rpartition(":")
    if not (name and port.isdecimal() and 0 < int(port) < 2**16) or hosts is None or host is None:
        raise InputError("Several hosts need --coordinator=ADDRESS:PORT, --hosts and --host together.")
    if host >= hosts:
        raise InputError(f"--host counts from 0, so it must be below --hosts={hosts}.")
    return jax.distributed.initialize(
        coordinator, hosts, host, coordinator_bind_address=coordinator, cluster_detection_method="deactivate"
    )


def _address_in_cluster() -> str:
    """Returns the address that JAX would tell the hosts. Left to itself, it listens on every interface."""
    # JAX has no public way to learn the address before it listens.
    from jax._src.clusters import ClusterEnv

    address, hosts, host, _ = ClusterEnv.auto_detect_unset_distributed_params(
        coordinator_address=os.environ.get("JAX_COORDINATOR_ADDRESS") or None,
        num_processes=None,
        process_id=None,
        local_device_ids=None,
        cluster_detection_method=None,
        initialization_timeout=300,  # seconds, as in `jax.distributed.initialize`
    )
    if address is None or hosts is None or host is None:
        raise InputError("--coordinator=auto found no cluster. Give an address, --hosts and --host.")
    return address


def is_first() -> bool:
    return jax.process_index() == 0


def check_same(digest: str) -> None:
    """Refuses on every host, unless all have this digest of their run."""
    own = np.frombuffer(digest.encode(), np.uint8)
    if jax.process_count() > 1 and (multihost_utils.process_allgather(own) != own).any():
        raise InputError("The hosts differ in their graph, model, settings or version. Give all the same.")


def from_first(compute: Callable[[], Any]) -> Any:
    """Runs `compute` on the first host alone, and gives every host its result, as JSON, or its refusal."""
    if jax.process_count() == 1:
        return compute()
    try:
        outcome = {"result": compute() if is_first() else None}
    except InputError as error:
        outcome = {"refusal": str(error)}
    message = np.frombuffer(json.dumps(outcome).encode(), np.uint8)
    size = int(multihost_utils.broadcast_one_to_all(np.int32(len(message))))
    received = multihost_utils.broadcast_one_to_all(np.resize(message, 1 << size.bit_length()))
    outcome = json.loads(np.asarray(received, np.uint8)[:size].tobytes())
    if "refusal" in outcome:
        raise InputError(outcome["refusal"])
    return outcome["result"]


def agreed(value: Any) -> Any:
    """Returns the first host's `value`. An accelerator's sums may round differently on each host."""
    return from_first(lambda: value)


def flips_from_first(compute: Callable[[], Perturbation], dataset: Dataset) -> Perturbation:
    """As `from_first`, for flips on `dataset`."""
    if jax.process_count() == 1:
        return compute()

    def listed() -> list[Any]:
        flips = compute()
        return [np.asarray(part).tolist() for part in (flips.pairs, flips.attacked_nodes)]

    return dataset.perturbation(*from_first(listed))
