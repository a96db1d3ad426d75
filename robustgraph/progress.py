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
_epoch_listener = jax.make_user_context(default_value=None)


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
    with _epoch_listener(_listener.get()):
        yield


def report_epoch(name: str, done: Int[Array, ""], total: int) -> None:
    """Reports from traced code, and traces nothing outside `reporting_epochs`."""
    if listener := _epoch_listener.value:
        jax.debug.callback(lambda done: listener(name, min(int(done), total), total), done)
