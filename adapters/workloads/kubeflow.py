"""The jobs of Kubeflow's training and MPI operators."""

from typing import Any

from msgspec.structs import replace

from ...engine.config import PodSetPaths, WorkloadKind
from ...engine.model.rows import Labels, Row
from ..context import Context
from ..document import Document
from ..kind import Kind
from ..kubernetes import job
from ..kubernetes.builder import invalid_gang
from ..kubernetes.membership import Controller, Membership, ordinal
from ..kubernetes.metadata import Metadata
from .declared import Declared

_GROUP = "kubeflow.org"
_MPI_JOB = f"MPIJob.{_GROUP}"
_JOB_NAME = "training.kubeflow.org/job-name"
_OPERATOR = "training.kubeflow.org/operator-name"
_REPLICA_TYPE = "training.kubeflow.org/replica-type"
_REPLICA_INDEX = "training.kubeflow.org/replica-index"
_POLICY = "spec.runPolicy.schedulingPolicy"


def _role(specs: str, name: str, **fields: Any) -> PodSetPaths:
    return PodSetPaths(name=name, template=f"spec.{specs}.*.template", count=f"spec.{specs}.*.replicas", **fields)


def _job(kind: str, *roles: PodSetPaths, **fields: Any) -> WorkloadKind:
    common = WorkloadKind(
        group=_GROUP,
        kind=kind,
        plural=f"{kind.lower()}s",
        pod_sets=roles,
        pod_set_label=_REPLICA_TYPE,
        index_label=_REPLICA_INDEX,
        minimum=f"{_POLICY}.minAvailable",
        minimum_resources=f"{_POLICY}.minResources",
        priority_class=f"{_POLICY}.priorityClass",
        volcano_queue=f"{_POLICY}.queue",
        suspend="spec.runPolicy.suspend",
        managed_by="spec.runPolicy.managedBy",
        manager="kubeflow.org/training-operator",
        run_time="spec.runPolicy.activeDeadlineSeconds",
        start_time="status.startTime",
        finished_conditions=("Succeeded", "Failed"),
        labels={_JOB_NAME: "{name}", _OPERATOR: f"{kind.lower()}-controller", _REPLICA_TYPE: "{set}"},
        leader_labels={job.KUBEFLOW_ROLE: "master"},
    )
    return replace(common, **fields)


def _training(
    kind: str, specs: str, roles: dict[str, dict[str, Any]], container: str, port: int, name: str
) -> Declared:
    sets = (_role(specs, role, labels={_REPLICA_INDEX: "{index}"}, **fields) for role, fields in roles.items())
    return Declared(_job(kind, *sets, port=port, port_name=name, port_container=container))


_LEADS = {"leads": True}
_ELASTIC = {"minimum": "spec.elasticPolicy.minReplicas"}
_TF_ROLES: dict[str, Any] = {"Chief": _LEADS, "Master": _LEADS, "PS": {}, "Worker": _LEADS, "Evaluator": {}}
_PYTORCH_ROLES: dict[str, Any] = {"Master": _LEADS, "Worker": _LEADS | _ELASTIC}

TRAINING = (
    _training("PyTorchJob", "pytorchReplicaSpecs", _PYTORCH_ROLES, "pytorch", 23456, "pytorchjob-port"),
    _training("TFJob", "tfReplicaSpecs", _TF_ROLES, "tensorflow", 2222, "tfjob-port"),
    _training("JAXJob", "jaxReplicaSpecs", {"Worker": _LEADS}, "jax", 6666, "jaxjob-port"),
    _training("XGBoostJob", "xgbReplicaSpecs", {"Master": _LEADS, "Worker": {}}, "xgboost", 9999, "xgboostjob-port"),
    _training("PaddleJob", "paddleReplicaSpecs", {"Master": _LEADS, "Worker": _ELASTIC}, "paddle", 36543, "master"),
)


def _mpi(launcher: Labels, **fields: Any) -> Declared:
    roles = (
        _role("mpiReplicaSpecs", "Launcher", labels=launcher, pod_name="{name}-launcher"),
        _role("mpiReplicaSpecs", "Worker", default_count=0),
    )
    return Declared(_job("MPIJob", *roles, staged={"spec.launcherCreationPolicy": ("WaitForWorkersReady",)}, **fields))


#: v1 belongs to the training operator.
_MPI_V1 = _mpi({job.KUBEFLOW_ROLE: "master"})
_MPI = _mpi(
    job.job_labels("{name}-launcher"),
    manager="kubeflow.org/mpi-operator",
    labels={_JOB_NAME: "{name}", _OPERATOR: "mpi-operator", _REPLICA_TYPE: "{set}", job.KUBEFLOW_ROLE: "{set}"},
)


def _convert_mpi(document: Document, context: Context) -> list[Row]:
    return (_MPI_V1 if document.api_version.endswith("/v1") else _MPI).convert(document, context)


def mpi_member(pod: Metadata, controller: Controller | None) -> Membership | None:
    if controller is None:
        return None
    role = pod.labels.get(job.KUBEFLOW_ROLE)
    if controller.kind == _MPI_JOB:
        if "launcher" in (role, pod.labels.get(_REPLICA_TYPE)):
            return Membership((controller.reference,), "launcher", 0)
        # The index label is one more than this where the launcher also works.
        return Membership((controller.reference,), "worker", ordinal(pod.name))
    if role == "launcher" and _JOB_NAME in pod.labels:
        return Membership((f"{_MPI_JOB}/{pod.labels[_JOB_NAME]}", controller.reference), "launcher", 0)
    return None


MPI_KIND = Kind(
    _GROUP, "MPIJob", "mpijobs", ("v2beta1", "v1"), True, _convert_mpi, invalid_gang, suspend="spec.runPolicy.suspend"
)
