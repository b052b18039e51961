"""PodGroup."""

from typing import Any

import msgspec
from msgspec import field
from msgspec.structs import replace

from ...engine.errors import InputError
from ...engine.model.quantity import Quantities, amounts
from ...engine.model.rows import Amounts, Gang, Problem, Row, Subgroups
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from ..kubernetes.builder import GangBuilder, checked_count, invalid_gang
from ..kubernetes.metadata import Fields, Object, text_at, untyped
from ..kubernetes.priority import priority
from ..kubernetes.selectors import LabelSelector, label_selector
from . import marks, network

#: Volcano's controller repeats `minResources` under the names that a ResourceQuota uses. No node has these.
_QUOTA_NAMES = ("count/", "requests.", "limits.")


class GroupRules(network.NetworkRules):
    """The fields that a Job hands to its PodGroup unchanged."""

    queue: str = ""
    priority_class_name: str = ""


class _Policy(Fields):
    name: str = ""
    label_selector: LabelSelector = field(default_factory=LabelSelector)
    match_label_keys: tuple[str, ...] = ()
    sub_group_size: int = 1
    min_sub_groups: int = 0
    network_topology: network.NetworkTopology | None = None


class _Spec(GroupRules):
    min_member: int = 0
    min_task_member: dict[str, int] = field(default_factory=dict)
    min_resources: Quantities = field(default_factory=dict)
    sub_group_policy: tuple[_Policy, ...] = ()


class _PodGroup(Object):
    spec: _Spec = field(default_factory=_Spec)


_DECODER = msgspec.json.Decoder(_PodGroup)


def gang_fields(spec: GroupRules, builder: GangBuilder) -> dict[str, Any]:
    fields = network.gang_fields(spec, builder) | {"counts_succeeded": True}
    queue = marks.queue_reference(spec.queue)
    # Volcano fills in `default`, which must not lift a gang out of the Kueue queue that it names.
    fields["queue"] = builder.queue if builder.queue and queue == marks.DEFAULT_QUEUE else queue
    if spec.priority_class_name or not builder.queue:
        fields["priority"], fields["priority_class"] = priority(None, spec.priority_class_name)
    return fields


def convert(document: Document, context: Context) -> list[Row]:
    group = decode(document, _DECODER)
    spec = group.spec
    builder = GangBuilder(document, marks.POD_GROUP, group.metadata, context)
    # Volcano schedules the group's pods for as long as the object exists.
    builder.metadata.deletion_timestamp = None
    resources = {name: value for name, value in spec.min_resources.items() if not name.startswith(_QUOTA_NAMES)}
    gang = builder.gang(
        policy=True,
        minimum=max(checked_count(spec.min_member, "spec.minMember"), 1),
        no_minimum=not spec.min_member,
        set_minimums=_role_minimums(spec, builder),
        minimum_resources=amounts(resources, "spec.minResources"),
        subgroups=_subgroups(spec, builder),
        **gang_fields(spec, builder),
    )
    return builder.rows(gang)


def invalid_row(document: Document, context: Context, problem: Problem) -> Gang:
    """A Job or PodGroup that cannot be read. Pods that it already runs still count against its queue."""
    (row,) = invalid_gang(document, context, problem)
    return replace(row, queue=row.queue or marks.queue_reference(text_at(untyped(document), "spec", "queue")))


def salvage(document: Document, context: Context, problem: Problem) -> list[Gang]:
    return [replace(invalid_row(document, context, problem), policy=True)]


def _role_minimums(spec: _Spec, builder: GangBuilder) -> Amounts:
    roles = sorted(spec.min_task_member.items())
    total = sum(checked_count(count, f"spec.minTaskMember[{role}]") for role, count in roles)
    if total <= spec.min_member:
        return tuple((role, count) for role, count in roles if count)
    if not _is_made_by_job(builder):
        builder.notices.append(
            f"spec.minTaskMember: is ignored, as by Volcano, since its sum {total} is above minMember"
        )
    return ()


def _subgroups(spec: _Spec, builder: GangBuilder) -> tuple[Subgroups, ...]:
    result: dict[str, Subgroups] = {}
    for position, policy in enumerate(spec.sub_group_policy):
        path = f"spec.subGroupPolicy[{position}]"
        if not policy.name or policy.name in result:
            raise InputError(f"{path}.name: is missing or used twice")
        minimum = checked_count(policy.min_sub_groups, f"{path}.minSubGroups")
        result[policy.name] = Subgroups(
            policy.name,
            label_selector(policy.label_selector, f"{path}.labelSelector"),
            policy.match_label_keys,
            checked_count(policy.sub_group_size, f"{path}.subGroupSize", 1),
            # A Job states this as its task's minimum, which also counts the pods that it has yet to make and label.
            0 if _is_made_by_job(builder) else minimum,
            network.locality(policy.network_topology, builder, f"{path}.networkTopology"),
        )
    return tuple(result.values())


def _is_made_by_job(builder: GangBuilder) -> bool:
    owner = builder.metadata.controller()
    return owner is not None and owner.row_kind() == marks.JOB
