"""Node."""

import msgspec
from msgspec import field

from ...engine.config import Config
from ...engine.errors import InputError
from ...engine.model.rows import CORDON, Node, Row, Taint
from ..devices import marks
from ..devices import nodes as cards
from ..document import Document
from ..files.lenient import decode
from .cache import fingerprint, remember
from .metadata import Condition, Fields
from .quantity import Quantities, amounts
from .selectors import TaintFields, taints

_CORDON = Taint(CORDON)


class _Metadata(Fields):
    name: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)


class _Spec(Fields):
    unschedulable: bool = False
    taints: tuple[TaintFields, ...] = ()


class _Status(Fields):
    allocatable: Quantities | None = None
    conditions: tuple[Condition, ...] = ()


class _Node(Fields):
    metadata: _Metadata = field(default_factory=_Metadata)
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


class _Capacity(Fields):
    capacity: Quantities = field(default_factory=dict)


class _Fallback(Fields):
    """Decoded only for the rare node that has no `allocatable`, or whose GPUs must be numbered."""

    status: _Capacity = field(default_factory=_Capacity)


_DECODER = msgspec.json.Decoder(_Node)
_FALLBACK = msgspec.json.Decoder(_Fallback)
_known_taints: dict[bytes, tuple[Taint, ...]] = {}


def convert(document: Document, config: Config) -> list[Row]:
    node = decode(document, _DECODER)
    metadata, status = node.metadata, node.status
    if not metadata.name:
        raise InputError(f"{document.origin}: {document.kind}: metadata.name: is missing")
    if status.allocatable is None:
        allocatable = amounts(decode(document, _FALLBACK).status.capacity, "status.capacity")
    else:
        allocatable = amounts(status.allocatable, "status.allocatable")
    ready = True
    for condition in status.conditions:
        if condition.type == "Ready":
            ready = condition.holds()
    row = Node(
        name=metadata.name, labels=metadata.labels, allocatable=allocatable, taints=_taints(node.spec), ready=ready
    )
    if not cards.describes_cards(row.labels, metadata.annotations, status.allocatable or dict(allocatable)):
        return [row]
    annotations, installed = metadata.annotations, 0
    if marks.UNHEALTHY in annotations or not marks.GROUPS.keys().isdisjoint(annotations):
        capacity = amounts(decode(document, _FALLBACK).status.capacity, "status.capacity")
        installed = dict(capacity).get(config.gpu_resource, 0)
    return cards.with_cards(row, annotations, installed, config.gpu_resource)


def _taints(spec: _Spec) -> tuple[Taint, ...]:
    key = fingerprint(spec)
    known = _known_taints.get(key)
    if known is None:
        known = taints(spec.taints, "spec.taints")
        if spec.unschedulable and _CORDON not in known:
            known += (_CORDON,)
        remember(_known_taints, key, known)
    return known
