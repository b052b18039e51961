"""Arrow columns from buffers, and back to lists. `pyarrow.array` would import pandas where that is installed."""

from collections.abc import Iterator, Sequence, Sized
from typing import Any

import numpy as np
import pyarrow as pa

from ...kernels.compare import first_equal_rows
from ...kernels.text import bit_lists, text_buffers
from ..storage.arrays import Array

_TEXT, _INDEXES = pa.string(), pa.list_(pa.int32())


def gathered(texts: Array, rows: Array, numbers: Array | None = None) -> pa.Array:
    validity, offsets, data = text_buffers(texts, np.ascontiguousarray(rows, np.int32), numbers)
    valid = None if validity is None else pa.py_buffer(validity)
    return pa.Array.from_buffers(_TEXT, len(rows), [valid, pa.py_buffer(offsets), pa.py_buffer(data)])


def strings(values: Sequence[str | None], picks: Array | None = None) -> pa.Array:
    texts = np.fromiter(values, object, len(values))
    return gathered(texts, np.arange(len(values)) if picks is None else picks)


def _dtype(kind: pa.DataType) -> type[np.number[Any]]:
    return np.float64 if kind == pa.float64() else np.int32 if kind == pa.int32() else np.int64


def numbers(
    values: Array | Sequence[float], kind: pa.DataType, valid: Array | Sequence[bool] | None = None
) -> pa.Array:
    validity = None if valid is None else pa.py_buffer(np.packbits(np.asarray(valid, np.bool_), bitorder="little"))
    return pa.Array.from_buffers(
        kind, len(values), [validity, pa.py_buffer(np.ascontiguousarray(values, _dtype(kind)))]
    )


def index_lists(masks: Array) -> pa.Array:
    """The set bits of each mask."""
    offsets, values = bit_lists(np.ascontiguousarray(masks))
    return pa.Array.from_buffers(
        _INDEXES, len(masks), [None, pa.py_buffer(offsets)], children=[numbers(values, pa.int32())]
    )


def _runs(values: Sequence[Sized], picks: Array) -> tuple[pa.Array, Array]:
    """The offsets of the picked lists, and the place of each of their items among the items of all lists."""
    all_sizes = np.fromiter(map(len, values), np.int64, len(values))
    sizes, starts = all_sizes[picks], (np.cumsum(all_sizes) - all_sizes)[picks]
    offsets = np.concatenate(([0], np.cumsum(sizes)))
    return numbers(offsets, pa.int32()), np.repeat(starts - offsets[:-1], sizes) + np.arange(offsets[-1])


def column_of(kind: pa.DataType, values: Sequence[Any], picks: Array | None = None) -> pa.Array:
    """A column of texts, numbers, flags, lists of texts or maps: `values[picks]`, or all of them. Null stays null."""
    picks = np.arange(len(values)) if picks is None else picks
    if kind == pa.string():
        return strings(values, picks)
    if pa.types.is_list(kind) or pa.types.is_map(kind):
        offsets, items = _runs(values, picks)
        texts = strings([text for each in values for text in each], items)
        if pa.types.is_list(kind):
            return pa.ListArray.from_arrays(offsets, texts)
        entries = column_of(kind.item_type, [entry for each in values for entry in each.values()], items)
        return pa.MapArray.from_arrays(offsets, texts, entries)
    if kind == pa.bool_():
        return column_of(pa.int32(), values, picks).cast(kind)
    valid = np.array([value is not None for value in values], np.bool_)
    return numbers(np.array([value or 0 for value in values], _dtype(kind))[picks], kind, valid[picks])


def table_of(schema: pa.Schema, rows: Sequence[Sequence[object]]) -> pa.Table:
    columns = [column_of(field.type, [row[place] for row in rows]) for place, field in enumerate(schema)]
    return pa.Table.from_arrays(columns, schema=schema)


def distinct(*columns: Array) -> tuple[Array, Array]:
    """Groups the equal rows of some integer columns. Returns each group's first row, and each row's group."""
    firsts = first_equal_rows(np.column_stack(columns).astype(np.int64, order="C", casting="safe", copy=False))
    is_first = firsts == np.arange(len(firsts))
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[firsts]


def values(table: pa.Table, name: str) -> list[Any]:
    column = table[name]
    if pa.types.is_dictionary(column.type) and column.type.value_type != pa.string_view():  # which has no such cast
        column = column.cast(column.type.value_type)
    items: list[Any] = column.to_pylist()
    if pa.types.is_map(column.type):
        return [None if pairs is None else dict(pairs) for pairs in items]
    return items


def rows(table: pa.Table, *names: str) -> Iterator[tuple[Any, ...]]:
    return zip(*(values(table, name) for name in names), strict=True)
