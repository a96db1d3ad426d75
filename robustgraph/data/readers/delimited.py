"""CSV, TSV and whitespace-separated text. This finds the separator and the header, and pyarrow parses."""

import dataclasses
import itertools
import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from robustgraph.data.readers import guards
from robustgraph.data.readers.cells import TEXT, Cells
from robustgraph.data.readers.grid import HEAD_ROWS, Headers, Row, Top, find_header
from robustgraph.data.readers.table import Table
from robustgraph.errors import InputError

# Commas come after semicolons and tabs, since such files often have commas within their values.
_SEPARATORS = ("\t", ";", ",", "|", " ")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_QUOTED = r'"[^"]*+(?:""[^"]*+)*+"'
_COMMENT = re.compile(r"^[ \t]*[#%].*|[ \t]#(?:[ \t].*)?$", re.MULTILINE)
# What networkx's write_edgelist puts after the two ids.
_ATTRIBUTES = re.compile(r"(?<=\S) (\{(?:'.*)?\})[ \t]*$", re.MULTILINE)
_MAX_ROW_BYTES = 1 << 23
_MAX_COMMENTS = 10_000
_MAX_UNEVEN = 1000


def _decoded(path: Path, encoding: str) -> str:
    content = guards.content(path, guards.MAX_BYTES)
    advice = "If it is text, give its encoding, such as `encoding='cp1252'` or `encoding='utf-16'`."
    try:
        text = content.decode(encoding)
    except LookupError as error:
        raise InputError(f"Unknown encoding {encoding!r}. Try `encoding='cp1252'` or utf-16.") from error
    except UnicodeDecodeError as error:
        row = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path} row {row} is binary or not {encoding} text. {advice}") from error
    if (place := text.find("\0")) >= 0:
        raise InputError(
            f"{path} row {_row_at(text, place)} holds binary data, not {encoding} text. {advice}"
        )
    guards.check_limit(path, max(text.count("\n"), text.count("\r")) - 1, guards.MAX_ROWS, "rows")
    return text.removeprefix("\ufeff")


def _row_at(text: str, place: int) -> int:
    return max(text.count("\n", 0, place), text.count("\r", 0, place)) + 1


def _head(text: str) -> list[str]:
    """Returns the lines among which the header must be. Comments and empty lines do not count."""
    head, count = [], 0
    for line in itertools.islice(_LINE.finditer(text), _MAX_COMMENTS):
        head.append(line[0])
        if (count := count + (line[0].lstrip()[:1] not in ("", "#", "%"))) == HEAD_ROWS:
            break
    return head


def _cells(line: str, separator: str) -> Row:
    """Splits a line well enough to recognise a header."""
    cells = re.findall(
        rf' *("[^"]*"|[^{re.escape(separator)}]*) *(?:{re.escape(separator)}|$)', line.rstrip("\r\n")
    )
    return [cell.strip('"') for cell in cells]


