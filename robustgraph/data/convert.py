"""One call each way between a `Dataset` and the graphs of SciPy, jraph, PyTorch Geometric and networkx.

Coming in, `directed`, `weight` and `inserted_weight` work as in `read_dataset`, and the `notes` say what was
changed. Going out as arrays, an undirected edge appears in both directions, and a class is an index into
`class_names`, or -1 if unknown.
"""

import dataclasses
import functools
import importlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jraph
import numpy as np
import scipy.sparse

from robustgraph.data import pyg_lists
from robustgraph.data.dataset import UNLABELLED, Column, Dataset, Split
from robustgraph.data.listed_edges import ListedEdges
from robustgraph.data.readers import read_networkx
from robustgraph.data.readers.choices import GraphChoices, Listed, Names
from robustgraph.data.readers.class_names import check_classes, real_classes
from robustgraph.data.splits import stratified_split
from robustgraph.errors import InputError
from robustgraph.graphs import pairs as pair_sets
from robustgraph.notes import Note

_MASKS = tuple(f"{part}_mask" for part in Split._fields)


class ScipyGraph(NamedTuple):
    """The arguments of `from_scipy`, in order."""

    adjacency: scipy.sparse.csr_array
    features: Any
    classes: np.ndarray
    split: Split


def from_scipy(
    adjacency: Any,
    features: Any = None,
    classes: Any = None,
    split: Any = None,
    *,
    name: str = "graph",
    split_seed: int = 0,
    unknown_label: Names = None,
    keep_label_case: bool = False,
    directed: bool | None = None,
    weight: str | None = None,
    inserted_weight: float | None = None,
) -> Dataset:
    """Reads a square matrix, sparse or dense, whose entry (i, j) is the weight of the edge from i to j.

    Args:
      features: a (nodes, features) matrix, sparse or dense. By default each node is its own one-hot feature.
      classes: each node's label as text, a whole number or a one-hot row. None, NaN, "" and negative numbers
        mean unknown.
      split: (train, val, test), each as indices or a mask. By default a stratified 10/10/80 split is drawn.
      unknown_label: further labels that mean unknown, as in `read_dataset`. An empty one makes every label a
        real class, negative numbers too.
      keep_label_case, directed, inserted_weight: as in `read_dataset`.
      weight: "" counts every non-zero entry as 1.
    """
    matrix = _matrix(adjacency, "The adjacency")
    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"The adjacency must be square; got the shape {matrix.shape}.")
    entries: Any = scipy.sparse.coo_array(matrix)
    present = entries.data != 0
    arcs = np.column_stack([entries.row, entries.col])[present]
    choices = GraphChoices(
        unknown_label=unknown_label,
        keep_label_case=keep_label_case,
        split_seed=split_seed,
        directed=directed,
        weight=weight,
        inserted_weight=inserted_weight,
    )
    edges = _listed(arcs, {"weight": entries.data[present]}, "weight", choices)
    return _dataset(name, matrix.shape[0], edges, features, classes, split, choices)


def to_scipy(dataset: Dataset) -> ScipyGraph:
    """Returns the adjacency, the features (None if there are none), the classes and the split."""
    _check_single(dataset)
    (senders, receivers), weights = _arcs(dataset)
    shape = (dataset.num_nodes, dataset.num_nodes)
    adjacency = scipy.sparse.csr_array((weights, (senders, receivers)), shape)
    features = dataset.features.copy() if dataset.has_features else None
    return ScipyGraph(adjacency, features, dataset.classes.copy(), Split(*map(np.copy, dataset.split)))


