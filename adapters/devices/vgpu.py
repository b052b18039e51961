"""Volcano's vGPU: the cards that a node registers, what a pod asks of them, and what is written when it binds."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from ...engine.devices.marks import MODEL
from ...engine.devices.selection import HELD, TYPE_FILTER
from ...engine.errors import InputError
from ...engine.model.rows import MAX_DEVICES, Cards, Device, Requirement, Selector, Shape
from ..mark_values import Marks, flag, number

PREFIX = "volcano.sh/vgpu-"
NUMBER = f"{PREFIX}number"
MEMORY = f"{PREFIX}memory"
PERCENTAGE = f"{PREFIX}memory-percentage"
CORES = f"{PREFIX}cores"
REGISTER = "volcano.sh/node-vgpu-register"
IDS = f"{PREFIX}ids-new"
MODE = f"{PREFIX}mode"
GROUP_POLICY = f"{PREFIX}podgroup-policy"
_USE_TYPE, _AVOID_TYPE = "nvidia.com/use-gputype", "nvidia.com/nouse-gputype"
_USE_UUID, _AVOID_UUID = f"{PREFIX}use-gpuuuid", f"{PREFIX}nouse-gpuuuid"
POD_KEYS = (IDS, MODE, GROUP_POLICY, _USE_TYPE, _AVOID_TYPE, _USE_UUID, _AVOID_UUID)

_UUID = "uuid"
_SIZE = "memory"


def records_in(text: str) -> list[list[str]]:
    return [[field.strip() for field in record.split(",")] for record in filter(str.strip, text.split(":"))]


def registered(text: str) -> tuple[tuple[Device, ...], list[str]]:
    return cards_of(records_in(text), REGISTER)


def cards_of(records: Iterable[list[str]], key: str) -> tuple[tuple[Device, ...], list[str]]:
    """A node's cards, and warnings. `key` is the annotation that has the records."""
    devices, warnings = [], []
    for fields in records:
        if len(fields) < 5:
            raise InputError(f"{key}: {','.join(fields)!r:.80} is not uuid,slots,memory,type,healthy,mode")
        uuid, model = fields[0], fields[3]
        slots, memory = (number({key: field}, key) or 0 for field in fields[1:3])
        healthy = bool(flag({key: fields[4]}, key) and slots and memory)
        if fields[5:6] == ["mig"]:
            healthy, warnings = False, [f"{key}: gangpack does not choose MIG geometries, so such cards are idle"]
        devices.append(Device(uuid, memory, healthy, slots, ((_SIZE, str(memory)), (MODEL, model), (_UUID, uuid))))
    if len(devices) > MAX_DEVICES:
        raise InputError(f"{key}: has more cards than the limit of {MAX_DEVICES}")
    if len({device.name for device in devices}) < len(devices):
        raise InputError(f"{key}: lists a card twice")
    return tuple(devices), warnings


def unsupported(annotations: Marks) -> str | None:
    if annotations.get(MODE, "hami-core") != "hami-core":
        return f"metadata.annotations[{MODE}]: gangpack shares cards only in hami-core mode"
    if annotations.get(GROUP_POLICY) == "spread":
        return f"metadata.annotations[{GROUP_POLICY}]: gangpack does not keep a gang's pods on different cards"
    return None


def asked(requests: Mapping[str, int], annotations: Marks) -> Cards:
    """What the one container with vGPU resources asks for."""
    if NUMBER not in requests and MEMORY not in requests:
        raise InputError(f"spec.containers: {CORES} and {PERCENTAGE} need {NUMBER}")
    for resource, highest in ((NUMBER, MAX_DEVICES), (MEMORY, 2**31 - 1), (PERCENTAGE, 100), (CORES, 100)):
        if requests.get(resource, 0) > highest:
            raise InputError(f"spec.containers: {resource}: {requests[resource]} is more than {highest}")
    percentage = requests.get(PERCENTAGE, 0 if MEMORY in requests else 100)
    memory = 0 if percentage else requests[MEMORY]
    return _cards(requests.get(NUMBER, 1), requests.get(CORES, 0), memory, percentage, _selector(annotations))


def held(annotations: Marks) -> Cards | None:
    """What a bound pod was given. Where that differs between its cards, the most counts for each."""
    memory, cores = Counter[str](), Counter[str]()
    for record in filter(str.strip, annotations.get(IDS, "").replace(";", ":").split(":")):
        fields = record.split(",")
        if len(fields) < 4:
            raise InputError(f"{IDS}: {record!r:.80} is not uuid,type,memory,cores")
        memory[fields[0]] += number({IDS: fields[2]}, IDS) or 0
        cores[fields[0]] += number({IDS: fields[3]}, IDS) or 0
    if not 0 < len(memory) <= MAX_DEVICES:
        return None
    cards = (Requirement(HELD, "In", tuple(sorted(memory))), *_selector(annotations))
    return _cards(len(memory), min(max(cores.values()), 100), min(max(1, *memory.values()), 2**31 - 1), 0, cards)


def _cards(count: int, cores: int, memory: int, percentage: int, selector: Selector) -> Cards:
    if cores < 100:
        return Cards(count, cores * 10, memory, percentage * 10, selector)
    # All of the cores means the card alone. Taking all of its memory keeps out pods that ask for no cores.
    large_enough = (Requirement(_SIZE, "Gt", (str(memory - 1),)),) if memory else ()
    return Cards(count, 1000, 0, 1000, selector + large_enough)


def _selector(annotations: Marks) -> Selector:
    def words(key: str) -> tuple[str, ...]:
        return tuple(sorted({word.strip() for word in annotations.get(key, "").split(",")} - {""}))

    selector = []
    if found := words(_USE_UUID):
        selector.append(Requirement(_UUID, "In", found))
    if found := words(_AVOID_UUID):
        selector.append(Requirement(_UUID, "NotIn", found))
    if found := words(_USE_TYPE):
        selector.append(Requirement(TYPE_FILTER + ",".join(found).upper(), "Exists"))
    if found := words(_AVOID_TYPE):
        selector.append(Requirement(TYPE_FILTER + ",".join(found).upper(), "DoesNotExist"))
    return tuple(selector)


def assignment(shape: Shape, node: str, devices: Sequence[Device], now: float) -> dict[str, str]:
    """The annotations from which the device plugin learns a pod's cards."""
    cards = shape.cards or Cards()
    # A pod that has its cards alone is still limited to the memory that it asked for.
    limit = next((int(each.values[0]) + 1 for each in cards.selector if each.key == _SIZE), cards.memory)
    ids = "".join(
        f"{device.name},NVIDIA,{limit or device.memory * cards.memory_milli // 1000},{cards.milli // 10}:"
        for device in devices
    )
    return {
        IDS: ids,
        "volcano.sh/devices-to-allocate": ids,
        f"{PREFIX}node": node,
        f"{PREFIX}time": str(int(now)),
        "volcano.sh/bind-time": str(int(now)),
        "volcano.sh/bind-phase": "allocating",
    }
