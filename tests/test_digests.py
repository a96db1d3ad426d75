import hashlib

import numpy as np
import pytest

from robustgraph import IdDigests

JOINED, APART = "Zo\u00eb", "Zoe\u0308"


def test_a_set_knows_its_members_and_no_others():
    seen = IdDigests.of(np.array(["007", "a", APART, "\ud800", "a"], object))
    asked = {"007": True, "7": False, "a\0": False, "A": False, JOINED: True, APART: True, "\ud800": True}
    assert seen.contains(asked).tolist() == list(asked.values())
    assert len(seen) == 4
    assert seen.including([7]).contains(["7", "007", "8"]).tolist() == [True, True, False]
    assert (IdDigests.of([]).contains(["a"]).tolist(), seen.contains([]).tolist()) == ([False], [])


def test_ordered_texts_keep_a_place_each():
    digests = IdDigests.in_order(["b", APART, "a", JOINED])
    assert digests.positions([JOINED, "a", "c", APART, "b"]).tolist() == [3, 2, -1, 1, 0]


def test_digests_are_salted_and_stretched():
    """Saved models hold these bytes, so the function can never change."""
    first, second = IdDigests.of([JOINED]), IdDigests.of([JOINED])
    assert first.digests == hashlib.pbkdf2_hmac("sha256", first.salt, JOINED.encode(), 256)[:8]
    assert len(first.salt) == 16 and first.salt != second.salt


def test_a_file_cannot_ask_for_endless_hashing():
    with pytest.raises(ValueError, match="rounds"):
        IdDigests(b"salt", 10**9, b"")
