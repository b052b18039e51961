"""WorkloadPriorityClass."""

import msgspec

from ...engine.errors import InputError
from ...engine.model.rows import PriorityClass, Problem
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from ..kubernetes.metadata import Object, identified, readable_metadata
from ..kubernetes.priority import int32
from .marks import PRIORITY_CLASS


class _PriorityClass(Object):
    value: int | None = None


_DECODER = msgspec.json.Decoder(_PriorityClass)


def convert(document: Document, context: Context) -> list[PriorityClass]:
    fields = decode(document, _DECODER)
    if fields.value is None:
        raise InputError("value: is missing; it belongs at the top level, not under spec")
    name = identified(document, fields.metadata).name
    value = int32(fields.value, "value")
    return [PriorityClass(kind=PRIORITY_CLASS, name=name, value=value, queue_default=name == "default")]


def salvage(document: Document, context: Context, problem: Problem) -> list[PriorityClass]:
    return [PriorityClass(kind=PRIORITY_CLASS, name=readable_metadata(document).name, problem=problem)]
