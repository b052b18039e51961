"""Pod."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from ...engine.errors import InputError
from ...engine.model.pins import OWN_NODE
from ...engine.model.quantity import Quantities
from ...engine.model.rows import DEFAULT_SCHEDULER, NODE_NAME, Gang, Notice, Pod, Problem, Row, Shape
from ...engine.model.status import first_problem
from ..cache import TemplateCache, fingerprint
from ..context import Context
from ..devices import pods as cards
from ..devices import tpu
from ..document import Document
from ..files.lenient import decode
from ..foreign import marks as foreign
from ..foreign.unread import unread_marks
from ..kueue import marks as kueue
from . import annotations as own
from . import terms
from .belonging import Belonging
from .builder import seconds
from .groups import named_group
from .membership import Recognizer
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
from .pod_outline import OUTLINE, PodOutline
from .podspec import NO_CONDITIONS, Container, PodClaim, PodSpec, PodStatus, Resources, SchedulingGroup, WorkloadRef
from .priority import priority
from .requests import resize_infeasible
from .selectors import Expression, NodeSelector, NodeSelectorTerm
from .shape import Reading, read_spec, with_made_claims

State = Literal["active", "terminating", "succeeded", "failed"]
_ENDED: dict[str, State] = {"Succeeded": "succeeded", "Failed": "failed"}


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


class _Template(Struct, frozen=True, gc=False):
    """What pods with equal specs and statuses have in common."""

    reading: Reading
    priority: int | None
    priority_class: str | None
    run_time: float | None
    #: Of its TPU slice.
    hosts: int


class _Terms(Struct, frozen=True, gc=False):
    """Stands for a template with rules about other pods, which depend on a pod's namespace and on these labels."""

    label_keys: tuple[str, ...]


class PodReader:
    """Reads pods, given the workload kinds whose pods it should recognise, the most specific first."""

    def __init__(self, recognizers: Iterable[Recognizer]) -> None:
        self._belonging = Belonging(recognizers)

    def convert(self, document: Document, context: Context) -> Sequence[Row]:
        pod = decode(document, OUTLINE)
        metadata, spec, status, cache = identified(document, pod.metadata), pod.spec, pod.status, context.cache
        base = self._belonging.base_row(metadata, spec, cache)
        node = cache.shared(spec.node_name) if spec.node_name else None
        start_time = status.start_time
        template = _template(document, pod, base, cache)
        reading, annotations = template.reading, metadata.annotations
        shape, problem, notice = reading.shape, reading.problem, None
        state = _state(metadata, status.phase)
        if reading.shares_cards or (annotations and not cards.ANNOTATIONS.isdisjoint(annotations)):
            asked = cards.with_cards(shape, annotations, context.config.gpu_resource, bound=node is not None)
            shape, problem, base = (
                asked.shape,
                first_problem(problem, asked.problem),
                replace(base, devices=asked.devices),
            )
        if template.hosts and base.locality is None:
            size = base.implied.minimum if base.implied else None  # a group of one slice may have several roles
            base = replace(base, locality=tpu.locality(template.hosts, 0 if size == template.hosts else None))
        if node is None:
            unread, notice = unread_marks(metadata.labels, annotations)
            problem = first_problem(problem, unread)
            if problem is not None:
                problem = Problem(problem.reason, f"{describe(document, metadata)}: {problem.message}")
        elif problem is not None:
            if problem.reason == "Invalid":
                if not spec.containers and state in ("active", "terminating"):
                    raise InputError(problem.message)
                notice = f"{problem.message}; the pod is bound, so it still holds its capacity"
            problem = None
        row = replace(
            base,
            name=metadata.name,
            uid=metadata.uid,
            shape=shape,
            node=node,
            state=state,
            priority=template.priority,
            priority_class=template.priority_class,
            may_preempt=spec.preemption_policy != "Never",
            created=metadata.created(),
            started=timestamp(start_time, "status.startTime"),
            run_time=template.run_time,
            problem=problem,
            creation=None if node or metadata.uid else reading.creation,
        )
        return (row,) if notice is None or status.phase in _ENDED else (row, _notice(row, notice))

    def salvage(self, document: Document, context: Context, problem: Problem) -> Sequence[Row]:
        """A waiting pod still holds its group back. A bound one still holds its capacity, which must be readable."""
        metadata, body = readable_metadata(document), untyped(document)
        labels, annotations = metadata.labels, metadata.annotations
        member = self._belonging.membership(metadata)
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
        shape = _held_shape(document, metadata, context.cache)
        held = cards.with_cards(shape, annotations, context.config.gpu_resource, bound=True)
        # What could not be read may have protected it.
        row = replace(row, shape=held.shape, devices=held.devices, preemptable=False)
        return [row, _notice(row, f"{problem.message}; the pod is bound, so it still holds its capacity")]


