"""Named columns from an Arrow table, a Parquet file, or CSV as people and spreadsheets save it."""

import csv
import io
import os
import re
import sys
from collections.abc import Collection, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from ...engine.errors import InputError
from . import text

_DELIMITERS = ",;\t|"
_LINES_BEFORE_HEADER = 50


class Sheet(NamedTuple):
    name: str
    #: By heading, in lower case and with `_` between words.
    columns: dict[str, Sequence[Any]]
    #: Each row's line, or its place in a table.
    lines: Sequence[int]
    delimiter: str = ""

    def place(self, row: int) -> str:
        return f"{self.name}:{self.lines[row]}" if self.delimiter else f"{self.name}: row {self.lines[row]}"


def read_sheet(source: object, forms: Sequence[Collection[str]], unquoted: Collection[str] = ()) -> Sheet:
    """The sheet has all the columns of at least one of the forms, of which the first is the usual one.

    In the form `unquoted`, split by bars, a quotation mark is a character like any other.
    """
    if hasattr(source, "__arrow_c_stream__"):
        return _from_table(pa.table(source), "table", forms)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"expected a path or an Arrow table, not {type(source).__name__}")
    name = os.fspath(source)
    try:
        data = text.drain(sys.stdin.buffer, "stdin") if name == "-" else Path(name).read_bytes()
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None
    if data.startswith(b"PAR1"):
        return _from_parquet(data, name, forms)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{name}: is a workbook or an archive; save it as CSV")
    return _from_csv(text.to_utf8(data, name).decode(), name, forms, unquoted)


def _heading(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.strip().strip("#\"' ").lower())


def _check_headings(headings: list[str], place: str, forms: Sequence[Collection[str]]) -> None:
    if not any(set(form) <= set(headings) for form in forms):
        closest = max(forms, key=lambda form: len(set(form) & set(headings)))
        missing = ", ".join(each for each in closest if each not in headings)
        raise InputError(f"{place}: no column named {missing}; the header needs {', '.join(closest)}")
    if twice := [each for each in headings if each and headings.count(each) > 1]:
        raise InputError(f"{place}: two columns are named {twice[0]}")


def _from_parquet(data: bytes, name: str, forms: Sequence[Collection[str]]) -> Sheet:
    from pyarrow import parquet

    try:
        table = parquet.ParquetFile(pa.BufferReader(data)).read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{name}: damaged Parquet data: {error}") from None
    return _from_table(table, name, forms)


def _values(column: pa.ChunkedArray) -> list[Any]:
    # Python's own types stop at microseconds. Stored instants are UTC, whatever zone they are shown in.
    if pa.types.is_timestamp(column.type) or pa.types.is_duration(column.type):
        kind = pa.timestamp if pa.types.is_timestamp(column.type) else pa.duration
        column = column.cast(kind("us"), safe=False)
    values: list[Any] = column.to_pylist()
    return values


def _from_table(table: pa.Table, name: str, forms: Sequence[Collection[str]]) -> Sheet:
    headings = list(map(_heading, table.column_names))
    _check_headings(headings, name, forms)
    try:
        return Sheet(name, dict(zip(headings, map(_values, table.columns), strict=True)), range(1, len(table) + 1))
    except (OverflowError, ValueError) as error:
        raise InputError(f"{name}: {error}") from None


def _find_header(lines: list[str], forms: Sequence[Collection[str]]) -> tuple[int, str, list[str]]:
    """The line and delimiter that give most of some form's columns. Titles may stand above it."""
    candidates = [
        (number, delimiter, list(map(_heading, line.split(delimiter))))
        for number, line in enumerate(lines)
        for delimiter in _DELIMITERS
    ]
    number, delimiter, _ = max(
        candidates, key=lambda each: max(len(set(form) & set(each[2])) / len(form) for form in forms)
    )
    cells = next(csv.reader([lines[number]], delimiter=delimiter, skipinitialspace=True), [])
    return number, delimiter, list(map(_heading, cells))


def _from_csv(content: str, name: str, forms: Sequence[Collection[str]], unquoted: Collection[str]) -> Sheet:
    stream = io.StringIO(content.rstrip("\x1a\0"), newline=None)
    head = list(islice(stream, _LINES_BEFORE_HEADER))
    if not head:
        raise InputError(f"{name}: is empty")
    rows, lines, line = [], [], 0
    try:
        skipped, delimiter, headings = _find_header(head, forms)
        _check_headings(headings, f"{name}:{skipped + 1}", forms)
        stream.seek(0)
        is_unquoted = delimiter == "|" and '"' not in head[skipped] and unquoted and set(unquoted) <= set(headings)
        body, quote = islice(stream, skipped + 1, None), None if is_unquoted else '"'
        reader = csv.reader(body, delimiter=delimiter, quotechar=quote, skipinitialspace=True, strict=True)
        line = skipped + 2
        for cells in reader:
            if "".join(cells[len(headings) :]).strip():
                raise InputError(f"{name}:{line}: has {len(cells)} cells, and the header has {len(headings)}")
            if not _is_filler(cells, headings):
                rows.append(cells)
                lines.append(line)
            line = skipped + 2 + reader.line_num
    except csv.Error as error:
        raise InputError(f"{name}:{line or 1}: not valid CSV: {error}") from None
    columns = list(zip_longest(*rows, fillvalue=""))
    columns += [("",) * len(rows)] * (len(headings) - len(columns))
    return Sheet(name, dict(zip(headings, columns, strict=False)), lines, delimiter)


def _is_filler(cells: list[str], headings: list[str]) -> bool:
    """An empty row, a comment, or the header again, as in files that were joined."""
    if not "".join(cells).strip() or (len(cells) < len(headings) and cells[0].startswith("#")):
        return True
    return cells[0][:1].lower() == headings[0][:1] and all(map(str.__eq__, map(_heading, cells), headings))
