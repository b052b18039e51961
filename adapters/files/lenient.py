"""Decodes a Document into a strict type, forgiving what hand-written files get wrong."""

from typing import TypeVar

import msgspec

from ...engine.errors import InputError
from ..document import Document

T = TypeVar("T")


def decode(document: Document, decoder: msgspec.json.Decoder[T]) -> T:
    """The document as the decoder's type. The error names the origin, the object and the field."""
    try:
        return decoder.decode(document.body)
    except msgspec.DecodeError as error:
        raise InputError(f"{document.origin}: {document.kind}: {error}") from None
