"""Finds columns that are no features: copies of the label, and row numbers, which often follow the label.

A model that reads such a column is right under any attack, and useless on the day when it is deployed.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse
from scipy.special import gammaln

from robustgraph.data.dataset import UNLABELLED
from robustgraph.data.readers.cells import Cells, compute, is_filled, matches, to_numpy
from robustgraph.data.readers.choices import Choices
from robustgraph.data.readers.numbers import MISSING
from robustgraph.data.readers.table import Table
from robustgraph.errors import InputError

_INDEX_NAMES = re.compile(r"index|idx|level\d|row(?:num(?:ber)?|no|id|index|names?)?|unnamed:[\d.]+|\.\.\.1")
_FEWEST_ROWS = 8
_CHANCE = 1e-3
_SAMPLE = 1000


def _counts_rows(table: Table, column: int) -> bool:
    text = table.text(column)
    if not matches(text[:_SAMPLE], r"\d+(?:\.0)?").all() or not matches(text, r"\d+(?:\.0)?").all():
        return False
    values = to_numpy(text.cast(pa.float64()))
    if _INDEX_NAMES.fullmatch(table.keys[column]):
        return len(np.unique(values)) == len(values) > 1
    return len(values) >= _FEWEST_ROWS and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _follows(values: np.ndarray, classes: np.ndarray, tries: int) -> bool:
    """Says whether the class fixes the value, beyond what one of `tries` columns might show by chance."""
    kinds, example, place = np.unique(classes, return_index=True, return_inverse=True)
    if not np.array_equal(values, values[example][place]):
        return False
    counts = np.unique(values, return_counts=True)[1]
    # Of all the orders of these values, at most one for each map from classes to values follows the class.
    orders = gammaln(len(values) + 1) - gammaln(counts + 1).sum()
    return len(counts) > 1 and len(kinds) * np.log(len(counts)) - orders < np.log(_CHANCE / tries)


def _copies(text: Cells, classes: np.ndarray, tries: int) -> bool:
    """An empty cell may stand for one class, or be a gap in the copy."""
    codes = to_numpy(compute.dictionary_encode(text).indices)
    labelled = classes != UNLABELLED
    return any(_follows(codes[rows], classes[rows], tries) for rows in (labelled, labelled & is_filled(text)))


def _holds_a_copy(block: Any, classes: np.ndarray, tries: int) -> bool:
    """Looks among the entries of a vector. A sample of rows rules out nearly all of them at once."""
    rows = np.flatnonzero(classes != UNLABELLED)
    sample = rows[:: max(len(rows) // _SAMPLE, 1)]
    _, example, place = np.unique(classes[sample], return_index=True, return_inverse=True)
    matrix: Any = block if scipy.sparse.issparse(block) else np.asarray(block)
    part: Any = scipy.sparse.csr_array(matrix[sample])
    suspects = np.flatnonzero((part != part[example[place]]).sum(axis=0) == 0)
    columns: Any = scipy.sparse.csc_array(matrix[:, suspects])[rows]
    # A value that follows the class fills at least one whole class.
    smallest = np.unique(classes[rows], return_counts=True)[1].min()
    filled = np.flatnonzero(np.diff(columns.indptr) >= smallest)
    return any(_follows(columns[:, [at]].toarray().ravel(), classes[rows], tries) for at in filled)


def check_leaks(table: Table, features: Sequence[int], classes: np.ndarray, choices: Choices) -> None:
    """Refuses the columns among `features` that give the label away, unless the user vouches for them."""
    if choices.ignored.vouches:
        return
    blocks = {at: table.columns[at] for at in features if table.is_block(at)}
    tries, labelled = len(features) + sum(block.shape[1] for block in blocks.values()), classes != UNLABELLED
    causes = {}
    for at in features:
        if at in blocks and labelled.any() and _holds_a_copy(blocks[at], classes, tries):
            causes[at] = "holds a copy of the label"
        elif table.is_plain(at) and not table.is_index(at):
            if _counts_rows(table, at):
                causes[at] = "holds the row number"
            elif _copies(table.text(at), classes, tries):
                causes[at] = "is a copy of the label, since a node's class fixes its value"
            elif _follows(matches(table.text(at), MISSING)[labelled], classes[labelled], tries):
                causes[at] = "gives the label away, since a node's class fixes whether it is empty"
    _refuse(table, causes, choices)


def check_graph_numbers(
    table: Table, features: Sequence[int], graph_of: np.ndarray, choices: Choices
) -> None:
    """Refuses a column of the nodes that holds the row number of each node's graph."""
    if choices.ignored.vouches:
        return
    firsts, places = np.unique(graph_of, return_index=True, return_inverse=True)[1:]
    causes = {}
    for at in filter(table.is_plain, features):
        text = table.text(at)
        of_graphs = Table(table.origin, ("",), (text.take(firsts),), firsts)
        if _counts_rows(of_graphs, 0) and text.equals(text.take(firsts[places])):
            causes[at] = "holds the row number of each node's graph"
    _refuse(table, causes, choices)


def check_edge_leaks(table: Table, features: Sequence[int], classes: np.ndarray, choices: Choices) -> None:
    """`classes` has that of each edge's graph."""
    for at in () if choices.ignored.vouches else features:
        if _copies(table.text(at), classes, len(features)):
            raise InputError(
                f"In {table.origin}, {table.title(at)} is a copy of the label, since a graph's class fixes "
                "its value. A model could read the answer from it. Take it out of `edge_features`, or keep "
                f"every column with {choices.ignored.advice('ignore_columns', [])[1]}."
            )


def _refuse(table: Table, causes: dict[int, str], choices: Choices) -> None:
    if causes:
        drop, keep = choices.ignored.advice("ignore_columns", [table.names[at] for at in causes])
        found = "; ".join(f"{table.title(at)} {cause}" for at, cause in list(causes.items())[:10])
        raise InputError(
            f"In {table.origin}, {found}. A model could read the answer from such a column, and would "
            f"look safe under any attack. Leave it out with {drop}, or keep every column with {keep}."
        )
