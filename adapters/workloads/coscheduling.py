"""The PodGroup of the coscheduling plugin."""

from collections.abc import Sequence

import msgspec
from msgspec import field
from msgspec.structs import replace

from ...engine.model.quantity import Quantities, amounts
from ...engine.model.rows import Gang, Problem, Row
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from ..kind import Kind
from ..kubernetes.builder import GangBuilder, checked_count, invalid_gang
from ..kubernetes.groups import COSCHEDULING
from ..kubernetes.metadata import Fields, Object


class _Spec(Fields):
    min_member: int = 1
    min_resources: Quantities = field(default_factory=dict)


class _PodGroup(Object):
    spec: _Spec = field(default_factory=_Spec)


_DECODER = msgspec.json.Decoder(_PodGroup)


def convert(document: Document, context: Context) -> list[Row]:
    group = decode(document, _DECODER)
    gang = GangBuilder(document, COSCHEDULING, group.metadata, context).gang(
        policy=True,
        minimum=checked_count(group.spec.min_member, "spec.minMember"),
        minimum_resources=amounts(group.spec.min_resources, "spec.minResources"),
    )
    return [gang]


def salvage(document: Document, context: Context, problem: Problem) -> Sequence[Gang]:
    return [replace(row, policy=True) for row in invalid_gang(document, context, problem)]


KIND = Kind("scheduling.x-k8s.io", "PodGroup", "podgroups", ("v1alpha1",), True, convert, salvage)
