"""How a node serves its GPUs, and which requests each way can answer.

The reader writes the mechanism into a label of the Node row. A node without it has an ordinary device plugin.
"""

from msgspec.structs import replace

from ..model.rows import SERVED_BY, Amounts, Device, Node, Requirement, Shape

LABEL = SERVED_BY

VGPU = "vgpu"
HAMI = "hami"
ALIBABA = "alibaba"
ALIBABA_AND_PLUGIN = "alibaba-and-plugin"
DRA = "dra"
#: A device class answers requests for the GPU resource too.
DRA_EXTENDED = "dra-extended"
DRA_AND_PLUGIN = "dra-and-plugin"
#: They are another vendor's accelerators.
OTHER = "other"

WITHOUT_RESOURCE = (ALIBABA, DRA, OTHER, VGPU)
#: Claims and requests for the GPU resource draw on the same cards.
MIXED = (DRA_AND_PLUGIN, DRA_EXTENDED)

FOR_RESOURCE = Requirement(LABEL, "NotIn", WITHOUT_RESOURCE)
FOR_KAI = Requirement(LABEL, "NotIn", (*WITHOUT_RESOURCE, *MIXED))
FOR_ALIBABA_ANNOTATIONS = Requirement(LABEL, "NotIn", (DRA, *MIXED, OTHER, VGPU))
FOR_ALIBABA_RESOURCES = Requirement(LABEL, "In", (ALIBABA, ALIBABA_AND_PLUGIN))
FOR_VGPU = Requirement(LABEL, "In", (VGPU,))
FOR_HAMI = Requirement(LABEL, "In", (HAMI,))
FOR_CLAIMS = Requirement(LABEL, "In", (DRA, *MIXED))


def with_amount(amounts: Amounts, resource: str, amount: int) -> Amounts:
    return tuple(sorted(pair for pair in (dict(amounts) | {resource: amount}).items() if pair[1]))


def confined(shape: Shape, *requirements: Requirement) -> Shape:
    return replace(shape, selector=(*shape.selector, *requirements))


def served(node: Node, mechanism: str | None, devices: tuple[Device, ...], gpu: str) -> Node:
    """The node with these devices, of which the healthy ones are its allocatable GPUs."""
    labels = node.labels | {LABEL: mechanism} if mechanism else node.labels
    allocatable = with_amount(node.allocatable, gpu, sum(device.healthy for device in devices))
    return replace(node, labels=labels, allocatable=allocatable, devices=devices)


def with_attributes(device: Device, attributes: dict[str, str]) -> Device:
    if not attributes:
        return device
    return replace(device, attributes=tuple(sorted((dict(device.attributes) | attributes).items())))
