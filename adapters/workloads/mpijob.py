"""MPIJob: a launcher and workers."""

import msgspec
from msgspec import field

from ...engine.errors import InputError
from ...engine.model.rows import Row
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from ..kind import Kind
from ..kubernetes.builder import GangBuilder, checked_count, invalid_gang
from ..kubernetes.job import KUBEFLOW_ROLE
from ..kubernetes.membership import Controller, Membership, ordinal
from ..kubernetes.metadata import Fields, Metadata, Object
from . import kubeflow

NAME = "MPIJob.kubeflow.org"


class _Spec(Fields):
    mpi_replica_specs: dict[str, kubeflow.ReplicaSpec] = field(default_factory=dict)
    launcher_creation_policy: str = "AtStartup"
    run_policy: kubeflow.RunPolicy = field(default_factory=kubeflow.RunPolicy)


class _MPIJob(Object):
    spec: _Spec = field(default_factory=_Spec)
    status: kubeflow.Status = field(default_factory=kubeflow.Status)


_DECODER = msgspec.json.Decoder(_MPIJob)


def convert(document: Document, context: Context) -> list[Row]:
    job = decode(document, _DECODER)
    builder = GangBuilder(document, NAME, job.metadata, context)
    builder.staged = job.spec.launcher_creation_policy == "WaitForWorkersReady"
    name = builder.metadata.name
    # v1 belongs to the training operator, which has other defaults.
    is_v1 = document.api_version.endswith("/v1")
    operator = "mpijob-controller" if is_v1 else "mpi-operator"
    for role, spec, at in kubeflow.roles(job.spec.mpi_replica_specs, ("launcher", "worker"), "spec.mpiReplicaSpecs"):
        is_launcher = role == "launcher"
        count = checked_count(int(is_launcher) if spec.replicas is None else spec.replicas, f"{at}.replicas")
        if is_launcher and count != 1:
            raise InputError(f"{at}.replicas: must be 1")
        builder.add(
            role,
            spec.template,
            count,
            f"{at}.template",
            labels=kubeflow.labels(name, operator, role) | {KUBEFLOW_ROLE: role},
            pod_name=f"{name}-launcher" if is_launcher else f"{name}-worker-{{index}}",
        )
    manager = "kubeflow.org/training-operator" if is_v1 else "kubeflow.org/mpi-operator"
    return kubeflow.rows(builder, job.spec.run_policy, job.status, manager)


def member(pod: Metadata, controller: Controller | None) -> Membership | None:
    if controller is None:
        return None
    role = pod.labels.get(KUBEFLOW_ROLE)
    if controller.kind == NAME:
        if "launcher" in (role, pod.labels.get(kubeflow.REPLICA_TYPE)):
            return Membership((controller.reference,), "launcher", 0)
        # The index label is one more than this where the launcher also works.
        return Membership((controller.reference,), "worker", ordinal(pod.name))
    if role == "launcher" and kubeflow.JOB_NAME in pod.labels:
        return Membership((f"{NAME}/{pod.labels[kubeflow.JOB_NAME]}", controller.reference), "launcher", 0)
    return None


KIND = Kind("kubeflow.org", "MPIJob", "mpijobs", ("v2beta1", "v1"), True, convert, invalid_gang)
