"""Finds the objects in a JSON value: the value itself, or the items of a List or an array."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Raw, Struct

from ..document import Document

#: Gives the origin of each of a value's items.
Locator = Callable[[Sequence[Raw]], Sequence[str]]


class Manifest(Document, gc=False):
    """A Document with what reading it found out."""

    #: Its name is missing, or its name or namespace is not a string.
    unnamed: bool = False
    #: It came from Python objects, where 1.10 and 1.1 are the same number.
    from_python: bool = False
    #: It may hold scalars that `scalars.MARK` wraps.
    marked: bool = False
    #: Its `metadata.resourceVersion`, of any type.
    version: Any = None


class Usual(Struct, frozen=True):
    """The kind that most objects are. Its dialect's decoder is tried first, which saves a pass over each of them."""

    api_version: str
    kind: str
    #: Gives at least the fields of a `_Header`, but for `items`.
    decode: Callable[[Raw | bytes], Any]


class _Metadata(Struct, gc=False, rename="camel"):
    name: Any = None
    namespace: Any = None
    resource_version: Any = None


class _Header(Struct, gc=False, rename="camel"):
    """Takes any object, so that a field of the wrong type is reported by whoever needs that field."""

    api_version: Any = None
    kind: Any = None
    metadata: _Metadata | list[Any] | str | float | bool | None = None
    items: list[Raw] | dict[str, Raw] | str | float | bool | None = None


_NO_METADATA = _Metadata()
Outline = _Header | list[Raw] | str | float | bool | None
#: Reads just enough of a value to tell what it is. Fractions stay text, which no exponent can overflow.
outline = msgspec.json.Decoder[Outline](Outline, float_hook=str.encode).decode


class Unpacker(Struct):
    """Makes the Manifests of one source, and notes what is not one."""

    problems: list[str]
    usual: Usual | None = None
    #: The source was found in a folder, where it may be some other tool's file.
    found: bool = False
    from_python: bool = False
    marked: bool = False

    def unpack(
        self,
        body: Raw | bytes,
        value: Outline,
        origin: str,
        locate: Locator | None,
        api_version: Any = "",
        kind: Any = "",
    ) -> Iterator[Manifest]:
        items: Any = value
        if isinstance(value, _Header):
            api_version, kind = value.api_version or api_version, value.kind or kind
            if not _is_list(value, kind):
                if manifest := self._manifest(body, value, origin, api_version, kind):
                    yield manifest
                return
            items = value.items or []
            kind = kind.removesuffix("List") if kind.endswith("List") else ""
        if not isinstance(items, list):
            if items is not None and not self.found:
                self.problems.append(f"{origin}: expected an object or a list of objects, got {_excerpt(items)}")
            return
        # Only a typed list, such as a NodeList, says what its items are.
        api_version = api_version if kind else ""
        origins = locate(items) if locate and items else [origin] * len(items)
        # Exports list each kind together, so an item is likely to be of the same kind as the one before.
        usual_kind, previous = self.usual and self.usual.kind, None
        for item, place in zip(items, origins, strict=True):
            if previous == usual_kind and (manifest := self.as_usual(item, place, api_version, kind)):
                yield manifest
                continue
            for manifest in self.unpack(item, outline(item), place, None, api_version, kind):
                previous = manifest.kind
                yield manifest

    def as_usual(self, body: Raw | bytes, origin: str, api_version: Any = "", kind: Any = "") -> Manifest | None:
        """None unless the value is a well-formed object of the usual kind, with a name."""
        if (usual := self.usual) is None:
            return None
        try:
            value = usual.decode(body)
        except msgspec.DecodeError:
            return None
        api_version, kind, metadata = value.api_version or api_version, value.kind or kind, value.metadata
        if kind != usual.kind or api_version != usual.api_version or not metadata.name:
            return None
        version = metadata.resource_version
        return Manifest(api_version, kind, body, origin, value, False, self.from_python, self.marked, version)

    def _manifest(self, body: Raw | bytes, head: _Header, origin: str, api_version: Any, kind: Any) -> Manifest | None:
        metadata = head.metadata if type(head.metadata) is _Metadata else _NO_METADATA
        name = metadata.name
        if kind and api_version and type(kind) is str and type(api_version) is str:
            named = name and type(name) is str and (metadata.namespace is None or type(metadata.namespace) is str)
            version = metadata.resource_version
            return Manifest(api_version, kind, body, origin, None, not named, self.from_python, self.marked, version)
        if self.found and (metadata is _NO_METADATA or not (kind or api_version)):
            return None
        field = "apiVersion" if kind and type(kind) is str else "kind"
        subject = f"{kind if field == 'apiVersion' else 'object'} {name if isinstance(name, str) else ''}".strip()
        self.problems.append(f"{origin}: {subject}: {field}: missing, or not a string")
        return None


def is_list(value: Outline) -> bool:
    return _is_list(value, value.kind) if isinstance(value, _Header) else isinstance(value, list)


def _is_list(head: _Header, kind: Any) -> bool:
    if not kind:
        return isinstance(head.items, list)
    if not isinstance(kind, str):
        return False
    # A custom kind such as AllowList has a name; a list has none, even if its kind is misspelt.
    named = isinstance(head.metadata, _Metadata) and head.metadata.name
    if not kind.endswith("List"):
        return isinstance(head.items, list) and not named
    return kind == "List" or isinstance(head.items, list) or not named


def _excerpt(value: object) -> str:
    return "an object" if isinstance(value, dict) else repr(value)[:60]
