"""Reads an Arrow array of any fitting type as a type of the model, and notes the values that break its rules."""

import math
from collections import deque
from collections.abc import Mapping
from itertools import islice, repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import NODEFAULT, inspect, structs
from pyarrow import types

from ..rows import MAX_AMOUNT, UNSTATED
from . import rules
from .coded import Coded, Indexes, as_numpy, constant, distinct_rows, distinct_runs, encoded
from .schema import PAIR_FIELDS, is_nullable, map_values, without_null

_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_TEXT = inspect.StrType()


class WrongType(Exception):
    """A whole column does not fit. The text has the form of a fault."""


def read(array: pa.Array, target: inspect.Type) -> Coded:
    """Nulls are None, and the caller decides what they mean."""
    target = without_null(target)
    array = _unpacked(array)
    if array.null_count == len(array):
        return constant(None, len(array))
    if values := map_values(target):
        return _map(array, values, amounts=not isinstance(target, inspect.DictType))
    if isinstance(target, inspect.VarTupleType):
        return _list(array, target.item_type)
    if isinstance(target, inspect.TupleType):
        return _pair(array, target)
    if isinstance(target, inspect.StructType):
        if not types.is_struct(array.type):
            raise _expected("a struct", array)
        columns = read_fields(list(zip(_names(array), array.flatten(), strict=True)), target, nulls_are_absent=True)
        codes, examples = distinct_rows(list(columns.values()), len(array))
        return Coded(codes, *build(target.cls, columns, examples)).with_nulls_of(array)
    return _scalar(array, target)


def read_fields(
    arrays: list[tuple[str, pa.Array]], target: inspect.StructType, *, nulls_are_absent: bool
) -> dict[str, Coded]:
    """The columns of a table, or the fields of a struct."""
    fields = {field.name: field for field in target.fields}
    columns: dict[str, Coded] = {}
    for name, array in arrays:
        if name not in fields:
            raise WrongType(f".{name}: unknown; the names are {', '.join(fields)}")
        if name in columns:
            raise WrongType(f".{name}: appears twice")
        field = fields[name]
        columns[name] = column = _child(array, field.type, f".{name}")
        if kind := rules.referred_kind(target.cls, name):
            column.values = [_qualified(value, kind) for value in column.values]
        rule = rules.of_field(target.cls, name)
        # Names are many and all distinct, so test them together.
        if rule and not (rule is rules.filled and all(column.values)):
            column.check(rule)
        if is_nullable(field.type):
            continue
        if field.required or not (nulls_are_absent or field.default is UNSTATED):
            column.forbid_nulls()
        else:
            for code in column.nulls():
                column.values[code] = field.default_factory() if field.default is NODEFAULT else field.default
    for field in target.fields:
        if field.required and field.name not in columns:
            raise WrongType(f".{field.name}: is missing")
    return columns


def _qualified(reference: Any, kind: str) -> Any:
    """A bare name, or each of several, as a reference to a row of this kind."""
    if isinstance(reference, tuple):
        return tuple(_qualified(each, kind) for each in reference)
    return f"{kind}/{reference}" if reference and isinstance(reference, str) and "/" not in reference else reference


def build(cls: Any, columns: Mapping[str, Coded], indexes: Indexes) -> tuple[list[Any], dict[int, str]]:
    """One struct for each index, and the faults by position."""
    # The classes take only keywords, so copying one and filling it a column at a time is several times faster.
    template = cls(**{name: column.values[0] for name, column in columns.items()})
    built = list(map(cls.__copy__, repeat(template, len(indexes))))
    faults: dict[int, str] = {}
    for name, column in columns.items():
        if len(column.values) > 1:
            deque(map(structs.force_setattr, built, repeat(name), column.take(indexes)), maxlen=0)
        for position, fault in column.faulty(indexes):
            faults.setdefault(position, f".{name}{fault}")
    if rule := rules.of_struct(cls):
        for position, value in enumerate(built):
            if position not in faults and (broken := rule(value)):
                faults[position] = broken
    return built, faults


def _child(array: pa.Array, target: inspect.Type, step: str) -> Coded:
    try:
        return read(array, target)
    except WrongType as error:
        raise WrongType(f"{step}{error}") from None


