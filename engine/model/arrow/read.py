"""A caller's tables to checked rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from ...errors import InputError
from ..pins import with_own_node
from ..rows import TABLES, Notice, Row
from .coded import Coded, distinct_rows
from .columns import WrongType, build, read_fields
from .schema import VERSION, VERSION_KEY, describe


def import_table(name: str, table: object) -> pa.Table:
    if isinstance(table, pa.Table):
        return table
    if not hasattr(table, "__arrow_c_stream__"):
        raise InputError(f"{name}: expected a table with __arrow_c_stream__, got {type(table).__name__}")
    try:
        return pa.RecordBatchReader.from_stream(table).read_all()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{name}: {error}") from None


def is_text(kind: pa.DataType, binary: bool = False) -> bool:
    """Check this before converting a caller's cells: those of other types, such as times, may not convert."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    texts = (pa.null(), pa.string(), pa.large_string(), pa.string_view())
    return kind in texts or (binary and kind in (pa.binary(), pa.large_binary(), pa.binary_view()))


def rows_of_tables(tables: Mapping[str, pa.Table]) -> list[Row]:
    rows: list[Row] = []
    problems: list[str] = []
    for name in filter(tables.__contains__, TABLES):
        try:
            built, faults = _read(tables[name], TABLES[name])
        except WrongType as error:
            problems.append(f"{name}: column {str(error).removeprefix('.')}")
        except (pa.ArrowException, UnicodeError) as error:
            problems.append(f"{name}: {error}")
        else:
            rows += with_own_node(built) if name == "pods" and not faults else built
            for index, fault in sorted(faults.items()):
                known = f" ({built[index].name})" if built[index].name else ""
                problems.append(f"{name}: row {index}{known}: column {fault.removeprefix('.')}")
    if problems:
        raise InputError(problems)
    return rows


def _read(table: pa.Table, row_type: type[Row]) -> tuple[list[Any], dict[int, str]]:
    if (version := (table.schema.metadata or {}).get(VERSION_KEY, VERSION)) != VERSION:
        raise pa.ArrowInvalid(f"has version {version.decode()}, and this gangpack reads version {VERSION.decode()}")
    if not table.num_rows and not table.num_columns:
        return [], {}
    # Buffers that came through the C interface have not been checked.
    table.validate(full=True)
    arrays = [(name, _whole(column)) for name, column in zip(table.column_names, table.columns, strict=True)]
    columns = read_fields(arrays, describe(row_type), nulls_are_absent=False)
    rows, faults = build(row_type, columns, np.arange(table.num_rows))
    # An object may have several notices.
    if rows and row_type is not Notice:
        faults = _repeated_keys(columns, len(rows)) | faults
    return rows, faults


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _repeated_keys(columns: Mapping[str, Coded], length: int) -> dict[int, str]:
    codes, examples = distinct_rows(
        [columns[name] for name in ("kind", "namespace", "name") if name in columns], length
    )
    if len(examples) == length:
        return {}
    first: dict[int, int] = {}
    return {
        index: f".name: row {first[code]} has the same kind, namespace and name"
        for index, code in enumerate(codes.tolist())
        if first.setdefault(code, index) != index
    }
