"""HAMi: the cards that a node registers, and the shares of them that a pod asks for. Volcano's vGPU derives from it."""

from collections.abc import Iterator, Mapping

import msgspec

from ...engine.errors import InputError
from ...engine.model.rows import Cards, Device
from ..mark_values import Marks, decoded
from . import vgpu

REGISTER = "hami.io/node-nvidia-register"
ALLOCATED = "hami.io/vgpu-devices-allocated"
#: Each with its name in Volcano.
RESOURCES = {
    "nvidia.com/gpumem": vgpu.MEMORY,
    "nvidia.com/gpumem-percentage": vgpu.PERCENTAGE,
    "nvidia.com/gpucores": vgpu.CORES,
}
_ANNOTATIONS = {
    ALLOCATED: vgpu.IDS,
    "nvidia.com/use-gpuuuid": f"{vgpu.PREFIX}use-gpuuuid",
    "nvidia.com/nouse-gpuuuid": f"{vgpu.PREFIX}nouse-gpuuuid",
}
POD_KEYS = (*_ANNOTATIONS, "nvidia.com/use-gputype", "nvidia.com/nouse-gputype")


class _Card(msgspec.Struct):
    id: str
    count: int = 0
    devmem: int = 0
    type: str = ""
    health: bool = False
    mode: str = ""


_CARDS = msgspec.json.Decoder(list[_Card])


def _records(text: str) -> Iterator[list[str]]:
    """With the fields that Volcano's have. Newer versions write JSON."""
    if text.lstrip().startswith("["):
        for card in decoded({REGISTER: text}, REGISTER, _CARDS) or ():
            yield [card.id, str(card.count), str(card.devmem), card.type, str(card.health).lower(), card.mode]
        return
    for fields in vgpu.records_in(text):
        if len(fields) < 7:
            raise InputError(f"{REGISTER}: {','.join(fields)!r:.80} is not uuid,slots,memory,cores,type,numa,healthy")
        yield [*fields[:3], fields[4], fields[6], *fields[8:9]]


def registered(text: str) -> tuple[tuple[Device, ...], list[str]]:
    return vgpu.cards_of(_records(text), REGISTER)


def asked(requests: Mapping[str, int], annotations: Marks, gpu: str, bound: bool) -> Cards:
    marks = {_ANNOTATIONS.get(key, key): value for key, value in annotations.items()}
    amounts = {RESOURCES[name]: amount for name, amount in requests.items() if name in RESOURCES}
    try:
        return (vgpu.held(marks) if bound else None) or vgpu.asked(amounts | {vgpu.NUMBER: requests.get(gpu, 1)}, marks)
    except InputError as error:
        text = str(error)
        for own, theirs in sorted((RESOURCES | _ANNOTATIONS | {gpu: vgpu.NUMBER}).items(), reverse=True):
            text = text.replace(theirs, own)
        raise InputError(text) from None
