"""Arrow columns from buffers, and back to lists. `pyarrow.array` would import pandas where that is installed."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ...kernels.text import bit_lists, text_buffers
from ..storage.arrays import Array

_INDEXES = pa.list_(pa.int32())


def gathered(texts: Array, rows: Array, numbers: Array | None = None) -> pa.Array:
    buffers = text_buffers(texts, np.ascontiguousarray(rows, np.int32), numbers)
    return pa.Array.from_buffers(pa.string(), len(rows), [pa.py_buffer(buffer) for buffer in buffers])


def strings(values: Sequence[str | None]) -> pa.Array:
    texts = np.empty(len(values) + 1, object)
    texts[:-1] = values
    return gathered(texts, np.arange(len(values)))


def numbers(
    values: Array | Sequence[float], kind: pa.DataType, valid: Array | Sequence[bool] | None = None
) -> pa.Array:
    dtype = np.float64 if kind == pa.float64() else np.int32 if kind == pa.int32() else np.int64
    validity = None if valid is None else pa.py_buffer(np.packbits(np.asarray(valid, np.bool_), bitorder="little"))
    return pa.Array.from_buffers(kind, len(values), [validity, pa.py_buffer(np.ascontiguousarray(values, dtype))])


def index_lists(masks: Array) -> pa.Array:
    """The set bits of each mask."""
    offsets, values = bit_lists(np.ascontiguousarray(masks))
    return pa.Array.from_buffers(
        _INDEXES, len(masks), [None, pa.py_buffer(offsets)], children=[numbers(values, pa.int32())]
    )


def text_lists(values: Sequence[Sequence[str]]) -> pa.Array:
    offsets = numbers(np.cumsum([0, *map(len, values)]), pa.int32())
    return pa.ListArray.from_arrays(offsets, strings([text for each in values for text in each]))


def text_maps(values: Sequence[dict[str, str]]) -> pa.Array:
    offsets = numbers(np.cumsum([0, *map(len, values)]), pa.int32())
    keys = strings([key for each in values for key in each])
    return pa.MapArray.from_arrays(offsets, keys, strings([value for each in values for value in each.values()]))


def table_of(schema: pa.Schema, rows: Sequence[Sequence[object]]) -> pa.Table:
    """A table of text and number columns from rows, in which null stays null."""
    columns = []
    for place, field in enumerate(schema):
        values: list[Any] = [row[place] for row in rows]
        if field.type == pa.string():
            columns.append(strings(values))
        elif pa.types.is_list(field.type):
            columns.append(text_lists(values))
        elif pa.types.is_map(field.type):
            columns.append(text_maps(values))
        else:
            columns.append(
                numbers([value or 0 for value in values], field.type, [value is not None for value in values])
            )
    return pa.Table.from_arrays(columns, schema=schema)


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
