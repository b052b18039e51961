"""Job."""

from typing import Any

import msgspec
from msgspec import field

from ...engine.config import Config
from ...engine.errors import InputError
from ...engine.model.rows import Labels, Progress, Row
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from ..kueue import marks as kueue
from ..mark_values import INT32_MAX
from . import terms
from .builder import GangBuilder, checked_count, seconds
from .membership import Controller, Membership, index_of
from .metadata import Condition, Fields, Metadata, Object, any_condition, timestamp
from .podspec import PodTemplate
from .policy import NO_CLAIMS, Scheduling, gang_policy

KIND = "Job.batch"
NAME_LABEL = "batch.kubernetes.io/job-name"
INDEX_LABEL = "batch.kubernetes.io/job-completion-index"
JOBSET_PART = "jobset.sigs.k8s.io/replicatedjob-name"
JOBSET_INDEX = "jobset.sigs.k8s.io/job-index"
JOBSET_EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
KUBEFLOW_ROLE = "training.kubeflow.org/job-role"

_CONTROLLER = "kubernetes.io/job-controller"
_ENDINGS = ("Complete", "Failed", "SuccessCriteriaMet", "FailureTarget")
Ranges = tuple[tuple[int, int], ...]


class JobSpec(Fields):
    parallelism: int = 1
    completions: int | None = None
    completion_mode: str = ""
    suspend: bool = False
    managed_by: str = ""
    active_deadline_seconds: int | None = None
    scheduling: Scheduling | None = None
    template: PodTemplate = field(default_factory=PodTemplate)

    def size(self, field: str) -> int:
        """The pods that a new Job runs at once."""
        if self.completion_mode not in ("", "Indexed", "NonIndexed"):
            raise InputError(f"{field}.completionMode: {self.completion_mode!r} is neither Indexed nor NonIndexed")
        parallelism, completions = checked_count(self.parallelism, f"{field}.parallelism"), self.completions
        if completions is None:
            return parallelism
        if not 0 <= completions <= INT32_MAX:
            raise InputError(f"{field}.completions: {completions} is not from 0 to {INT32_MAX}")
        return min(parallelism, completions)


class _Status(Fields):
    active: int = 0
    succeeded: int = 0
    completed_indexes: str = ""
    failed_indexes: str = ""
    start_time: str | None = None
    conditions: tuple[Condition, ...] = ()


class _Job(Object):
    spec: JobSpec = field(default_factory=JobSpec)
    status: _Status | None = None


DECODER = msgspec.json.Decoder(_Job)


def job_labels(name: str) -> dict[str, str]:
    return {"job-name": name, NAME_LABEL: name}


def convert(document: Document, context: Context) -> list[Row]:
    job = decode(document, DECODER)
    spec, status = job.spec, job.status
    builder = GangBuilder(document, KIND, job.metadata, context)
    metadata = builder.metadata
    size = count = spec.size("spec")
    fields: dict[str, Any] = {}
    done: Ranges = ()
    if status is not None:
        done = _done(status)
        count = _remaining(spec, status, size, done)
        fields["finished"] = any_condition(status.conditions, *_ENDINGS)
        fields["started"] = timestamp(status.start_time, "status.startTime")
    minimum = kueue.min_parallelism(metadata.annotations, spec.parallelism) if metadata.annotations else None
    is_gang = builder.queue is not None or _is_gang_by_shape(spec, context.config)
    if spec.scheduling is not None:
        quorum = _read_scheduling(spec.scheduling, size, builder, fields)
        is_gang = builder.queue is not None or quorum is not None
        minimum = quorum if minimum is None else minimum
    if not count:
        fields["finished"] = True
    if spec.suspend:
        builder.suspended("spec.suspend")
    if spec.active_deadline_seconds is not None:
        fields["run_time"] = seconds(spec.active_deadline_seconds, "spec.activeDeadlineSeconds")
    if spec.managed_by:
        builder.managed_by(spec.managed_by, _CONTROLLER, "spec.managedBy")
    labels = job_labels(metadata.name)
    if metadata.uid or terms.has_terms(spec.template.spec):
        labels["controller-uid"] = labels["batch.kubernetes.io/controller-uid"] = metadata.uid or f"of-{metadata.name}"
    marks = spec.template.metadata
    part = None
    if marks.labels or metadata.owner_references:
        part = part_name(metadata.labels | marks.labels, metadata.annotations | marks.annotations)
    builder.add(
        part or "main",
        spec.template,
        count,
        "spec.template",
        labels=labels,
        minimum=min(minimum, count) if is_gang and minimum is not None else None,
        pod_name=metadata.name + "-{index}",
        done=done,
        completed=size - count,
    )
    if part and count < size and JOBSET_INDEX in metadata.labels:
        replica = 0 if JOBSET_EXCLUSIVE in metadata.annotations else index_of(metadata.labels[JOBSET_INDEX]) or 0
        fields["progress"] = Progress(part, replica * size, size, count, done)
    if metadata.owner_references and _submits_to_ray(job):
        fields["owner"] = None
    return builder.rows(builder.gang(independent=not is_gang, **fields))


