"""How long work tells a listener how far it is. Nothing is printed here: `launch` supplies the display."""

import contextlib
import contextvars
import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import jax
from jaxtyping import Array, Int

T = TypeVar("T")
Listener = Callable[[str, float, float], None]
"""Receives a task's name, the work done and the work in all. Work counts steps, or their weights."""
Announcer = Callable[[str], None]

_listener: contextvars.ContextVar[Listener | None] = contextvars.ContextVar("listener", default=None)
_announcer: contextvars.ContextVar[Announcer | None] = contextvars.ContextVar("announcer", default=None)
_watcher: contextvars.ContextVar[Listener | None] = contextvars.ContextVar("watcher", default=None)
# Part of jit's cache key, since it decides whether a training loop is compiled with a callback.
_reports_epochs = jax.make_user_context(default_value=False)
# A callback may run on another thread, where `_listener` is not set.
_epoch_listeners: list[Listener] = []
_epoch_watchers: list[Listener] = []


@contextlib.contextmanager
def listening(listener: Listener, announcer: Announcer | None = None) -> Iterator[None]:
    """Sends the progress of the enclosed work to `listener`, and its announcements to `announcer`."""
    with contextlib.ExitStack() as stack:
        stack.callback(_listener.reset, _listener.set(listener))
        stack.callback(_announcer.reset, _announcer.set(announcer))
        yield


@contextlib.contextmanager
def watching(watcher: Listener) -> Iterator[None]:
    """Also tells `watcher` of the loops that run on the host, which it may end by raising an error."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


@contextlib.contextmanager
def watching_epochs(watcher: Listener) -> Iterator[None]:
    """Does the same for the fits that report their epochs, in every thread of the process.

    JAX would log the watcher's error, and raise one of its own in its place.
    """
    raised: list[Exception] = []

    def watch(name: str, done: float, total: float) -> None:
        try:
            watcher(name, done, total)
        except Exception as error:
            raised.append(error)
            raise

    def unexpected(record: logging.LogRecord) -> bool:
        return not raised

    logger = logging.getLogger("jax._src.debugging")
    logger.addFilter(unexpected)
    _epoch_watchers.append(watch)
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError):
        if raised:
            raise raised[0] from None
        raise
    finally:
        _epoch_watchers.remove(watch)
        logger.removeFilter(unexpected)


def announce(text: str) -> None:
    """Tells whoever listens one line, such as how long the whole run will take."""
    if announcer := _announcer.get():
        announcer(text)


def report(name: str, done: float, total: float) -> None:
    for listener in filter(None, (_listener.get(), _watcher.get())):
        listener(name, done, total)


def track(items: Sequence[T], name: str, weights: Sequence[float] | None = None) -> Iterator[T]:
    """Yields `items`, and reports each as a step of the task `name`.

    `weights` are the steps' expected costs, in any one unit. Without them all steps count the same. A step
    that only looks up a stored result should weigh 0.
    """
    *before, total = itertools.accumulate([1] * len(items) if weights is None else weights, initial=0)
    steps = list(zip(before, items, strict=True))
    try:
        for done, item in steps:
            report(name, done, total)
            yield item
    finally:
        report(name, total, total)


@contextlib.contextmanager
def reporting_epochs() -> Iterator[None]:
    """Makes training loops report from inside their compiled programs.

    A program with a callback cannot be cached on disk or exported, so this pays only for long fits.
    """
    with contextlib.ExitStack() as stack:
        if listener := _listener.get():
            _epoch_listeners.append(listener)
            stack.callback(_epoch_listeners.remove, listener)
        if listener or _epoch_watchers:
            stack.enter_context(_reports_epochs(True))
        yield


def report_epoch(name: str, done: Int[Array, ""], total: int) -> None:
    """Reports from traced code, and traces nothing outside `reporting_epochs`."""

    def tell(done: Array) -> None:
        for listener in _epoch_listeners[-1:] + _epoch_watchers:
            listener(name, min(int(done), total), total)

    if _reports_epochs.value:
        jax.debug.callback(tell, done)
