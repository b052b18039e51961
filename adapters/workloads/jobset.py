"""JobSet: one pod set per replicated job, ranked by job and then by completion index."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import field
from msgspec.structs import replace

from ...engine.errors import InputError
from ...engine.model.rows import Labels, Locality, Row, VolumeTemplate
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from ..kind import Kind
from ..kubernetes import job
from ..kubernetes.builder import GangBuilder, checked_count, invalid_gang, seconds
from ..kubernetes.membership import Controller, Membership, index_of
from ..kubernetes.metadata import Condition, Fields, Metadata, Object, Present, any_condition
from ..kubernetes.podspec import PodTemplate, TemplateMetadata
from ..kubernetes.selectors import TolerationFields
from ..kubernetes.volume_spec import ClaimTemplate, made_for
from . import exclusive

NAME = "JobSet.jobset.x-k8s.io"
TRAIN_JOB = "TrainJob.trainer.kubeflow.org"

_SET_LABEL = "jobset.sigs.k8s.io/jobset-name"
_JOB_KEY = "jobset.sigs.k8s.io/job-key"
_GROUP = "jobset.sigs.k8s.io/group-name"
_REPLICAS = "jobset.sigs.k8s.io/replicatedjob-replicas"
_BY_NODE_SELECTOR = "alpha.jobset.sigs.k8s.io/node-selector"
_NODE_LABEL = "alpha.jobset.sigs.k8s.io/namespaced-job"
_NODE_TAINT = TolerationFields("alpha.jobset.sigs.k8s.io/no-schedule", "Exists", effect="NoSchedule")


class _JobTemplate(Fields):
    metadata: TemplateMetadata = field(default_factory=TemplateMetadata)
    spec: job.JobSpec = field(default_factory=job.JobSpec)


class _Dependency(Fields):
    name: str = ""
    status: str = ""


class ReplicatedJob(Fields):
    name: str = ""
    group_name: str = "default"
    replicas: int = 1
    depends_on: tuple[_Dependency, ...] = ()
    template: _JobTemplate = field(default_factory=_JobTemplate)


class _StartupPolicy(Fields):
    startup_policy_order: str = "AnyOrder"


class _ClaimPolicy(Fields):
    templates: tuple[ClaimTemplate, ...] = ()


class JobSetSpec(Fields):
    replicated_jobs: tuple[ReplicatedJob, ...] = ()
    startup_policy: _StartupPolicy = field(default_factory=_StartupPolicy)
    suspend: bool = False
    managed_by: str = ""
    scheduling: Present | None = None
    volume_claim_policies: tuple[_ClaimPolicy, ...] = ()


class _Progress(Fields):
    name: str = ""
    succeeded: int = 0


class _Status(Fields):
    terminal_state: str = ""
    conditions: tuple[Condition, ...] = ()
    replicated_jobs_status: tuple[_Progress, ...] = ()


class _JobSet(Object):
    spec: JobSetSpec = field(default_factory=JobSetSpec)
    status: _Status = field(default_factory=_Status)


class _Mounts(Fields):
    """Any step on the way from a JobSet to its mounts, which the common structs leave out for speed."""

    name: str = ""
    spec: "_Mounts | None" = None
    template: "_Mounts | None" = None
    replicated_jobs: tuple["_Mounts", ...] = ()
    init_containers: tuple["_Mounts", ...] = ()
    containers: tuple["_Mounts", ...] = ()
    volume_mounts: tuple["_Mounts", ...] = ()

    def names(self) -> set[str]:
        inner = filter(None, (self.spec, self.template, *self.init_containers, *self.containers))
        return {each.name for each in self.volume_mounts}.union(*(each.names() for each in inner))


_DECODER = msgspec.json.Decoder(_JobSet)
_MOUNTS = msgspec.json.Decoder(_Mounts)
_Claims = dict[str, VolumeTemplate]


def convert(document: Document, context: Context) -> list[Row]:
    jobset = decode(document, _DECODER)
    spec, status = jobset.spec, jobset.status
    builder = GangBuilder(document, NAME, jobset.metadata, context)
    succeeded = {each.name: each.succeeded for each in status.replicated_jobs_status}
    add_jobs(builder, spec, builder.metadata.annotations, succeeded, "spec", _claims(document, jobset))
    # A TrainJob suspends its JobSet, and knows itself whether a queue would resume it.
    if spec.suspend and not (builder.metadata.owner() or "").startswith(TRAIN_JOB):
        builder.suspended("spec.suspend")
    builder.managed_by(spec.managed_by, "jobset.sigs.k8s.io/jobset-controller", "spec.managedBy")
    finished = bool(status.terminal_state) or any_condition(status.conditions, "Completed", "Failed")
    finished = finished or not any(each.count for each in builder.pod_sets)
    return builder.rows(builder.gang(finished=finished, counts_succeeded=True, **_run_time(spec)))


def _claims(document: Document, jobset: _JobSet) -> list[_Claims]:
    """For each replicated job, the claims that the controller makes and adds to its pods: those that it mounts."""
    made: _Claims = {}
    for position, policy in enumerate(jobset.spec.volume_claim_policies):
        made |= made_for(jobset.metadata.name, policy.templates, f"spec.volumeClaimPolicies[{position}].templates")
    spec = decode(document, _MOUNTS).spec if made else None
    mounted = (each.names() for each in (spec.replicated_jobs if spec else ()))
    return [{name: claim for name, claim in made.items() if name in names} for names in mounted]


def add_jobs(
    builder: GangBuilder,
    spec: JobSetSpec,
    annotations: Labels,
    succeeded: dict[str, int] | None,
    at: str,
    claims: Sequence[_Claims] = (),
) -> None:
    """Adds the pod sets of the JobSet spec whose path is `at`. `succeeded` counts Jobs, and is null for a template."""
    if not spec.replicated_jobs:
        raise InputError(f"{at}.replicatedJobs: is missing or empty")
    if spec.scheduling:
        builder.report("Unsupported", f"{at}.scheduling: gangpack does not read this policy; use its annotations")
    ended = {part.name for part in spec.replicated_jobs if (succeeded or {}).get(part.name, 0) >= part.replicas}
    # A queue admits all stages at once. An owner may be in one.
    in_stages = succeeded is not None and builder.queue is None and not builder.metadata.owner_references
    later: set[str] = set()
    for position, part in enumerate(spec.replicated_jobs):
        path = f"{at}.replicatedJobs[{position}]"
        if not part.name:
            raise InputError(f"{path}.name: is missing")
        replicas = checked_count(part.replicas, f"{path}.replicas")
        if in_stages and any(
            x.name in later or (x.status == "Complete" and x.name not in ended) for x in part.depends_on
        ):
            later.add(part.name)
            builder.notices.append(f"{path}: {part.name} is planned once the Jobs that it depends on have completed")
        if part.name in ended | later:
            replicas = 0
        policy = part.template.spec.scheduling
        if policy and (policy.scheduling_constraints or policy.resource_claims):
            builder.report("Unsupported", f"{path}.template.spec.scheduling: is not read in a JobSet; use slices")
        builder.staged |= bool(part.depends_on) or spec.startup_policy.startup_policy_order == "InOrder"
        mounts = claims[position] if claims else None
        marks = annotations | part.template.metadata.annotations
        if level := exclusive.level_of(marks, job.JOBSET_EXCLUSIVE):
            # A webhook refuses a Job's other pods until its first has a node.
            builder.staged |= _BY_NODE_SELECTOR not in marks
            _add_exclusive(builder, part, replicas, level, _BY_NODE_SELECTOR in marks, path, mounts)
        else:
            _add_shared(builder, part, replicas, path, mounts)


def _labels(namespace: str, name: str, part: ReplicatedJob, index: int | None) -> Labels:
    labels = {_SET_LABEL: name, job.JOBSET_PART: part.name, _GROUP: part.group_name, _REPLICAS: str(part.replicas)}
    if index is not None:
        labels[_JOB_KEY] = exclusive.unique_key(namespace, f"{name}-{part.name}-{index}")
        labels |= job.job_labels(f"{name}-{part.name}-{index}") | {job.JOBSET_INDEX: str(index)}
    return labels


def _add_shared(builder: GangBuilder, part: ReplicatedJob, replicas: int, path: str, claims: _Claims | None) -> None:
    name, spec = builder.metadata.name, part.template.spec
    size = spec.size(f"{path}.template.spec")
    builder.add(
        part.name,
        spec.template,
        checked_count(replicas * size, f"{path}.replicas times parallelism"),
        f"{path}.template.spec.template",
        labels=_labels(builder.metadata.namespace, name, part, 0 if replicas == 1 else None),
        pod_name=f"{name}-{part.name}-{{replica}}-{{index}}",
        replica_size=max(size, 1),
        claims=claims,
    )


def _add_exclusive(
    builder: GangBuilder,
    part: ReplicatedJob,
    replicas: int,
    level: str,
    by_selector: bool,
    path: str,
    claims: _Claims | None,
) -> None:
    """One pod set per Job, since each must keep apart from the others."""
    if len(builder.pod_sets) + replicas > exclusive.MAX_POD_SETS:
        raise InputError(f"{path}.replicas: more exclusive Jobs than the limit of {exclusive.MAX_POD_SETS}")
    namespace, name, spec = builder.metadata.namespace, builder.metadata.name, part.template.spec
    size, at = spec.size(f"{path}.template.spec"), f"{path}.template.spec.template"
    own = builder.locality(spec.template, replicas * size, at)
    for index in range(replicas):
        child = f"{name}-{part.name}-{index}"
        key = exclusive.unique_key(namespace, child)
        # A level that the template names holds for all its Jobs together.
        locality = replace(own, group=own.group or part.name) if own else None
        if by_selector:
            template = _on_labelled_nodes(spec.template, f"{namespace}_{child}")
        else:
            template = exclusive.apart(spec.template, level, _JOB_KEY, key, all_namespaces=True)
            if own:
                template = exclusive.together(template, level, _JOB_KEY, key)
            else:
                locality = Locality(level, tree="label")
        labels = _labels(namespace, name, part, index)
        builder.add(
            f"{part.name}-{index}",
            template,
            size,
            at,
            labels=labels,
            pod_name=child + "-{index}",
            locality=locality,
            claims=claims,
        )


def _on_labelled_nodes(template: PodTemplate, job_name: str) -> PodTemplate:
    spec = template.spec
    selector = (spec.node_selector or {}) | {_NODE_LABEL: job_name}
    return replace(template, spec=replace(spec, node_selector=selector, tolerations=(*spec.tolerations, _NODE_TAINT)))


def _run_time(spec: JobSetSpec) -> dict[str, Any]:
    """Jobs may run one after another, so only the sum of their deadlines is a limit."""
    field = "spec.replicatedJobs: activeDeadlineSeconds"
    limits = [seconds(part.template.spec.active_deadline_seconds, field) for part in spec.replicated_jobs]
    return {} if None in limits else {"run_time": sum(filter(None, limits), 0.0)}


def member(pod: Metadata, controller: Controller | None) -> Membership | None:
    name = pod.labels.get(_SET_LABEL)
    if name is None:
        return None
    # A TrainJob gives its JobSet its own name, and leaves no label on the pods.
    owners = (f"{TRAIN_JOB}/{name}", f"{NAME}/{name}", *([controller.reference] if controller else ()))
    replica = 0 if job.JOBSET_EXCLUSIVE in pod.annotations else index_of(pod.labels.get(job.JOBSET_INDEX)) or 0
    return Membership(
        owners, job.part_name(pod.labels, pod.annotations), job.completion_index(pod), replica, ignores_name=True
    )


KIND = Kind("jobset.x-k8s.io", "JobSet", "jobsets", ("v1alpha2",), True, convert, invalid_gang, suspend="spec.suspend")
