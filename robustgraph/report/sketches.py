"""What `nodes.html` draws of one node or one graph, as plain lists. The page itself lays them out."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from robustgraph.data.dataset import Dataset
    from robustgraph.threats.perturbation import Perturbation

_NEIGHBOURS, _EDITS_AT_A_NODE = 12, 12
_GRAPH_NODES, _GRAPH_EDGES, _EDITS_IN_A_GRAPH = 700, 2000, 200
"""A larger graph is drawn only around its edits."""
_MOST_LABELS, _MOST_KINDS = 200, 26


class Edit(NamedTuple):
    source: int
    target: int
    added: bool
    kind: int = 0


class Story(NamedTuple):
    """How one method loses a node or graph."""

    cause: str
    edits: list[Edit]
    features: int = 0
    """How many of its features were changed."""


def edits_of(flips: "Perturbation", rows: np.ndarray) -> list[Edit]:
    kinds = np.zeros(len(rows), int) if flips.kinds is None else flips.kinds[rows]
    return list(map(Edit, *flips.pairs[rows].T.tolist(), flips.added[rows].tolist(), kinds.tolist()))


class Index:
    """Finds the rows of an array by any of the keys that each row has."""

    def __init__(self, keys: np.ndarray) -> None:
        order = np.argsort(keys.ravel(), kind="stable")
        self.keys, self.rows = keys.ravel()[order], order // keys.shape[1]

    @classmethod
    def of_pairs(cls, dataset: "Dataset", pairs: np.ndarray) -> "Index":
        """Finds the pairs at a node, or in a graph of a collection."""
        return cls(pairs if dataset.graph_index is None else dataset.graph_index[pairs[:, :1]])

    def __getitem__(self, key: int) -> np.ndarray:
        key = self.keys.dtype.type(key)  # or each search would first convert all keys
        return self.rows[self.keys.searchsorted(key) : self.keys.searchsorted(key, "right")]


class Sketcher:
    """A sketch lists the nodes' ids, their marks, the edges among them, each story, and the edges' kinds.

    Edges and edits hold places in the list of ids. A node's mark is its class, or in a collection its
    category, such as an atom's element. -1 stands for none.
    """

    def __init__(self, dataset: "Dataset", items: np.ndarray) -> None:
        self.dataset, self.items, self._ids = dataset, items, dataset.ids
        self._edges, self._carried = Index.of_pairs(dataset, dataset.pairs), dataset.edge_features

    @property
    def legend(self) -> dict[str, Any]:
        """Says what the marks and the kinds stand for."""
        if self.dataset.graph_index is None:
            return {"marks": self.dataset.class_names, "kinds": self._kinds}
        title, names, _ = self._categories
        return {"marks": names, "marked": title, "kinds": self._kinds}

    def __call__(self, item: int, stories: Sequence[Story | None]) -> list[Any]:
        whole, edges = self.dataset.graph_index is not None, self._edges[item]
        shown = [
            story.edits[: _EDITS_IN_A_GRAPH if whole else _EDITS_AT_A_NODE] if story else []
            for story in stories
        ]
        ends = [end for edits in shown for edit in edits for end in edit[:2]]
        if whole:
            nodes, edges = self._part(item, edges, ends)
        else:
            edges = edges[:_NEIGHBOURS]
            nodes = list(dict.fromkeys([int(item), *ends, *self.dataset.pairs[edges].ravel().tolist()]))
        at = {node: place for place, node in enumerate(nodes)}
        told = [
            [story.cause, len(story.edits), [self._edit(edit, at) for edit in edits], story.features]
            if story
            else 0
            for story, edits in zip(stories, shown, strict=True)
        ]
        names = [
            str(self._ids[node]) if node < len(self._ids) else f"new node {node - len(self._ids) + 1}"
            for node in nodes
        ]
        kinds = self._carried.of_edge[edges].tolist() if self._carried and self._kinds else []
        return [
            names,
            self._marks(nodes),
            [at[end] for end in self.dataset.pairs[edges].ravel().tolist()],
            told,
            kinds,
        ]

    def _edit(self, edit: Edit, at: dict[int, int]) -> list[Any]:
        carries = [self._carried.describe(edit.kind)] if self._carried and edit.added else []
        return [at[edit.source], at[edit.target], int(edit.added), *carries]

    def _part(self, graph: int, edges: np.ndarray, ends: list[int]) -> tuple[list[int], np.ndarray]:
        """Returns all of a graph's nodes and edges, or else as many as fit of those nearest to `ends`."""
        assert self.dataset.graph_index is not None
        bounds = np.array([graph, graph + 1], self.dataset.graph_index.dtype)
        nodes, pairs = np.arange(*self.dataset.graph_index.searchsorted(bounds)), self.dataset.pairs[edges]
        if len(nodes) > _GRAPH_NODES:
            nodes, count = np.unique(ends or nodes[:1]), 0
            while count < (count := len(nodes)) < _GRAPH_NODES:
                nearby = np.setdiff1d(pairs[np.isin(pairs, nodes).any(axis=1)], nodes)
                nodes = np.append(nodes, nearby[: _GRAPH_NODES - count])
            edges = edges[np.isin(pairs, nodes).all(axis=1)]
        return nodes.tolist(), edges[:_GRAPH_EDGES]

    def _marks(self, nodes: list[int]) -> list[int]:
        if self.dataset.graph_index is not None:
            return self._categories[2][nodes].tolist()
        return [int(self.dataset.classes[node]) if node < len(self._ids) else -1 for node in nodes]

    @functools.cached_property
    def _kinds(self) -> list[str]:
        """Kinds that hardly repeat, as measurements do not, are not told apart."""
        count = self._carried.num_kinds if self._carried else 0
        return (
            [self._carried.describe(kind) for kind in range(count)]
            if self._carried and 1 < count <= _MOST_KINDS
            else []
        )

    @functools.cached_property
    def _categories(self) -> tuple[str, list[str], np.ndarray]:
        """Returns the nodes' first column that has a few categories: its name, those, and each node's."""
        from robustgraph.data import (
            encoding,
        )  # it loads SciPy, which a report from stored results never needs

        dataset, marks = self.dataset, np.full(self.dataset.num_nodes, -1)
        nodes = np.flatnonzero(np.isin(np.asarray(dataset.graph_index), self.items))
        raw = encoding.rows_of(dataset.raw, nodes)
        if raw is None:
            raw = encoding.decode(dataset.features[nodes], dataset.columns) if dataset.has_features else {}
        for title, values in raw.items():
            if encoding.is_text(values) and len(names := sorted(set(values) - {""})) in range(
                1, _MOST_LABELS
            ):
                places = {name: place for place, name in enumerate(names)}
                marks[nodes] = [places.get(value, -1) for value in values]
                return title, names, marks
        return "", [], marks
