"""A method or an attack under the name that it has in one run."""

import dataclasses
import functools
import uuid
from collections.abc import Iterable
from typing import Any, Generic, TypeVar

from robustgraph import hyperparameters
from robustgraph.fingerprints import OpaqueError, fingerprint
from robustgraph.settings import Settings

S = TypeVar("S", bound=Settings, covariant=True)


@dataclasses.dataclass(frozen=True)
class Named(Generic[S]):
    name: str
    value: S

    @functools.cached_property
    def digest(self) -> str:
        """Stands for its settings and code. What cannot be read never counts as the same in a later run."""
        try:
            return fingerprint(self.value)
        except OpaqueError:
            return uuid.uuid4().hex

    def fingerprinted(self) -> str:
        """The name changes no figure, so cells do not depend on it."""
        return self.digest


def described(parts: Iterable[Named]) -> dict[str, Any]:
    """Returns the hyperparameters of each, for a run's settings."""
    return {part.name: hyperparameters.as_dict(part.value) for part in parts}
