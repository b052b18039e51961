"""Pod."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import msgspec
from msgspec import field
from msgspec.structs import replace

from ...engine.config import Config
from ...engine.errors import InputError
from ...engine.model.rows import Gang, Notice, Pod, Problem, Row, Shape
from ..devices import pods as cards
from ..document import Document
from ..files.lenient import decode
from ..kueue import marks as kueue
from ..volcano import marks as volcano
from . import annotations as own
from .builder import DEFAULT_SCHEDULER, runtime_class_notice, seconds
from .groups import named_group
from .membership import Membership, Recognizer
from .metadata import (
    Fields,
    Metadata,
    Object,
    describe,
    dig,
    identified,
    located,
    readable_metadata,
    text_at,
    timestamp,
    untyped,
)
from .obstacles import first
from .podspec import Container, PodClaim, PodSpec, PodStatus, Resources, SchedulingGroup, WorkloadRef
from .priority import priority
from .quantity import Quantities
from .shape import read_spec, with_made_claims

State = Literal["active", "terminating", "succeeded", "failed"]
_ENDED: dict[str, State] = {"Succeeded": "succeeded", "Failed": "failed"}
_NO_WORKLOAD = Membership()


class _Pod(Object):
    spec: PodSpec = field(default_factory=PodSpec)
    status: PodStatus = field(default_factory=PodStatus)


class _CostSpec(Fields):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: Quantities | None = None
    host_network: bool = False
    resource_claims: tuple[PodClaim, ...] = ()


class _Cost(Fields):
    """What must be readable of a pod that holds capacity."""

    spec: _CostSpec = field(default_factory=_CostSpec)
    status: PodStatus = field(default_factory=PodStatus)


_DECODER = msgspec.json.Decoder(_Pod)
_COST = msgspec.json.Decoder(_Cost)


class PodReader:
    """Reads pods, given the workload kinds whose pods it should recognise, the most specific first."""

    def __init__(self, recognizers: Iterable[Recognizer]) -> None:
        self._recognizers = tuple(recognizers)

    def convert(self, document: Document, config: Config) -> list[Row]:
        pod = decode(document, _DECODER)
        metadata, spec, status = identified(document, pod.metadata), pod.spec, pod.status
        labels, annotations = metadata.labels, metadata.annotations
        scheduler = spec.scheduler_name or DEFAULT_SCHEDULER
        fields: dict[str, Any] = {}
        if labels or annotations or metadata.owner_references or spec.scheduler_name:
            fields = self._belonging(metadata, spec, scheduler)
        elif spec.scheduling_group or spec.workload_ref:
            fields["group"] = named_group(spec, labels, annotations)
        node = spec.node_name or None
        # These differ between pods of one shape.
        spec.node_name, spec.scheduling_group = "", None
        has_states = node and (status.container_statuses or status.resources or status.allocated_resources)
        reading = read_spec(spec, metadata.namespace, labels, status if has_states else None)
        shape, problem, notice = reading.shape, reading.problem, None
        state = _state(metadata, status.phase)
        if status.resource_claim_statuses or status.extended_resource_claim_status:
            shape = with_made_claims(shape, spec, status)
        if reading.shares_cards or (annotations and not cards.ANNOTATIONS.isdisjoint(annotations)):
            asked = cards.with_cards(shape, annotations, config.gpu_resource, bound=node is not None)
            shape, problem, fields["devices"] = asked.shape, first(problem, asked.problem), asked.devices
        if node is None:
            if problem is not None:
                problem = Problem(problem.reason, f"{describe(document, metadata)}: {problem.message}")
            if spec.runtime_class_name and metadata.uid is None:
                notice = f"spec.{runtime_class_notice(spec.runtime_class_name)}"
        else:
            if problem is not None and problem.reason == "Invalid":
                if not spec.containers and state in ("active", "terminating"):
                    raise InputError(problem.message)
                notice = f"{problem.message}; the pod is bound, so it still holds its capacity"
            problem = None
        value, priority_class = priority(spec.priority, spec.priority_class_name)
        row = Pod(
            namespace=metadata.namespace,
            name=metadata.name,
            uid=metadata.uid,
            labels=labels,
            shape=shape,
            node=node,
            state=state,
            scheduler=scheduler,
            priority=value,
            priority_class=priority_class,
            may_preempt=spec.preemption_policy != "Never",
            created=metadata.created(),
            started=timestamp(status.start_time, "status.startTime"),
            run_time=seconds(spec.active_deadline_seconds, "spec.activeDeadlineSeconds"),
            problem=problem,
            **fields,
        )
        return [row] if notice is None or status.phase in _ENDED else [row, _notice(row, notice)]

    def salvage(self, document: Document, config: Config, problem: Problem) -> Sequence[Row]:
        """A waiting pod still holds its group back. A bound one still holds its capacity, which must be readable."""
        metadata, body = readable_metadata(document), untyped(document)
        labels, annotations = metadata.labels, metadata.annotations
        member = self._membership(metadata)
        group = named_group(_readable_groups(dig(body, "spec")), labels, annotations)
        implied = None
        if group is None and not member.owners and (group := _implied_group(metadata)):
            kind, _, name = group.partition("/")
            implied = Gang(kind=kind, namespace=metadata.namespace, name=name, queue=kueue.queue(labels))
        value = dig(body, "spec", "priority")
        value = value if type(value) is int and -(2**31) <= value < 2**31 else None
        value, priority_class = priority(value, text_at(body, "spec", "priorityClassName"))
        row = Pod(
            namespace=metadata.namespace,
            name=metadata.name,
            uid=metadata.uid,
            labels=labels,
            state=_state(metadata, text_at(body, "status", "phase")),
            node=text_at(body, "spec", "nodeName") or None,
            group=group,
            implied=implied,
            owners=member.owners,
            pod_set=member.pod_set,
            index=member.index,
            replica=member.replica,
            scheduler=text_at(body, "spec", "schedulerName") or DEFAULT_SCHEDULER,
            priority=value,
            priority_class=priority_class,
            created=metadata.created(),
        )
        if row.state in _ENDED.values():
            return [row]
        if not dig(body, "spec", "nodeName") and row.node is None:
            return [replace(row, problem=problem)]
        held = cards.with_cards(_held_shape(document, metadata), annotations, config.gpu_resource, bound=True)
        # What could not be read may have protected it.
        row = replace(row, shape=held.shape, devices=held.devices, preemptable=False)
        return [row, _notice(row, f"{problem.message}; the pod is bound, so it still holds its capacity")]

    def _membership(self, metadata: Metadata) -> Membership:
        controller, member = metadata.controller(), _NO_WORKLOAD
        for recognize in self._recognizers:
            if found := recognize(metadata, controller):
                member = found
                break
        labels, annotations = metadata.labels, metadata.annotations
        marked = kueue.pod_workload(labels, annotations) if annotations else None
        # A pod group's Workload finds its pods through the group.
        if marked is None or kueue.pod_group(labels, annotations):
            return member
        return replace(member, owners=(*member.owners, marked[0]), pod_set=member.pod_set or marked[1])

    def _belonging(self, metadata: Metadata, spec: PodSpec, scheduler: str) -> dict[str, Any]:
        """The row's fields that say which gang the pod is in, and where in it."""
        labels, annotations = metadata.labels, metadata.annotations
        member = self._membership(metadata)
        wanted = own.wishes(annotations)
        group = named_group(spec, labels, annotations)
        pod_set, index, locality = member.pod_set, member.index, kueue.locality(annotations)
        implied = None
        if group is not None:
            if group.startswith(volcano.POD_GROUP) and not member.owners:
                pod_set, index = volcano.role(labels, annotations), volcano.index(labels, annotations)
        elif wanted and own.POD_GROUP in annotations:
            implied = _own_group(metadata, wanted, scheduler)
            group = f"{implied.kind}/{implied.name}"
        elif joined := kueue.member(metadata.namespace, labels, annotations):
            implied, locality = joined.implied, joined.locality
            # Kueue also marks the pods of a StatefulSet as a group, which stands in only while their owner is absent.
            if not member.owners:
                group, pod_set, index = joined.group, joined.pod_set, joined.index
        elif member.implied is not None:
            implied = member.implied
        else:
            implied = kueue.lone_gang(metadata.namespace, metadata.name, labels, annotations)
            implied = implied or volcano.lone_gang(metadata.namespace, metadata.name, annotations, scheduler)
        if wanted and own.POD_GROUP not in annotations:
            locality = wanted.locality(locality)
        return {
            "group": group,
            "owners": member.owners,
            "implied": implied,
            "pod_set": pod_set,
            "index": index,
            "replica": member.replica,
            "locality": locality,
            "preemptable": _is_preemptable(metadata, scheduler) and (wanted is None or wanted.preemptable),
            "controlled": _is_recreated(metadata),
        }


