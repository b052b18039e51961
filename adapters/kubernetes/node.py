"""Node."""

from typing import Any

import msgspec
from msgspec import field
from msgspec.structs import replace

from ...engine.devices import marks
from ...engine.errors import InputError
from ...engine.model.quantity import Quantities, amounts
from ...engine.model.rows import CORDON, MAINTENANCE, Node, Row, Taint
from ..context import Context
from ..devices import nodes as cards
from ..document import Document
from ..files.lenient import decode
from .features import with_declared
from .metadata import Condition, Fields, timestamp
from .selectors import TaintFields, taints

_CORDON = Taint(CORDON)


class _Metadata(Fields):
    name: str = ""
    resource_version: Any = None
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)


class _Spec(Fields):
    unschedulable: bool = False
    taints: tuple[TaintFields, ...] = ()


class _Status(Fields):
    allocatable: Quantities | None = None
    conditions: tuple[Condition, ...] = ()
    declared_features: tuple[str, ...] = ()


class _Node(Fields):
    """An `Object`, but a fault in metadata that a node does not need must not refuse it."""

    api_version: str = ""
    kind: str = ""
    metadata: _Metadata = field(default_factory=_Metadata)
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


class _Capacity(Fields):
    capacity: Quantities = field(default_factory=dict)


class _Fallback(Fields):
    """Decoded only for the rare node that has no `allocatable`, or whose GPUs must be numbered."""

    status: _Capacity = field(default_factory=_Capacity)


DECODER = msgspec.json.Decoder(_Node)
_FALLBACK = msgspec.json.Decoder(_Fallback)


def convert(document: Document, context: Context) -> list[Row]:
    node = decode(document, DECODER)
    metadata, status, cache = node.metadata, node.status, context.cache
    if not metadata.name:
        raise InputError(f"{document.origin}: {document.kind}: metadata.name: is missing")
    if status.allocatable is None:
        allocatable = cache.converted(amounts, decode(document, _FALLBACK).status.capacity, "status.capacity")
    else:
        allocatable = cache.converted(amounts, status.allocatable, "status.allocatable")
    ready = True
    for condition in status.conditions:
        if condition.type == "Ready":
            ready = condition.holds()
    row = Node(
        name=cache.shared(metadata.name),
        labels=with_declared(metadata.labels, status.declared_features)
        if status.declared_features
        else metadata.labels,
        allocatable=allocatable,
        taints=cache.converted(_taints, node.spec),
        ready=ready,
    )
    if metadata.annotations and MAINTENANCE in metadata.annotations:
        row = replace(row, labels=row.labels | {MAINTENANCE: _window(metadata.annotations[MAINTENANCE])})
    if not cards.describes_cards(row.labels, metadata.annotations, status.allocatable or dict(allocatable)):
        return [row]
    annotations, installed = metadata.annotations, 0
    if marks.UNHEALTHY in annotations or not marks.GROUPS.keys().isdisjoint(annotations):
        capacity = amounts(decode(document, _FALLBACK).status.capacity, "status.capacity")
        installed = dict(capacity).get(context.config.gpu_resource, 0)
    return cards.with_cards(row, annotations, installed, context.config.gpu_resource)


def _taints(spec: _Spec) -> tuple[Taint, ...]:
    listed = taints(spec.taints, "spec.taints")
    return (*listed, _CORDON) if spec.unschedulable and _CORDON not in listed else listed


def _window(text: str) -> str:
    where = f"metadata.annotations[{MAINTENANCE}]"
    times = [timestamp(each.strip(), where) for each in text.split("/")]
    if len(times) != 2 or times[0] is None or times[1] is None or times[0] >= times[1]:
        raise InputError(f"{where}: {text!r:.80} is not START/END, such as 2026-01-31T08:00:00Z/2026-01-31T12:00:00Z")
    return f"{times[0]:.0f}/{times[1]:.0f}"
