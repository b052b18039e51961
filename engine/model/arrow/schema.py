"""The Arrow schemas of a Batch, derived from the classes of the model."""

from functools import cache

import pyarrow as pa
from msgspec import inspect

from ..rows import Cards, Node, Row

VERSION_KEY = b"gangpack.version"
VERSION = b"1"
PAIR_FIELDS = ("first", "second")
#: Fields that only a Scheduler fills.
_DERIVED = ((Node, "inventory"), (Cards, "demand"))

_SCALARS = {
    inspect.StrType: pa.string(),
    inspect.LiteralType: pa.string(),
    inspect.IntType: pa.int64(),
    inspect.FloatType: pa.float64(),
    inspect.BoolType: pa.bool_(),
}


@cache
def describe(row_type: type[Row]) -> inspect.StructType:
    described = inspect.type_info(row_type)
    assert isinstance(described, inspect.StructType)
    _drop_derived(described)
    return described


def _drop_derived(target: inspect.Type) -> None:
    if isinstance(target := without_null(target), inspect.VarTupleType):
        _drop_derived(target.item_type)
    elif isinstance(target, inspect.StructType):
        target.fields = tuple(each for each in target.fields if (target.cls, each.name) not in _DERIVED)
        for each in target.fields:
            _drop_derived(each.type)


@cache
def schema_of(row_type: type[Row]) -> pa.Schema:
    return pa.schema(list(arrow_type(describe(row_type))), {VERSION_KEY: VERSION})


def is_nullable(target: inspect.Type) -> bool:
    return isinstance(target, inspect.UnionType)


def without_null(target: inspect.Type) -> inspect.Type:
    if isinstance(target, inspect.UnionType):
        (target,) = (member for member in target.types if not isinstance(member, inspect.NoneType))
    return target


def map_values(target: inspect.Type) -> inspect.Type | None:
    """The type of the values of Labels or Amounts. None for anything else."""
    match target:
        case inspect.DictType(value_type=values):
            return values
        case inspect.VarTupleType(item_type=inspect.TupleType(item_types=(inspect.StrType(), inspect.IntType()))):
            return inspect.IntType()
    return None


def arrow_type(target: inspect.Type) -> pa.DataType:
    target = without_null(target)
    if values := map_values(target):
        return pa.map_(pa.string(), arrow_type(values))
    if isinstance(target, inspect.VarTupleType):
        return pa.list_(arrow_type(target.item_type))
    if isinstance(target, inspect.TupleType):
        return pa.struct(zip(PAIR_FIELDS, map(arrow_type, target.item_types), strict=True))
    if isinstance(target, inspect.StructType):
        return pa.struct((field.name, arrow_type(field.type)) for field in target.fields)
    return _SCALARS[type(target)]
