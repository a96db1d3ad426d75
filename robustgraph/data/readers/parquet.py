"""Parquet files."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from robustgraph.data.readers import guards
from robustgraph.data.readers.cells import TEXT, compute, first, to_numpy
from robustgraph.data.readers.table import Table
from robustgraph.errors import InputError


def _column(path: Path, name: str, chunks: Any) -> Any:
    """Returns plain cells, or a matrix for a column of numeric lists."""
    kind = chunks.type
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    cells = chunks.cast(TEXT if pa.types.is_string(kind) else kind).combine_chunks()
    item = getattr(kind, "value_type", pa.null())
    if not len(cells) or not (pa.types.is_floating(item) or pa.types.is_integer(item)):
        return cells
    lengths = to_numpy(compute.list_value_length(cells).fill_null(0))
    if (row := first(lengths != lengths[0])) is not None:
        raise InputError(f"{path} row {row + 1} has {lengths[row]} values in {name!r}, not {lengths[0]}.")
    return to_numpy(cells.flatten()).reshape(len(cells), lengths[0])


def read_parquet(path: Path) -> Table:
    import pyarrow.parquet

    with guards.reading(path, "a Parquet file"), path.open("rb") as source:
        file = pyarrow.parquet.ParquetFile(source)
        groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
        values = sum(group.column(index).num_values for group in groups for index in range(group.num_columns))
        guards.check_limit(path, file.metadata.num_rows, guards.MAX_ROWS, "rows")
        guards.check_limit(path, values, guards.MAX_CELLS, "cells")
        guards.check_limit(path, sum(group.total_byte_size for group in groups), guards.MAX_BYTES, "bytes")
        # The sizes above count a repeated text once, so the true size is added up while reading.
        batches, size = [], 0
        for batch in file.iter_batches(batch_size=4096):
            batches.append(batch)
            size += batch.nbytes
            guards.check_limit(path, size, guards.MAX_BYTES, "bytes")
        table = pa.Table.from_batches(batches, file.schema_arrow)
        names = tuple(name.strip() for name in table.column_names)
        columns = tuple(_column(path, name, cells) for name, cells in zip(names, table.columns, strict=True))
    return Table(str(path), names, columns, np.arange(1, table.num_rows + 1, dtype=np.int32))
