"""Salted digests, by which a saved model recognises ids and categories without holding their text.

A digest cannot be read back, but whoever has the file can test a guess, as prediction itself must. The salt
makes every guess count for one set of digests alone, and PBKDF2 (RFC 8018) makes each guess slower.
"""

import collections
import dataclasses
import secrets
import unicodedata
from collections.abc import Iterable
from typing import Self

import numpy as np

from robustgraph.fingerprints import salted
from robustgraph.settings import check_number

# Every id of a graph is hashed at each prediction, so a guess can be only as slow as a user will wait for.
_FEWEST_ROUNDS, _MOST_ROUNDS, _ROUNDS_IN_ALL = 16, 256, 2**23
_DIGEST = np.dtype("<u8")


def composed(text: str) -> str:
    """Returns one spelling for accents, which macOS often stores as a letter and a separate mark."""
    return unicodedata.normalize("NFC", text)


@dataclasses.dataclass(frozen=True)
class IdDigests:
    """Some texts, of which one can only ask whether a given text is among them, and where.

    >>> IdDigests.of(["ann", "bo"]).contains(["bo", "cy"]).tolist()
    [True, False]

    Attributes:
      salt: random bytes, drawn afresh for each set.
      rounds: the iterations of PBKDF2-HMAC-SHA256.
      digests: eight bytes for each text.
    """

    salt: bytes = dataclasses.field(repr=False)
    rounds: int
    digests: bytes = dataclasses.field(repr=False)

    def __post_init__(self) -> None:
        check_number("rounds", self.rounds, whole=True, at_least=1, at_most=_MOST_ROUNDS)
        if len(self.digests) % _DIGEST.itemsize:
            raise ValueError(f"A digest has {_DIGEST.itemsize} bytes; got {len(self.digests)} in all.")

    @classmethod
    def of(cls, ids: Iterable[object]) -> Self:
        """Digests a set of ids. Their order is not kept."""
        texts = list(ids)
        return cls._salted(len(texts)).including(texts)

    @classmethod
    def in_order(cls, texts: Iterable[str]) -> Self:
        """Digests texts so that `positions` finds each one's place."""
        texts = list(texts)
        spellings = collections.Counter(map(composed, texts))
        # Two texts that differ only in how an accent is stored must keep a place each.
        keys = [composed(text) if spellings[composed(text)] == 1 else text for text in texts]
        empty = cls._salted(len(keys))
        return dataclasses.replace(empty, digests=empty._hashed(keys).tobytes())

    @classmethod
    def _salted(cls, count: int) -> Self:
        rounds = min(max(_ROUNDS_IN_ALL // max(count, 1), _FEWEST_ROUNDS), _MOST_ROUNDS)
        return cls(secrets.token_bytes(16), rounds, b"")

    def __len__(self) -> int:
        return len(self.digests) // _DIGEST.itemsize

    def including(self, ids: Iterable[object]) -> Self:
        """Returns the set that also has `ids`."""
        added = self._hashed(composed(str(name)) for name in ids)
        merged = np.union1d(np.frombuffer(self.digests, _DIGEST), added)
        return dataclasses.replace(self, digests=merged.astype(_DIGEST).tobytes())

    def contains(self, ids: Iterable[object]) -> np.ndarray:
        """Says for each id whether it is among these."""
        return self.positions(ids) >= 0

    def positions(self, ids: Iterable[object]) -> np.ndarray:
        """Returns each id's place among these, or -1. An accent matches however it is stored."""
        texts = [str(name) for name in ids]
        found = self._places(texts)
        respelt = [row for row in np.flatnonzero(found < 0) if composed(texts[row]) != texts[row]]
        found[respelt] = self._places([composed(texts[row]) for row in respelt])
        return found

    def _places(self, texts: list[str]) -> np.ndarray:
        if not (len(self) and texts):
            return np.full(len(texts), -1)
        known, wanted = np.frombuffer(self.digests, _DIGEST), self._hashed(texts)
        order = np.argsort(known)
        nearest = order[np.minimum(np.searchsorted(known[order], wanted), len(known) - 1)]
        return np.where(known[nearest] == wanted, nearest, -1)

    def _hashed(self, texts: Iterable[str]) -> np.ndarray:
        encoded = (text.encode(errors="surrogatepass") for text in texts)
        digests = (salted(self.salt, text, self.rounds, _DIGEST.itemsize) for text in encoded)
        return np.frombuffer(b"".join(digests), _DIGEST)
