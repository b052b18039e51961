"""Builds the Gang row of a workload from its pod templates."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec.structs import replace

from ...engine.devices.marks import MODELS, REQUIRED_LINK
from ...engine.errors import InputError
from ...engine.model.rows import (
    DEFAULT_SCHEDULER,
    MAX_PODS_PER_GANG,
    Gang,
    ImpliedGroup,
    Labels,
    Locality,
    Notice,
    PodSet,
    Problem,
    Requirement,
    Row,
    VolumeTemplate,
)
from ...engine.model.status import first_problem
from ..context import Context
from ..devices import pods as cards
from ..devices import tpu
from ..document import Document
from ..foreign import marks as foreign
from ..foreign.unread import unread_marks
from ..kind import qualified
from ..kueue import marks as kueue
from ..kueue.spreading import SPREADING, spreading
from ..mark_values import number
from ..volcano import marks as volcano
from . import terms
from .annotations import POD_GROUP, POD_GROUP_SIZE, SUSPENDED, Wishes, annotated, resized, wishes, with_minimum
from .groups import named_group
from .metadata import Metadata, describe, dig, identified, readable_metadata, text_at, untyped, within
from .podspec import PodTemplate
from .priority import priority
from .shape import read_spec

#: Labels that a controller sets to a different value on each pod or replica of one template.
_VARYING_LABELS = ("-index", "/pod-name", "/job-key", "/job-name", "/group-key", "/subgroup-key", "/partition-id")
_ENDINGS = ("Complete", "Completed", "Succeeded", "Failed")


def checked_count(value: int, field: str, lowest: int = 0) -> int:
    if not lowest <= value <= MAX_PODS_PER_GANG:
        raise InputError(f"{field}: {value} is not from {lowest} to the limit of {MAX_PODS_PER_GANG}")
    return value


def seconds(value: int | None, field: str) -> float | None:
    if value is not None and not 0 <= value < 2**63:
        raise InputError(f"{field}: {value} is not a number of seconds")
    return None if value is None else float(value)


def shorter(limit: float | None, other: float | None) -> float | None:
    return other if limit is None else limit if other is None else min(limit, other)


def _marks(annotations: dict[str, str], count: int | None) -> tuple[Locality | None, Wishes | None]:
    wanted = wishes(annotations)
    locality = kueue.locality(annotations, count) or foreign.locality(annotations)
    if POD_GROUP in annotations or POD_GROUP_SIZE in annotations:
        raise InputError(f"{POD_GROUP}: is for bare pods, not for a template")
    return wanted.locality(locality) if wanted else locality, wanted


class GangBuilder:
    """Owns a workload's pod sets while they are collected, with what their templates say about the whole gang."""

    def __init__(self, document: Document, kind: str, metadata: Metadata, context: Context) -> None:
        self.document = document
        self.cache = context.cache
        self._gpu = context.config.gpu_resource
        self.kind = kind
        self.metadata = identified(document, metadata)
        #: The Kueue queue that the workload names.
        self.queue = kueue.queue(metadata.labels)
        self.pod_sets: list[PodSet] = []
        self.templates: list[tuple[str, PodTemplate]] = []
        self.notices: list[str] = []
        self.problem: Problem | None = None
        self.placeholders = True
        self.staged = False
        self._suspended = False
        self._total = 0

    def report(self, reason: Literal["Invalid", "Unsupported", "Held"], message: str) -> None:
        """Records why the gang waits. The message starts with the field."""
        self.problem = first_problem(
            self.problem, Problem(reason, f"{describe(self.document, self.metadata)}: {message}")
        )

    def suspended(self, field: str) -> None:
        """A queue suspends a workload until it is admitted, which is the plan's own decision."""
        self._suspended = True
        if self.queue is None and SUSPENDED not in self.metadata.annotations:
            self.report("Held", f"{field}: it is suspended, and names no queue that would resume it")

    def managed_by(self, manager: str, usual: str, field: str) -> None:
        """Another controller, such as MultiKueue, may run the pods in another cluster."""
        if manager and manager != usual:
            self.without_placeholders(f"{field}: {manager} runs it")

    def without_placeholders(self, why: str) -> None:
        self.placeholders = False
        self.notices.append(f"{why}, so only those of its pods that exist are planned")

    def locality(self, template: PodTemplate, count: int | None, field: str) -> Locality | None:
        """What a template's annotations ask for, for a kind that makes several pod sets from it."""
        try:
            return self.cache.converted(_marks, template.metadata.annotations, count)[0]
        except InputError as error:
            raise InputError(f"{field}.metadata.annotations: {error}") from None

    def add(
        self,
        name: str,
        template: PodTemplate,
        count: int,
        field: str,
        *,
        labels: Labels | None = None,
        minimum: int | None = None,
        pod_name: str | None = None,
        done: tuple[tuple[int, int], ...] = (),
        completed: int = 0,
        replica_size: int = 0,
        first_index: int = 0,
        step: int = 1,
        locality: Locality | None = None,
        claims: dict[str, VolumeTemplate] | None = None,
    ) -> PodSet:
        """Adds a pod set. `field` is the template's path, and `labels` are those that the controller adds.

        `locality` replaces what the template's annotations ask for. `claims` are those that the controller makes, each
        in place of the template's volume of that name.
        """
        spec, annotations = template.spec, template.metadata.annotations
        if claims:
            spec = replace(spec, volumes=tuple(each for each in spec.volumes if each.name not in claims))
        if pod_name and ("{" in (names := self.metadata.name + name) or "}" in names):
            raise InputError(f"{field}: the name of the object or of this part holds a brace")
        self._total += checked_count(count, field)
        if self._total > MAX_PODS_PER_GANG:
            raise InputError(f"{field}: the gang has more pods than the limit of {MAX_PODS_PER_GANG}")
        labels = template.metadata.labels | labels if labels else template.metadata.labels
        try:
            reading = read_spec(spec, self.metadata.namespace, labels, self.cache)
        except InputError as error:
            raise within(field, error) from None
        shape, problem = reading.shape, reading.problem
        if claims:
            shape = self.cache.shared(replace(shape, volume_templates=(*shape.volume_templates, *claims.values())))
        own_priority, priority_class = priority(spec.priority, spec.priority_class_name, f"{field}.spec.priority")
        if reading.shares_cards or (annotations and not cards.ANNOTATIONS.isdisjoint(annotations)):
            on_cards = cards.with_cards(shape, annotations, self._gpu)
            shape, problem = on_cards.shape, first_problem(problem, on_cards.problem)
        try:
            # A slice may be larger than what is left of a set, or than a child's share of it.
            is_whole = not (done or locality or self.metadata.owner_references)
            asked, wanted = self.cache.converted(_marks, annotations, count if is_whole else None)
            if not (locality or asked) and (shape.selector or shape.any_of):
                asked = tpu.locality(tpu.hosts_of(shape), count)
            is_spared = volcano.is_critical(
                self.metadata.namespace, spec.priority_class_name, spec.scheduler_name, annotations
            ) or not (volcano.preemptable(labels, annotations) and foreign.preemptable(labels, annotations))
            pod_set = PodSet(
                name=name,
                shape=shape,
                count=count,
                minimum=minimum,
                done=done,
                completed=completed,
                replica_size=replica_size,
                pod_name=pod_name,
                first_index=first_index,
                labels=labels,
                step=step,
                locality=locality or asked,
                scheduler=spec.scheduler_name or DEFAULT_SCHEDULER,
                preemptable=not is_spared and (wanted is None or wanted.preemptable),
                creation=reading.creation,
                priority=own_priority,
                priority_class=priority_class,
            )
            if wanted:
                pod_set = resized(pod_set, wanted.minimum, wanted.step)
        except InputError as error:
            raise InputError(f"{field}.metadata.annotations: {error}") from None
        if count:
            if problem:
                self.report(problem.reason, f"{field}.{problem.message}")
            self._check_marks(template.metadata.labels, annotations, f"{field}.")
            if spec.affinity or spec.topology_spread_constraints:
                self._check_label_keys(template, labels, field)
        self.pod_sets.append(pod_set)
        self.templates.append((field, template))
        return pod_set

    def _check_marks(self, labels: Labels, annotations: Labels, at: str) -> None:
        problem, notice = unread_marks(labels, annotations)
        if problem:
            self.report(problem.reason, at + problem.message)
        if notice:
            self.notices.append(at + notice)

    def _check_label_keys(self, template: PodTemplate, labels: Labels, field: str) -> None:
        for key in terms.label_keys(template.spec, hard_only=True):
            if key not in labels and key.endswith(_VARYING_LABELS):
                self.report("Unsupported", f"{field}.spec: matchLabelKeys: {key} differs between pods of one template")
        for key in terms.selected_keys(template.spec):
            if key not in labels and key.endswith(_VARYING_LABELS):
                self.notices.append(f"{field}.spec: a rule selects by {key}, which pods get only once they exist")

    def gang(self, *, independent: bool = False, finished: bool = False, **fields: Any) -> Gang:
        """The row. `fields` override what the labels and templates say; gangpack's annotations come last.

        `independent` is how the kind runs by default. A minimum from any annotation still makes it a gang.
        """
        metadata, queue, sets = self.metadata, self.queue, self.pod_sets
        labels, annotations = metadata.labels, metadata.annotations
        if len(sets) > 1 and len({each.name for each in sets}) < len(sets):
            raise InputError("spec: two of its parts have the same name")
        if len(sets) > 1 and not self.metadata.owner_references and tpu.share_slices_unevenly(sets):
            self.report("Unsupported", "spec: its pod sets fill several TPU slices only together; name their levels")
        row: dict[str, Any] = {}
        for field, template in reversed(self.templates):
            _read_template(template, field, row)
        if self.templates and self.templates[0][1].spec.active_deadline_seconds is not None:
            limits = [
                seconds(each.spec.active_deadline_seconds, f"{at}.spec.activeDeadlineSeconds")
                for at, each in self.templates
            ]
            row["pod_run_time"] = None if None in limits else max(filter(None, limits), default=0.0)
        if queue is not None:
            row["queue"] = queue
            if not independent:
                row["disruption"] = "gang"
            if len(labels) > 1:
                fields["run_time"] = shorter(fields.get("run_time"), kueue.run_time(labels))
                if priority_class := kueue.priority_class(labels):
                    fields["priority"], fields["priority_class"] = None, priority_class
        elif self.kind != kueue.WORKLOAD:
            self._queue_by_pods(row)
        if annotations:
            for key in (MODELS, REQUIRED_LINK):
                if key in annotations:
                    raise InputError(f"metadata.annotations: {key}: belongs on a pod or a pod template")
            if held := kueue.hold(annotations):
                self.report(held.reason, held.message)
            if not volcano.preemptable(labels, annotations):
                row["preemptable"] = False
        if annotations or labels:
            self._check_marks(labels, annotations, "")
            if locality := foreign.gang_locality(annotations):
                row["locality"] = locality
            if not foreign.preemptable(labels, annotations):
                row["preemptable"] = False
        if "spreading" in row:
            labels = labels | {kueue.JOB_UID: metadata.uid or metadata.name}
            own = (Requirement(kueue.JOB_UID, "In", (labels[kueue.JOB_UID],)),)
            row["spreading"] = tuple(replace(each, selector=each.selector or own) for each in row["spreading"])
        if independent:
            sets = self._loosened(row)
        elif "group" in row:
            # The group that the pods name decides how many must start together.
            sets = [each if each.minimum is not None else replace(each, minimum=0) for each in sets]
        if metadata.owner_references:
            row["owner"] = metadata.owner()
        elif (labels or annotations) and (prebuilt := kueue.prebuilt_workload(labels, annotations)):
            row["owner"] = prebuilt
        if self.staged:
            row["staged"] = True
        if self._suspended:
            row["suspended"] = True
        if not self.placeholders:
            row["placeholders"] = False
        row["name"] = metadata.name
        row.update(fields)
        gang = Gang(
            kind=self.kind,
            namespace=metadata.namespace,
            uid=metadata.uid,
            labels=labels,
            created=metadata.created(),
            pod_sets=tuple(sets),
            finished=finished or metadata.deletion_timestamp is not None,
            problem=self.problem,
            **row,
        )
        if not annotations:
            return gang
        if (minimum := number(annotations, foreign.KAI_MINIMUM, 1, MAX_PODS_PER_GANG)) and sets:
            gang = with_minimum(gang, minimum)
        return annotated(gang, annotations)

    def _queue_by_pods(self, row: dict[str, Any]) -> None:
        """Kueue queues the pods that carry its label, if their owner does not."""
        named = [each.labels for each in self.pod_sets if kueue.QUEUE_NAME in each.labels]
        queues = set(filter(None, map(kueue.queue, named)))
        if not queues:
            return
        row["queue"] = min(queues)
        if priority_class := next(filter(None, map(kueue.priority_class, named)), None):
            row["priority"], row["priority_class"] = None, priority_class
        if len(queues) > 1:
            self.report("Unsupported", f"spec: {kueue.QUEUE_NAME}: its pod templates name different queues")
        elif len(named) < len(self.pod_sets):
            self.notices.append(f"{kueue.QUEUE_NAME}: only some pod templates have it, but all pods are charged")

    def _loosened(self, row: dict[str, Any]) -> list[PodSet]:
        """The pod sets of a kind whose pods start one by one, unless an annotation gives a minimum."""
        sets = self.pod_sets
        if any(each.minimum is not None for each in sets):
            return sets
        if "group" in row:
            return [replace(each, minimum=0) for each in sets]
        if any(each.scheduler == volcano.SCHEDULER for each in sets):
            minimum = volcano.min_member(self.metadata.annotations)
            if minimum is not None and minimum > 1:
                row["minimum"] = minimum
                return [replace(each, minimum=min(minimum, each.count)) for each in sets]
        row["independent"], row["minimum"] = True, 1
        return [replace(each, minimum=min(1, each.count)) for each in sets]

    def rows(self, *gangs: Gang) -> list[Row]:
        """The gangs, and one Notice if there is anything to warn of."""
        if not self.notices or all(gang.finished for gang in gangs):
            return list(gangs)
        message = "; ".join(dict.fromkeys(self.notices))
        return [
            *gangs,
            Notice(kind=self.kind, namespace=self.metadata.namespace, name=self.metadata.name, message=message),
        ]


