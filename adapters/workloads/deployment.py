"""Deployment: independent pods, under Kueue too, or a gang if an annotation gives a minimum."""

import msgspec
from msgspec import field

from ...engine.model.rows import Row
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from ..kind import Kind
from ..kubernetes.builder import GangBuilder, checked_count, invalid_gang
from ..kubernetes.membership import Controller, Membership
from ..kubernetes.metadata import Fields, Metadata, Object
from ..kubernetes.podspec import PodTemplate

NAME = "Deployment.apps"


class _Spec(Fields):
    replicas: int = 1
    template: PodTemplate = field(default_factory=PodTemplate)


class _Deployment(Object):
    spec: _Spec = field(default_factory=_Spec)


_DECODER = msgspec.json.Decoder(_Deployment)


def convert(document: Document, context: Context) -> list[Row]:
    deployment = decode(document, _DECODER)
    builder = GangBuilder(document, NAME, deployment.metadata, context)
    replicas = checked_count(deployment.spec.replicas, "spec.replicas")
    builder.add(
        "main", deployment.spec.template, replicas, "spec.template", pod_name=builder.metadata.name + "-{index}"
    )
    return builder.rows(builder.gang(independent=True, finished=not replicas))


def member(pod: Metadata, controller: Controller | None) -> Membership | None:
    """A Deployment names each ReplicaSet after itself and the hash that its pods carry."""
    if controller is None or controller.kind != "ReplicaSet.apps":
        return None
    name, _, suffix = controller.name.rpartition("-")
    if suffix != pod.labels.get("pod-template-hash"):
        return None
    return Membership((f"{NAME}/{name}",), ignores_name=True)


KIND = Kind("apps", "Deployment", "deployments", ("v1",), True, convert, invalid_gang)
