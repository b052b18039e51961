"""Namespace, and the LimitRange that gives a namespace's pods default requests."""

import msgspec
from msgspec import field

from ...engine.model.quantity import Quantities
from ...engine.model.rows import Namespace, Notice, Problem, Row
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from ..volcano import marks as volcano
from .metadata import Fields, Metadata, Object, identified, readable_metadata


class _Limit(Fields):
    type: str = ""
    default: Quantities | None = None
    default_request: Quantities | None = None
    min: Quantities | None = None
    max: Quantities | None = None


class _LimitRangeSpec(Fields):
    limits: tuple[_Limit, ...] = ()


class _LimitRange(Object):
    spec: _LimitRangeSpec = field(default_factory=_LimitRangeSpec)


_NAMESPACE = msgspec.json.Decoder(Object)
_LIMIT_RANGE = msgspec.json.Decoder(_LimitRange)


def convert(document: Document, context: Context) -> list[Row]:
    return [_namespace(identified(document, decode(document, _NAMESPACE).metadata))]


def salvage(document: Document, context: Context, problem: Problem) -> list[Row]:
    row = _namespace(readable_metadata(document))
    return [row, Notice(kind=row.kind, name=row.name, message=problem.message)]


def _namespace(metadata: Metadata) -> Namespace:
    labels = metadata.labels | {"kubernetes.io/metadata.name": metadata.name}
    return Namespace(name=metadata.name, labels=labels, redirects=volcano.redirects(metadata.annotations))


def convert_limit_range(document: Document, context: Context) -> list[Row]:
    limits = decode(document, _LIMIT_RANGE)
    # The API server takes a missing default from the maximum or the minimum.
    resources = {
        resource
        for limit in limits.spec.limits
        if limit.type == "Container"
        for quantities in (limit.default, limit.default_request, limit.min, limit.max)
        for resource in quantities or ()
    }
    if not resources:
        return []
    message = f"pods that do not exist yet are planned without its defaults for {', '.join(sorted(resources))}"
    return [_limit_notice(identified(document, limits.metadata), message)]


def salvage_limit_range(document: Document, context: Context, problem: Problem) -> list[Row]:
    return [_limit_notice(readable_metadata(document), problem.message)]


def _limit_notice(metadata: Metadata, message: str) -> Notice:
    return Notice(kind="LimitRange", namespace=metadata.namespace, name=metadata.name, message=message)
