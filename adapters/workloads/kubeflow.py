"""What the jobs of Kubeflow's training and MPI operators share."""

from collections.abc import Iterable
from typing import Any

from msgspec import field

from ...engine.errors import InputError
from ...engine.model.quantity import Quantities, amounts
from ...engine.model.rows import Labels, Row
from ..kubernetes.annotations import MIN_COUNT, with_minimum
from ..kubernetes.builder import GangBuilder, checked_count, seconds
from ..kubernetes.metadata import Condition, Fields, any_condition, timestamp
from ..kubernetes.podspec import PodTemplate
from ..kubernetes.priority import priority
from ..volcano import marks as volcano

JOB_NAME = "training.kubeflow.org/job-name"
OPERATOR = "training.kubeflow.org/operator-name"
REPLICA_TYPE = "training.kubeflow.org/replica-type"
REPLICA_INDEX = "training.kubeflow.org/replica-index"

_POLICY = "spec.runPolicy.schedulingPolicy"


class ReplicaSpec(Fields):
    replicas: int | None = None
    template: PodTemplate = field(default_factory=PodTemplate)


class _SchedulingPolicy(Fields):
    min_available: int | None = None
    min_resources: Quantities | None = None
    queue: str = ""
    priority_class: str = ""


class RunPolicy(Fields):
    suspend: bool = False
    managed_by: str = ""
    active_deadline_seconds: int | None = None
    scheduling_policy: _SchedulingPolicy = field(default_factory=_SchedulingPolicy)


class Status(Fields):
    start_time: str | None = None
    conditions: tuple[Condition, ...] = ()


def roles(specs: dict[str, ReplicaSpec], known: tuple[str, ...], at: str) -> Iterable[tuple[str, ReplicaSpec, str]]:
    """Each role that the job has, in rank order, with its path. The operators accept names in any case."""
    if not specs:
        raise InputError(f"{at}: is missing or empty")
    for name in specs:
        if name.lower() not in known:
            raise InputError(f"{at}.{name}: is neither {' nor '.join(map(str.title, known))}")
    return [(role, spec, f"{at}.{name}") for role in known for name, spec in specs.items() if name.lower() == role]


def labels(job: str, operator: str, role: str) -> Labels:
    return {JOB_NAME: job, OPERATOR: operator, REPLICA_TYPE: role}


def rows(builder: GangBuilder, run: RunPolicy, status: Status, operator: str) -> list[Row]:
    """The rows of a job whose pod sets have been added."""
    policy = run.scheduling_policy
    if run.suspend:
        builder.suspended("spec.runPolicy.suspend")
    builder.managed_by(run.managed_by, operator, "spec.runPolicy.managedBy")
    fields: dict[str, Any] = {}
    if policy.priority_class:
        fields["priority"], fields["priority_class"] = priority(None, policy.priority_class)
    if policy.queue and builder.queue is None:
        fields["queue"] = volcano.queue_reference(policy.queue)
    gang = builder.gang(
        finished=any_condition(status.conditions, "Succeeded", "Failed"),
        counts_succeeded=True,
        minimum_resources=amounts(policy.min_resources or {}, f"{_POLICY}.minResources"),
        run_time=seconds(run.active_deadline_seconds, "spec.runPolicy.activeDeadlineSeconds"),
        started=timestamp(status.start_time, "status.startTime"),
        **fields,
    )
    if policy.min_available is not None and MIN_COUNT not in builder.metadata.annotations:
        gang = with_minimum(gang, checked_count(policy.min_available, f"{_POLICY}.minAvailable"))
    return builder.rows(gang)
