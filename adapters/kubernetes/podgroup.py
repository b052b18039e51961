"""PodGroup, CompositePodGroup and Workload of scheduling.k8s.io."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import field
from msgspec.structs import replace

from ...engine.errors import InputError
from ...engine.model.rows import Gang, Notice, Problem, Row
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from .builder import GangBuilder, checked_count, invalid_gang
from .groups import COMPOSITE, POD_GROUP, WORKLOAD, workload_part
from .metadata import Fields, Metadata, Object, dig, text_at, untyped
from .policy import NO_CLAIMS, Policy, Scheduling, gang_policy
from .priority import may_preempt, priority


class _GroupSpec(Scheduling):
    parent_composite_pod_group_name: str = ""
    priority: int | None = None
    priority_class_name: str = ""
    preemption_policy: str = ""


class _Group(Object):
    spec: _GroupSpec = field(default_factory=_GroupSpec)


class _Part(Fields):
    name: str = ""
    policy: Policy | None = None


class _WorkloadSpec(Fields):
    pod_groups: tuple[_Part, ...] = ()


class _Workload(Object):
    spec: _WorkloadSpec = field(default_factory=_WorkloadSpec)


_GROUP = msgspec.json.Decoder(_Group)
_WORKLOAD = msgspec.json.Decoder(_Workload)


def convert_group(document: Document, context: Context) -> list[Row]:
    group = decode(document, _GROUP)
    return _group(document, context, POD_GROUP, group, _quorum(group.spec.scheduling_policy, "spec.schedulingPolicy"))


def convert_composite(document: Document, context: Context) -> list[Row]:
    group = decode(document, _GROUP)
    gang = gang_policy(group.spec.scheduling_policy, "spec.schedulingPolicy")
    needed = _required(gang.min_group_count, "spec.schedulingPolicy.gang.minGroupCount") if gang else 1
    return _group(document, context, COMPOSITE, group, {"minimum_groups": needed})


def convert_workload(document: Document, context: Context) -> list[Row]:
    """Only a v1alpha1 Workload holds groups. Later ones hold templates, which each PodGroup repeats in full."""
    workload = decode(document, _WORKLOAD)
    builder = GangBuilder(document, WORKLOAD, workload.metadata, context)
    name = builder.metadata.name
    rows: dict[str, Row] = {}
    for position, part in enumerate(workload.spec.pod_groups):
        if not part.name or part.name in rows:
            raise InputError(f"spec.podGroups[{position}].name: is missing or used twice")
        quorum = _quorum(part.policy, f"spec.podGroups[{position}].policy")
        rows[part.name] = _policy_row(builder, {"name": workload_part(name, part.name), "source": name, **quorum})
    return list(rows.values())


def _quorum(policy: Policy | None, field: str) -> dict[str, Any]:
    gang = gang_policy(policy, field)
    return {"minimum": _required(gang.min_count, f"{field}.gang.minCount")} if gang else {"independent": True}


def _required(count: int | None, field: str) -> int:
    if count is None:
        raise InputError(f"{field}: is missing")
    return checked_count(count, field, 1)


def _owner(metadata: Metadata) -> str | None:
    """The Job controller makes its Workload a second owner, which has no row to join."""
    owners = [owner for owner in metadata.owner_references if owner.row_kind() != WORKLOAD]
    return replace(metadata, owner_references=tuple(owners)).owner()


def _policy_row(builder: GangBuilder, fields: dict[str, Any]) -> Gang:
    # A group that is being deleted still rules its pods until its finalizer is removed.
    builder.metadata.deletion_timestamp = None
    return builder.gang(policy=True, owner=_owner(builder.metadata), **fields)


def _group(document: Document, context: Context, kind: str, group: _Group, quorum: dict[str, Any]) -> list[Row]:
    spec = group.spec
    builder = GangBuilder(document, kind, group.metadata, context)
    if spec.resource_claims:
        builder.report("Unsupported", f"spec.{NO_CLAIMS}")
    value, priority_class = priority(spec.priority, spec.priority_class_name)
    parent = spec.parent_composite_pod_group_name
    fields = {
        "group": f"{COMPOSITE}/{parent}" if parent else None,
        "priority": value,
        "priority_class": priority_class,
        "locality": spec.locality("spec"),
        "disruption": spec.disruption("spec"),
        "may_preempt": may_preempt(spec.preemption_policy, "spec.preemptionPolicy"),
    }
    return [_policy_row(builder, fields | quorum)]


def salvage_group(document: Document, context: Context, problem: Problem) -> Sequence[Gang]:
    parent = text_at(untyped(document), "spec", "parentCompositePodGroupName")
    (row,) = invalid_gang(document, context, problem)
    return [replace(row, policy=True, group=f"{COMPOSITE}/{parent}" if parent else None)]


def salvage_workload(document: Document, context: Context, problem: Problem) -> Sequence[Row]:
    (row,) = invalid_gang(document, context, problem)
    parts = dig(untyped(document), "spec", "podGroups")
    names = dict.fromkeys(text_at(part, "name") for part in parts) if isinstance(parts, list) else {}
    rows = [replace(row, name=workload_part(row.name, name), source=row.name, policy=True) for name in names]
    return rows or [Notice(kind=row.kind, namespace=row.namespace, name=row.name, message=problem.message)]
