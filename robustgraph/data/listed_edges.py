"""Settles whether edges, as some source lists them, are directed and weighted. Every source ends here."""

from typing import Any, NamedTuple

import numpy as np

from robustgraph.errors import InputError, counted
from robustgraph.graphs import pairs as pair_sets
from robustgraph.notes import Note


class ListedEdges(NamedTuple):
    """Edges as their source has them, with repeats and self-loops.

    Attributes:
      pairs: (rows, 2) node indices.
      weights: one for each row, if the source has any.
      notes: what the user is told about them.
      weight_name: the column or attribute that `weights` came from.
      ordered: False where the source says that an edge's ends have no order, as a `networkx.Graph` does.
      mirrors: True where the source stores every undirected edge both ways, so that this is worth no note.
    """

    pairs: np.ndarray
    weights: np.ndarray | None = None
    notes: tuple[Note, ...] = ()
    weight_name: str = "weight"
    ordered: bool = True
    mirrors: bool = False


def settled(
    origin: str,
    listed: ListedEdges,
    directed: bool | None,
    weight: str | int | None,
    inserted_weight: float | None,
) -> tuple[dict[str, Any], list[Note]]:
    """Returns the fields of a `Dataset` that concern its edges, and notes on what became of the rows.

    The last three arguments are the user's, as in `read_dataset`.
    """
    if directed not in (None, True, False):
        raise InputError(f"`directed` must be True, False or None; got {directed!r}.")
    pairs, weights, notes = listed.pairs, None if weight == "" else listed.weights, list(listed.notes)
    name = weight if weight == "" else None if weights is None else listed.weight_name
    if weights is not None:
        weights = pair_sets.checked_weights(weights, len(pairs)).astype(np.float64)
        if zeros := int(np.count_nonzero(weights == 0)):
            notes.append(Note("edges-dropped", f"Dropped {counted(zeros, 'listed edge')} of weight 0."))
            pairs, weights = pairs[weights != 0], weights[weights != 0]
    proper = pairs[:, 0] != pairs[:, 1]
    loops, pairs, weights = int(np.sum(~proper)), pairs[proper], None if weights is None else weights[proper]
    arcs, edges = (_count(pair_sets.encode(pairs, ordered)) for ordered in (listed.ordered, False))
    returned = arcs - edges
    if directed is None and 0 < returned < edges:
        raise InputError(
            f"{origin} lists {returned:,} of its {edges:,} edges in both directions and the others in one, "
            "so it may be directed. Give `directed=True` to keep each edge's direction, or `directed=False` "
            "to ignore it."
        )
    changes = {
        "reversed edge": 0 if directed or (listed.mirrors and returned == edges) else returned,
        "repeated edge": len(pairs) - arcs,
    }
    told = [f"merged {counted(count, noun)}" for noun, count in changes.items() if count]
    if told := told + [f"dropped {counted(loops, 'self-loop')}"] * bool(loops):
        kept = f"{arcs:,} directed" if directed and listed.ordered else f"{edges:,} undirected"
        notes.append(
            Note("edges-merged", f"{counted(len(proper), 'listed edge')} became {kept}: {', '.join(told)}.")
        )
    if weights is not None and len(pairs) == arcs and (weights == 1).all() and inserted_weight in (None, 1):
        weights = None  # zeros and ones only say which edges exist
    if weights is not None and not directed and returned == edges and _is_symmetric(pairs, weights):
        pairs, weights = pairs[pairs[:, 0] < pairs[:, 1]], weights[pairs[:, 0] < pairs[:, 1]]
    if doubled := bool(directed and not listed.ordered):
        pairs, weights = (
            np.concatenate([pairs, pairs[:, ::-1]]),
            None if weights is None else np.tile(weights, 2),
        )
        notes.append(
            Note("edges-doubled", "The edges have no direction, so each became two arcs, one each way.")
        )
    if weights is not None and len(pairs) > (arcs if directed else edges) * (1 + doubled):
        notes.append(Note("weights-added", "The weights of the merged rows were added up."))
    fields = {"pairs": pairs, "weights": weights, "directed": bool(directed), "weight_name": name}
    return fields | {"inserted_weight": inserted_weight}, notes


def _count(codes: np.ndarray) -> int:
    """Counts distinct codes. Sorting is many times faster than `np.unique`."""
    return int(np.count_nonzero(np.diff(np.sort(codes), prepend=-1)))


def _is_symmetric(pairs: np.ndarray, weights: np.ndarray) -> bool:
    """Whether each edge weighs the same both ways, which is how many libraries store one undirected edge."""
    with np.errstate(over="ignore"):
        forth, back = (pair_sets.summed(arcs, weights, directed=True)[1] for arcs in (pairs, pairs[:, ::-1]))
    return np.allclose(forth, back, rtol=1e-6, atol=0)