def literal(name: str) -> str:
    """A name as a part of a placeholder pattern. No name that the API server takes has braces."""
    if "{" in name or "}" in name:
        raise InputError(f"name: {name!r} holds a brace")
    return name


def _is_gang_by_shape(spec: JobSpec, config: Config) -> bool:
    return (
        config.kubernetes_version == "1.36"
        and spec.completion_mode == "Indexed"
        and spec.completions == spec.parallelism
    )


def _read_scheduling(scheduling: Scheduling, size: int, builder: GangBuilder, fields: dict[str, Any]) -> int | None:
    """Sets the fields that a 1.37 Job asks for, and gives its minimum if it asks to be a gang."""
    if scheduling.resource_claims:
        builder.report("Unsupported", f"spec.scheduling.{NO_CLAIMS}")
    if locality := scheduling.locality("spec.scheduling"):
        fields["locality"] = locality
    if disruption := scheduling.disruption("spec.scheduling"):
        fields["disruption"] = disruption
    policy = scheduling.scheduling_policy
    gang = gang_policy(policy, "spec.scheduling.schedulingPolicy") if policy else None
    if gang is None:
        return None
    if gang.min_count is None:
        return size
    path = "spec.scheduling.schedulingPolicy.gang.minCount"
    if 0 < size < checked_count(gang.min_count, path, 1):
        raise InputError(f"{path}: {gang.min_count} is more than the {size} pods that the Job runs at once")
    return gang.min_count


def part_name(labels: Labels, annotations: Labels) -> str | None:
    """The pod set of its parent that a child Job stands for. It uses the same name, in case the parent is absent."""
    name = labels.get(JOBSET_PART)
    if name and JOBSET_EXCLUSIVE in annotations:
        return f"{name}-{labels.get(JOBSET_INDEX, '0')}"
    return name or labels.get(KUBEFLOW_ROLE) or labels.get(f"{kueue.GROUP}/podset")


def _submits_to_ray(job: _Job) -> bool:
    """A RayJob's submitter starts once the cluster is ready, so only a queue makes it a part of the gang."""
    owner = job.metadata.controller()
    labels = job.spec.template.metadata.labels
    return owner is not None and owner.kind == "RayJob" and not any(key.startswith(kueue.GROUP) for key in labels)


def _remaining(spec: JobSpec, status: _Status, size: int, done: Ranges) -> int:
    if spec.completions is None:
        # A work queue starts no more pods once one has succeeded.
        return max(0, min(size, status.active)) if status.succeeded else size
    ended = sum(max(0, min(last, spec.completions - 1) - start + 1) for start, last in done)
    return max(0, min(size, spec.completions - max(ended, 0 if done else status.succeeded)))


def _done(status: _Status) -> Ranges:
    if not (status.completed_indexes or status.failed_indexes):
        return ()
    ranges = _ranges(status.completed_indexes, "status.completedIndexes")
    merged: list[tuple[int, int]] = []
    for start, last in sorted(ranges + _ranges(status.failed_indexes, "status.failedIndexes")):
        if merged and start <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(last, merged[-1][1]))
        else:
            merged.append((start, last))
    return tuple(merged)


def _ranges(text: str, field: str) -> list[tuple[int, int]]:
    ranges = []
    for part in text.split(",") if text else ():
        ends = [int(end) if len(end) <= 10 and end.isascii() and end.isdigit() else -1 for end in part.split("-")]
        if len(ends) > 2 or not 0 <= ends[0] <= ends[-1] <= INT32_MAX:
            raise InputError(f"{field}: {part[:40]!r} is not an index or a range of them")
        ranges.append((ends[0], ends[-1]))
    return ranges


def completion_index(pod: Metadata) -> int | None:
    return index_of(pod.labels.get(INDEX_LABEL) or pod.annotations.get(INDEX_LABEL))


def member(pod: Metadata, controller: Controller | None) -> Membership | None:
    if controller is None or controller.kind != KIND:
        return None
    part = part_name(pod.labels, pod.annotations)
    return Membership((controller.reference,), part, completion_index(pod), ignores_name=True)
