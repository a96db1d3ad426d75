"""Pieces of messages, kept short whatever the input holds."""

from collections.abc import Sequence

from robustgraph.errors import counted as counted


def quoted(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= 40 else text[:40] + "…")


def listed(values: Sequence[object], most: int = 5) -> str:
    shown = ", ".join(map(quoted, values[:most]))
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"
