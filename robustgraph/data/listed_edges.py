"""Settles whether edges, as some source lists them, are directed and weighted. Every source ends here."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from robustgraph.data.edge_features import EdgeFeatures, InsertedEdge
from robustgraph.data.encoding import Column
from robustgraph.errors import InputError, counted
from robustgraph.graphs import pairs as pair_sets
from robustgraph.notes import Note

_SHOWN = 10


class ListedEdges(NamedTuple):
    """Edges as their source has them, with repeats and self-loops.

    Attributes:
      pairs: (rows, 2) node indices.
      weights: one for each row, if the source has any.
      notes: what the user is told about them.
      weight_name: the column or attribute that `weights` came from.
      ordered: False where the source says that an edge's ends have no order, as a `networkx.Graph` does.
      mirrors: True where the source stores every undirected edge both ways, so that this is worth no note.
      features: columns with one value for each row, by name.
      place: what errors call the row at an index.
      features_optional: True where nobody asked for `features`, so that unusable ones are left out.
      saved_columns: how the saved model for which they are read encodes `features`.
    """

    pairs: np.ndarray
    weights: np.ndarray | None = None
    notes: tuple[Note, ...] = ()
    weight_name: str = "weight"
    ordered: bool = True
    mirrors: bool = False
    features: Mapping[str, Any] | None = None
    place: Callable[[int], str] = "edge {}".format
    features_optional: bool = False
    saved_columns: tuple[Column, ...] = ()


def settled(
    origin: str,
    listed: ListedEdges,
    directed: bool | None,
    weight: str | int | None,
    inserted_weight: float | None,
    inserted_edge: InsertedEdge = None,
) -> tuple[dict[str, Any], list[Note]]:
    """Returns the fields of a `Dataset` that concern its edges, and notes on what became of the rows.

    The last four arguments are the user's, as in `read_dataset`.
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
    carried = _features(origin, listed, weight, bool(directed and listed.ordered), notes)
    if carried is None and inserted_edge is not None:
        raise InputError(f"`inserted_edge` is for edges with features, and {origin} has no `edge_features`.")
    carried = carried and carried.inserting(inserted_edge, listed.saved_columns)
    return fields | {"inserted_weight": inserted_weight, "edge_features": carried}, notes


def _features(
    origin: str, listed: ListedEdges, weight: str | int | None, directed: bool, notes: list[Note]
) -> EdgeFeatures | None:
    if not listed.features:
        return None
    pairs = listed.pairs
    if listed.weights is not None and weight != "":
        pairs = pairs * (np.asarray(listed.weights) != 0)[:, None]  # a row that is no edge counts as a loop
    try:
        carried = EdgeFeatures.create(pairs, listed.features, directed, listed.place)
    except InputError as error:
        if not listed.features_optional:
            raise InputError(f"In {origin}, {error}") from None
        notes.append(Note("columns-ignored", f"Ignored the edges' features, since {error}"))
        return None
    told = (
        f"{column.name!r} ({'numbers' if column.categories is None else f'{column.width:,} categories'})"
        for column in carried.columns[:_SHOWN]
    )
    more = f" and {len(carried.columns) - _SHOWN:,} more" * (len(carried.columns) > _SHOWN)
    notes.append(Note("columns-taken", f"The edges' features: {', '.join(told)}{more}."))
    return carried


def _count(codes: np.ndarray) -> int:
    """Counts distinct codes. Sorting is many times faster than `np.unique`."""
    return int(np.count_nonzero(np.diff(np.sort(codes), prepend=-1)))


def _is_symmetric(pairs: np.ndarray, weights: np.ndarray) -> bool:
    """Whether each edge weighs the same both ways, which is how many libraries store one undirected edge."""
    with np.errstate(over="ignore"):
        forth, back = (pair_sets.summed(arcs, weights, directed=True)[1] for arcs in (pairs, pairs[:, ::-1]))
    return np.allclose(forth, back, rtol=1e-6, atol=0)
