"""Spreads work, or a graph's edges, over every device of every host.

All hosts run the same program, and must reach each of these functions together.
"""

import os
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

AXIS = "devices"
_MOST_THREADS = 4
_SPLIT, _WHOLE = PartitionSpec(AXIS), PartitionSpec()


def mesh() -> Mesh | None:
    """Returns all devices in one line, or None if there is only one."""
    return Mesh(np.array(jax.devices()), (AXIS,)) if jax.device_count() > 1 else None


def threads() -> int:
    """How many small programs to run side by side. XLA cannot spread small steps over a CPU's cores."""
    one_cpu = jax.default_backend() == "cpu" and jax.device_count() == 1
    return min(os.cpu_count() or 1, _MOST_THREADS) if one_cpu else 1


def on_each(mesh: Mesh, function: Callable[..., Any], split: Any, *whole: Any, sharded: bool = False) -> Any:
    """Runs `function(part of split, *whole)` on each device.

    The results must be equal, as after a collective over `AXIS`, unless they are to stay `sharded`.
    """
    inputs, outputs = (_SPLIT, *[_WHOLE] * len(whole)), _SPLIT if sharded else _WHOLE
    return jax.shard_map(function, mesh=mesh, in_specs=inputs, out_specs=outputs, check_vma=False)(
        split, *whole
    )


def summed(mesh: Mesh, function: Callable[..., Any], split: Any, *whole: Any) -> Any:
    """Returns the sum over the devices of `function(part of split, *whole)`."""
    return on_each(mesh, lambda *parts: jax.lax.psum(function(*parts), AXIS), split, *whole)


def from_parts(mesh: Mesh, build: Callable[[int], Any]) -> Any:
    """Joins the pytrees `build(0)`, `build(1)`, ... along their first axes. Each is built on its device."""

    def part(number: int, device: Any) -> Any:
        with jax.default_device(device):
            return build(number)

    def join(*shards: jax.Array) -> jax.Array:
        shape = mesh.size * len(shards[0]), *shards[0].shape[1:]
        return jax.make_array_from_single_device_arrays(shape, NamedSharding(mesh, _SPLIT), shards)

    numbered = enumerate(mesh.devices.flat)
    return jax.tree.map(join, *(part(n, device) for n, device in numbered if device in mesh.local_devices))


def replicated(mesh: Mesh, tree: Any) -> Any:
    """Copies the first host's arrays to every device. The other hosts' own may differ by rounding."""
    if jax.process_count() > 1:
        tree = multihost_utils.broadcast_one_to_all(tree)
    return jax.device_put(tree, NamedSharding(mesh, _WHOLE))


def on_host(array: Any) -> np.ndarray:
    """Returns an array whole, even if other hosts hold parts of it."""
    if isinstance(array, jax.Array) and not (array.is_fully_addressable or array.is_fully_replicated):
        array = multihost_utils.process_allgather(array, tiled=True)
    return np.asarray(array)