def from_jraph(
    graph: jraph.GraphsTuple, classes: Any = None, split: Any = None, *, name: str = "graph", **keywords: Any
) -> Dataset:
    """Reads one unpadded graph, whose `nodes` are None, the features, or a dictionary as `to_jraph` makes.

    `classes`, `split` and the `keywords` are as in `from_scipy`. The first two take the place of any in the
    dictionary.
    """
    if not isinstance(graph, jraph.GraphsTuple):
        raise InputError(f"from_jraph takes a jraph.GraphsTuple; got a {type(graph).__name__}.")
    sizes = np.ravel(np.asarray(graph.n_node))
    if len(sizes) != 1:
        # Padding is only a batch's last graphs, so the two cannot be told apart.
        raise InputError(
            f"This GraphsTuple holds {len(sizes)} graphs, so it is padded or batched. "
            "Pass jraph.unpad_with_graphs(graph), or one graph of jraph.unbatch(graph). "
            "To classify whole graphs, use from_jraph_batch."
        )
    nodes: Any = graph.nodes if isinstance(graph.nodes, Mapping) else {"features": graph.nodes}
    if unknown := [key for key in nodes if key not in ("features", "classes", *_MASKS)]:
        raise InputError(
            f"The GraphsTuple's nodes hold {unknown[0]!r}. Make them one array of features, or a dictionary "
            f"with any of: features, classes, {', '.join(_MASKS)}."
        )
    return _from_graphs_tuple(name, graph, nodes.get("features"), nodes, classes, split, keywords)


def from_jraph_batch(
    graphs: jraph.GraphsTuple,
    classes: Any = None,
    split: Any = None,
    *,
    name: str = "graphs",
    **keywords: Any,
) -> Dataset:
    """Reads a batch as a collection of graphs to classify. Undo any padding with `jraph.unpad_with_graphs`.

    Its `nodes` are the features. `classes` and `split` have one entry a graph. By default they come from
    `globals`: an array of classes, or a dictionary as `to_jraph` makes. The `keywords` are those of
    `from_scipy`.
    """
    if not isinstance(graphs, jraph.GraphsTuple) or not (sizes := np.ravel(np.asarray(graphs.n_node))).all():
        raise InputError("from_jraph_batch takes a jraph.GraphsTuple with no padding and no empty graph.")
    known: Any = graphs.globals if isinstance(graphs.globals, Mapping) else {"classes": graphs.globals}
    index = np.repeat(np.arange(len(sizes)), sizes)
    features = np.ones((len(index), 1)) if graphs.nodes is None else graphs.nodes
    return _from_graphs_tuple(name, graphs, features, known, classes, split, keywords, index)


def to_jraph(dataset: Dataset) -> jraph.GraphsTuple:
    """Returns one graph whose `nodes` hold dense "features", "classes", and "train_mask" and its siblings.

    A collection becomes a batch whose `nodes` are the features, with the rest in `globals`. Any weights are
    "weight" in `edges`.
    """
    (senders, receivers), weights = _arcs(dataset)
    edges: Any = {"weight": weights} if dataset.weighted else None
    nodes: Any = {"classes": dataset.classes.astype(np.int32)} | _masks(dataset)
    if (index := dataset.graph_index) is not None:
        counts: Any = [np.bincount(of, minlength=dataset.num_items) for of in (index, index[senders])]
        features: Any = _dense_features(dataset)
        return jraph.GraphsTuple(features, edges, receivers, senders, nodes, *counts)
    if dataset.has_features:
        nodes["features"] = _dense_features(dataset)
    sizes: Any = np.array([[dataset.num_nodes], [len(senders)]], np.int32)
    return jraph.GraphsTuple(nodes, edges, receivers, senders, None, n_node=sizes[0], n_edge=sizes[1])


def from_pyg(
    data: Any, *, name: str = "graph", split: Any = None, ids: Sequence[Any] | None = None, **keywords: Any
) -> Dataset:
    """Reads PyTorch Geometric's `Data`, or anything with its `edge_index`, `x`, `y` and masks.

    A list of them, a `Batch` or a PyG data set of several is a collection of graphs to classify. Each then
    has one class in `y`, and may have a `split`, which is "train", "val" or "test", and an `id`.

    Args:
      split: as in `from_scipy`. It takes the place of the data's own.
      ids: those of a collection's graphs, in place of their own.
      **keywords: those of `from_scipy`, and `edge_features` and `inserted_edge` as in `read_dataset`. The
        weights are `edge_weight`, unless `weight` names another field. `edge_features` names fields too, and
        in a collection it is by default "edge_attr".
    """
    choices, graphs = GraphChoices(**keywords), pyg_lists.members(data)
    named = [*Listed.of(choices.edge_features).names, *filter(None, [keywords.get("weight")])]
    if graphs is not None and (len(graphs) != 1 or isinstance(data, list | tuple)):
        return _from_pyg_list(name, pyg_lists.joined(graphs, named, ids), split, choices)
    if ids is not None:
        raise InputError("`ids` are for a list of graphs.")
    field = functools.partial(pyg_lists.field, data := graphs[0] if graphs else data)
    arcs, num_nodes = pyg_lists.arcs_and_size(data, f"this {type(data).__name__}")
    edges = _listed(
        arcs, {key: field(key) for key in ("edge_weight", "edge_attr", *named)}, "edge_weight", choices
    )
    split = _given_split([field(mask) for mask in _MASKS]) if split is None else split
    return _dataset(name, num_nodes, edges, field("x"), field("y"), split, choices)


