"""Namespace."""

import msgspec

from ...engine.model.rows import Namespace, Notice, Problem, Row
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from ..volcano import marks as volcano
from .metadata import Metadata, Object, identified, readable_metadata

_NAMESPACE = msgspec.json.Decoder(Object)


def convert(document: Document, context: Context) -> list[Row]:
    return [_namespace(identified(document, decode(document, _NAMESPACE).metadata))]


def salvage(document: Document, context: Context, problem: Problem) -> list[Row]:
    row = _namespace(readable_metadata(document))
    return [row, Notice(kind=row.kind, name=row.name, message=problem.message)]


def _namespace(metadata: Metadata) -> Namespace:
    labels = metadata.labels | {"kubernetes.io/metadata.name": metadata.name}
    return Namespace(name=metadata.name, labels=labels, redirects=volcano.redirects(metadata.annotations))
