"""Deployment and ReplicaSet: independent pods, under Kueue too, or a gang if an annotation gives a minimum."""

import dataclasses

from msgspec.structs import replace

from ...engine.config import PodSetPaths, WorkloadKind
from ...engine.model.rows import Row
from ..context import Context
from ..document import Document
from ..kubernetes.membership import Controller, Membership
from ..kubernetes.metadata import Metadata, readable_metadata
from .declared import Declared

_HASH = "pod-template-hash"
_REPLICAS = WorkloadKind(
    group="apps",
    kind="ReplicaSet",
    plural="replicasets",
    pod_sets=(PodSetPaths(template="spec.template", count="spec.replicas", pod_name="{name}-{index}"),),
    gang=False,
    finished_conditions=(),
)
_REPLICA_SET = Declared(_REPLICAS)
_DEPLOYMENT = Declared(replace(_REPLICAS, kind="Deployment", plural="deployments"))


def member(pod: Metadata, controller: Controller | None) -> Membership | None:
    """A Deployment names each ReplicaSet after itself and the hash that its pods carry."""
    if controller is None or controller.kind != _REPLICA_SET.name:
        return None
    name, _, suffix = controller.name.rpartition("-")
    if suffix != pod.labels.get(_HASH):
        return Membership((controller.reference,), ignores_name=True)
    return Membership((f"{_DEPLOYMENT.name}/{name}",), ignores_name=True)


def _convert_replica_set(document: Document, context: Context) -> list[Row]:
    """Those of a Deployment are its revisions, which add nothing to it."""
    if (readable_metadata(document).owner() or "").startswith(f"{_DEPLOYMENT.name}/"):
        return []
    return _REPLICA_SET.convert(document, context)


KINDS = (_DEPLOYMENT.kind, dataclasses.replace(_REPLICA_SET.kind, convert=_convert_replica_set))
