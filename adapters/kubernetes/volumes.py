"""PersistentVolumeClaim and PersistentVolume, for the nodes that they confine a pod to."""

from typing import Literal

import msgspec
from msgspec import field

from ...engine.model.rows import Labels, Problem, Requirement, Selector, Volume
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from .metadata import Fields, Object, describe, identified, readable_metadata
from .selectors import NodeSelector, NodeSelectorTerm, node_selector
from .shape import CLAIM

#: Each zone or region label, and the newer one that a node may carry in its place.
_ZONE_LABELS = {
    "topology.kubernetes.io/region": None,
    "topology.kubernetes.io/zone": None,
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
}
_NO_ZONE: Selector = tuple(Requirement(key, "DoesNotExist") for key in _ZONE_LABELS)


class _ClaimSpec(Fields):
    volume_name: str = ""
    storage_class_name: str | None = None
    access_modes: tuple[str, ...] = ()


class _ClaimStatus(Fields):
    phase: str = ""


class _Claim(Object):
    spec: _ClaimSpec = field(default_factory=_ClaimSpec)
    status: _ClaimStatus = field(default_factory=_ClaimStatus)


class _VolumeAffinity(Fields):
    required: NodeSelector | None = None


class _VolumeSpec(Fields):
    node_affinity: _VolumeAffinity = field(default_factory=_VolumeAffinity)


class _Volume(Object):
    spec: _VolumeSpec = field(default_factory=_VolumeSpec)


_CLAIM = msgspec.json.Decoder(_Claim)
_VOLUME = msgspec.json.Decoder(_Volume)


def convert_claim(document: Document, context: Context) -> list[Volume]:
    claim = decode(document, _CLAIM)
    metadata, spec = identified(document, claim.metadata), claim.spec
    fault = _claim_fault(claim)
    row = Volume(
        kind=CLAIM,
        namespace=metadata.namespace,
        name=metadata.name,
        uses=f"PersistentVolume/{spec.volume_name}" if spec.volume_name else None,
        exclusive="ReadWriteOncePod" in spec.access_modes,
        problem=Problem(fault[0], f"{describe(document, metadata)}: {fault[1]}") if fault else None,
    )
    return [row]


def _claim_fault(claim: _Claim) -> tuple[Literal["Held", "Unsupported"], str] | None:
    spec, phase = claim.spec, claim.status.phase
    if claim.metadata.deletion_timestamp:
        return "Held", "metadata.deletionTimestamp: it is being deleted"
    if phase == "Lost" or (phase == "Pending" and spec.volume_name):
        return "Held", f"status.phase: it is {phase}"
    if spec.volume_name:
        return None
    if spec.storage_class_name == "":
        return "Held", "spec.volumeName: it is not bound to a volume yet"
    return "Unsupported", "spec.volumeName: it is not bound, and gangpack does not choose or provision volumes"


def convert_volume(document: Document, context: Context) -> list[Volume]:
    volume = decode(document, _VOLUME)
    metadata, required = identified(document, volume.metadata), volume.spec.node_affinity.required
    any_of = _zones(metadata.labels)
    if required is not None:
        # A volume's terms are tested against labels alone, so one that has only fields holds everywhere.
        terms = required.node_selector_terms
        on_labels = NodeSelector(tuple(NodeSelectorTerm(term.match_expressions) for term in terms))
        if not any(term.match_fields and not term.match_expressions for term in terms):
            allowed = node_selector(on_labels, "spec.nodeAffinity.required")
            any_of = tuple(term + zone for term in allowed for zone in any_of or ((),))
    return [Volume(name=metadata.name, any_of=any_of)]


def _zones(labels: Labels) -> tuple[Selector, ...] | None:
    """A node must be in the volume's zone and region, unless it has no such label at all."""
    options: list[Selector] = [()]
    for key, newer in _ZONE_LABELS.items():
        if labels.get(key):
            values = tuple(sorted(set(labels[key].split("__"))))
            ways: list[Selector] = [(Requirement(key, "In", values),)]
            if newer:
                ways.append((Requirement(key, "DoesNotExist"), Requirement(newer, "In", values)))
            options = [option + way for option in options for way in ways]
    return (*options, _NO_ZONE) if options[0] else None


def salvage(document: Document, context: Context, problem: Problem) -> list[Volume]:
    metadata = readable_metadata(document)
    namespace = metadata.namespace if document.kind == CLAIM else ""
    return [Volume(kind=document.kind, namespace=namespace, name=metadata.name, problem=problem)]
