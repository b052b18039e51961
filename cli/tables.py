"""Prints Arrow tables."""

from typing import Any

import msgspec
import pyarrow as pa

from ..engine.plan.columns import rows, values
from ..engine.plan.words import qualified
from .output import report, write_json

#: The format of every command's JSON.
VERSION = 1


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
