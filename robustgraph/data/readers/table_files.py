"""Reads a table from any supported format, which the file's extension decides."""

from pathlib import Path

from robustgraph.data.readers.delimited import read_delimited
from robustgraph.data.readers.grid import Headers
from robustgraph.data.readers.parquet import read_parquet
from robustgraph.data.readers.table import Table
from robustgraph.data.readers.workbooks import read_workbook
from robustgraph.errors import InputError
from robustgraph.files import PathLike


def read_table(path: PathLike, headers: Headers, encoding: str = "utf-8") -> Table:
    path = Path(path)
    match path.suffix.lower():
        case ".parquet" | ".pq":
            return read_parquet(path)
        case ".xlsx" | ".xlsm":
            return read_workbook(path, headers)
        case ".xls" | ".ods" | ".zip" | ".json" | ".gml" | ".gexf" | ".mtx" | ".pkl" | ".pt" | ".npy":
            raise InputError(f"{path} is in a format that is not read. Save it as CSV, xlsx or Parquet.")
        case _:
            return read_delimited(path, headers, encoding)
