"""Parquet files and pandas DataFrames, whose columns have types and which may have an index."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from robustgraph.data.readers import guards
from robustgraph.data.readers.cells import TEXT, Cells
from robustgraph.data.readers.table import PANDAS_INDEX, Table
from robustgraph.errors import InputError


def _plain(chunks: Any) -> Cells:
    kind = chunks.type.value_type if pa.types.is_dictionary(chunks.type) else chunks.type
    return chunks.cast(TEXT if pa.types.is_string(kind) else kind).combine_chunks()


def _table(origin: str, arrow: Any) -> Table:
    names, columns = [name.strip() for name in arrow.column_names], list(map(_plain, arrow.columns))
    # pandas stores a RangeIndex as its bounds alone. They are stale in a table that was cut down since.
    for index in (arrow.schema.pandas_metadata or {}).get("index_columns", ()):
        if not isinstance(index, dict) or index["name"] in names:
            continue
        if len(steps := range(index["start"], index["stop"], index["step"])) == arrow.num_rows:
            names.append(PANDAS_INDEX if index["name"] is None else str(index["name"]))
            columns.append(pa.array(np.arange(steps.start, steps.stop, steps.step)))
    return Table(origin, tuple(names), tuple(columns), np.arange(1, arrow.num_rows + 1, dtype=np.int32))


def read_frame(frame: Any, origin: str) -> Table:
    try:
        return _table(origin, pa.Table.from_pandas(frame.rename(columns=str)))
    except (pa.ArrowException, ValueError) as error:
        raise InputError(f"{origin} needs distinct column names, and one type a column ({error}).") from error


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
        return _table(str(path), pa.Table.from_batches(batches, file.schema_arrow))