def _expected(name: str, array: pa.Array) -> WrongType:
    return WrongType(f": expected {name}, got {array.type}")


def _names(array: pa.StructArray) -> list[str]:
    return [field.name for field in array.type]


def _unpacked(array: pa.Array) -> pa.Array:
    if isinstance(array, pa.ExtensionArray):
        return _unpacked(array.storage)
    if types.is_dictionary(array.type):
        return _unpacked(array.dictionary).take(array.indices)
    if types.is_run_end_encoded(array.type):
        return _unpacked(pc.run_end_decode(array))
    return array.cast(pa.large_string()) if types.is_string_view(array.type) else array


def _scalar(array: pa.Array, target: inspect.Type) -> Coded:
    kind = array.type
    if isinstance(target, inspect.IntType | inspect.FloatType):
        return _number(array, whole=isinstance(target, inspect.IntType))
    if isinstance(target, inspect.BoolType):
        if not types.is_boolean(kind):
            raise _expected("a boolean", array)
    elif not (types.is_string(kind) or types.is_large_string(kind)):
        raise _expected("a string", array)
    column = encoded(array)
    if isinstance(target, inspect.LiteralType):
        column.check(rules.one_of(*target.values))
    return column


def _number(array: pa.Array, *, whole: bool) -> Coded:
    kind, ticks = array.type, 1
    if not whole and (types.is_timestamp(kind) or types.is_duration(kind)):
        if types.is_timestamp(kind) and kind.tz is None:
            raise _expected("seconds, or a timestamp with a time zone", array)
        array, ticks = array.cast(pa.int64()), _TICKS[kind.unit]
    elif types.is_floating(kind):
        array = array.cast(pa.float64())
    elif types.is_decimal(kind):
        array = array.cast(pa.decimal256(kind.precision, kind.scale))  # Arrow cannot encode the narrow ones.
    elif not types.is_integer(kind):
        raise _expected("an integer" if whole else "a number", array)
    column = encoded(array)
    if not array.null_count and ticks == 1 and _is_native(array, whole):
        return column
    column.check(_whole if whole else _finite)
    for code, value in enumerate(column.values):
        if value is not None and code not in column.faults:
            column.values[code] = int(value) if whole else float(value / ticks)
    return column


def _is_native(numbers: pa.Array, whole: bool) -> bool:
    if whole:
        return bool(types.is_signed_integer(numbers.type))
    return bool(types.is_floating(numbers.type) and np.isfinite(as_numpy(numbers)).all())


def _finite(value: float) -> str | None:
    return None if math.isfinite(value) else f": must be finite, got {value}"


def _whole(value: float) -> str | None:
    if not -MAX_AMOUNT - 1 <= value <= MAX_AMOUNT:
        return f": must be an integer that fits 64 bits, got {value}"
    return None if value == int(value) else f": must be an integer, got {value}"


def _entries(array: pa.Array, expected: str) -> tuple[pa.Array, Indexes]:
    """The entries of all of an array's lists, and the offsets of each list in them."""
    kind = array.type
    if types.is_map(kind) or types.is_list(kind) or types.is_large_list(kind):
        offsets = as_numpy(array.offsets).astype(np.int64)
        return array.values[offsets[0] : offsets[-1]], offsets - offsets[0]
    if types.is_fixed_size_list(kind) or types.is_list_view(kind) or types.is_large_list_view(kind):
        lengths = [length or 0 for length in pc.list_value_length(array).to_pylist()]
        return array.flatten(), np.concatenate(([0], np.cumsum(lengths, dtype=np.int64)))
    raise _expected(expected, array)


def _spans(offsets: Indexes, chosen: Indexes) -> tuple[Indexes, Indexes]:
    """The indexes of all entries of the chosen lists, and the offsets of each list in those."""
    if len(offsets) == 2:
        return np.arange(offsets[1]), offsets
    lengths = offsets[chosen + 1] - offsets[chosen]
    starts = np.concatenate(([0], np.cumsum(lengths)))
    return np.repeat(offsets[chosen] - starts[:-1], lengths) + np.arange(starts[-1]), starts


def _owner(starts: Indexes, position: int) -> int:
    return int(np.searchsorted(starts, position, "right")) - 1


