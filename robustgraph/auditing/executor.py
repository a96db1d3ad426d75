"""Keeps the hosts of one run in step. All compute every cell together, and the first alone has the store."""

import json
import threading
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from robustgraph.auditing.store import Store
from robustgraph.errors import InputError


class Executor:
    """Attributes:
    store: None on every host but the first, and for a run without a folder.
    """

    def __init__(self, run_digest: str, open_store: Callable[[], Store | None]) -> None:
        own = np.frombuffer(run_digest.encode(), np.uint8)
        if jax.process_count() > 1 and (multihost_utils.process_allgather(own) != own).any():
            raise InputError(
                "The hosts differ in their graph, model, settings or version. Give all the same."
            )
        self.store: Store | None = None
        self._lock = threading.RLock()
        _from_first(lambda: setattr(self, "store", open_store()))

    def with_store(self, action: Callable[[Store], Any]) -> Any:
        """Does `action` where the store is, and gives every host its result. Without a store that is None."""
        with self._lock:
            return _from_first(lambda: self.store and action(self.store))

    def agreed(self, value: Any) -> Any:
        """Returns the first host's `value`. An accelerator's sums may round differently on each host."""
        return _from_first(lambda: value)


def _from_first(compute: Callable[[], Any]) -> Any:
    """Runs `compute` on the first host alone, and gives every host its result, as JSON, or its refusal."""
    if jax.process_count() == 1:
        return compute()
    try:
        outcome = {"result": compute() if jax.process_index() == 0 else None}
    except (InputError, OSError) as error:
        outcome = {"refusal": str(error)}
    message = np.frombuffer(json.dumps(outcome).encode(), np.uint8)
    size = int(multihost_utils.broadcast_one_to_all(np.int32(len(message))))
    received = multihost_utils.broadcast_one_to_all(np.resize(message, 1 << size.bit_length()))
    outcome = json.loads(np.asarray(received, np.uint8)[:size].tobytes())
    if "refusal" in outcome:
        raise InputError(outcome["refusal"])
    return outcome["result"]