def _is_preemptable(metadata: Metadata, scheduler: str) -> bool:
    """Deleting a static pod's mirror frees nothing, and Volcano spares its own pods in `kube-system`."""
    controller = metadata.controller()
    if controller is not None and controller.kind == "Node":
        return False
    is_spared = scheduler == volcano.SCHEDULER and metadata.namespace == "kube-system"
    return volcano.preemptable(metadata.labels, metadata.annotations) and not is_spared


def _is_recreated(metadata: Metadata) -> bool:
    """The pods of a DaemonSet, and static pods, come back only on the same node."""
    controller = metadata.controller()
    return controller is not None and controller.kind not in ("DaemonSet", "Node")


def _own_group(metadata: Metadata, wanted: own.Wishes, scheduler: str) -> Gang:
    if wanted.size is None:
        raise InputError(f"{own.POD_GROUP_SIZE}: is missing, but the pod is in a group")
    if wanted.minimum is not None and wanted.minimum > wanted.size:
        raise InputError(f"{own.MIN_COUNT}: {wanted.minimum} is more than the group's size of {wanted.size}")
    gang = Gang(
        kind=own.POD_GROUP_KIND,
        namespace=metadata.namespace,
        name=metadata.annotations[own.POD_GROUP],
        queue=kueue.queue(metadata.labels) or volcano.queue(metadata.annotations, scheduler),
        priority_class=kueue.priority_class(metadata.labels),
        minimum=wanted.size,
    )
    return own.annotated(gang, metadata.annotations)


