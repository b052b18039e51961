"""Job."""

import re
from graphlib import CycleError, TopologicalSorter

import msgspec
from msgspec import field
from msgspec.structs import replace

from ...engine.errors import InputError
from ...engine.model.rows import LOWEST_TIER, Gang, Locality, PodSet, Problem, Row, Slice, VolumeTemplate
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from ..kubernetes.builder import GangBuilder, checked_count
from ..kubernetes.job import literal
from ..kubernetes.membership import Controller, Membership, index_of, ordinal
from ..kubernetes.metadata import Fields, Metadata, Object, text_at, untyped
from ..kubernetes.podspec import ClaimSource, PodTemplate, VolumeSource
from ..kubernetes.ports import with_port
from ..kubernetes.volume_spec import ClaimSpec, claim_spec
from . import marks, network
from .podgroup import GroupRules, gang_fields, invalid_row

_ENDINGS = ("Completing", "Completed", "Terminating", "Terminated", "Failed")
_SECONDS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = re.compile(rf"([0-9]{{1,19}}(?:\.[0-9]{{0,19}})?|\.[0-9]{{1,19}})({'|'.join(_SECONDS)})")

#: The ports that the plugins for frameworks add to each pod by default.
_PORTS = {"pytorch": 23456, "tensorflow": 2222, "mpi": 22}


class _Partitions(Fields):
    total_partitions: int = 0
    partition_size: int = 0
    min_partitions: int = 0
    network_topology: network.NetworkTopology | None = None


class _Dependencies(Fields):
    name: tuple[str, ...] = ()


class _Task(Fields):
    name: str = ""
    replicas: int = 0
    min_available: int | None = None
    template: PodTemplate = field(default_factory=PodTemplate)
    partition_policy: _Partitions | None = None
    depends_on: _Dependencies = field(default_factory=_Dependencies)
    topology_policy: str = ""


class _Volume(Fields):
    volume_claim_name: str = ""
    volume_claim: ClaimSpec | None = None


class _Spec(GroupRules):
    plugins: dict[str, tuple[str, ...] | None] = field(default_factory=dict)
    tasks: tuple[_Task, ...] = ()
    min_available: int = 0
    scheduler_name: str = ""
    running_estimate: str = ""
    volumes: tuple[_Volume, ...] = ()


class _State(Fields):
    phase: str = ""


class _Status(Fields):
    state: _State = field(default_factory=_State)


class _Job(Object):
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


_DECODER = msgspec.json.Decoder(_Job)


def convert(document: Document, context: Context) -> list[Row]:
    job = decode(document, _DECODER)
    spec, phase = job.spec, job.status.state.phase
    builder = GangBuilder(document, marks.JOB, job.metadata, context)
    if not spec.tasks:
        raise InputError("spec.tasks: is missing or empty")
    for position, task in enumerate(spec.tasks):
        task.name = task.name or f"default{position}"
    _check_order(spec.tasks, builder)
    minimums = [_task_minimum(task, f"spec.tasks[{position}]") for position, task in enumerate(spec.tasks)]
    minimum = checked_count(spec.min_available, "spec.minAvailable") or sum(minimums)
    replicas = sum(task.replicas for task in spec.tasks)
    if minimum > replicas:
        raise InputError(f"spec.minAvailable: {minimum} is more than the {replicas} replicas of its tasks")
    if minimum < sum(minimums):
        # Volcano then ignores what tasks need, but not what partitions need.
        minimums = [_partition_minimum(task.partition_policy) for task in spec.tasks]
    claims = tuple(VolumeSource(ClaimSource(each.volume_claim_name)) for each in spec.volumes if each.volume_claim_name)
    for position, (task, needed) in enumerate(zip(spec.tasks, minimums, strict=True)):
        task.template.spec.volumes += claims
        _add_task(builder, spec, task, needed, f"spec.tasks[{position}]")
    if phase in ("Aborting", "Aborted"):
        builder.report("Held", f"status.state.phase: is {phase}")
    gang = builder.gang(
        minimum=min(max(minimum, 1), replicas),
        finished=phase in _ENDINGS or not replicas,
        run_time=_duration(spec.running_estimate),
        **gang_fields(spec, builder),
    )
    return builder.rows(gang)


def salvage(document: Document, context: Context, problem: Problem) -> list[Gang]:
    finished = text_at(untyped(document), "status", "state", "phase") in _ENDINGS
    return [replace(invalid_row(document, context, problem), finished=finished)]


def member(pod: Metadata, controller: Controller | None) -> Membership | None:
    if controller is None or controller.kind != marks.JOB:
        return None
    index = index_of(pod.annotations.get(marks.TASK_INDEX) or pod.labels.get(marks.TASK_INDEX))
    role = marks.role(pod.labels, pod.annotations)
    return Membership((controller.reference,), role, ordinal(pod.name) if index is None else index)


