"""The one precision at which trained models are run.

By default a TPU multiplies matrices in bfloat16 and a recent GPU in TensorFloat-32. A model that is certified
at one precision and deployed at another is two functions.
"""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import jax

P = ParamSpec("P")
R = TypeVar("R")

PRECISION = "highest"
"""Products in full float32, on every backend."""


def precise(function: Callable[P, R]) -> Callable[P, R]:
    """Runs `function` with its matrix products at `PRECISION`, whatever the caller's default."""

    @functools.wraps(function)
    def at_precision(*args: P.args, **kwargs: P.kwargs) -> R:
        with jax.default_matmul_precision(PRECISION):
            return function(*args, **kwargs)

    return at_precision
