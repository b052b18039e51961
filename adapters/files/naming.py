"""Names the objects that have only a `generateName`, by their content, so that the order of input plays no part."""

import hashlib
from typing import Any

import msgspec
from msgspec import Struct, structs

from . import scalars
from .lenient import decode, exact
from .manifests import Manifest

_SUFFIX_LENGTH = 8
_LONGEST_NAME = 63


class _Names(Struct, rename="camel"):
    name: str = ""
    namespace: str = ""
    generate_name: str = ""


class _Named(Struct):
    metadata: _Names


_NAMED = msgspec.json.Decoder(_Named)


class Namer:
    """Owns the count of equal objects within one call, which tells them apart."""

    def __init__(self) -> None:
        self._copies: dict[bytes, int] = {}

    def named(self, manifest: Manifest) -> Manifest:
        """The manifest with its name and namespace as strings. Without a `generateName` it may stay unnamed."""
        value = exact(manifest.body)
        if not isinstance(metadata := value.get("metadata"), dict):
            return manifest
        names = decode(manifest, _NAMED).metadata
        if names.generate_name and not names.name:
            content = _fingerprint(manifest)
            copy = self._copies[content] = self._copies.get(content, 0) + 1
            suffix = hashlib.sha256(b"%d %b" % (copy, content)).hexdigest()[:_SUFFIX_LENGTH]
            names.name = names.generate_name[: _LONGEST_NAME - _SUFFIX_LENGTH] + suffix
        metadata.update(name=names.name, namespace=names.namespace)
        return structs.replace(manifest, body=msgspec.json.encode(value), unnamed=False)


def _fingerprint(manifest: Manifest) -> bytes:
    """Equal for two spellings of one object, whatever their key order, quotes, nulls and `managedFields`."""
    value = exact(manifest.body) | {"apiVersion": manifest.api_version, "kind": manifest.kind}
    if isinstance(metadata := value.get("metadata"), dict):
        value["metadata"] = metadata | {"managedFields": None, "namespace": metadata.get("namespace") or "default"}
    return hashlib.sha256(msgspec.json.encode(_canonical(value), order="sorted")).digest()


def _canonical(value: Any) -> Any:
    if (text := scalars.marked_text(value)) is not None:
        return text
    if isinstance(value, dict):
        return {key: _canonical(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_canonical(item) for item in value if item is not None]
    if isinstance(value, str):
        return value
    return msgspec.json.encode(value).decode().removesuffix(".0")