def _check_order(tasks: tuple[_Task, ...], builder: GangBuilder) -> None:
    waits: dict[str, tuple[str, ...]] = {}
    for position, task in enumerate(tasks):
        if task.name in waits:
            raise InputError(f"spec.tasks[{position}].name: {task.name} is used twice")
        waits[task.name] = task.depends_on.name
    for position, task in enumerate(tasks):
        for name in task.depends_on.name:
            if name not in waits:
                raise InputError(f"spec.tasks[{position}].dependsOn: there is no task {name}")
    if any(waits.values()):
        try:
            TopologicalSorter(waits).prepare()
        except CycleError as error:
            raise InputError(f"spec.tasks: dependsOn has a cycle: {', '.join(error.args[1])}") from None
        builder.staged = True
        builder.notices.append("spec.tasks: dependsOn: all tasks are planned together, though some pods are made later")


def _partition_minimum(policy: _Partitions | None) -> int:
    return policy.min_partitions * policy.partition_size if policy else 0


def _task_minimum(task: _Task, path: str) -> int:
    replicas, stated, policy = (
        checked_count(task.replicas, f"{path}.replicas"),
        task.min_available,
        task.partition_policy,
    )
    if stated is not None and not 0 <= stated <= replicas:
        raise InputError(f"{path}.minAvailable: {stated} is not from 0 to its {replicas} replicas")
    if policy is not None:
        field = f"{path}.partitionPolicy"
        total = checked_count(policy.total_partitions, f"{field}.totalPartitions", 1)
        if total * checked_count(policy.partition_size, f"{field}.partitionSize", 1) != replicas:
            raise InputError(f"{field}: {total} partitions of {policy.partition_size} are not its {replicas} replicas")
        if not 0 <= policy.min_partitions <= total:
            raise InputError(f"{field}.minPartitions: {policy.min_partitions} is not from 0 to {total}")
    needed = _partition_minimum(policy)
    if needed and stated not in (None, needed):
        raise InputError(f"{path}.minAvailable: {stated} is not the {needed} pods of its minPartitions")
    return needed or (replicas if stated is None else stated)


def _unmade_claims(spec: _Spec, job: str) -> dict[str, VolumeTemplate]:
    """The controller mounts these in every pod. It writes a claim's name into the Job once it has made the claim."""
    return {
        name: VolumeTemplate(name, claim_spec(volume.volume_claim, {}, f"spec.volumes[{position}].volumeClaim"))
        for position, volume in enumerate(spec.volumes)
        for name in [f"{job}-pvc-{position}"]
        if volume.volume_claim and not volume.volume_claim_name
    }


def _add_task(builder: GangBuilder, spec: _Spec, task: _Task, minimum: int, path: str) -> None:
    metadata, template = builder.metadata, task.template
    if task.replicas and task.topology_policy not in ("", "none", "best-effort"):
        builder.report("Unsupported", f"{path}.topologyPolicy: gangpack does not place pods on NUMA nodes")
    template.spec.scheduler_name = template.spec.scheduler_name or spec.scheduler_name or marks.SCHEDULER
    for plugin in _PORTS.keys() & spec.plugins:
        given = [each.removeprefix("--port=") for each in spec.plugins[plugin] or () if each.startswith("--port=")]
        template = with_port(template, index_of(next(iter(given), None)) or _PORTS[plugin])
    labels = {
        marks.TASK: task.name,
        "volcano.sh/job-name": metadata.name,
        "volcano.sh/job-namespace": metadata.namespace,
        "volcano.sh/queue-name": spec.queue or "default",
    }
    name = literal(f"{metadata.name}-{task.name}") + "-{index}"
    at, claims = f"{path}.template", _unmade_claims(spec, metadata.name)
    pod_set = builder.add(
        task.name, template, task.replicas, at, labels=labels, minimum=minimum, pod_name=name, claims=claims
    )
    if task.partition_policy:
        builder.pod_sets[-1] = _partitioned(pod_set, task.partition_policy, builder, f"{path}.partitionPolicy")


def _partitioned(pod_set: PodSet, policy: _Partitions, builder: GangBuilder, path: str) -> PodSet:
    size, locality = policy.partition_size, pod_set.locality
    if wanted := network.locality(policy.network_topology, builder, f"{path}.networkTopology"):
        if locality is not None:
            builder.report("Unsupported", f"{path}.networkTopology: cannot be combined with topology annotations")
        locality = Locality(tree="tiers", slices=(Slice(wanted.required or LOWEST_TIER, size, bool(wanted.required)),))
    whole_partitions = -(-(pod_set.minimum or 0) // size)
    return replace(pod_set, minimum=whole_partitions * size, step=size, locality=locality)


def _duration(text: str) -> float | None:
    """Reads Go's notation, such as `1h30m`. Zero is no estimate."""
    if text in ("", "0"):
        return None
    parts = _DURATION_PART.findall(text[:100])
    if "".join(number + unit for number, unit in parts) != text:
        raise InputError(f"spec.runningEstimate: {text!r:.60} is not a duration such as 1h30m")
    return sum(float(number) * _SECONDS[unit] for number, unit in parts) or None
