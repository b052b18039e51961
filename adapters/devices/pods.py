"""What a pod asks of single cards, from its annotations and resources."""

import math
import re
from decimal import Decimal
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from ...engine.devices import marks, mechanisms
from ...engine.devices.mechanisms import confined, with_amount
from ...engine.errors import InputError
from ...engine.model.rows import LINKS, MAX_DEVICES, Cards, Labels, Problem, Requirement, Shape
from ...engine.nodes.cards import is_fraction
from ...engine.scoring.mix import MODEL_LABEL
from ..mark_values import Marks, number
from . import alibaba, hami, vgpu

_FRACTION, _MEMORY, _CARDS = "gpu-fraction", "gpu-memory", "gpu-fraction-num-devices"
_DECIMAL = re.compile(r"(?:[0-9]{1,20}\.?[0-9]{0,20}|\.[0-9]{1,20})(?:[eE][-+]?[0-9]{1,2})?")

#: The annotations that are read here, and how the names of the resources start.
ANNOTATIONS = frozenset(
    (_FRACTION, _MEMORY, _CARDS, *marks.POD_KEYS, *vgpu.POD_KEYS, *hami.POD_KEYS, *alibaba.POD_KEYS)
)
RESOURCES = (vgpu.PREFIX, *hami.RESOURCES, alibaba.COUNT, alibaba.MILLI)


class Asked(Struct, frozen=True, gc=False):
    shape: Shape
    #: Names only the field.
    problem: Problem | None = None
    #: The indexes that a bound pod holds.
    devices: tuple[int, ...] = ()


def with_cards(shape: Shape, annotations: Labels, gpu: str, *, bound: bool = False) -> Asked:
    """A bound pod whose share cannot be read holds whole cards."""
    return _asked(shape, tuple(pair for pair in annotations.items() if pair[0] in ANNOTATIONS), gpu, bound)


def with_share(shape: Shape, milli: int) -> Shape:
    """As a pod with a `gpu-fraction` of these thousandths asks."""
    return confined(replace(shape, cards=Cards(1, milli, memory_milli=milli)), mechanisms.FOR_KAI)


@lru_cache(maxsize=4096)
def _asked(shape: Shape, pairs: tuple[tuple[str, str], ...], gpu: str, bound: bool) -> Asked:
    annotations = dict(pairs)
    try:
        shape = _sharing(shape, annotations, gpu, bound)
    except InputError as error:
        if not bound:
            return Asked(shape, Problem("Invalid", _field(error)))
        return Asked(_whole(shape, annotations, gpu), Problem("Invalid", f"{_field(error)}; its GPUs count as whole"))
    devices: tuple[int, ...] = ()
    try:
        devices = _held(shape, annotations, gpu) if bound else ()
        # A bound pod keeps these rules too, as they say where it could be moved.
        shape = _linked(_of_models(shape, annotations), annotations, gpu)
    except InputError as error:
        return Asked(shape, Problem("Invalid", _field(error)), devices)
    cause = vgpu.unsupported(annotations) if mechanisms.FOR_VGPU in shape.selector and not bound else None
    return Asked(shape, Problem("Unsupported", cause) if cause else None, devices)


def _field(error: InputError) -> str:
    return str(error) if str(error).startswith("spec.") else f"metadata.annotations: {error}"


def _sharing(shape: Shape, annotations: Marks, gpu: str, bound: bool) -> Shape:
    requests = dict(shape.requests)
    if requests.keys() & hami.RESOURCES or (gpu in requests and annotations.keys() & hami.POD_KEYS):
        rest = tuple(pair for pair in shape.requests if pair[0] != gpu and pair[0] not in hami.RESOURCES)
        shape = replace(shape, requests=rest, cards=hami.asked(requests, annotations, gpu, bound))
        return confined(shape, mechanisms.FOR_HAMI)
    count, milli = alibaba.asked(requests, annotations)
    is_kai = _FRACTION in annotations or _MEMORY in annotations
    is_vgpu = any(name.startswith(vgpu.PREFIX) for name in requests)
    # Alibaba's format repeats a request for whole cards.
    is_repeated = count and (milli == 1000 or gpu == alibaba.COUNT)
    ways = {
        f"{_FRACTION} or {_MEMORY}": is_kai,
        "vGPU resources": is_vgpu,
        alibaba.MILLI: count,
        gpu: gpu in requests and not is_repeated and not gpu.startswith(vgpu.PREFIX),
    }
    if len(used := [way for way, is_used in ways.items() if is_used]) > 1:
        raise InputError(f"spec.containers: asks for GPUs both by {used[0]} and by {used[1]}")
    if is_kai:
        return confined(replace(shape, cards=_kai(annotations)), mechanisms.FOR_KAI)
    if is_vgpu:
        cards = (vgpu.held(annotations) if bound else None) or vgpu.asked(requests, annotations)
        # The others stay: nodes advertise them, kubelets check them and queues may limit them.
        rest = with_amount(with_amount(shape.requests, vgpu.PERCENTAGE, 0), gpu, 0)
        return confined(replace(shape, requests=rest, cards=cards), mechanisms.FOR_VGPU)
    return _alibaba(shape, count, milli, gpu) if count else shape


