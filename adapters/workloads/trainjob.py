"""TrainJob, which takes its pod sets from its runtime until its controller has made a JobSet of the two."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import field
from msgspec.structs import replace

from ...engine.errors import InputError
from ...engine.model.quantity import amounts
from ...engine.model.rows import Gang, PodSet, Problem, Row, Shape
from ..context import Context
from ..devices.pods import RESOURCES as CARD_RESOURCES
from ..document import Document
from ..files.lenient import decode
from ..kind import Kind
from ..kubernetes import annotations as own
from ..kubernetes import terms
from ..kubernetes.builder import GangBuilder, checked_count, invalid_gang, seconds
from ..kubernetes.creation import creation_of
from ..kubernetes.job import JOBSET_EXCLUSIVE
from ..kubernetes.metadata import Condition, Fields, Object, Present, any_condition
from ..kubernetes.podspec import Container, PodSpec, Resources, TemplateMetadata
from ..volcano import marks as volcano
from ..volcano import network
from . import jobset, trainjob_patches

_GROUP = "trainer.kubeflow.org"
_RUNTIMES = ("ClusterTrainingRuntime", "TrainingRuntime")
_STEP = f"{_GROUP}/trainjob-ancestor-step"
#: The pod set that `numNodes` and `resourcesPerNode` apply to.
_NODES = "node"
#: A launcher that counts as a node still has one beside it.
_WITH_LAUNCHER = 2
_UNTIL_JOBSET = "cannot be planned before the TrainJob's controller has made its JobSet"


class _RuntimeRef(Fields):
    name: str = ""
    kind: str = _RUNTIMES[0]


class _Trainer(Fields):
    num_nodes: int | None = None
    resources_per_node: Resources = field(default_factory=Resources)


class _Spec(Fields):
    runtime_ref: _RuntimeRef = field(default_factory=_RuntimeRef)
    trainer: _Trainer = field(default_factory=_Trainer)
    suspend: bool = False
    managed_by: str = ""
    active_deadline_seconds: int | None = None


class _Status(Fields):
    conditions: tuple[Condition, ...] = ()
    jobs_status: tuple[Present, ...] = ()


class _TrainJob(Object):
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


class _MPIPolicy(Fields):
    run_launcher_as_node: bool = False


class _MLPolicy(Fields):
    num_nodes: int = 1
    mpi: _MPIPolicy | None = None


class _JobSetTemplate(Fields):
    metadata: TemplateMetadata = field(default_factory=TemplateMetadata)
    spec: jobset.JobSetSpec = field(default_factory=jobset.JobSetSpec)


class _VolcanoPolicy(Fields):
    network_topology: network.NetworkTopology | None = None


class _PodGroupPolicy(Fields):
    volcano: _VolcanoPolicy | None = None


class _RuntimeSpec(Fields):
    pod_group_policy: _PodGroupPolicy = field(default_factory=_PodGroupPolicy)
    ml_policy: _MLPolicy = field(default_factory=_MLPolicy)
    template: _JobSetTemplate = field(default_factory=_JobSetTemplate)


class _Runtime(Object):
    spec: _RuntimeSpec = field(default_factory=_RuntimeSpec)


_TRAIN_JOB = msgspec.json.Decoder(_TrainJob)
_RUNTIME = msgspec.json.Decoder(_Runtime)


def convert(document: Document, context: Context) -> list[Row]:
    job = decode(document, _TRAIN_JOB)
    spec = job.spec
    builder = GangBuilder(document, jobset.TRAIN_JOB, job.metadata, context)
    if own.STEP in builder.metadata.annotations or own.MIN_COUNT in builder.metadata.annotations:
        raise InputError(f"{own.MIN_COUNT}, {own.STEP}: for a TrainJob these belong on its runtime's pod template")
    if spec.suspend:
        builder.suspended("spec.suspend")
    builder.managed_by(spec.managed_by, f"{_GROUP}/trainjob-controller", "spec.managedBy")
    own_jobset = f"{jobset.NAME}/{builder.metadata.name}"
    gang = builder.gang(
        template=own_jobset if job.status.jobs_status else _from_runtime(builder, spec),
        finished=any_condition(job.status.conditions, "Complete", "Failed"),
        counts_succeeded=True,
        run_time=seconds(spec.active_deadline_seconds, "spec.activeDeadlineSeconds"),
    )
    return builder.rows(gang)


def _from_runtime(builder: GangBuilder, spec: _Spec) -> str:
    """Adds the job's amendments to its runtime, and gives a reference to that."""
    runtime, trainer = spec.runtime_ref, spec.trainer
    if not runtime.name or runtime.kind not in _RUNTIMES:
        raise InputError(f"spec.runtimeRef: needs the name of a {' or '.join(_RUNTIMES)}")
    if unread := trainjob_patches.first_unread(builder.document):
        builder.report("Unsupported", f"{unread} {_UNTIL_JOBSET}")
    shapes = trainjob_patches.shapes(builder.document)
    resources = trainer.resources_per_node
    requests = amounts((resources.limits or {}) | (resources.requests or {}), "spec.trainer.resourcesPerNode")
    if any(resource.startswith(CARD_RESOURCES) for resource, _ in requests):
        builder.report("Unsupported", f"spec.trainer.resourcesPerNode: a share of a GPU {_UNTIL_JOBSET}")
    count = 0 if trainer.num_nodes is None else checked_count(trainer.num_nodes, "spec.trainer.numNodes", 1)
    pod_name = f"{builder.metadata.name}-{_NODES}-0-{{index}}"
    creation = creation_of(PodSpec(containers=(Container(_NODES, resources),)))
    shape = builder.cache.shared(replace(shapes.pop(_NODES, Shape()), requests=requests))
    builder.pod_sets.append(PodSet(name=_NODES, shape=shape, count=count, pod_name=pod_name, creation=creation))
    builder.pod_sets += [PodSet(name=name, shape=each, count=0) for name, each in shapes.items()]
    return f"{runtime.kind}.{_GROUP}/{runtime.name}"


