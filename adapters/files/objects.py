"""Reads Python objects: dicts, and the models of the `kubernetes` client, which is never imported."""

import dataclasses
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from ...engine.errors import InputError
from ...kernels.expansion import Expansion
from . import limits
from .manifests import Locator, Manifest, Unpacker, outline

#: The least that a value takes in memory, which stands in for the size of a file.
_VALUE_BYTES = 32
_MODEL_NAME = re.compile(r"[A-Za-z]*?(V\d+(?:(?:alpha|beta)\d+)?)([A-Z]\w*)")


def is_object(source: object) -> bool:
    # The dynamic client's objects answer to any attribute, so ask the class.
    cls = type(source)
    return isinstance(source, Mapping) or hasattr(cls, "to_dict") or hasattr(source, "attribute_map")


def manifests(source: object, origin: str, unpacker: Unpacker) -> Iterable[Manifest]:
    body = to_json(source, origin)
    unpacker = Unpacker(unpacker.problems, unpacker.decoders, from_python=True)
    likely = (str(source.get("apiVersion")), str(source.get("kind"))) if type(source) is dict else ("", "")
    if manifest := unpacker.as_likely(likely, body, origin):
        return (manifest,)
    return unpacker.unpack(body, outline(body), origin, _numbered(origin))


def to_json(source: object, origin: str) -> bytes:
    try:
        if not checked_size(source, origin).is_finite:
            _refuse_non_finite(msgspec.to_builtins(source, enc_hook=_plain), "")
        return _encode(source)
    except InputError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{origin}: cannot be written as JSON: {error}") from None


def checked_size(source: object, origin: str) -> Expansion:
    """Refuses data that holds its own parts too many times over, as `yaml.safe_load` makes of nested aliases."""
    try:
        found = Expansion(source, _unfolded)
    except RecursionError:
        raise InputError(f"{origin}: {limits.TOO_DEEP}") from None
    if found.repeated_values or found.repeated_characters:
        size = _VALUE_BYTES * found.own_values + found.own_characters
        if excess := limits.excess(found.repeated_values, found.repeated_characters, size):
            raise InputError(f"{origin}: parts that it holds several times expand to {excess}")
    return found


def _unfolded(value: Any) -> object:
    """One level of any object that is not plain data."""
    if isinstance(value, set | frozenset):
        return list(value)
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.astuple(value)
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    try:
        return _plain(value)
    except TypeError:
        return None


def _numbered(origin: str) -> Locator:
    return lambda items: [f"{origin}, item {index}" for index in range(len(items))]


def _plain(value: Any) -> Any:
    """One level of an object that msgspec does not know."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(fields := getattr(value, "attribute_map", None), dict):
        plain = {key: item for attribute, key in fields.items() if (item := getattr(value, attribute)) is not None}
        return _type_of(value) | plain if {"api_version", "kind", "metadata"} <= fields.keys() else plain
    for method in ("to_dict", "tolist"):
        if hasattr(type(value), method):
            return getattr(value, method)()
    # Round-trip YAML loaders subclass the scalars.
    for scalar in (str, int, float):
        if isinstance(value, scalar):
            return scalar(value)
    raise TypeError(f"it holds a {type(value).__name__}")


_encode = msgspec.json.Encoder(enc_hook=_plain).encode


def _type_of(model: object) -> dict[str, str]:
    """Models that a client lists, or that a user builds, often have neither kind nor apiVersion."""
    for cls in type(model).__mro__:
        if found := _MODEL_NAME.fullmatch(cls.__name__):
            version, kind = found[1].lower(), found[2]
            return {"apiVersion": _group(kind.removesuffix("List")) + version, "kind": kind}
    return {}


def _group(kind: str) -> str:
    from ..registry import KINDS

    for group in (known.group for known in KINDS if known.kind == kind):
        # The client has classes for Kubernetes' own groups alone.
        if group and ("." not in group or group.endswith(".k8s.io")):
            return f"{group}/"
    return ""


def _refuse_non_finite(value: object, path: str) -> None:
    """JSON would hold these as null, which reads as absent."""
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{path.lstrip('.')} is {value}")
    if isinstance(value, dict):
        for key, item in value.items():
            _refuse_non_finite(item, f"{path}.{key}")
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            _refuse_non_finite(item, f"{path}[{index}]")
