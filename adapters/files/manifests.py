"""Finds the objects in a JSON value: the value itself, or the items of a List or an array."""

from collections.abc import Callable, Iterator, Mapping, Sequence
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
    #: A key that it has twice in one mapping, with different values.
    repeated_key: str | None = None


#: The dialects' decoders for kinds that are numerous, by `apiVersion` and `kind`. Where an object is likely to be of
#: such a kind, its decoder is tried first, which saves a pass over it. They give a `_Header`'s fields, but for `items`.
Decoders = Mapping[tuple[str, str], msgspec.json.Decoder[Any]]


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
    """Makes the Manifests of one source. It owns the problems of what is not one, and a guess at the next kind."""

    problems: list[str]
    decoders: Decoders
    #: The source was found in a folder, where it may be some other tool's file.
    found: bool = False
    from_python: bool = False
    marked: bool = False
    #: The type of the last item. Exports list each kind together.
    _likely: tuple[str, str] = ("", "")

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
                yield from self._manifests(body, value, origin, api_version, kind)
                return
            items = value.items or []
        if not isinstance(items, list):
            if items is not None and not self.found:
                self.problems.append(f"{origin}: expected an object or a list of objects, got {_excerpt(items)}")
            return
        api_version, kind = _item_type(api_version, kind) if isinstance(value, _Header) else (api_version, kind)
        origins = locate(items) if locate and items else [origin] * len(items)
        for item, place in zip(items, origins, strict=True):
            yield from self.item(item, place, api_version, kind)

    def item(self, body: Raw | bytes, origin: str, api_version: Any = "", kind: Any = "") -> Sequence[Manifest]:
        """The objects in one item of a list."""
        if manifest := self.as_likely(self._likely, body, origin, api_version, kind):
            return (manifest,)
        head = outline(body)
        if not isinstance(head, _Header) or _is_list(head, head.kind or kind):
            return list(self.unpack(body, head, origin, None, api_version, kind))
        manifests = self._manifests(body, head, origin, head.api_version or api_version, head.kind or kind)
        for manifest in manifests:
            self._likely = manifest.api_version, manifest.kind
        return manifests

    def as_likely(
        self, likely: tuple[str, str], body: Raw | bytes, origin: str, api_version: Any = "", kind: Any = ""
    ) -> Manifest | None:
        """None unless the value is a well-formed object of the likely type, with a name."""
        if self.marked or (decoder := self.decoders.get(likely)) is None:
            return None
        try:
            value = decoder.decode(body)
        except msgspec.DecodeError:
            return None
        metadata = value.metadata
        if (value.api_version or api_version, value.kind or kind) != likely or not metadata.name:
            return None
        return Manifest(
            *likely, body, origin, decoded=value, from_python=self.from_python, version=metadata.resource_version
        )

    def _manifests(
        self, body: Raw | bytes, head: _Header, origin: str, api_version: Any, kind: Any
    ) -> Sequence[Manifest]:
        """The object, unless it does not say what it is."""
        metadata = head.metadata if type(head.metadata) is _Metadata else _NO_METADATA
        name = metadata.name
        if kind and api_version and type(kind) is str and type(api_version) is str:
            named = name and type(name) is str and (metadata.namespace is None or type(metadata.namespace) is str)
            manifest = Manifest(
                api_version,
                kind,
                body,
                origin,
                unnamed=not named,
                from_python=self.from_python,
                marked=self.marked,
                version=metadata.resource_version,
            )
            return (manifest,)
        if self.found and (metadata is _NO_METADATA or not (kind or api_version)):
            return ()
        field = "apiVersion" if kind and type(kind) is str else "kind"
        subject = f"{kind if field == 'apiVersion' else 'object'} {name if isinstance(name, str) else ''}".strip()
        self.problems.append(f"{origin}: {subject}: {field}: missing, or not a string")
        return ()


def item_type(value: Outline) -> tuple[Any, Any] | None:
    """The `apiVersion` and `kind` that a list gives to items that have none. None if the value is no list."""
    if isinstance(value, _Header) and _is_list(value, value.kind):
        return _item_type(value.api_version or "", value.kind or "")
    return ("", "") if isinstance(value, list) else None


def _item_type(api_version: Any, kind: str) -> tuple[Any, str]:
    """Only a typed list, such as a NodeList, says what its items are."""
    return (api_version, kind.removesuffix("List")) if kind.endswith("List") and kind != "List" else ("", "")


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