def _from_pyg_list(name: str, found: pyg_lists.Joined, split: Any, choices: GraphChoices) -> Dataset:
    index, has_rows = found.graph_index, found.edge_fields["edge_attr"] is not None
    if choices.edge_features is None and has_rows and choices.weight != "edge_attr":
        choices = dataclasses.replace(choices, edge_features="edge_attr")
    edges = _listed(found.arcs, found.edge_fields, "edge_weight", choices)
    features = np.ones((len(index), 1)) if found.x is None else found.x.reshape(len(index), -1)
    split = found.split if split is None else split
    dataset = _dataset(name, len(index), edges, features, found.labels, split, choices, index)
    within = np.arange(len(index)) - index.searchsorted(index)
    return dataset.replace(graph_ids=found.ids, node_ids=within.astype(str), local_ids=True)


def to_pyg(dataset: Dataset) -> Any:
    """Returns PyG's `Data`, with `x`, `edge_index`, `y`, the masks, and any `edge_weight` and `edge_attr`.

    A collection becomes a list of them. Each has its `id`, and in place of masks its `split`, which is "" if
    it is in no part.
    """
    try:
        torch, geometric = map(importlib.import_module, ("torch", "torch_geometric.data"))
    except ImportError as error:
        raise InputError("to_pyg needs PyTorch Geometric. Run: pip install torch torch-geometric") from error
    arcs, weights = _arcs(dataset)
    of_arcs = {"edge_weight": weights} if dataset.weighted else {}
    if (carried := dataset.edge_features) is not None:
        of_arcs["edge_attr"] = carried.rows[carried.kinds_of(arcs.T)]

    def data(arrays: dict[str, np.ndarray], **more: Any) -> Any:
        whole = {name: arrays[name].astype(np.int64) for name in ("edge_index", "y")}
        return geometric.Data(
            **{name: torch.tensor(array) for name, array in (arrays | whole).items()}, **more
        )

    if (index := dataset.graph_index) is None:
        arrays = {"edge_index": arcs, "y": dataset.classes} | of_arcs | _masks(dataset)
        features = {"x": _dense_features(dataset)} if dataset.has_features else {}
        return data(arrays | features, num_nodes=dataset.num_nodes)
    x, parts = _dense_features(dataset), np.full(dataset.num_items, "", object)
    for part, items in dataset.split._asdict().items():
        parts[items] = part
    nodes = index.searchsorted(np.arange(dataset.num_items + 1))
    firsts, graphs = arcs[0].searchsorted(nodes), []
    for at, graph_id in enumerate(dataset.item_ids):
        own = slice(*firsts[at : at + 2])
        arrays = {"x": x[nodes[at] : nodes[at + 1]], "edge_index": arcs[:, own] - nodes[at]}
        arrays |= {"y": dataset.classes[[at]]} | {name: rows[own] for name, rows in of_arcs.items()}
        graphs.append(data(arrays, id=str(graph_id), split=parts[at]))
    return graphs


def from_networkx(graph: Any, *, name: str = "graph", **keywords: Any) -> Dataset:
    """Reads any networkx graph, whose node attributes are treated as the columns of a node table.

    `label` is the class and `split` is "train", "val" or "test". Every other attribute is a feature: a
    number, a category or a vector. Numbers outside [-1, 1] are rescaled. The `keywords` are those
    of `read_dataset`, such as `label_column`.
    """
    import networkx  # slow to import, and of no use to the other conversions

    if not isinstance(graph, networkx.Graph):
        raise InputError(f"from_networkx takes a networkx graph; got a {type(graph).__name__}.")
    return read_networkx(graph, name=name, **keywords)


