"""GPUs and other devices: what nodes have, and what pods and claims ask of them."""

from typing import Literal

from .common import Amounts, Problem, Row, Selector, Taint, Toleration, Value

#: The attribute of cards that a kubelet gives to one pod only together.
ZONE = "NUMA zone"
#: A label that says how a node's GPUs are served. Selectors on it follow from a pod's requests.
SERVED_BY = "gangpack.io/gpus-served-by"
#: The most GPUs of a node that are told apart, and the most devices of any kind.
MAX_DEVICES, MAX_INDEXES = 64, 320
#: Of the bits for the devices that a pod holds, those that stand for its own cards.
CARDS = (1 << MAX_DEVICES) - 1
#: Device attributes that name a group of linked GPUs, closest first.
LINKS = ("nvlink", "pcie-root", "numa")


class Device(Value, frozen=True):
    """One GPU of a node. Its place in the node's list is its index."""

    name: str = ""
    #: In MiB. 0 is unknown, and holds no pod that asks for memory.
    memory: int = 0
    healthy: bool = True
    #: The most pods that may share it. 0 is any number.
    slots: int = 0
    #: Sorted by key. The keys of LINKS say which devices of a node are close together.
    attributes: tuple[tuple[str, str], ...] = ()


class Demand(Value, frozen=True):
    """All that a pod's claims ask of a node's devices. A Scheduler makes it, and no table has it."""

    #: As the kernels read it.
    words: bytes
    #: The pod's name for the claim, and the name of the request, for each request in `words`.
    requests: tuple[tuple[str | None, str], ...] = ()
    #: The GPUs that it gets at least, and those that it may get beyond them.
    gpus: int = 0
    more_gpus: int = 0
    #: The most devices of each class.
    classes: Amounts = ()
    #: Pods that have the same share claims, and so a node.
    group: str = ""
    #: So many of the requests, from the first on, are of claims that pods share.
    shared_requests: int = 0
    #: A bit for each device that its other claims have already. Those of shared claims begin at MAX_INDEXES.
    allocated: int = 0


class Cards(Value, frozen=True):
    """Which of a node's GPUs a pod takes, and how much of each.

    With any of the three amounts it shares `count` distinct cards. Otherwise it takes the whole GPUs of its requests.
    """

    count: int = 1
    #: Thousandths of a card's compute.
    milli: int = 0
    #: MiB, plus thousandths of the card's memory.
    memory: int = 0
    memory_milli: int = 0
    #: On the devices' attributes.
    selector: Selector = ()
    #: An attribute that must have one value on all of them.
    linked_by: str | None = None
    demand: Demand | None = None


class ClaimUse(Value, frozen=True):
    """A pod's use of devices through a claim. Both names are in the pod's namespace."""

    claim: str | None = None
    #: Stands in while the claim does not exist.
    template: str | None = None
    #: The claim was made to answer the pod's requests for extended resources.
    extended: bool = False
    #: What the pod calls it. Plans otherwise give its place in the pod's list.
    name: str | None = None


class DeviceId(Value, frozen=True):
    driver: str
    pool: str
    device: str


class Inventory(Value, frozen=True):
    """The devices in a node's slices. A Scheduler makes it, and no table has it."""

    #: As the kernels read it.
    words: bytes
    #: These have the indexes from 0 on, and the others those from MAX_DEVICES on.
    gpus: tuple[DeviceId, ...] = ()
    others: tuple[DeviceId, ...] = ()


class Attribute(Value, frozen=True):
    """A fact about a device. The name has a domain, as in `gpu.nvidia.com/productName`."""

    name: str
    type: Literal["string", "int", "bool", "version", "quantity"] = "string"
    value: str = ""


class Counter(Value, frozen=True):
    """An amount that the partitions of a device draw on, or what one of them draws."""

    counter_set: str
    name: str
    thousandths: int


class Offer(Value, frozen=True):
    """A device as its driver lists it."""

    name: str
    attributes: tuple[Attribute, ...] = ()
    capacity: tuple[Attribute, ...] = ()
    taints: tuple[Taint, ...] = ()
    #: Several claims may hold it at once.
    shareable: bool = False
    #: Why it is not allocated, as the end of "devices that".
    uncovered: str | None = None
    #: Only a whole GPU counts as the GPU resource.
    type: Literal["gpu", "gpu-part", "other"] = "gpu"
    consumes: tuple[Counter, ...] = ()


class DeviceSlice(Row, frozen=True, gc=False, kw_only=True):
    """Some of a pool's devices. A pool counts once all `slices` of its newest generation are present."""

    kind: Literal["ResourceSlice.resource.k8s.io"] = "ResourceSlice.resource.k8s.io"
    driver: str
    pool: str
    generation: int = 0
    slices: int = 1
    #: Null for devices that several nodes reach.
    node: str | None = None
    devices: tuple[Offer, ...] = ()
    counters: tuple[Counter, ...] = ()


class DeviceClass(Row, frozen=True, gc=False, kw_only=True):
    kind: Literal["DeviceClass.resource.k8s.io"] = "DeviceClass.resource.k8s.io"
    #: CEL expressions that must all hold.
    selectors: tuple[str, ...] = ()
    #: Its devices also answer requests for this resource.
    resource: str | None = None
    created: float | None = None
    problem: Problem | None = None


class DeviceTaint(Row, frozen=True, gc=False, kw_only=True):
    """Taints for the devices of slices. Null matches any driver, pool or device."""

    kind: str = "DeviceTaintRule.resource.k8s.io"
    driver: str | None = None
    pool: str | None = None
    device: str | None = None
    taints: tuple[Taint, ...] = ()
    #: The devices must also be of this class, and pass these CEL expressions.
    device_class: str | None = None
    selectors: tuple[str, ...] = ()


class Zone(Value, frozen=True):
    capacity: Amounts = ()
    available: Amounts = ()


class NodeZones(Row, frozen=True, gc=False, kw_only=True):
    """The kubelet of the node of this name admits a pod only if one of these zones has all its GPUs."""

    kind: str = "NodeResourceTopology.topology.node.k8s.io"
    #: Empty under a policy that admits any pod.
    zones: tuple[Zone, ...] = ()


class DeviceRequest(Value, frozen=True):
    """Requests named `a/x`, `a/y` and so on are alternatives, of which the first that fits is served."""

    name: str
    device_class: str
    count: int = 1
    #: CEL expressions that must hold as well as those of the class.
    selectors: tuple[str, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    #: It takes every device of the node that it selects, whatever `count` says.
    all: bool = False


class DeviceMatch(Value, frozen=True):
    """An attribute that must be equal on the devices of some requests. Empty means all requests."""

    attribute: str
    requests: tuple[str, ...] = ()
    #: It must differ on all of them instead.
    distinct: bool = False


class Claim(Row, frozen=True, gc=False, kw_only=True):
    """A claim for devices, or a template from which each pod gets one."""

    kind: Literal[
        "ResourceClaim.resource.k8s.io", "ResourceClaimTemplate.resource.k8s.io", "ComputeDomain.resource.nvidia.com"
    ] = "ResourceClaim.resource.k8s.io"
    namespace: str = "default"
    requests: tuple[DeviceRequest, ...] = ()
    matches: tuple[DeviceMatch, ...] = ()
    #: The devices that it holds. Null until it is allocated.
    allocation: tuple[DeviceId, ...] | None = None
    #: Its consumers, as `pods/NAME`.
    reserved_for: tuple[str, ...] = ()
    problem: Problem | None = None
    #: It stands in for the template of this name, which its controller will make.
    makes: str | None = None
