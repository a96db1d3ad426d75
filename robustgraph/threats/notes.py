"""Puts what happened in an attack into sentences for the user. None of them names a node."""

from collections.abc import Mapping

import numpy as np

from robustgraph.errors import counted
from robustgraph.notes import Note
from robustgraph.threats.ledger import Ledger

_HARDLY_ANY = 0.1

_UNSPENT = {
    "barred_by_threat": ("{name} made {made:,} of {allowed:,} flips, since the threat allows no more."),
    "barred_by_degree_test": (
        "the degree test stopped {name} with {unspent}. Its setting degree_test=false lifts the test."
    ),
    "barred_by_singleton_rule": ("{name} left {unspent}, since it never takes a node's last edge."),
    "out_of_reach": (
        "{name} left {unspent}, since it flips only pairs that hold the "
        "target, and may flip no more of those."
    ),
    "spared": "{name} left {unspent}, since more did no further harm.",
    "left_over": "{name} left {unspent}, though the threat allows more.",
}
UNSPENT = tuple(_UNSPENT)
"""The reasons for which a part of the budget is not spent."""
_SENTENCES = _UNSPENT | {
    "non_finite_steps": (
        "the gradient was not finite in {count:,} of the steps of {name}, which went on without "
        "those values. A stronger attack may exist."
    ),
    "blind_to_insertions": (
        "the victim gave {name} a gradient for deletions but none for insertions. "
        "An attack that needs no gradient may be stronger."
    ),
    "random_flips": "{name} ran out of flips of its own kind, and made {count:,} at random.",
    "failed_targets": (
        "{name} had no gradient at {count:,} of the targets, and left them alone. "
        "An attack that needs no gradient may turn them."
    ),
}
_HARMLESS = ("spared", "random_flips")
COUNTS = tuple(_SENTENCES)
"""The diagnostics that are counts. They add up over targets, and each has a sentence where it is not 0."""


def on_counts(name: str, counts: Mapping[str, int], made: int, allowed: int) -> list[Note]:
    return [
        (Note if key in _HARMLESS else Note.warning)(
            key.replace("_", "-"),
            sentence.format(
                name=name,
                count=counts[key],
                allowed=allowed,
                made=made,
                unspent=f"{counts[key]:,} of {allowed:,} flips unspent",
            ),
        )
        for key, sentence in _SENTENCES.items()
        if counts[key]
    ]


def on_protection(ledger: Ledger, targets: np.ndarray) -> list[Note]:
    """Warns if the protected nodes rule out nearly all pairs that hold a scored node."""
    free = np.ones(ledger.num_nodes, bool)
    free[list(ledger.threat.protected)] = False
    groups = ledger.rules.groups
    scored = np.flatnonzero(np.isin(groups.group_of, targets)) if groups else targets
    partners = free[scored] if groups else free
    share = free[scored].mean() * (partners.sum() - 1) / max(len(partners) - 1, 1)
    if not ledger.threat.protected or share >= _HARDLY_ANY:
        return []
    return [
        Note.warning(
            "mostly-protected",
            f"a flip is banned if either of its ends is protected. With "
            f"{counted(len(ledger.threat.protected), 'protected node')}, only {abs(share):.1%} of the pairs "
            "at scored nodes may be flipped, so a mild figure says little about an attacker who can link to "
            "them.",
        )
    ]
