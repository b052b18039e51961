"""RuntimeClass."""

import msgspec
from msgspec import field

from ...engine.model.quantity import Quantities, amounts
from ...engine.model.rows import Problem, RuntimeClass
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from ..kubernetes.metadata import Fields, Object, identified, readable_metadata
from ..kubernetes.selectors import TolerationFields, tolerations


class _Overhead(Fields):
    pod_fixed: Quantities = field(default_factory=dict)


class _Scheduling(Fields):
    node_selector: dict[str, str] = field(default_factory=dict)
    tolerations: tuple[TolerationFields, ...] = ()


class _RuntimeClass(Object):
    overhead: _Overhead = field(default_factory=_Overhead)
    scheduling: _Scheduling = field(default_factory=_Scheduling)


_DECODER = msgspec.json.Decoder(_RuntimeClass)


def convert(document: Document, context: Context) -> list[RuntimeClass]:
    given = decode(document, _DECODER)
    row = RuntimeClass(
        name=identified(document, given.metadata).name,
        node_labels=given.scheduling.node_selector,
        tolerations=tolerations(given.scheduling.tolerations, "scheduling.tolerations"),
        overhead=amounts(given.overhead.pod_fixed, "overhead.podFixed"),
    )
    return [row]


def salvage(document: Document, context: Context, problem: Problem) -> list[RuntimeClass]:
    return [RuntimeClass(name=readable_metadata(document).name, problem=problem)]
