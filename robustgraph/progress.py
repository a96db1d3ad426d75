"""How long work tells a listener how far it is. Nothing is printed here: `launch` supplies the display."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import jax
from jaxtyping import Array, Int

T = TypeVar("T")
Listener = Callable[[str, int, int], None]
"""Receives a task's name, the steps done and the steps in all."""

_listener: contextvars.ContextVar[Listener | None] = contextvars.ContextVar("listener", default=None)
# Part of jit's cache key, since it decides whether a training loop is compiled with a callback.
_reports_epochs = jax.make_user_context(default_value=False)
# A callback may run on another thread, where `_listener` is not set.
_epoch_listeners: list[Listener] = []


@contextlib.contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Sends the progress of the enclosed work to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report(name: str, done: int, total: int) -> None:
    if listener := _listener.get():
        listener(name, done, total)


def track(items: Sequence[T], name: str) -> Iterator[T]:
    """Yields `items`, and reports each as a step of the task `name`."""
    try:
        for done, item in enumerate(items):
            report(name, done, len(items))
            yield item
    finally:
        report(name, len(items), len(items))


@contextlib.contextmanager
def reporting_epochs() -> Iterator[None]:
    """Makes training loops report from inside their compiled programs.

    A program with a callback cannot be cached on disk or exported, so this pays only for long fits.
    """
    with contextlib.ExitStack() as stack:
        if listener := _listener.get():
            _epoch_listeners.append(listener)
            stack.callback(_epoch_listeners.remove, listener)
            stack.enter_context(_reports_epochs(True))
        yield


def report_epoch(name: str, done: Int[Array, ""], total: int) -> None:
    """Reports from traced code, and traces nothing outside `reporting_epochs`."""

    def tell(done: Array) -> None:
        for listener in _epoch_listeners[-1:]:
            listener(name, min(int(done), total), total)

    if _reports_epochs.value:
        jax.debug.callback(tell, done)
