"""The exceptions for anything that the user can mend."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad data, a bad setting or an impossible request. The message says what was found and what to do."""


class CannotAttackError(InputError):
    """An attack has no gradient to follow or no flip to make, so its figure would flatter the victim."""


def unknown_name(kind: str, name: str, valid: Iterable[str]) -> InputError:
    """Returns the error for a name that is not among `valid`, which it lists."""
    names = list(valid)
    close = difflib.get_close_matches(name.lower(), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(names)}.")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
