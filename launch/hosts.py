"""Joins the hosts that run one command."""

import os

import jax

from robustgraph import InputError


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
