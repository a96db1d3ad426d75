"""What the user should be told beside the figures, as sentences that know their kind."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

Level = Literal["remark", "warning", "self-check"]

# The kinds on which the report acts. Any other kind is only shown, and needs no entry here.
SYNTHETIC = "synthetic"
FLIPS_APPLIED = "flips-applied"
VARIANT = "dataset-variant"
NOT_RUN = "not-run"
OTHER = "other"


class Note(str):
    """A sentence for the user. It prints and joins as its text, and code decides by `kind` and `level` alone.

    Put the user's own text, such as an id or a category, in quotes: pages that are passed on blank it.

    Attributes:
      kind: what it is about, such as "unspent-budget". The wording may change, and the kind does not.
      level: a "remark" says what was done, a "warning" says that a figure may mislead, and a "self-check"
        says that an audit has found a reason to doubt its own attacks.
    """

    kind: str
    level: Level

    def __new__(cls, kind: str, text: str, level: Level = "remark") -> Self:
        note = super().__new__(cls, text)
        note.kind, note.level = kind, level
        return note

    def __reduce__(self) -> tuple[type[Self], tuple[str, str, Level]]:
        return type(self), (self.kind, str(self), self.level)

    @classmethod
    def warning(cls, kind: str, text: str) -> Self:
        return cls(kind, f"Warning: {text}", "warning")

    @classmethod
    def self_check(cls, kind: str, text: str) -> Self:
        return cls(kind, f"Warning: {text}", "self-check")

    @property
    def is_warning(self) -> bool:
        return self.level != "remark"

    def reworded(self, text: str) -> Self:
        return type(self)(self.kind, text, self.level)


def distinct(notes: Iterable[str]) -> list[Note]:
    """Returns each sentence once. A plain string, as a user's attack or data set may give, is a remark."""
    return [note if isinstance(note, Note) else Note(OTHER, note) for note in dict.fromkeys(notes)]


def to_json(notes: Iterable[str]) -> dict[str, list[Any]]:
    """Returns the sections in which a cell or `results.json` keeps notes. JSON alone drops the kinds."""
    kept = distinct(notes)
    return {
        "notes": list(map(str, kept)),
        "note_kinds": [{"kind": note.kind, "level": note.level} for note in kept],
    }


def from_json(stored: Mapping[str, Any]) -> list[Note]:
    """Returns the notes of anything that holds the sections of `to_json`."""
    pairs = zip(stored["notes"], stored["note_kinds"], strict=True)
    return [Note(about["kind"], text, about["level"]) for text, about in pairs]
