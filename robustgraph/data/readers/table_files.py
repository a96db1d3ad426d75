"""Reads a table from any supported format, which the file's extension decides."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Union

from robustgraph.data.readers.delimited import read_delimited
from robustgraph.data.readers.grid import Headers
from robustgraph.data.readers.parquet import read_frame, read_parquet
from robustgraph.data.readers.table import Table
from robustgraph.data.readers.workbooks import read_workbook
from robustgraph.errors import InputError
from robustgraph.files import PathLike

if TYPE_CHECKING:
    import pandas

TableSource = Union[PathLike, "pandas.DataFrame"]


def read_table(
    source: TableSource, headers: Headers, encoding: str = "utf-8", role: str = "table", spaces: bool = True
) -> Table:
    """`role` names the table in messages if it is a DataFrame. Spaces separate cells only with `spaces`."""
    if not isinstance(source, str | os.PathLike):
        import pandas

        if not isinstance(source, pandas.DataFrame):
            raise InputError(
                f"The {role} must be a path or a pandas DataFrame; got a {type(source).__name__}."
            )
        return read_frame(source, f"the {role}' DataFrame")
    path = Path(source)
    match path.suffix.lower():
        case ".parquet" | ".pq":
            return read_parquet(path)
        case ".xlsx" | ".xlsm":
            return read_workbook(path, headers)
        case ".zip" | ".zst" | ".lz4" | ".7z" | ".rar" | ".tar" | ".tgz":
            raise InputError(f"{path} is compressed in a way that is not read. Unpack it first.")
        case ".xls" | ".ods" | ".json" | ".gml" | ".gexf" | ".pkl" | ".pt" | ".npy":
            raise InputError(f"{path} is in a format that is not read. Save it as CSV, xlsx or Parquet.")
        case _:
            return read_delimited(path, headers, encoding, spaces)
