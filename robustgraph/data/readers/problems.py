"""Reports all the problems of an input at once, so that mending it takes one round."""

from collections.abc import Callable, Iterable
from typing import Any

from robustgraph.errors import InputError

_MOST_SHOWN = 12


class Problems(InputError):
    """One or more separate problems, each a message that stands by itself."""

    def __init__(self, *messages: str) -> None:
        super().__init__(*dict.fromkeys(messages))

    def __str__(self) -> str:
        if len(self.args) == 1:
            return self.args[0]
        rest = [f"and {len(self.args) - _MOST_SHOWN:,} more."] * (len(self.args) > _MOST_SHOWN)
        return "\n- ".join([f"Found {len(self.args):,} problems:", *self.args[:_MOST_SHOWN], *rest])


def gather(*steps: Callable[[], Any], found: Iterable[str] = ()) -> list[Any]:
    """Runs every step, and returns their results or raises all their errors and those `found` earlier."""
    results, messages = [], list(found)
    for step in steps:
        try:
            results.append(step())
        except InputError as error:
            messages.extend(error.args)
    if messages:
        raise Problems(*messages)
    return results
