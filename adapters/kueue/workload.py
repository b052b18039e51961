"""Workload: Kueue's record of a job. It rules its owner's gang, and stands in for an owner that is absent."""

import re
from typing import Any

import msgspec
from msgspec import field
from msgspec.structs import replace

from ...engine.errors import InputError
from ...engine.model.rows import Gang, Locality, PodSet, Problem, Row
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from ..kubernetes.annotations import wishes
from ..kubernetes.builder import GangBuilder, checked_count, invalid_gang, seconds
from ..kubernetes.metadata import Fields, Metadata, Object, any_condition, readable_metadata
from ..kubernetes.podspec import Named, PodTemplate
from ..kubernetes.priority import int32, priority
from . import marks
from .workload_status import Conditions, Status, admission_of

_LEADER_WORKER_SET = "LeaderWorkerSet.leaderworkerset.x-k8s.io"
_REPLACEMENT_FOR = f"{marks.GROUP}/workload-slice-replacement-for"
_REPLICA_INDEX = f"{marks.GROUP}/component-workload-index"
#: Before that annotation, only the name told the replica: `leaderworkerset-NAME-INDEX-HASH`.
_REPLICA_IN_NAME = re.compile(r"-([0-9]+)-[0-9a-f]{5}$")


class _TopologyRequest(Fields):
    required: str | None = None
    preferred: str | None = None
    unconstrained: bool | None = None
    pod_set_group_name: str | None = None
    pod_set_slice_required_topology: str | None = None
    pod_set_slice_size: int | None = None
    podset_slice_required_topology_constraints: list[Any] | None = None


class _PodSet(Fields):
    name: str = "main"
    count: int = 1
    min_count: int | None = None
    template: PodTemplate = field(default_factory=PodTemplate)
    topology_request: _TopologyRequest | None = None


class _ClassReference(Fields):
    kind: str = ""
    name: str = ""


class _Spec(Fields):
    queue_name: str = ""
    pod_sets: tuple[_PodSet, ...] = ()
    priority: int | None = None
    priority_class_ref: _ClassReference | None = None
    priority_class_name: str = ""
    priority_class_source: str = ""
    active: bool = True
    maximum_execution_time_seconds: int | None = None
    preemption_gates: tuple[Named, ...] = ()


class _Workload(Object):
    spec: _Spec = field(default_factory=_Spec)
    status: Status = field(default_factory=Status)


class _Ended(Fields):
    status: Conditions = field(default_factory=Conditions)


_DECODER = msgspec.json.Decoder(_Workload)
_ENDED = msgspec.json.Decoder(_Ended)


def convert(document: Document, context: Context) -> list[Row]:
    workload = decode(document, _DECODER)
    spec, status = workload.spec, workload.status
    builder = GangBuilder(document, marks.WORKLOAD, workload.metadata, context)
    if not spec.pod_sets:
        raise InputError("spec.podSets: is missing or empty")
    fields = _ownership(builder.metadata) | _priority(spec)
    pod_sets = tuple(
        _pod_set(builder, each, status, fields["owner"] is not None, f"spec.podSets[{position}]")
        for position, each in enumerate(spec.pod_sets)
    )
    # The builder applies gangpack's annotations to the pod sets, so it must see them as they are now.
    builder.pod_sets[:] = pod_sets
    fields |= admission_of(status, {each.name or "main": each.count for each in spec.pod_sets}, spec.active, builder)
    if spec.queue_name and "queue" not in fields:
        fields["queue"] = f"{marks.LOCAL_QUEUE}/{spec.queue_name}"
    namespace, _, name = builder.metadata.annotations.get(_REPLACEMENT_FOR, "").partition("/")
    if name and namespace == builder.metadata.namespace and name != builder.metadata.name:
        fields["replaces"] = f"{marks.WORKLOAD}/{name}"
    if not spec.active:
        builder.report("Held", "spec.active: is false")
    opened = {gate.name for gate in status.preemption_gates if gate.position == "Open"}
    if any(gate.name not in opened for gate in spec.preemption_gates):
        fields["may_preempt"] = False
    for _, template in builder.templates:
        _drop_groups(template)
    # It stands in only for a kind that gangpack does not know, whose controller may well make pods in stages.
    builder.staged = True
    gang = builder.gang(
        policy=True,
        disruption="gang",
        run_time=seconds(spec.maximum_execution_time_seconds, "spec.maximumExecutionTimeSeconds"),
        finished=any_condition(status.conditions, "Finished"),
        **fields,
    )
    return builder.rows(gang)


