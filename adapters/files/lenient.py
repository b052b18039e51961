"""Decodes a Document into a strict type, forgiving what hand-written files get wrong."""

import re
from decimal import Decimal
from functools import lru_cache
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, inspect

from ...engine.errors import InputError
from ..document import Document
from . import limits, scalars

T = TypeVar("T")

#: Decodes any JSON. A fraction becomes a Raw, so that it is encoded again with the same digits.
exact = msgspec.json.Decoder(float_hook=lambda text: Raw(text.encode())).decode

_SEQUENCES = (inspect.CollectionType, inspect.TupleType)
_MAPPINGS = (inspect.StructType, inspect.DictType)
_NAMES = (
    (_MAPPINGS, "an object"),
    (_SEQUENCES, "a list"),
    (inspect.StrType, "a string"),
    (inspect.IntType, "an integer"),
    (inspect.FloatType, "a number"),
    (inspect.BoolType, "true or false"),
    (inspect.DateTimeType, "a time"),
)
_INTEGER = re.compile(r"\s*[-+]?[0-9]{1,30}\s*")
_NUMBER = re.compile(r"\s*[-+]?[0-9]{1,30}(\.[0-9]{1,30})?([eE][-+]?[0-9]{1,2})?\s*")


class _Mismatch(Exception):
    def __init__(self, path: str, message: str) -> None:
        super().__init__(f"{path.removeprefix('.')}: {message}" if path else message)


def decode(document: Document, decoder: msgspec.json.Decoder[T]) -> T:
    """The document as the decoder's type. The error names the origin, the object and the field.

    Nulls count as absent, and a scalar of the wrong type is converted where it has only one meaning.
    """
    if type(document.decoded) is decoder.type:
        # The caller may change it, so it is given out once.
        value: T = document.decoded
        document.decoded = None
        return value
    try:
        if not (getattr(document, "marked", False) and scalars.MARK.encode() in bytes(document.body)):
            try:
                return decoder.decode(document.body)
            except msgspec.ValidationError:
                pass
        repair = _Repair(getattr(document, "from_python", False))
        return decoder.decode(msgspec.json.encode(repair.value(exact(document.body), _type_info(decoder), "")))
    except (_Mismatch, UnicodeError) as error:
        problem = str(error)
    except msgspec.DecodeError as error:
        message, _, path = str(error).partition(" - at `$")
        problem = str(_Mismatch(path.removesuffix("`"), message[:1].lower() + message[1:]))
    except RecursionError:
        problem = limits.TOO_DEEP
    raise InputError(f"{document.origin}: {describe(document)}: {problem}")


def describe(document: Document) -> str:
    """The kind, namespace and name, as far as they can be read."""
    try:
        metadata = exact(document.body)["metadata"]
        parts = [metadata.get("namespace"), metadata.get("name") or metadata.get("generateName")]
    except (ValueError, msgspec.DecodeError, RecursionError, LookupError, TypeError, AttributeError):
        return document.kind
    return f"{document.kind} {'/'.join(str(part) for part in parts if part and isinstance(part, str | int))}".strip()


@lru_cache(maxsize=256)
def _type_info(decoder: msgspec.json.Decoder[Any]) -> inspect.Type:
    return inspect.type_info(decoder.type)


def _options(target: inspect.Type) -> list[inspect.Type]:
    if isinstance(target, inspect.Metadata):
        return _options(target.type)
    if isinstance(target, inspect.UnionType):
        return [option for member in target.types for option in _options(member)]
    return [target]


class _Repair:
    """Walks a value beside its target type. What it does not know is left for the decoder to judge."""

    def __init__(self, from_python: bool) -> None:
        self._from_python = from_python

    def value(self, value: Any, target: inspect.Type, path: str) -> Any:
        options = _options(target)
        if isinstance(options[0], inspect.RawType):
            return value
        if isinstance(options[0], inspect.AnyType | inspect.CustomType):
            return _unmarked(value)
        if value is None:
            # As in Kubernetes, a label without a value is empty, not absent.
            return "" if all(isinstance(option, inspect.StrType) for option in options) else None
        if (text := scalars.marked_text(value)) is not None:
            return self._scalar(scalars.meaning(text), text, options, path)
        if isinstance(value, dict):
            return self._mapping(value, options, path)
        if isinstance(value, list):
            return self._sequence(value, options, path)
        if isinstance(value, Raw):
            return self._scalar(value, bytes(value).decode(), options, path)
        text = str(value)
        # A condition's status is the one string that Kubernetes spells True.
        if isinstance(value, bool) and not path.endswith("].status"):
            text = text.lower()
        return self._scalar(value, text, options, path)

    def _mapping(self, value: dict[str, Any], options: list[inspect.Type], path: str) -> Any:
        for option in options:
            if isinstance(option, inspect.DictType):
                items = ((key, self.value(item, option.value_type, f"{path}[{key}]")) for key, item in value.items())
                return {key: item for key, item in items if item is not None}
            if isinstance(option, inspect.StructType) and value.get(option.tag_field or "", option.tag) == option.tag:
                fields = {field.encode_name: field.type for field in option.fields}
                return {
                    key: self.value(item, fields[key], f"{path}.{key}") if key in fields else item
                    for key, item in value.items()
                    if item is not None
                }
        return _unconverted(value, "an object", options, path)

    def _sequence(self, value: list[Any], options: list[inspect.Type], path: str) -> Any:
        for option in options:
            if isinstance(option, inspect.CollectionType):
                items = (self.value(item, option.item_type, f"{path}[{index}]") for index, item in enumerate(value))
                return [item for item in items if item is not None]
        return _unconverted(value, "a list", options, path)

    def _scalar(self, value: Any, text: str, options: list[inspect.Type], path: str) -> Any:
        types = set(map(type, options))
        fraction = isinstance(value, Raw | float)
        if isinstance(value, bool):
            if inspect.BoolType in types:
                return value
        elif isinstance(value, str):
            if inspect.StrType in types:
                return value
            if inspect.BoolType in types and text.lower() in ("true", "false"):
                return text.lower() == "true"
            if inspect.IntType in types and _INTEGER.fullmatch(text):
                return int(text)
            if inspect.FloatType in types and _NUMBER.fullmatch(text):
                return float(text)
        elif inspect.FloatType in types or (inspect.IntType in types and not fraction):
            return value
        elif inspect.IntType in types and _NUMBER.fullmatch(text) and Decimal(text) == int(Decimal(text)):
            return int(Decimal(text))
        if inspect.StrType in types:
            if fraction and self._from_python:
                raise _Mismatch(path, f"expected a string, got the number {text}, whose digits may be lost; quote it")
            return text
        if any(isinstance(option, inspect.LiteralType) and text in option.values for option in options):
            return text
        return _unconverted(value, repr(text[:60]) if isinstance(value, str) else text[:60], options, path)


def _unconverted(value: Any, found: str, options: list[inspect.Type], path: str) -> Any:
    expected = []
    for option in options:
        if not isinstance(option, inspect.NoneType):
            name = next((name for types, name in _NAMES if isinstance(option, types)), None)
            if name is None or name == found or (name == "a time" and isinstance(value, str)):
                return value
            expected.append(name)
    raise _Mismatch(path, f"expected {' or '.join(expected)}, got {found}")


def _unmarked(value: Any) -> Any:
    """Where any type will do, a scalar means what it does to kubectl."""
    if (text := scalars.marked_text(value)) is not None:
        return scalars.meaning(text)
    if isinstance(value, dict):
        return {key: _unmarked(item) for key, item in value.items()}
    return [_unmarked(item) for item in value] if isinstance(value, list) else value