def _kai(annotations: Marks) -> Cards:
    count = number(annotations, _CARDS, 1, MAX_DEVICES) or 1
    if _FRACTION not in annotations:
        return Cards(count, memory=number(annotations, _MEMORY, 1) or 0)
    if _MEMORY in annotations:
        raise InputError(f"{_MEMORY}: cannot be given together with {_FRACTION}")
    text = annotations[_FRACTION]
    if not (_DECIMAL.fullmatch(text) and 0 < Decimal(text) <= 1):
        raise InputError(f"{_FRACTION}: {text!r:.40} is not a number above 0 and at most 1")
    milli = math.ceil(Decimal(text) * 1000)
    return Cards(count, milli, memory_milli=milli)


def _alibaba(shape: Shape, count: int, milli: int, gpu: str) -> Shape:
    requests = dict(shape.requests)
    rest = tuple(pair for pair in shape.requests if pair[0] not in (alibaba.COUNT, alibaba.MILLI))
    if len(rest) < len(requests):
        shape = confined(replace(shape, requests=rest), mechanisms.FOR_ALIBABA_RESOURCES)
    else:
        shape = confined(shape, mechanisms.FOR_KAI if gpu in requests else mechanisms.FOR_ALIBABA_ANNOTATIONS)
    if milli < 1000:
        return replace(shape, cards=Cards(count, milli, memory_milli=milli))
    return replace(shape, requests=with_amount(rest, gpu, max(count, requests.get(gpu, 0))))


def _whole(shape: Shape, annotations: Marks, gpu: str) -> Shape:
    requests = dict(shape.requests)
    counts = [
        int(text) for key in (_CARDS, alibaba.COUNT) if re.fullmatch("[0-9]{1,9}", text := annotations.get(key, ""))
    ]
    count = min(max(1, *counts, *(requests.get(key, 0) for key in (vgpu.NUMBER, alibaba.COUNT))), MAX_DEVICES)
    return replace(shape, requests=with_amount(shape.requests, gpu, max(count, requests.get(gpu, 0))))


def _of_models(shape: Shape, annotations: Marks) -> Shape:
    for key in (marks.MODELS, alibaba.MODEL):
        if text := annotations.get(key):
            models = tuple(sorted({model.strip() for model in re.split("[,|]", text)} - {""}))
            if not models:
                raise InputError(f"{key}: {text!r:.40} names no model")
            shape = confined(shape, Requirement(MODEL_LABEL, "In", models))
    return shape


def _linked(shape: Shape, annotations: Marks, gpu: str) -> Shape:
    link = annotations.get(marks.REQUIRED_LINK)
    if link is None:
        return shape
    if link not in LINKS:
        raise InputError(f"{marks.REQUIRED_LINK}: {link!r:.40} is none of {', '.join(LINKS)}")
    if not shape.claims and _count(shape, gpu) < 2:
        return shape
    return replace(shape, cards=replace(shape.cards or Cards(), linked_by=link))


def _held(shape: Shape, annotations: Marks, gpu: str) -> tuple[int, ...]:
    key = marks.HELD if marks.HELD in annotations else alibaba.INDEX
    text = annotations.get(key, "")
    found = marks.indexes(text if key == marks.HELD else text.replace("-", ","), key)
    if found and not shape.claims and len(found) != _count(shape, gpu):
        raise InputError(f"{key}: lists {len(found)} GPUs, but the pod has {_count(shape, gpu)}")
    return found


def _count(shape: Shape, gpu: str) -> int:
    return shape.cards.count if shape.cards and is_fraction(shape.cards) else dict(shape.requests).get(gpu, 0)
