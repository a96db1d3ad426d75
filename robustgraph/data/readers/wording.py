"""Pieces of messages, kept short whatever the input holds."""

from collections.abc import Sequence


def quoted(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= 40 else text[:40] + "…")


def joined(texts: Sequence[str], most: int = 5) -> str:
    shown = ", ".join(texts[:most])
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most:,} more"


def listed(values: Sequence[object], most: int = 5) -> str:
    return joined([*map(quoted, values[:most]), *[""] * (len(values) - most)], most)


def likewise(noun: str, places: Sequence[object]) -> str:
    """Returns a sentence that names further places with the same problem, if there are any."""
    shown = joined([*map(str, places[:5]), *[""] * (len(places) - 5)])
    return f" Likewise {noun}{'s' * (len(places) > 1)} {shown}." if len(places) else ""