def to_networkx(dataset: Dataset) -> Any:
    """Returns a `Graph` or `DiGraph` whose nodes have any `label`, `split` and vector `features`."""
    import networkx

    _check_single(dataset)
    nodes = list(range(dataset.num_nodes)) if dataset.node_ids is None else dataset.ids.tolist()
    attributes: list[dict[str, Any]] = [
        {} if index == UNLABELLED else {"label": dataset.class_names[index]} for index in dataset.classes
    ]
    for part, members in zip(Split._fields, dataset.split, strict=True):
        for node in members:
            attributes[node]["split"] = part
    for node, row in enumerate(_dense_features(dataset) if dataset.has_features else ()):
        attributes[node]["features"] = row
    graph = (networkx.DiGraph if dataset.directed else networkx.Graph)(name=dataset.name)
    graph.add_nodes_from(zip(nodes, attributes, strict=True))
    ends = [(nodes[u], nodes[v]) for u, v in dataset.pairs.tolist()]
    graph.add_edges_from(ends)
    if dataset.weights is not None:
        networkx.set_edge_attributes(graph, dict(zip(ends, dataset.weights.tolist(), strict=True)), "weight")
    return graph


def _check_single(dataset: Dataset) -> None:
    if dataset.graph_index is not None:
        raise InputError(f"{dataset.name} is a collection of graphs. Convert it with to_jraph or to_pyg.")


def _arcs(dataset: Dataset) -> tuple[Any, np.ndarray]:
    """Returns senders and receivers as two rows, sorted by sender as PyG prefers, and the weights."""
    arcs = dataset.pairs if dataset.directed else np.concatenate([dataset.pairs, dataset.pairs[:, ::-1]])
    weights = np.resize(np.float32(1) if dataset.weights is None else dataset.weights, len(arcs))
    order = np.lexsort(arcs.T[::-1])
    return np.ascontiguousarray(arcs[order].T), weights[order]


def _masks(dataset: Dataset) -> dict[str, np.ndarray]:
    nodes = np.arange(dataset.num_items)
    return {mask: np.isin(nodes, part) for mask, part in zip(_MASKS, dataset.split, strict=True)}


def _dense_features(dataset: Dataset) -> np.ndarray:
    features = dataset.features.astype(np.float32)
    return features.toarray() if scipy.sparse.issparse(features) else features


def _given_split(masks: list[Any]) -> list[Any] | None:
    return None if all(mask is None for mask in masks) else masks


def _dataset(
    name: str,
    num_nodes: int,
    edges: ListedEdges,
    features: Any,
    labels: Any,
    split: Any,
    choices: GraphChoices,
    graph_index: np.ndarray | None = None,
) -> Dataset:
    """Checks and assembles what every source comes down to."""
    if not num_nodes:
        raise InputError(f"{name} has no nodes.")
    fields, notes = choices.settle(name, edges._replace(pairs=pair_sets.checked(edges.pairs, num_nodes)))
    has_features, columns = features is not None, ()
    if has_features:
        features = _features(features, num_nodes)
    else:
        features = scipy.sparse.eye_array(num_nodes, format="csr").astype(np.float32)
        # As the table reader names them, so that a saved model also fits this graph written as tables.
        columns = (Column("id", num_nodes, tuple(map(str, range(num_nodes)))),)
        notes.append(
            Note("no-features", "There are no node features, so each node is its own one-hot feature.")
        )
    count = num_nodes if graph_index is None else graph_index[-1] + 1
    classes, class_names = _classes(name, [None] * count if labels is None else labels, count, choices)
    if unlabelled := np.count_nonzero(classes == UNLABELLED):
        items = "Nodes" if graph_index is None else "Graphs"
        told = f"{items} in no split, since their class is missing or negative: {unlabelled:,}."
        notes.append(Note("unlabelled", told))
    if drawn := split is None:
        split = stratified_split(classes, choices.split_seed)
        told = f"No split was given, so a stratified 10/10/80 split was drawn with seed {choices.split_seed}."
        notes.append(Note("split-drawn", told))
    else:
        split = _split(split, classes, notes)
    return Dataset(
        name,
        features,
        fields.pop("pairs"),
        classes,
        split,
        class_names,
        None,
        columns,
        has_features,
        tuple(notes),
        graph_index,
        split_drawn=drawn,
        **fields,
    )


