"""CSV, TSV and whitespace-separated text, gzipped or not."""

import codecs
import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from robustgraph.data.readers import guards
from robustgraph.data.readers.grid import HEAD_ROWS, Headers, Row, find_header, table_from_rows
from robustgraph.data.readers.table import Table
from robustgraph.errors import InputError

# Commas come after semicolons and tabs, since such files often have commas within their values.
_SEPARATORS = ("\t", ";", ",", "|", " ")
# What networkx's write_edgelist puts after the two ids.
_ATTRIBUTES = re.compile(r"(?<=\S) \{(?:'.*)?\}\s*$")
_COMMENT = re.compile(r"^\s*[#%].*|\s#(?:\s.*)?$", re.DOTALL)
_MAX_LINE = 1 << 23


def _check_text(path: Path, encoding: str) -> None:
    """Goes through the file once, holding none of it, to refuse what is not text or is too large."""
    try:
        "a".encode(encoding)
    except LookupError as error:
        raise InputError(f"Unknown encoding {encoding!r}. Try --encoding=cp1252 or utf-16.") from error
    decoder, breaks = codecs.getincrementaldecoder(encoding)(), 0
    advice = "If it is text, give its encoding, such as --encoding=cp1252 or --encoding=utf-16."
    for block in itertools.chain(guards.blocks(path, guards.MAX_BYTES, _MAX_LINE), [b""]):
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeError as error:
            row = breaks + block[: getattr(error, "start", 0)].count(b"\n") + 1
            cause = f"is binary or not {encoding} text. {advice}" if block else "is cut short in a character."
            raise InputError(f"{path} row {row} {cause}") from error
        if "\0" in text:
            row = breaks + text.partition("\0")[0].count("\n") + 1
            raise InputError(f"{path} row {row} holds binary data, not {encoding} text. {advice}")
        found = text.count("\n") or text.count("\r")
        if not found and len(block) == _MAX_LINE:
            raise InputError(f"{path} row {breaks + 1} is longer than the limit of {_MAX_LINE:,} bytes.")
        breaks += found
        guards.check_limit(path, breaks - 1, guards.MAX_ROWS, "rows")


def _words(line: str) -> Row:
    if "#" in line or "%" in line or "{" in line:
        line = _ATTRIBUTES.sub("", _COMMENT.sub("", line))
    if '"' in line:
        return next(csv.reader([line.strip().replace("\t", " ")], delimiter=" ", skipinitialspace=True), [])
    return line.split()


def _split(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[Row]:
    if separator == " ":
        return map(_words, lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _separator(head: list[str], headers: Headers) -> str:
    """Returns the separator that reveals a header, or else the first that divides most lines."""
    lines = [_ATTRIBUTES.sub("", line) for line in head if line.strip() and not _COMMENT.match(line)]
    for separator in _SEPARATORS:
        if find_header([line.replace('"', "").split(separator) for line in lines], headers) is not None:
            return separator
    bare = [re.sub(r'"[^"]*"', "x", _COMMENT.sub("", line)).strip() for line in lines]
    for separator in _SEPARATORS:
        if 2 * sum(separator in line for line in bare) >= max(len(bare), 1):
            # Columns that are only lined up, by runs of tabs or by tabs here and spaces there.
            aligned = any("\t\t" in line or "\t" not in line for line in bare[len(bare) // 2 :])
            return " " if separator == "\t" and aligned else separator
    return ","


def _numbered_errors(path: Path, rows: Iterator[Row]) -> Iterator[Row]:
    number = 0
    try:
        for row in rows:
            number += 1
            yield row
    except csv.Error as error:
        raise InputError(
            f"{path} row {number + 1} has an unclosed or stray quote, or the file is cut short ({error})."
        ) from error


def read_delimited(path: Path, headers: Headers, encoding: str, spaces: bool = True) -> Table:
    """Without `spaces`, those never separate cells: they belong to the text."""
    with guards.reading(path, "a gzip file" if guards.is_gzipped(path) else "a text table"):
        _check_text(path, encoding)
        with io.TextIOWrapper(guards.open_bytes(path), encoding, newline="") as file:
            head = [file.readline().removeprefix("\ufeff"), *itertools.islice(file, HEAD_ROWS)]
            if declared := re.fullmatch(r'"?sep=([^"\r\n])"?[\s,;]*', head[0], re.IGNORECASE):
                separator, head[0] = declared[1], "\n"
            else:
                separator = _separator(head, headers)
                separator = "," if separator == " " and not spaces else separator
            rows = _split(itertools.chain(head, file), separator, strict=True)
            return table_from_rows(str(path), _numbered_errors(path, rows), headers, separator)