def convert_runtime(document: Document, context: Context) -> list[Row]:
    """A row that asks for nothing itself."""
    runtime = decode(document, _RUNTIME)
    template, policy = runtime.spec.template, runtime.spec.ml_policy
    builder = GangBuilder(document, f"{document.kind}.{_GROUP}", runtime.metadata, context)
    builder.queue = None  # Kueue reads the label of the job alone.
    is_shared = document.kind == _RUNTIMES[0]
    parts = _with_nodes(builder, list(template.spec.replicated_jobs), policy)
    for part in parts:
        if JOBSET_EXCLUSIVE in template.metadata.annotations | part.template.metadata.annotations:
            builder.report("Unsupported", f"spec.template: exclusive placement {_UNTIL_JOBSET}")
        if is_shared and terms.has_terms(part.template.spec.template.spec):
            builder.report("Unsupported", f"spec.template: rules about other pods {_UNTIL_JOBSET}")
    jobset.add_jobs(builder, replace(template.spec, replicated_jobs=tuple(parts)), {}, None, "spec.template.spec")
    if template.spec.volume_claim_policies:
        builder.report("Unsupported", f"spec.template.spec.volumeClaimPolicies: {_UNTIL_JOBSET}")
    gang = own.annotated(
        builder.gang(finished=True, **_pod_group(builder, runtime.spec)), template.metadata.annotations
    )
    fewest = _WITH_LAUNCHER if policy.mpi and policy.mpi.run_launcher_as_node else 0
    # These names and labels would be the runtime's, not the job's.
    sets = tuple(
        replace(each, pod_name=None, replica_size=0, labels=source.metadata.labels, fewest=fewest)
        for each, (_, source) in zip(gang.pod_sets, builder.templates, strict=True)
    )
    return [replace(gang, namespace="" if is_shared else gang.namespace, pod_sets=sets)]


def _pod_group(builder: GangBuilder, spec: _RuntimeSpec) -> dict[str, Any]:
    """What the controller will write into each job's Volcano PodGroup."""
    if (policy := spec.pod_group_policy.volcano) is None:
        return {}
    return {
        "queue": volcano.named_queue(spec.template.metadata.annotations) or volcano.DEFAULT_QUEUE,
        "locality": network.locality(policy.network_topology, builder, "spec.podGroupPolicy.volcano.networkTopology"),
    }


def _with_nodes(
    builder: GangBuilder, parts: list[jobset.ReplicatedJob], policy: _MLPolicy
) -> list[jobset.ReplicatedJob]:
    """The runtime's jobs, with the one that trains named and sized as the controller would."""
    named = [part for part in parts if part.name == _NODES]
    trainers = named or [part for part in parts if part.template.metadata.labels.get(_STEP) == "trainer"]
    if not trainers:
        builder.report("Unsupported", f"spec.template: a runtime with no trainer step {_UNTIL_JOBSET}")
        return parts
    nodes = trainers[0]
    nodes.name, nodes.replicas = _NODES, 1
    job, pod = nodes.template.spec, nodes.template.spec.template.spec
    job.parallelism = job.completions = checked_count(policy.num_nodes, "spec.mlPolicy.numNodes", 1)
    if policy.mpi is None or not policy.mpi.run_launcher_as_node:
        return parts
    job.parallelism = job.completions = max(job.parallelism, _WITH_LAUNCHER)
    # The launcher is one of the nodes, so it is planned as the first of them.
    for launcher in (part.template.spec.template.spec for part in parts if part.name == "launcher"):
        rules = [(each.node_selector, each.affinity, each.tolerations) for each in (launcher, pod)]
        if rules[0] != rules[1]:
            builder.report("Unsupported", f"spec.template: a launcher with node rules of its own {_UNTIL_JOBSET}")
    return [part for part in parts if part.name != "launcher"]


def salvage_runtime(document: Document, context: Context, problem: Problem) -> Sequence[Gang]:
    (row,) = invalid_gang(document, context, problem)
    return [replace(row, namespace="" if document.kind == _RUNTIMES[0] else row.namespace, finished=True)]


KINDS = (
    Kind(_GROUP, "TrainJob", "trainjobs", ("v1alpha1",), True, convert, invalid_gang, suspend="spec.suspend"),
    Kind(_GROUP, _RUNTIMES[0], "clustertrainingruntimes", ("v1alpha1",), False, convert_runtime, salvage_runtime),
    Kind(_GROUP, _RUNTIMES[1], "trainingruntimes", ("v1alpha1",), True, convert_runtime, salvage_runtime),
)
