"""A graph with its labels, split and names, on the host: what every loader returns."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from robustgraph.data import encoding, node_edits
from robustgraph.data.edge_features import EdgeFeatures
from robustgraph.data.encoding import Column, RawFeatures
from robustgraph.data.table_domain import TableDomain, domain_of
from robustgraph.errors import InputError, counted, unknown_name
from robustgraph.fingerprints import fingerprint
from robustgraph.graphs import pairs as pair_sets
from robustgraph.graphs.graph import Graph, Labelled, Labels
from robustgraph.graphs.graph_index import checked_index
from robustgraph.metrics.metric import Metric
from robustgraph.metrics.training import weighted
from robustgraph.notes import Note, distinct
from robustgraph.settings import check_number
from robustgraph.sizes import Sizes
from robustgraph.threats.perturbation import Perturbation

UNLABELLED = -1
FEATURELESS = {"both": "ids", "degrees": "nothing", "ids": None}
"""For each choice of `Dataset.featureless`, what is read beside degree statistics, if those are."""


class Split(NamedTuple):
    """Indices of the training, validation and test nodes, or graphs."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray


class Header(NamedTuple):
    """The names of the node table's columns, and that of its ids. New nodes are written under them."""

    names: tuple[str, ...] = ("id", "label")
    id: str = "id"


