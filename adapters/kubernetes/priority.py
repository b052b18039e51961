"""PriorityClass, and the references that pods and groups make to one."""

import msgspec

from ...engine.errors import InputError
from ...engine.model.rows import PriorityClass, Problem
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from .metadata import Object, identified, readable_metadata

KIND = "PriorityClass.scheduling.k8s.io"

#: These classes exist in every cluster.
_SYSTEM = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}


class _PriorityClass(Object):
    value: int = 0
    global_default: bool = False
    preemption_policy: str = ""


_DECODER = msgspec.json.Decoder(_PriorityClass)


def int32(value: int, field: str) -> int:
    if not -(2**31) <= value < 2**31:
        raise InputError(f"{field}: {value} does not fit in 32 bits")
    return value


def priority(value: int | None, class_name: str, field: str = "spec.priority") -> tuple[int | None, str | None]:
    """A row's `priority` and `priority_class`."""
    if not class_name:
        return None if value is None else int32(value, field), None
    return _SYSTEM.get(class_name) if value is None else int32(value, field), f"{KIND}/{class_name}"


def may_preempt(policy: str, field: str) -> bool:
    if policy not in ("", "Never", "PreemptLowerPriority"):
        raise InputError(f"{field}: {policy!r} is neither PreemptLowerPriority nor Never")
    return policy != "Never"


def convert(document: Document, context: Context) -> list[PriorityClass]:
    fields = decode(document, _DECODER)
    row = PriorityClass(
        name=identified(document, fields.metadata).name,
        value=int32(fields.value, "value"),
        default=fields.global_default,
        may_preempt=may_preempt(fields.preemption_policy, "preemptionPolicy"),
    )
    return [row]


def salvage(document: Document, context: Context, problem: Problem) -> list[PriorityClass]:
    return [PriorityClass(name=readable_metadata(document).name, problem=problem)]