def _template(document: Document, pod: PodOutline, base: Pod, cache: TemplateCache) -> _Template:
    """Takes out of the outline what differs between the pods of one template, and looks the rest up."""
    spec, status = pod.spec, pod.status
    node = spec.node_name
    is_pinned = spec.affinity is not None and not base.controlled and _unpin(spec)
    is_infeasible = resize_infeasible(status)
    spec.node_name, spec.scheduling_group, status.start_time, status.conditions = "", None, None, NO_CONDITIONS
    key = fingerprint((spec, status, bool(node), is_pinned, is_infeasible))
    size = len(key)
    known: _Template | _Terms | None = cache.get(key, size)
    if isinstance(known, _Terms):
        known = cache.get(_with_labels(key, known, base), size)
    if isinstance(known, _Template):
        return known
    whole = decode(document, _DECODER)
    template = _read_template(whole.spec, whole.status, base, is_pinned, cache)
    if terms.has_terms(whole.spec):
        known = cache.put(key, _Terms(tuple(terms.label_keys(whole.spec))), size)
        return cache.put(_with_labels(key, known, base), template, size)
    return cache.put(key, template, size)


def _with_labels(key: bytes, known: _Terms, base: Pod) -> tuple[object, ...]:
    return (key, base.namespace, *map(base.labels.get, known.label_keys))


def _unpin(spec: PodSpec) -> bool:
    """Removes the required node affinity of a bound pod if all that it does is name the pod's node."""
    nodes = spec.affinity and spec.affinity.node_affinity
    if not (nodes and spec.node_name):
        return False
    if nodes.required != NodeSelector((NodeSelectorTerm((), (Expression(NODE_NAME, "In", (spec.node_name,)),)),)):
        return False
    nodes.required = None
    return True


def _read_template(spec: PodSpec, status: PodStatus, base: Pod, is_pinned: bool, cache: TemplateCache) -> _Template:
    held = (status.resources, status.allocated_resources, status.node_allocatable_resource_claim_statuses)
    has_states = spec.node_name and (status.container_statuses or any(held))
    if is_pinned:
        _unpin(spec)
    spec.node_name, spec.scheduling_group = "", None
    reading = read_spec(spec, base.namespace, base.labels, cache, status if has_states else None)
    shape = replace(reading.shape, any_of=OWN_NODE) if is_pinned else reading.shape
    if status.resource_claim_statuses or status.extended_resource_claim_status:
        shape = with_made_claims(shape, spec, status)
    value, priority_class = priority(spec.priority, spec.priority_class_name)
    return _Template(
        reading=replace(reading, shape=cache.shared(shape)),
        priority=value,
        priority_class=priority_class and cache.shared(priority_class),
        run_time=seconds(spec.active_deadline_seconds, "spec.activeDeadlineSeconds"),
        hosts=tpu.hosts_of(shape),
    )


def _implied_group(metadata: Metadata) -> str | None:
    if name := metadata.annotations.get(own.POD_GROUP):
        return f"{own.POD_GROUP_KIND}/{name}"
    marks = (metadata.labels, metadata.annotations)
    return kueue.pod_group(*marks) or foreign.implied_group(*marks)


def _readable_groups(spec: Any) -> PodSpec:
    workload = WorkloadRef(text_at(spec, "workloadRef", "name"), text_at(spec, "workloadRef", "podGroup"))
    group = SchedulingGroup(text_at(spec, "schedulingGroup", "podGroupName"))
    return PodSpec(scheduling_group=group, workload_ref=workload if workload.name else None)


def _state(metadata: Metadata, phase: str) -> State:
    return _ENDED.get(phase) or ("terminating" if metadata.deletion_timestamp else "active")


def _held_shape(document: Document, metadata: Metadata, cache: TemplateCache) -> Shape:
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
        shape = read_spec(spec, metadata.namespace, metadata.labels, cache, status).shape
    except InputError as error:
        raise InputError(located(document, str(error))) from None
    return with_made_claims(shape, spec, status)


def _notice(pod: Pod, message: str) -> Notice:
    return Notice(kind=pod.kind, namespace=pod.namespace, name=pod.name, message=message)
