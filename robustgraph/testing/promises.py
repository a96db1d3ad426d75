"""How a contract's checks say what is broken."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from robustgraph.errors import InputError


class BrokenPromiseError(Exception):
    pass


def expect(condition: Any, promise: str) -> None:
    if not condition:
        raise BrokenPromiseError(promise)


@contextlib.contextmanager
def refused(kind: type[InputError], words: str, promise: str) -> Iterator[None]:
    try:
        yield
    except kind as error:
        expect(words in str(error), f"{promise} It said instead: {error}")
    else:
        raise BrokenPromiseError(promise)


def keep(subject: Any, kind: str, checks: Iterable[Callable[..., None]], *arguments: Any) -> None:
    """Runs every check, and raises an AssertionError that lists the broken promises of `subject`."""
    broken = []
    for check in checks:
        try:
            check(*arguments)
        except BrokenPromiseError as error:
            broken.append(f"- {error}")
    if broken:
        raise AssertionError("\n".join([f"{type(subject).__name__} breaks the contract of {kind}:", *broken]))
