"""A node's cards, from its labels and annotations."""

from collections.abc import Container
from functools import lru_cache

from msgspec.structs import replace

from ...engine.devices import marks, mechanisms
from ...engine.devices.mechanisms import served
from ...engine.errors import InputError
from ...engine.model.rows import MAX_DEVICES, Device, Labels, Node, Notice, Row
from ...engine.scoring.mix import MODEL_LABEL
from ..mark_values import number
from . import alibaba, hami, vgpu

MEMORY = "nvidia.com/gpu.memory"
_REPLICAS = "nvidia.com/gpu.replicas"
_ANNOTATIONS = frozenset((vgpu.REGISTER, hami.REGISTER, *marks.NODE_KEYS))


def describes_cards(labels: Labels, annotations: Labels, allocatable: Container[str]) -> bool:
    """False for a node whose GPUs are only a number."""
    return (
        MEMORY in labels
        or mechanisms.LABEL in labels
        or alibaba.COUNT in allocatable
        or (bool(annotations) and not _ANNOTATIONS.isdisjoint(annotations))
    )


def with_cards(node: Node, annotations: Labels, installed: int, gpu: str) -> list[Row]:
    """`installed` is the node's capacity of GPUs, which counts the unhealthy ones too."""
    if mechanisms.LABEL in node.labels:
        node = replace(node, labels={key: value for key, value in node.labels.items() if key != mechanisms.LABEL})
    amounts = dict(node.allocatable)
    own = {key: annotations[key] for key in marks.NODE_KEYS if key in annotations}
    if vgpu.REGISTER in annotations and vgpu.NUMBER in amounts:
        node, warnings = _shared(node, mechanisms.VGPU, annotations[vgpu.REGISTER], own, gpu)
    elif hami.REGISTER in annotations and gpu in amounts:
        node, warnings = _shared(node, mechanisms.HAMI, annotations[hami.REGISTER], own, gpu)
    else:
        mechanism, usable = None, amounts.get(gpu, 0)
        if alibaba.COUNT in amounts:
            mechanism = mechanisms.ALIBABA_AND_PLUGIN if usable else mechanisms.ALIBABA
            usable = usable or amounts[alibaba.COUNT]
            if alibaba.MODEL in node.labels:
                node = replace(node, labels={MODEL_LABEL: node.labels[alibaba.MODEL]} | node.labels)
        node, warnings = _counted(node, mechanism, usable, max(usable, installed), own, gpu)
    return [node, Notice(kind=node.kind, name=node.name, message="; ".join(warnings))] if warnings else [node]


def _shared(node: Node, mechanism: str, register: str, own: Labels, gpu: str) -> tuple[Node, list[str]]:
    try:
        devices, warnings = (hami if mechanism == mechanisms.HAMI else vgpu).registered(register)
    except InputError as error:
        return served(node, mechanism, (), gpu), [f"{error}; none of its GPUs is used"]
    devices, more = marks.marked(devices, own)
    return served(node, mechanism, devices, gpu), warnings + more


def _counted(
    node: Node, mechanism: str | None, usable: int, installed: int, own: Labels, gpu: str
) -> tuple[Node, list[str]]:
    if not usable:
        # Its cards may yet come from slices, so the annotations stay with the row.
        return replace(node, labels=node.labels | own) if own else node, []
    if installed > MAX_DEVICES:
        warning = f"status.allocatable: gangpack tells at most {MAX_DEVICES} GPUs of a node apart"
        if mechanism or marks.UNHEALTHY in own:
            return served(node, mechanism, (), gpu), [f"{warning}; none of its GPUs is used"]
        return node, [f"{warning}; its link groups are not used"] if own else []
    warnings: list[str] = []
    try:
        # With time slicing, the plugin offers each card several times.
        memory = (number(node.labels, MEMORY) or 0) // (number(node.labels, _REPLICAS) or 1)
    except InputError as error:
        memory = 0
        warnings.append(f"{error}; it takes no pod that asks for GPU memory")
    model = node.labels.get(MODEL_LABEL)
    devices, more = _equal_cards(usable, installed, memory, model, tuple(own.items()))
    if mechanism is None and not own:
        return replace(node, devices=devices), warnings
    return served(node, mechanism, devices, gpu), warnings + more


@lru_cache(maxsize=1024)
def _equal_cards(
    usable: int, installed: int, memory: int, model: str | None, own: tuple[tuple[str, str], ...]
) -> tuple[tuple[Device, ...], list[str]]:
    card = Device(memory=memory, attributes=((marks.MODEL, model),) if model else ())
    devices, warnings = marks.marked((card,) * installed, dict(own))
    # The kubelet says how many cards are unhealthy, but not which.
    surplus = [index for index, device in enumerate(devices) if device.healthy][usable:]
    return tuple(replace(each, healthy=False) if i in surplus else each for i, each in enumerate(devices)), warnings
