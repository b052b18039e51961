"""One Kubernetes-style object on its way from a source to a dialect."""

from typing import Any

from msgspec import Raw, Struct


class Document(Struct, gc=False):
    api_version: str
    kind: str
    #: The whole object as JSON, so that a dialect decodes only the fields that it needs.
    body: Raw | bytes
    #: Where it came from, for messages: a file's name, with its line where that is known.
    origin: str
    #: The body as its dialect decodes it, if finding the object took that already.
    decoded: Any = None
