"""PyTorchJob: a master and workers, whose number an elastic policy lets fall."""

import msgspec
from msgspec import field

from ...engine.model.rows import Row
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from ..kind import Kind
from ..kubernetes.builder import GangBuilder, checked_count, invalid_gang
from ..kubernetes.membership import Controller, Membership, index_of
from ..kubernetes.metadata import Fields, Metadata, Object
from . import kubeflow

NAME = "PyTorchJob.kubeflow.org"

_OPERATOR = "pytorchjob-controller"


class _ElasticPolicy(Fields):
    min_replicas: int | None = None


class _Spec(Fields):
    pytorch_replica_specs: dict[str, kubeflow.ReplicaSpec] = field(default_factory=dict)
    elastic_policy: _ElasticPolicy = field(default_factory=_ElasticPolicy)
    run_policy: kubeflow.RunPolicy = field(default_factory=kubeflow.RunPolicy)


class _PyTorchJob(Object):
    spec: _Spec = field(default_factory=_Spec)
    status: kubeflow.Status = field(default_factory=kubeflow.Status)


_DECODER = msgspec.json.Decoder(_PyTorchJob)


def convert(document: Document, context: Context) -> list[Row]:
    job = decode(document, _DECODER)
    builder = GangBuilder(document, NAME, job.metadata, context)
    name, fewest = builder.metadata.name, job.spec.elastic_policy.min_replicas
    for role, spec, at in kubeflow.roles(
        job.spec.pytorch_replica_specs, ("master", "worker"), "spec.pytorchReplicaSpecs"
    ):
        count = checked_count(1 if spec.replicas is None else spec.replicas, f"{at}.replicas")
        minimum = None
        if role == "worker" and fewest is not None:
            minimum = min(count, checked_count(fewest, "spec.elasticPolicy.minReplicas"))
        builder.add(
            role,
            spec.template,
            count,
            f"{at}.template",
            labels=kubeflow.labels(name, _OPERATOR, role),
            minimum=minimum,
            pod_name=f"{name}-{role}-{{index}}",
        )
    return kubeflow.rows(builder, job.spec.run_policy, job.status, "kubeflow.org/training-operator")


def member(pod: Metadata, controller: Controller | None) -> Membership | None:
    if controller is None or controller.kind != NAME:
        return None
    role = pod.labels.get(kubeflow.REPLICA_TYPE, "worker").lower()
    index = index_of(pod.labels.get(kubeflow.REPLICA_INDEX))
    return Membership((controller.reference,), role, index, ignores_name=True)


KIND = Kind("kubeflow.org", "PyTorchJob", "pytorchjobs", ("v1",), True, convert, invalid_gang)
