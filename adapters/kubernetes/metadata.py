"""The parts that all objects share: names, owners, times and conditions."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Struct, field

from ...engine.errors import InputError
from ..document import Document
from ..files.lenient import decode
from ..kind import qualified


class Fields(Struct, gc=False, rename="camel"):
    """The fields of an API type that matter to scheduling. Decoding skips all others."""


class Present(Fields):
    """An object of which only the presence matters."""


class OwnerReference(Fields):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    controller: bool = False

    def row_kind(self) -> str:
        return qualified(self.api_version.rpartition("/")[0], self.kind)

    def reference(self) -> str:
        return f"{self.row_kind()}/{self.name}"


class Condition(Fields):
    type: str = ""
    status: str = ""
    reason: str = ""

    def holds(self) -> bool:
        return self.status in ("True", "true")


class Metadata(Fields):
    name: str = ""
    namespace: str = ""
    uid: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    owner_references: tuple[OwnerReference, ...] = ()
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    resource_version: Any = None

    def controller(self) -> OwnerReference | None:
        for owner in self.owner_references:
            if owner.controller:
                return owner
        return None

    def owner(self) -> str | None:
        """A reference to the controller, or else to the only owner."""
        if not self.owner_references:
            return None
        owner = self.controller() or (self.owner_references[0] if len(self.owner_references) == 1 else None)
        return owner.reference() if owner else None

    def created(self) -> float | None:
        return timestamp(self.creation_timestamp, "metadata.creationTimestamp")


class Object(Fields):
    api_version: str = ""
    kind: str = ""
    metadata: Metadata = field(default_factory=Metadata)


_OBJECT = msgspec.json.Decoder(Object)
_UNTYPED = msgspec.json.Decoder(dict[str, Any])


def identified(document: Document, metadata: Metadata) -> Metadata:
    """Fills in the default namespace. The reader has already named objects that had only a `generateName`."""
    if not metadata.name:
        raise InputError(f"{document.origin}: {document.kind}: metadata.name: is missing")
    if not metadata.namespace:
        metadata.namespace = "default"
    return metadata


def timestamp(text: str | None, field: str) -> float | None:
    if not text:
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"{field}: {text!r:.60} is not a time such as 2026-01-31T12:00:00Z") from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def any_condition(conditions: Iterable[Condition], *types: str) -> bool:
    return any(condition.type in types and condition.holds() for condition in conditions)


def untyped(document: Document) -> Any:
    """The whole object as plain data, for reading what is left of a bad one."""
    return decode(document, _UNTYPED)


def dig(value: Any, *path: str) -> Any:
    """The value at a path of untyped data, or null."""
    for step in path:
        value = value.get(step) if isinstance(value, dict) else None
    return value


def text_at(value: Any, *path: str) -> str:
    """The scalar at a path of untyped data as text. Anything else is empty."""
    value = dig(value, *path)
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(value) if isinstance(value, str | int | float) else ""


def texts_at(value: Any, *path: str) -> dict[str, str]:
    value = dig(value, *path)
    return {key: text_at(item) for key, item in value.items()} if isinstance(value, dict) else {}


def readable_metadata(document: Document) -> Metadata:
    """As much of an object's metadata as can be read. Only the lack of a name is an error."""
    try:
        metadata = decode(document, _OBJECT).metadata
    except InputError:
        metadata = _salvaged_metadata(dig(untyped(document), "metadata"))
    try:
        metadata.created()
    except InputError:
        metadata.creation_timestamp = None
    return identified(document, metadata)


def _salvaged_metadata(fields: Any) -> Metadata:
    owners = dig(fields, "ownerReferences")
    return Metadata(
        name=text_at(fields, "name"),
        namespace=text_at(fields, "namespace"),
        uid=text_at(fields, "uid") or None,
        labels=texts_at(fields, "labels"),
        annotations=texts_at(fields, "annotations"),
        owner_references=tuple(map(_readable_owner, owners)) if isinstance(owners, list) else (),
        creation_timestamp=text_at(fields, "creationTimestamp") or None,
        deletion_timestamp=text_at(fields, "deletionTimestamp") or None,
    )


def _readable_owner(fields: Any) -> OwnerReference:
    api_version, kind, name, controller = (text_at(fields, key) for key in ("apiVersion", "kind", "name", "controller"))
    return OwnerReference(api_version, kind, name, controller == "true")


def describe(document: Document, metadata: Metadata, namespaced: bool = True) -> str:
    """The file and the object, as every message about one starts."""
    name = f"{metadata.namespace}/{metadata.name}" if namespaced else metadata.name
    return f"{document.origin}: {document.kind} {name}"


def located(document: Document, message: str, namespaced: bool = True) -> str:
    """A message about a field, led by its file and object unless it already is."""
    if message.startswith(f"{document.origin}: {document.kind}"):
        return message
    return f"{describe(document, readable_metadata(document), namespaced)}: {message}"


def within(field: str, error: InputError) -> InputError:
    """An error about a part of `field`, with the path extended."""
    return InputError(f"{field}.{error}" if field else str(error))
