"""Volumes, their claims, and the limits of their drivers."""

from .common import Labels, Problem, Row, Selector, Value


class VolumeSpec(Value, frozen=True):
    """What a claim asks of a volume, or what a volume offers."""

    #: The name of a StorageClass row. Null is the default class, and empty is none.
    storage_class: str | None = None
    #: In bytes.
    storage: int = 0
    access_modes: tuple[str, ...] = ()
    #: A raw device, not a file system.
    block: bool = False
    attributes_class: str = ""
    #: On a volume's labels.
    selector: Selector = ()
    #: The one volume that a claim asks for by name.
    volume: str | None = None


class VolumeTemplate(Value, frozen=True):
    """A claim that a controller makes for a pod. It stands in while the claim does not exist."""

    #: The claim's name. `{pod}` is filled in.
    claim: str
    spec: VolumeSpec = VolumeSpec()
    #: The claim comes and goes with its pod, and no other pod's will do.
    ephemeral: bool = False


class Volume(Row, frozen=True, gc=False, kw_only=True):
    """A claim or a volume: a pod that mounts it obeys its limits and those of the row it `uses`."""

    kind: str = "PersistentVolume"
    uses: str | None = None
    #: Null is no restriction.
    any_of: tuple[Selector, ...] | None = None
    #: At most one pod may mount it.
    exclusive: bool = False
    problem: Problem | None = None
    uid: str | None = None
    labels: Labels = {}
    #: A claim that has this and `uses` nothing is not bound yet.
    spec: VolumeSpec | None = None
    #: A volume's CSI driver.
    driver: str | None = None
    #: A volume without a CSI driver is attached to its node all the same.
    attached: bool = False
    #: A volume may go to any claim that it suits.
    free: bool = False
    #: The node that was selected for an unbound claim.
    node: str | None = None
    #: The claim that a volume is bound to or kept for, as `namespace/name`; or the name of the pod that owns a claim.
    holder: str | None = None
    holder_uid: str | None = None


class StorageClass(Row, frozen=True, gc=False, kw_only=True):
    kind: str = "StorageClass.storage.k8s.io"
    #: Its provisioner. Null if only existing volumes can be bound.
    driver: str | None = None
    #: Its claims are bound only once a pod that mounts them has a node.
    waits: bool = False
    #: The nodes for which it provisions. Null is no restriction.
    any_of: tuple[Selector, ...] | None = None
    #: The newest of those that have this serves claims that name no class.
    default: bool = False
    created: float | None = None
    problem: Problem | None = None


class VolumeDriver(Row, frozen=True, gc=False, kw_only=True):
    """A CSI driver. One without a row has these defaults."""

    kind: str = "CSIDriver.storage.k8s.io"
    #: It attaches volumes to nodes, so that one that is `ReadWriteOnce` serves one node at a time.
    attaches: bool = True
    #: It provisions only where a StorageCapacity row says that it can.
    reports_capacity: bool = False


class StorageCapacity(Row, frozen=True, gc=False, kw_only=True):
    """The largest volume of a class that can be provisioned for some nodes."""

    kind: str = "CSIStorageCapacity.storage.k8s.io"
    storage_class: str
    selector: Selector = ()
    #: In bytes.
    storage: int = 0


class AttachLimit(Value, frozen=True):
    driver: str
    volumes: int


class AttachLimits(Row, frozen=True, gc=False, kw_only=True):
    """How many volumes the node of this name can have attached."""

    kind: str = "CSINode.storage.k8s.io"
    #: Other drivers have none.
    limits: tuple[AttachLimit, ...] = ()
