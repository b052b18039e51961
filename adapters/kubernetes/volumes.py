"""PersistentVolumeClaim and PersistentVolume."""

import msgspec
from msgspec import field

from ...engine.model.quantity import Quantities
from ...engine.model.rows import Labels, Problem, Requirement, Selector, Volume
from ...engine.volumes.catalog import CLAIM
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from .metadata import Fields, Metadata, Object, OwnerReference, Present, describe, identified, readable_metadata
from .selectors import NodeSelector, NodeSelectorTerm, node_selector
from .volume_spec import ClaimSpec, StorageFields, claim_spec, volume_spec

#: Each zone or region label, and the newer one that a node may carry in its place.
_ZONE_LABELS = {
    "topology.kubernetes.io/region": None,
    "topology.kubernetes.io/zone": None,
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
}
_NO_ZONE: Selector = tuple(Requirement(key, "DoesNotExist") for key in _ZONE_LABELS)
#: The CSI drivers that have taken over built-in volume types, by a volume's field and by a class's provisioner.
MIGRATED = (
    ("aws_elastic_block_store", "kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    ("azure_disk", "kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("cinder", "kubernetes.io/cinder", "cinder.csi.openstack.org"),
    ("gce_persistent_disk", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    ("portworx_volume", "kubernetes.io/portworx-volume", "pxd.portworx.com"),
    ("vsphere_volume", "kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"),
)
SELECTED_NODE = "volume.kubernetes.io/selected-node"


class _Owner(OwnerReference):
    uid: str | None = None


class _ClaimMetadata(Metadata):
    owner_references: tuple[_Owner, ...] = ()


class _Status(Fields):
    phase: str = ""


class _Claim(Object):
    metadata: _ClaimMetadata = field(default_factory=_ClaimMetadata)
    spec: ClaimSpec = field(default_factory=ClaimSpec)
    status: _Status = field(default_factory=_Status)


class _VolumeAffinity(Fields):
    required: NodeSelector | None = None


class _ClaimReference(Fields):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class _Csi(Fields):
    driver: str = ""


class _VolumeSpec(StorageFields):
    capacity: Quantities = field(default_factory=dict)
    claim_ref: _ClaimReference | None = None
    csi: _Csi | None = None
    aws_elastic_block_store: Present | None = None
    azure_disk: Present | None = None
    cinder: Present | None = None
    gce_persistent_disk: Present | None = None
    portworx_volume: Present | None = None
    vsphere_volume: Present | None = None
    fc: Present | None = None
    iscsi: Present | None = None
    rbd: Present | None = None
    node_affinity: _VolumeAffinity = field(default_factory=_VolumeAffinity)


class _Volume(Object):
    spec: _VolumeSpec = field(default_factory=_VolumeSpec)
    status: _Status = field(default_factory=_Status)


_CLAIM = msgspec.json.Decoder(_Claim)
_VOLUME = msgspec.json.Decoder(_Volume)


def convert_claim(document: Document, context: Context) -> list[Volume]:
    claim = decode(document, _CLAIM)
    metadata, spec = identified(document, claim.metadata), claim.spec
    fault = _claim_fault(claim)
    pod = next((each for each in claim.metadata.owner_references if each.controller and each.kind == "Pod"), None)
    row = Volume(
        kind=CLAIM,
        namespace=metadata.namespace,
        name=metadata.name,
        uses=f"PersistentVolume/{spec.volume_name}" if spec.volume_name else None,
        exclusive="ReadWriteOncePod" in spec.access_modes,
        problem=Problem("Held", f"{describe(document, metadata)}: {fault}") if fault else None,
        uid=metadata.uid,
        spec=context.cache.shared(claim_spec(spec, metadata.annotations, "spec")),
        node=None if spec.volume_name else metadata.annotations.get(SELECTED_NODE) or None,
        holder=pod.name if pod else None,
        holder_uid=pod.uid if pod else None,
    )
    return [row]


def _claim_fault(claim: _Claim) -> str | None:
    spec, phase = claim.spec, claim.status.phase
    if claim.metadata.deletion_timestamp:
        return "metadata.deletionTimestamp: it is being deleted"
    if phase == "Lost" or (phase == "Pending" and spec.volume_name):
        return f"status.phase: it is {phase}"
    return None


def convert_volume(document: Document, context: Context) -> list[Volume]:
    volume = decode(document, _VOLUME)
    metadata, spec = identified(document, volume.metadata), volume.spec
    required, claim = spec.node_affinity.required, spec.claim_ref
    any_of = _zones(metadata.labels)
    if required is not None:
        # A volume's terms are tested against labels alone, so one that has only fields holds everywhere.
        terms = required.node_selector_terms
        on_labels = NodeSelector(tuple(NodeSelectorTerm(term.match_expressions) for term in terms))
        if not any(term.match_fields and not term.match_expressions for term in terms):
            allowed = node_selector(on_labels, "spec.nodeAffinity.required")
            any_of = tuple(term + zone for term in allowed for zone in any_of or ((),))
    migrated = next((driver for name, _, driver in MIGRATED if getattr(spec, name) is not None), None)
    row = Volume(
        name=metadata.name,
        any_of=any_of,
        uid=metadata.uid,
        labels=metadata.labels,
        spec=context.cache.shared(volume_spec(spec, metadata.annotations, spec.capacity, "spec")),
        driver=(spec.csi and spec.csi.driver) or migrated,
        attached=any((spec.fc, spec.iscsi, spec.rbd)),
        # A manifest has no phase.
        free=claim is None and not metadata.deletion_timestamp and volume.status.phase in ("", "Available"),
        holder=f"{claim.namespace}/{claim.name}" if claim and not metadata.deletion_timestamp else None,
        holder_uid=(claim and claim.uid) or None,
    )
    return [row]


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