def _listed(arcs: Any, attributes: Mapping[str, Any], usual: str, choices: GraphChoices) -> ListedEdges:
    """Takes features and weights from the attributes that are named, or weights from a `usual` one."""
    weight, names = (
        str(choices.weight) if choices.weight else choices.weight,
        Listed.of(choices.edge_features).names,
    )
    given = {name: np.asarray(values) for name, values in attributes.items() if values is not None}
    for argument, name in [
        *(("edge_features", name) for name in names),
        *[("weight", weight)] * bool(weight),
    ]:
        if name not in given:
            raise InputError(
                f"The edges have no {name!r}, which `{argument}` names. They have: "
                f"{', '.join(given) or 'none'}."
            )
    features = {name: given[name] for name in names}
    if unusable := [
        name for name, rows in features.items() if rows.dtype.kind == "f" and not np.isfinite(rows).all()
    ]:
        raise InputError(f"The edges' {unusable[0]!r} has NaN or infinite values. Fill them in.")
    weights = None if weight == "" else given.pop(str(weight or usual), None)
    if weights is not None and (weights := np.ravel(weights)).shape != (len(arcs),):
        raise InputError(f"There must be one weight for each of {len(arcs):,} edges; got {weights.size:,}.")
    unused = [
        Note("columns-ignored", f"Ignored the edges' {name!r}.")
        for name in given
        if name not in names and np.any(given[name] != 1)
    ]
    return ListedEdges(arcs, weights, tuple(unused), mirrors=True, features=features)


def _from_graphs_tuple(
    name: str,
    graph: jraph.GraphsTuple,
    features: Any,
    known: Mapping[str, Any],
    classes: Any,
    split: Any,
    keywords: dict[str, Any],
    graph_index: np.ndarray | None = None,
) -> Dataset:
    """`known` has the graph's own classes and masks, which count where `classes` or `split` is None."""
    senders, receivers = (np.asarray(() if e is None else e) for e in (graph.senders, graph.receivers))
    if senders.ndim != 1 or senders.shape != receivers.shape:
        raise InputError(f"Senders and receivers must pair up; got {senders.shape} and {receivers.shape}.")
    classes = known.get("classes") if classes is None else classes
    split = _given_split([known.get(mask) for mask in _MASKS]) if split is None else split
    # A bare array of edge features may hold types, so it is the weights only under `weight="edges"`.
    attributes: Any = graph.edges if isinstance(graph.edges, Mapping) else {"edges": graph.edges}
    edges = _listed(
        np.column_stack([senders, receivers]), attributes, "weight", choices := GraphChoices(**keywords)
    )
    count = int(np.asarray(graph.n_node).sum())
    return _dataset(name, count, edges, features, classes, split, choices, graph_index)


def _matrix(value: Any, what: str) -> Any:
    try:
        matrix = value if scipy.sparse.issparse(value) else np.asarray(value)
    except ValueError as error:
        raise InputError(f"{what} must be a matrix, but its rows differ in length.") from error
    if matrix.ndim != 2 or not np.can_cast(matrix.dtype, np.float64, "same_kind"):
        raise InputError(f"{what} must be a matrix of numbers; got {matrix.dtype} of shape {matrix.shape}.")
    return matrix


def _features(value: Any, num_nodes: int) -> Any:
    matrix: Any = _matrix(value, "The features")
    if matrix.shape[0] != num_nodes or not matrix.shape[1]:
        raise InputError(f"The features must have the shape ({num_nodes}, features); got {matrix.shape}.")
    with np.errstate(over="ignore"):
        matrix = matrix.astype(np.float32)
    is_sparse = scipy.sparse.issparse(matrix)
    matrix = scipy.sparse.csr_array(matrix) if is_sparse else matrix
    values: Any = matrix.data if is_sparse else matrix
    if not np.isfinite(values).all():
        raise InputError("Some features are NaN, infinite or too large for float32. Fill them in or rescale.")
    return matrix