def _separator(head: list[str], headers: Headers) -> str:
    """Returns the separator that reveals a header, or else the first that divides most lines."""
    lines = [
        _ATTRIBUTES.sub("", line.rstrip("\r\n")) for line in head if line.strip() and not _COMMENT.match(line)
    ]
    for separator in _SEPARATORS:
        if find_header([_cells(line, separator) for line in lines], headers) is not None:
            return separator
    bare = [re.sub(r'"[^"]*"', "x", _COMMENT.sub("", line)).strip() for line in lines]
    for separator in _SEPARATORS:
        if 2 * sum(separator in line for line in bare) >= max(len(bare), 1):
            # Columns that are only lined up, by runs of tabs or by tabs here and spaces there.
            aligned = any("\t\t" in line or "\t" not in line for line in bare[len(bare) // 2 :])
            return " " if separator == "\t" and aligned else separator
    return ","


def _single_spaced(text: str) -> str:
    """Rewrites columns that are lined up by white space as cells that one space separates."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\t", " ")
    if "#" in text or "%" in text:
        text = _COMMENT.sub("", text)
    if "{" in text:
        text = _ATTRIBUTES.sub(lambda found: ' "{}"'.format(found[1].replace('"', '""')), text)
    return re.sub(r'("[^"\n]*")| (?:(?<![^\n ] ) *| *$)', r"\1", text, flags=re.MULTILINE)


def _matrix_market(path: Path, text: str) -> Table:
    """Reads the entries as rows of text, so that errors can name a row, which `scipy.io.mmread` loses."""
    banner = text.partition("\n")[0].lower().split()
    size = re.search(r"^[ \t]*\d+[ \t]+\d+[ \t]+(\d+)[ \t\r]*$", text, re.MULTILINE)
    if "coordinate" not in banner or size is None:
        raise InputError(
            f"{path} is a dense Matrix Market file, or lacks its size line. Save a list of edges."
        )
    header = "source target" if "pattern" in banner else "source target weight"
    text = text[: size.start()] + header + text[size.end() :]
    if len(table := _parse(path, text, " ", [frozenset(header.split())])) != int(size[1]):
        raise InputError(f"{path} has {len(table):,} entries, but its size line states {int(size[1]):,}.")
    return dataclasses.replace(table, symmetric="symmetric" in banner)


def _well_quoted(top: Top, text: str, separator: str) -> str:
    """Refuses a stray quote, which would swallow the rows after it, and drops spaces before a quoted cell."""
    if '"' not in text:
        return text
    ends, pad = rf"{re.escape(separator)}\r\n", "" if separator == " " else " *+"
    valid = re.match(rf'(?:{pad}(?:{_QUOTED}{pad}|(?!")[^{ends}]*+)[{ends}])*+', text)
    if valid and valid.end() < len(text):
        row = top.index + _row_at(text, valid.end())
        raise InputError(f"{top.origin} row {row} has an unclosed or stray quote, or the file is cut short.")
    return re.sub(rf"(?<![^{ends}]){pad}({_QUOTED})", r"\1", text) if pad and ' "' in text else text


def _columns(content: bytes, separator: str, width: int, on_uneven: Any = None) -> list[Cells]:
    names = list(map(str, range(width)))
    table = pyarrow.csv.read_csv(
        pa.BufferReader(content),
        # On one thread, pyarrow knows the number of each row that it rejects.
        pyarrow.csv.ReadOptions(use_threads=False, block_size=_MAX_ROW_BYTES, column_names=names),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_uneven,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT)),
    )
    return [column.combine_chunks() for column in table.columns]


def _first_row(text: str, separator: str) -> list[str]:
    cell, between = rf"(?:{_QUOTED})?[^{re.escape(separator)}\r\n]*", re.escape(separator)
    row: Any = re.match(rf"{cell}(?:{between}{cell})*", text)
    return re.findall(rf"({cell}){between}", row[0] + separator)


def _parse(path: Path, text: str, separator: str, headers: Headers) -> Table:
    head = _head(text := _single_spaced(text) if separator == " " else text)
    top = Top.find(str(path), [_cells(line, separator) for line in head], headers)
    text = text[sum(map(len, head[: top.index])) :]
    text = _well_quoted(top, text if text.endswith("\n") else text + "\n", separator)
    header = _first_row(text, separator)
    width = len(header)
    named = max((at + 1 for at, name in enumerate(header) if name.strip('" \t')), default=1)
    guards.check_limit(
        top.origin, text.count(separator) + text.count("\n") - width, guards.MAX_CELLS, "cells"
    )
    rejected, mended, uneven = [], {}, {}

    def sort_out(row: Any) -> str:
        """Sorts out a row of another width than the first."""
        number, bare = top.index + row.number, row.text.rstrip(separator + " \t")
        filled = row.actual_columns - row.text[len(bare) :].count(separator)
        rejected.append(row.number - 1)
        # An id may begin with #, so a comment is a row that also has the wrong shape for data.
        if not bare.strip(separator + '" \t') or bare.startswith("# ") or (bare[0] == "#" and filled == 1):
            return "skip"
        if filled <= named <= row.actual_columns:
            mended[number] = bare + separator * (width - filled) + "\n"
        elif len(uneven) < _MAX_UNEVEN:
            uneven[number] = row.actual_columns
        return "skip"

    try:
        columns = _columns(text.encode(), separator, width, sort_out)
    except pa.ArrowInvalid as error:
        if "straddl" not in str(error):
            raise
        raise InputError(
            f"{top.origin} has a row longer than the limit of {_MAX_ROW_BYTES:,} bytes."
        ) from error
    numbers = top.index + 1 + np.delete(np.arange(len(columns[0]) + len(rejected), dtype=np.int32), rejected)
    if mended:
        more = _columns("".join(mended.values()).encode(), separator, width)
        order = np.argsort(numbers := np.append(numbers, list(mended)))
        columns = [pa.concat_arrays(parts).take(order) for parts in zip(columns, more, strict=True)]
        numbers = numbers[order]
    return top.table(columns, numbers, separator, uneven)


def read_delimited(path: Path, headers: Headers, encoding: str, spaces: bool = True) -> Table:
    """Without `spaces`, those never separate cells: they belong to the text."""
    with guards.reading(path, "a compressed file" if guards.is_compressed(path) else "a text table"):
        text = _decoded(path, encoding)
        if text[:14].lower() == "%%matrixmarket":
            return _matrix_market(path, text)
        if declared := re.match(r'"?sep=([^"\r\n])"?[ \t,;]*(?=[\r\n])', text, re.IGNORECASE):
            return _parse(path, text[declared.end() :], declared[1], headers)
        separator = _separator(_head(text), headers)
        return _parse(path, text, "," if separator == " " and not spaces else separator, headers)