def _read_template(template: PodTemplate, field: str, row: dict[str, Any]) -> None:
    """Sets the gang's fields that a template decides."""
    spec, annotations = template.spec, template.metadata.annotations
    if spec.priority_class_name or spec.priority is not None:
        row["priority"], row["priority_class"] = priority(
            spec.priority, spec.priority_class_name, f"{field}.spec.priority"
        )
    if spec.preemption_policy == "Never":
        row["may_preempt"] = False
    if SPREADING in annotations:
        row["spreading"] = spreading(annotations)
    if group := named_group(spec, template.metadata.labels, annotations):
        row["group"] = group
    elif marked := foreign.member(template.metadata.labels, annotations):
        row["group"] = marked.group
        if marked.minimum is not None:
            row["implied_group"] = ImpliedGroup(marked.minimum, foreign.gang_locality(annotations))
    elif spec.scheduler_name == volcano.SCHEDULER:
        row["queue"] = volcano.queue(annotations, spec.scheduler_name)
        if locality := volcano.locality(annotations):
            row["locality"] = locality


def invalid_gang(document: Document, context: Context, problem: Problem) -> Sequence[Gang]:
    """The row of a workload or group that cannot be read. Its pods and children still find it."""
    metadata = readable_metadata(document)
    conditions = dig(untyped(document), "status", "conditions")
    ended = isinstance(conditions, list) and any(
        text_at(each, "type") in _ENDINGS and text_at(each, "status").lower() == "true" for each in conditions
    )
    row = Gang(
        kind=qualified(document.api_version.rpartition("/")[0], document.kind),
        namespace=metadata.namespace,
        name=metadata.name,
        uid=metadata.uid,
        owner=metadata.owner(),
        labels=metadata.labels,
        created=metadata.created(),
        queue=kueue.queue(metadata.labels),
        finished=ended,
        problem=problem,
    )
    return [row]
