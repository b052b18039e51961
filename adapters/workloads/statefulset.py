"""StatefulSet: independent pods, or a gang under Kueue or with a minimum."""

import msgspec
from msgspec import field

from ...engine.model.rows import Row
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from ..kind import Kind
from ..kubernetes.builder import GangBuilder, checked_count, invalid_gang
from ..kubernetes.membership import Controller, Membership, index_of, ordinal
from ..kubernetes.metadata import Fields, Metadata, Object
from ..kubernetes.podspec import PodTemplate
from ..kubernetes.volume_spec import ClaimTemplate, made_for
from . import leaderworkerset

NAME = "StatefulSet.apps"


class _Ordinals(Fields):
    start: int = 0


class _Spec(Fields):
    replicas: int = 1
    pod_management_policy: str = "OrderedReady"
    ordinals: _Ordinals = field(default_factory=_Ordinals)
    template: PodTemplate = field(default_factory=PodTemplate)
    volume_claim_templates: tuple[ClaimTemplate, ...] = ()


class _StatefulSet(Object):
    spec: _Spec = field(default_factory=_Spec)


_DECODER = msgspec.json.Decoder(_StatefulSet)


def convert(document: Document, context: Context) -> list[Row]:
    statefulset = decode(document, _DECODER)
    spec = statefulset.spec
    builder = GangBuilder(document, NAME, statefulset.metadata, context)
    if replica := leaderworkerset.replica_of(builder.metadata):
        # Its pods find their replica by their own labels, so it has nothing to add.
        builder.metadata.annotations = {}
        return [builder.gang(owner=replica, placeholders=False)]
    builder.staged = spec.pod_management_policy != "Parallel"
    builder.add(
        "main",
        spec.template,
        checked_count(spec.replicas, "spec.replicas"),
        "spec.template",
        pod_name=builder.metadata.name + "-{index}",
        first_index=checked_count(spec.ordinals.start, "spec.ordinals.start"),
        claims=made_for("{pod}", spec.volume_claim_templates, "spec.volumeClaimTemplates"),
    )
    return builder.rows(builder.gang(independent=builder.queue is None, finished=not spec.replicas))


def member(pod: Metadata, controller: Controller | None) -> Membership | None:
    if controller is None or controller.kind != NAME:
        return None
    index = index_of(pod.labels.get("apps.kubernetes.io/pod-index"))
    return Membership((controller.reference,), None, ordinal(pod.name) if index is None else index)


KIND = Kind("apps", "StatefulSet", "statefulsets", ("v1",), True, convert, invalid_gang)
