"""The two ways to repeat a pure step: in one compiled loop, or in a loop on the host."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np

from robustgraph import devices
from robustgraph.threats.victim import Victim

State = TypeVar("State")
Step = Callable[[Any, State, Callable[..., Any]], State]
"""Takes what is fixed, one chain's state, and a `fori_loop` for the loops inside it."""
Driver = Callable[[Step[State], Any, list[State], int], list[State]]
_WORTH_A_PROGRAM = 50_000
"""On a CPU, calling the steps one by one costs less than compiling their loop, up to so many passes."""


def driver_for(victim: Victim, passes: int) -> Driver[Any]:
    if victim.abilities.on_host:
        return on_host
    return compiled if jax.default_backend() != "cpu" or passes > _WORTH_A_PROGRAM else on_threads


def on_host(step: Step[State], fixed: Any, chains: list[State], count: int) -> list[State]:
    """Advances each chain in turn, so that the victim is called from one thread."""
    return [_host_loop(0, count, lambda _, chain: step(fixed, chain, _host_loop), chain) for chain in chains]


def on_threads(step: Step[State], fixed: Any, chains: list[State], count: int) -> list[State]:
    """Advances the chains side by side. Their results do not depend on the number of cores."""
    if len(chains) == 1 or not count:
        return on_host(step, fixed, chains, count)

    def rest(chain: State, count: int) -> State:
        return jax.block_until_ready(on_host(step, fixed, [chain], count)[0])

    # One round here compiles the steps, which each thread would otherwise do for itself.
    chains, counts = [rest(chains[0], 1), *chains[1:]], [count - 1] + [count] * (len(chains) - 1)
    with ThreadPoolExecutor(devices.threads()) as pool:
        runs = [pool.submit(rest, *job) for job in zip(chains, counts, strict=True)]
        return [run.result() for run in runs]


def compiled(step: Step[State], fixed: Any, chains: list[State], count: int) -> list[State]:
    """Advances all chains at once, in one program that serves every `count`."""
    stacked = jax.tree.map(lambda *parts: np.stack(parts), *jax.device_get(chains))
    stacked = jax.device_get(all_chains(step, fixed, stacked, np.int32(count)))
    return [jax.tree.map(lambda x, place=place: x[place], stacked) for place in range(len(chains))]


@functools.partial(jax.jit, static_argnums=0)
def all_chains(step: Step[State], fixed: Any, chains: State, count: Any) -> State:
    advance = jax.vmap(lambda chain: step(fixed, chain, jax.lax.fori_loop))
    return jax.lax.fori_loop(0, count, lambda _, chains: advance(chains), chains)


def _host_loop(start: int, stop: Any, body: Callable[[Any, State], State], state: State) -> State:
    for number in np.arange(start, int(stop), dtype=np.int32):
        state = body(number, state)
    return state