def _list(array: pa.Array, item_type: inspect.Type) -> Coded:
    entries, offsets = _entries(array, "a list")
    if not len(entries):
        return constant((), len(array)).with_nulls_of(array)
    items = _child(entries, item_type, "[]")
    items.forbid_nulls()
    codes, examples = distinct_runs(items.codes, offsets)
    indexes, starts = _spans(offsets, examples)
    runs = map(islice, repeat(iter(items.take(indexes))), np.diff(starts).tolist())
    column = Coded(codes, list(map(tuple, runs)))
    for position, fault in items.faulty(indexes):
        code = _owner(starts, position)
        column.faults.setdefault(code, f"[{position - starts[code]}]{fault}")
    return column.with_nulls_of(array)


def _halves(array: pa.Array, expected: str) -> list[pa.Array]:
    if types.is_struct(array.type):
        fields = dict(zip(_names(array), array.flatten(), strict=True))
        for names in (("key", "value"), PAIR_FIELDS):
            if array.type.num_fields == 2 and fields.keys() == set(names):
                return [fields[name] for name in names]
    raise _expected(expected, array)


def _pair(array: pa.Array, target: inspect.TupleType) -> Coded:
    halves = _halves(array, "a struct of first and second")
    columns = list(map(_child, halves, target.item_types, (".first", ".second")))
    codes, examples = distinct_rows(columns, len(array))
    pairs = Coded(codes, list(zip(*(column.take(examples) for column in columns), strict=True)))
    for name, column in zip(PAIR_FIELDS, columns, strict=True):
        column.forbid_nulls()
        for position, fault in column.faulty(examples):
            pairs.faults.setdefault(position, f".{name}{fault}")
    return pairs


def _map(array: pa.Array, value_type: inspect.Type, *, amounts: bool) -> Coded:
    read_map = _map_of_struct if types.is_struct(array.type) else _map_of_entries
    column = read_map(array, value_type)
    if amounts:
        column.check(rules.amounts)
        column.values = [
            None if code in column.faults else tuple(sorted(item for item in entries.items() if item[1]))
            for code, entries in enumerate(column.values)
        ]
    return column.with_nulls_of(array)


def _map_of_entries(array: pa.Array, value_type: inspect.Type) -> Coded:
    entries, offsets = _entries(array, "a map")
    if not len(entries):
        return constant({}, len(array))
    halves = entries.flatten() if types.is_map(array.type) else _halves(entries, "entries of key and value")
    keys, values = _child(halves[0], _TEXT, " keys"), _child(halves[1], value_type, " values")
    keys.check(lambda key: None if key else ": a key must not be empty")
    keys.forbid_nulls()
    values.forbid_nulls()
    codes, examples = distinct_runs(np.column_stack((keys.codes, values.codes)).ravel(), offsets * 2)
    indexes, starts = _spans(offsets, examples)
    names, lengths = keys.take(indexes), np.diff(starts)
    pairs = zip(names, values.take(indexes), strict=True)
    column = Coded(codes, list(map(dict, map(islice, repeat(pairs), lengths.tolist()))))
    for position, fault in keys.faulty(indexes) + values.faulty(indexes):
        column.faults.setdefault(_owner(starts, position), f"[{names[position]!r}]{fault}")
    for code in np.flatnonzero(np.fromiter(map(len, column.values), np.int64) != lengths).tolist():
        column.faults.setdefault(code, rules.distinct(names[starts[code] : starts[code + 1]]) or "")
    return column


def _map_of_struct(array: pa.StructArray, value_type: inspect.Type) -> Coded:
    """Polars and pyarrow make a struct of a column of dicts. Null marks the keys that a row lacks."""
    names = _names(array)
    if fault := rules.distinct(names) or ("" in names and ": a key must not be empty"):
        raise WrongType(fault)
    if not names:
        return constant({}, len(array))
    columns = [_child(child, value_type, f"[{name!r}]") for name, child in zip(names, array.flatten(), strict=True)]
    codes, examples = distinct_rows(columns, len(array))
    rows = zip(*(column.take(examples) for column in columns), strict=True)
    maps = Coded(codes, [{k: v for k, v in zip(names, row, strict=True) if v is not None} for row in rows])
    for name, column in zip(names, columns, strict=True):
        for position, fault in column.faulty(examples):
            maps.faults.setdefault(position, f"[{name!r}]{fault}")
    return maps