def _classes(
    origin: str, value: Any, num_nodes: int, choices: GraphChoices
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Numbers the distinct labels in sorted order, and returns each node's number and each number's name."""
    # In a list of text, NumPy would turn NaN into the class "nan".
    labels = np.asarray(value, object if isinstance(value, list | tuple) else None)
    if labels.ndim not in (1, 2) or len(labels) != num_nodes:
        raise InputError(
            f"The classes must be one label for each of {num_nodes:,} nodes; got {labels.shape}."
        )
    if labels.ndim == 2 and labels.shape[1] != 1:
        hot = labels == 1
        if not (hot | (labels == 0)).all() or (hot.sum(axis=1) > 1).any():
            raise InputError(
                "The classes have several columns but are not one-hot. Several labels a node are not "
                "supported: give each one class."
            )
        labels = np.where(hot.any(axis=1), hot.argmax(axis=1), np.nan)
    values = labels.ravel().tolist()
    names = {value: name for value in set(values) if (name := _class_name(value, choices)) is not None}
    real = real_classes(sorted(set(names.values())), choices)
    check_classes(origin, real, choices)
    ordered = sorted(real, key=lambda name: (len(name) if name.isdecimal() else np.inf, name))
    numbers = {name: number for number, name in enumerate(ordered)}
    return np.array([numbers.get(names.get(v, ""), UNLABELLED) for v in values]), tuple(ordered)


def _class_name(label: Any, choices: GraphChoices) -> str | None:
    label = label.item() if hasattr(label, "item") else label
    if isinstance(label, float) and not np.isnan(label) and not label.is_integer():
        raise InputError(f"A node has the class {label}. Classes must be text or whole numbers.")
    if isinstance(label, int | float) and not isinstance(label, bool):
        return str(int(label)) if label >= 0 or (label < 0 and choices.unknown.vouches) else None
    label = label.decode(errors="replace") if isinstance(label, bytes) else label
    return None if label is None or type(label).__name__ == "NAType" else str(label) or None


def _split(parts: Any, classes: np.ndarray, notes: list[Note]) -> Split:
    """Keeps the labelled nodes of each part. Without a test part, all other labelled nodes are tested."""
    if not isinstance(parts, list | tuple) or len(parts) != 3 or parts[0] is None:
        raise InputError("A split must be (train, val, test), as indices or masks, and train cannot be None.")
    arrays: list[np.ndarray] = [np.asarray(() if part is None else part) for part in parts]
    if any(array.ndim == 2 and array.shape[1] > 1 for array in arrays):
        notes.append(Note("split-taken", "The masks hold several splits, and the first was taken."))
    train, val, test = (_nodes(array, len(classes)) for array in arrays)
    if parts[2] is None:
        test = np.setdiff1d(np.arange(len(classes)), np.concatenate([train, val]))
        notes.append(Note("split-taken", "No test nodes were given, so all other labelled nodes are tested."))
    return Split(*(nodes[classes[nodes] != UNLABELLED] for nodes in (train, val, test)))


def _nodes(part: np.ndarray, num_nodes: int) -> np.ndarray:
    if not part.size:
        return np.zeros(0, np.int64)
    # Indices never repeat, so a 0 or 1 for each of more than two nodes is a mask, whatever its dtype.
    is_mask = part.dtype == bool or (part.shape[:1] == (num_nodes,) > (2,) and np.isin(part, (0, 1)).all())
    if is_mask and part.shape[:1] == (num_nodes,):
        return np.flatnonzero(part.reshape(num_nodes, -1)[:, 0])
    if part.ndim != 1 or part.dtype.kind not in "iu" or part.min() < 0 or part.max() >= num_nodes:
        raise InputError(
            f"Each part of a split must be a mask over {num_nodes:,} nodes, or indices from 0 to "
            f"{num_nodes - 1}; got {np.array2string(part, threshold=6)} of shape {part.shape}."
        )
    return np.unique(part).astype(np.int64)
