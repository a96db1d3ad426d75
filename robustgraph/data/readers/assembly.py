"""Joins a node table and its edges into a data set. Every format ends here, so all follow the same rules."""

from collections.abc import Sequence

import numpy as np

from robustgraph.data.dataset import Column, Dataset
from robustgraph.data.readers.cells import Cells, first, name_key, positions, to_numpy
from robustgraph.data.readers.edge_tables import merging_notes
from robustgraph.data.readers.features import encode_features, fit_features
from robustgraph.data.readers.labels import read_labels
from robustgraph.data.readers.table import Table
from robustgraph.data.readers.wording import counted, quoted
from robustgraph.errors import InputError

_ID_NAMES = ("id", "node_id", "node")
NODE_HEADERS = (
    *(frozenset({name_key(name), "label"}) for name in _ID_NAMES),
    *(frozenset({name_key(name)}) for name in _ID_NAMES),
)


def _id_column(nodes: Table) -> int:
    # pandas writes a nameless index of ids first in a CSV file, and last in a Parquet file.
    if nodes.find(*_ID_NAMES) is None:
        if nodes.names[:1] == ("",):
            return 0
        if nodes.names[-1:] == ("__index_level_0__",):
            return len(nodes.names) - 1
    return nodes.require(*_ID_NAMES)


def node_ids(nodes: Table) -> Cells:
    """Returns the table's ids, which must be present and distinct."""
    ids = nodes.filled_text(_id_column(nodes), "id")
    if not len(ids):
        raise InputError(f"{nodes.origin} lists no nodes.")
    earliest = positions(ids, ids)
    if (row := first(earliest != np.arange(len(ids)))) is not None:
        earlier = "another node" if nodes.rows.dtype == object else f"row {nodes.rows[earliest[row]]}"
        raise nodes.error(row, f"repeats the id {quoted(ids[row].as_py())} of {earlier}. Ids must differ.")
    return ids


def assemble(
    name: str,
    nodes: Table,
    ids: Cells,
    pairs: np.ndarray,
    notes: Sequence[str],
    split_seed: int,
    columns: tuple[Column, ...] | None,
    training: bool,
) -> Dataset:
    """Builds the data set whose edges are `pairs`, as listed, of indices into `ids`."""
    linked = np.zeros(len(ids), bool)
    linked[pairs[pairs[:, 0] != pairs[:, 1]]] = True
    if not linked[-1] and name_key(last := ids[-1].as_py()).rstrip(":") in ("total", "totals", "grandtotal"):
        raise nodes.error(len(ids) - 1, f"looks like a row of sums, {quoted(last)}, not a node. Remove it.")

    labelling = read_labels(nodes, ids, split_seed, training)
    reserved = {_id_column(nodes), nodes.find("label"), nodes.find("split")}
    candidates = [column for column in range(len(nodes.names)) if column not in reserved]
    if columns is None:
        features = fit_features(nodes, candidates, ids)
    else:
        features = encode_features(nodes, candidates, ids, columns)
    dataset = Dataset(
        name=name,
        features=features.matrix,
        pairs=pairs,
        classes=labelling.classes,
        split=labelling.split,
        class_names=labelling.class_names,
        node_ids=to_numpy(ids),
        columns=features.columns,
        has_features=features.has_features,
        raw=features.raw,
    )
    isolated = [] if linked.all() else [f"Kept {counted(int((~linked).sum()), 'node')} with no edge."]
    merging = merging_notes(pairs, dataset.num_edges)
    return dataset.noting(*notes, *merging, *isolated, *nodes.notes, *labelling.notes, *features.notes)
