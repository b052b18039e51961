"""Takes values out of Arrow tables, a column at a time, and prints them."""

from collections.abc import Iterator
from typing import Any

import msgspec
import pyarrow as pa

from .output import qualified, report, write_json

#: The format of every command's JSON.
VERSION = 1


def values(table: pa.Table, name: str) -> list[Any]:
    column = table[name]
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    items: list[Any] = column.to_pylist()
    if pa.types.is_map(column.type):
        return [None if pairs is None else dict(pairs) for pairs in items]
    return items


def rows(table: pa.Table, *names: str) -> Iterator[tuple[Any, ...]]:
    return zip(*(values(table, name) for name in names), strict=True)


def records(table: pa.Table) -> list[Any]:
    """One object per row, with an attribute per column. These are made and encoded faster than dicts."""
    record = msgspec.defstruct("Record", table.column_names, gc=False)
    return list(map(record, *(values(table, name) for name in table.column_names)))


def write_tables(**tables: pa.Table) -> None:
    write_json({"version": VERSION, **{name: records(table) for name, table in tables.items()}})


def report_warnings(warnings: pa.Table) -> None:
    for kind, namespace, name, message in rows(warnings, "kind", "namespace", "name", "message"):
        subject = " ".join(filter(None, (kind, qualified(namespace, name))))
        report(f"warning: {subject}: {message}" if subject else f"warning: {message}")