def _inserted_weight(given: float | None, weights: np.ndarray | None) -> float:
    if given is None:
        return 1.0 if weights is None or not len(weights) else float(np.median(weights))
    limits = np.finfo(np.float32)
    check_number("inserted_weight", given, above=0)
    check_number("inserted_weight", given, at_least=float(limits.tiny), at_most=float(limits.max))
    if weights is None and given != 1:
        raise InputError("`inserted_weight` is for a graph with weights, and this one has none.")
    return float(given)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Everything known of a graph, test labels included. Methods get only `graph()` and `labels()`.

    Attributes:
      features: what models read, as a (nodes, features) NumPy array or SciPy CSR array.
      pairs: (edges, 2) node indices. They are merged, sorted and rid of self-loops on the way in.
      classes: each node's index into `class_names`, or -1 where the class is unknown.
      node_ids: each node's name, as text. None means that nodes go by their indices.
      columns: the origin of the features, in order. Their widths add up to the number of features.
      has_features: False where `features` is only a one-hot encoding of the nodes themselves.
      notes: what the user should be told about the data, such as how many edges were merged.
      graph_index: for a collection of graphs, each node's graph, rising from 0. `classes` and `split` are
        then those of the graphs.
      graph_ids: each graph's name, as text. None means that graphs go by their indices.
      split_drawn: True where the user gave no split, so that one was drawn at random.
      raw: the columns from which `features` was computed. None means that the matrix was given as it is.
        Read them through `raw_features`.
      directed: True where each of `pairs` is an arc from its first node to its second.
      weights: one number for each of `pairs`, or None if the graph is unweighted. Those of a repeated pair
        add up, and a pair of weight 0 is no edge.
      inserted_weight: what an edge weighs that an attacker adds. By default it is the median weight.
      metric: what models are trained for and judged by. None leaves the choice to the job, which takes
        balanced accuracy if one class holds over two thirds of the training nodes, and otherwise accuracy.
      weight_name: the column that weights were read from, "" if they were ignored, or None.
      edge_features: what the edges carry besides a weight, and what an inserted one does. They are looked
        up by pair, so they follow any new `pairs` among the same nodes.
      local_ids: True where a node's id names it only within its graph, as in a collection read from tables.
      set_aside: numeric columns of the nodes that no model reads, by name. Threats take limits from them.
      degree_column: the column that limits each node's degree under attack, unless the threat names another.
      featureless: what a method that is given by name reads if the nodes have no features: their "ids",
        their "degrees" and those of their neighbours, or "both".
    """

    name: str
    features: Any
    pairs: np.ndarray
    classes: np.ndarray
    split: Split
    class_names: tuple[str, ...]
    node_ids: np.ndarray | None = None
    columns: tuple[Column, ...] = ()
    has_features: bool = True
    notes: tuple[Note, ...] = ()
    graph_index: np.ndarray | None = None
    graph_ids: np.ndarray | None = None
    split_drawn: bool = False
    raw: RawFeatures | None = None
    directed: bool = False
    weights: np.ndarray | None = None
    inserted_weight: float | None = None
    metric: Metric | None = None
    weight_name: str | None = None
    header: Header = dataclasses.field(default_factory=Header)
    edge_features: EdgeFeatures | None = None
    local_ids: bool = False
    set_aside: RawFeatures = dataclasses.field(default_factory=dict)
    degree_column: str | None = None
    featureless: str = "both"

    def __post_init__(self) -> None:
        if self.featureless not in FEATURELESS:
            raise unknown_name("featureless", self.featureless, FEATURELESS)
        object.__setattr__(self, "notes", tuple(distinct(self.notes)))
        pairs, weights = pair_sets.weighed(self.pairs, self.weights, self.num_nodes, self.directed)
        object.__setattr__(self, "pairs", pairs)
        object.__setattr__(self, "weights", weights)
        if self.edge_features is not None:
            object.__setattr__(self, "edge_features", self.edge_features.on(pairs, self.directed))
        object.__setattr__(self, "inserted_weight", _inserted_weight(self.inserted_weight, weights))
        object.__setattr__(self, "split", Split(*(np.sort(np.asarray(s, np.int64)) for s in self.split)))
        if not self.columns:
            object.__setattr__(self, "columns", (Column("features", self.features.shape[1]),))
        if self.graph_index is not None:
            object.__setattr__(
                self, "graph_index", checked_index(self.graph_index, self.pairs, self.num_nodes)
            )
        for what, values, count, unit in (
            ("classes", self.classes, self.num_items, self.task),
            ("ids", self.node_ids, self.num_nodes, "nodes"),
            ("ids", self.graph_ids, self.num_items, self.task),
        ):
            if values is not None and len(values) != count:
                raise InputError(f"{self.name} has {count} {unit} but {len(values)} {what}.")
        used = np.concatenate(self.split)
        if len(np.unique(used)) < len(used):
            raise InputError(f"{self.name} has a {self.task[:-1]} in more than one of train, val and test.")

    def __repr__(self) -> str:
        features = f"{self.features.shape[1]:,}" if self.has_features else "no"
        graphs = "" if self.graph_index is None else f"{self.num_items:,} graphs, "
        return (
            f"{self.name}: {graphs}{self.num_nodes:,} nodes, {self.num_edges:,} edges, {features} features, "
            f"{self.num_classes} classes, split {' / '.join(f'{len(part):,}' for part in self.split)}"
            f"{', directed' * self.directed}{', weighted' * self.weighted}"
            + (f", {counted(len(self.edge_columns), 'edge feature')}" if self.edge_columns else "")
        )

    @property
    def num_nodes(self) -> int:
        return self.features.shape[0]

    @property
    def num_edges(self) -> int:
        return len(self.pairs)

    @property
    def weighted(self) -> bool:
        return self.weights is not None

    @property
    def edge_columns(self) -> tuple[Column, ...]:
        """How the edges' features are encoded. It is empty if they have none."""
        return () if self.edge_features is None else self.edge_features.columns

    @property
    def num_classes(self) -> int:
        return len(self.class_names)

    @property
    def sizes(self) -> Sizes:
        features, train = self.features.shape[1], len(self.split.train)
        return Sizes(self.num_nodes, self.num_edges, features, self.num_classes, train, self.directed)

    @property
    def ids(self) -> np.ndarray:
        """Each node's name, as an array of `str` objects."""
        ids = np.arange(self.num_nodes).astype(str) if self.node_ids is None else self.node_ids
        return np.asarray(ids, object)

    @property
    def task(self) -> str:
        """What has the labels: "nodes", or in a collection "graphs"."""
        return "nodes" if self.graph_index is None else "graphs"

    @property
    def num_items(self) -> int:
        return self.num_nodes if self.graph_index is None else int(self.graph_index[-1]) + 1

    @property
    def item_ids(self) -> np.ndarray:
        """The names of the nodes or graphs that are classified."""
        if self.graph_index is None:
            return self.ids
        ids = np.arange(self.num_items).astype(str) if self.graph_ids is None else self.graph_ids
        return np.asarray(ids, object)

    @property
    def labels_named(self) -> np.ndarray:
        """The name of each node's or graph's class, or None where it is unknown."""
        return np.array([*self.class_names, None], object)[self.classes]

    @functools.cached_property
    def content_key(self) -> str:
        """A fingerprint of all but the name, the notes and the metric, by which a run knows its graph."""
        left_out = ("name", "notes", "metric")
        fields = (field.name for field in dataclasses.fields(self) if field.name not in left_out)
        return fingerprint({name: getattr(self, name) for name in fields})

    @property
    def edges_at_stake(self) -> int:
        """What a rate of attack is a share of: all edges, or in a collection those of the test graphs."""
        if self.graph_index is None:
            return self.num_edges
        return int(
            pair_sets.at_each_item(self.pairs, self.num_items, self.graph_index)[self.split.test].sum()
        )

    @functools.cached_property
    def raw_features(self) -> RawFeatures:
        """The features in the user's units, by column name. It is empty where the nodes have none."""
        if not self.has_features:
            return {}
        return encoding.decode(self.features, self.columns) if self.raw is None else self.raw

    @functools.cached_property
    def domain(self) -> TableDomain:
        """The values that a node's features can have, which feature edits and new nodes keep to."""
        return domain_of(self)

    def encoded_from(self, nodes: Any) -> Self:
        """Fits the scaling and the categories on `nodes` alone, and encodes every node by them.

        A matrix that was given as it is, like a named data set's, had nothing fitted and stays the same.
        """
        if not len(nodes := np.arange(self.num_nodes)[nodes]):
            raise InputError("`nodes` is empty, so no encoding can be fitted on it.")
        dataset = self
        if self.edge_features is not None:
            inside = np.isin(self.pairs, nodes).all(axis=1)
            dataset = self.replace(edge_features=self.edge_features.encoded_from(inside))
        if self.raw is None:
            return dataset
        columns = [encoding.fit_column(name, values[nodes]) for name, values in self.raw.items()]
        if not sum(column.width for column in columns):
            columns = [encoding.id_column(self.ids[nodes])]
        return dataset._encoded(tuple(columns))[0].imputed(nodes)

    def imputed(self, among: Any = slice(None)) -> Self:
        """Takes the value that stands in for a gap from the training nodes, or from those `among` some."""
        raw, train = self.raw or {}, self.split.train
        train = train if self.graph_index is None else np.flatnonzero(np.isin(self.graph_index, train))
        nodes = np.intersect1d(train, np.arange(self.num_nodes)[among])
        columns = tuple(
            c if c.fill is None else encoding.filled_from(c, raw[c.name][nodes]) for c in self.columns
        )
        has_gaps = any(map(encoding.has_gaps, raw.values()))
        return self._encoded(columns)[0] if has_gaps else self.replace(columns=columns)

    def encoded_as(self, columns: Sequence[Column]) -> Self:
        """Encodes the features as a saved model's `columns` say, and notes what training did not cover.

        Raises if a column is missing or of another kind, or if the model goes by ids and knows none of these.
        """
        if (columns := tuple(columns)) == self.columns:
            return self
        dataset, notes = self._encoded(columns)
        if unused := len(self.raw_features.keys() - {column.name for column in columns}):
            notes.append(
                Note(
                    "columns-ignored",
                    f"Ignored {counted(unused, 'column')} that the model was trained without.",
                )
            )
        return dataset.noting(*notes)

    def _encoded(self, columns: tuple[Column, ...]) -> tuple[Self, list[Note]]:
        raw = self.raw_features
        features, notes = encoding.encode(raw, self.ids, columns, self.name)
        has_features = not encoding.goes_by_id(columns, raw)
        used = {column.name for column in columns}
        spare = {name: values for name, values in raw.items() if name not in used and values.ndim == 1}
        raw = {name: values for name, values in raw.items() if name in used}
        changed = self.replace(features=features, columns=columns, raw=raw, has_features=has_features)
        return changed.replace(set_aside={**self.set_aside, **spare}) if spare else changed, notes

    def graph(self, capacity: int | None = None, sharded: bool = False) -> Graph:
        """Puts the features and edges on the device, or if `sharded` a share of the edges on each device.

        Graphs of one `capacity` share compiled programs.
        """
        return Graph.create(
            self.features,
            self.pairs,
            capacity,
            self.graph_index,
            sharded,
            weights=self.weights,
            directed=self.directed,
            inserted_weight=self.inserted_weight or 1.0,
            kinds=self.edge_features and self.edge_features.on_device(),
        )

    def labels(self) -> Labels:
        """Returns the training and validation labels, weighted as `metric` asks."""
        labels = Labels.create(self.classes, self.split.train, self.split.val, self.num_classes)
        return labels if self.metric is None else weighted(labels, self.metric)

    def test_labels(self) -> Labelled:
        """Returns the test labels, for scoring and for an attacker who is said to know them."""
        return Labelled.select(self.classes, self.split.test).replace(metric=self.metric)

    def replace(self, **changes: Any) -> Self:
        """Returns a changed copy. New `features` no longer come from the old `raw`, which is dropped.

        New `weights` likewise set `inserted_weight` anew, unless it is given too.
        """
        derived = {"features": "raw", "weights": "inserted_weight"}
        return dataclasses.replace(
            self, **{derived[name]: None for name in derived.keys() & changes} | changes
        )

    def noting(self, *notes: str) -> Self:
        return self.replace(notes=(*self.notes, *notes))

    def without(self, nodes: Any) -> Self:
        """Removes nodes, with their features and edges. The others keep their ids but get new indices."""
        if self.graph_index is not None:
            raise InputError("Nodes cannot be removed from a collection, so it has no inductive split.")
        kept = np.ones(self.num_nodes, bool)
        kept[nodes] = False
        index, inside = np.cumsum(kept) - 1, kept[self.pairs].all(axis=1)
        carried = self.edge_features
        return self.replace(
            edge_features=carried
            and carried.replace(pairs=index[self.pairs[inside]], of_edge=carried.of_edge[inside]),
            features=self.features[np.flatnonzero(kept)],
            raw=encoding.rows_of(self.raw, np.flatnonzero(kept)),
            set_aside=encoding.rows_of(self.set_aside, np.flatnonzero(kept)),
            pairs=index[self.pairs[inside]],
            weights=None if self.weights is None else self.weights[inside],
            inserted_weight=self.inserted_weight,
            classes=self.classes[kept],
            split=Split(*(index[part[kept[part]]] for part in self.split)),
            node_ids=self.ids[kept],
        )

    def perturbation(self, flips: Any, attacked_nodes: Any = None, kinds: Any = None) -> Perturbation:
        """Returns the perturbation that toggles the pairs `flips`. `kinds` are those of `edge_features`."""
        return Perturbation.create(
            flips, self.pairs, self.num_nodes, self.split.train, attacked_nodes, self.directed, kinds
        )

    def perturbed(self, perturbation: Perturbation) -> Self:
        """Applies edits that were made for this graph and split."""
        train = self.split.train if len(self.split.train) else None
        perturbation.check(self.pairs, self.num_nodes, train, self.directed)
        edits, injected = perturbation.feature_edits, perturbation.injected
        flips = dataclasses.replace(perturbation, feature_edits=None, injected=None).together(
            self.graph_index
        )
        pairs, weights = flips.toggle(self.pairs), self.weights
        if weights is not None:
            weights = np.append(weights, self.inserted_weight or 1.0)[
                pair_sets.positions(self.pairs, pairs, self.directed)
            ]
        carried = self.edge_features
        if flips.kinds is not None:
            if carried is None:
                raise InputError(f"These flips insert edges with features, and {self.name} has none.")
            carried = carried.with_edges(flips.pairs, flips.kinds)
        changed = self.replace(
            pairs=pairs, weights=weights, inserted_weight=self.inserted_weight, edge_features=carried
        )
        changed = changed if injected is None else node_edits.with_nodes(changed, injected, UNLABELLED)
        return changed if edits is None else node_edits.with_edits(changed, edits)