def salvage(document: Document, context: Context, problem: Problem) -> list[Gang]:
    (row,) = invalid_gang(document, context, problem)
    try:
        finished = any_condition(decode(document, _ENDED).status.conditions, "Finished")
    except InputError:
        finished = False
    return [replace(row, policy=True, finished=finished, **_ownership(readable_metadata(document)))]


def _ownership(metadata: Metadata) -> dict[str, Any]:
    """Kueue makes a group's pods owners too, so they count only when nothing else does."""
    owners = [owner for owner in metadata.owner_references if owner.kind and owner.name]
    others = [owner for owner in owners if owner.row_kind() != "Pod"]
    owner = next((each for each in others if each.controller), others[0] if others else None)
    if owner is not None and owner.row_kind() == _LEADER_WORKER_SET:
        match = _REPLICA_IN_NAME.search(metadata.name)
        index = metadata.annotations.get(_REPLICA_INDEX) or (match and match[1])
        return {"owner": f"{owner.reference()}-{index}"} if index else {"owner": None, "placeholders": False}
    if owner is not None:
        return {"owner": owner.reference()}
    if len(owners) > 1 or metadata.annotations.get(marks.IS_GROUP_WORKLOAD) == "true":
        return {"owner": f"{marks.POD_GROUP}/{metadata.name}"}
    # The pod may be planned in a Deployment's gang, which would leave this one to count it a second time.
    return {"owner": owners[0].reference(), "placeholders": False} if owners else {"owner": None}


def _drop_groups(template: PodTemplate) -> None:
    """A group that the pods name is joined through the owner. The Workload itself waits for none."""
    template.metadata = type(template.metadata)()
    template.spec.scheduling_group = template.spec.workload_ref = None


def _priority(spec: _Spec) -> dict[str, Any]:
    reference = spec.priority_class_ref
    name = reference.name if reference else spec.priority_class_name
    if not name and spec.priority is None:
        return {}
    source = reference.kind if reference else spec.priority_class_source
    if name and source.lower().endswith("workloadpriorityclass"):
        value = None if spec.priority is None else int32(spec.priority, "spec.priority")
        return {"priority": value, "priority_class": f"{marks.PRIORITY_CLASS}/{name}"}
    return dict(zip(("priority", "priority_class"), priority(spec.priority, name), strict=True))


def _pod_set(builder: GangBuilder, fields: _PodSet, status: Status, is_owned: bool, path: str) -> PodSet:
    name, count = fields.name or "main", checked_count(fields.count, f"{path}.count")
    minimum = fields.min_count
    if minimum is not None and not 1 <= minimum <= max(count, 1):
        raise InputError(f"{path}.minCount: {minimum} is not from 1 to the count of {count}")
    if is_owned:
        # This copy is never updated. The owner and its pods tell which gates remain.
        fields.template.spec.scheduling_gates = ()
    pod_set = builder.add(name, fields.template, count, f"{path}.template", minimum=minimum)
    locality = pod_set.locality
    if fields.topology_request and (asked := _locality(fields.topology_request, count, f"{path}.topologyRequest")):
        wanted = wishes(fields.template.metadata.annotations)
        locality = wanted.locality(asked) if wanted else asked
    count -= sum(max(each.count, 0) for each in status.reclaimable_pods if each.name == name)
    for each in status.admission.pod_set_assignments if status.admission else ():
        if each.name == name and each.count is not None:
            count = min(count, each.count)
    count = max(count, 0)
    minimum = None if pod_set.minimum is None else min(pod_set.minimum, count)
    return replace(pod_set, count=count, minimum=minimum, locality=locality)


def _locality(request: _TopologyRequest, count: int, path: str) -> Locality | None:
    level, size = request.pod_set_slice_required_topology, request.pod_set_slice_size
    layers = request.podset_slice_required_topology_constraints
    if not layers and (level or size is not None):
        layers = [{"topology": level, "size": size}]
    required, preferred = request.required or None, request.preferred or None
    if not (required or preferred or request.unconstrained or layers):
        return None
    return Locality(
        required,
        preferred,
        slices=marks.checked_slices(layers, count, path) if layers else (),
        group=request.pod_set_group_name or None,
        needs_topology=not (required or preferred),
    )