def _implied_group(metadata: Metadata) -> str | None:
    if name := metadata.annotations.get(own.POD_GROUP):
        return f"{own.POD_GROUP_KIND}/{name}"
    return kueue.pod_group(metadata.labels, metadata.annotations)


def _readable_groups(spec: Any) -> PodSpec:
    workload = WorkloadRef(text_at(spec, "workloadRef", "name"), text_at(spec, "workloadRef", "podGroup"))
    group = SchedulingGroup(text_at(spec, "schedulingGroup", "podGroupName"))
    return PodSpec(scheduling_group=group, workload_ref=workload if workload.name else None)


def _state(metadata: Metadata, phase: str) -> State:
    return _ENDED.get(phase) or ("terminating" if metadata.deletion_timestamp else "active")


def _held_shape(document: Document, metadata: Metadata) -> Shape:
    """The shape of a bound pod that has a fault: with its rules if they can be read, else its cost alone."""
    try:
        try:
            pod = decode(document, _DECODER)
            spec, status = replace(pod.spec, node_name=""), pod.status
        except InputError:
            cost = decode(document, _COST)
            spec, status = PodSpec(**msgspec.structs.asdict(cost.spec)), cost.status
        if not spec.containers:
            raise InputError("spec.containers: is missing or empty")
        shape = read_spec(spec, metadata.namespace, metadata.labels, status).shape
    except InputError as error:
        raise InputError(located(document, str(error))) from None
    return with_made_claims(shape, spec, status)


def _notice(pod: Pod, message: str) -> Notice:
    return Notice(kind=pod.kind, namespace=pod.namespace, name=pod.name, message=message)
