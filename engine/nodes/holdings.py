"""What a pod was given stays the same devices when its claims or its node's slices change. Sets of devices are ints."""

from functools import lru_cache

from ...kernels.allocator import assignment
from ..model.rows import CARDS, MAX_DEVICES, MAX_INDEXES, Demand, DeviceId, Inventory

#: For each index of a device, its new one.
Renumbering = dict[int, int]


def holding(held: int) -> bytes:
    """As the kernels read it."""
    return held.to_bytes(2 * MAX_INDEXES // 8, "little")


@lru_cache(maxsize=1024)
def by_request(inventory: bytes, demand: bytes, held: int) -> list[list[int]] | None:
    """The indexes of the held devices that serve each request. Null if they do not serve the demand."""
    return assignment(inventory, demand, holding(held))


def carried_over(held: int, old: Demand, new: Demand, inventory: Inventory) -> int:
    """For a pod whose claim has become shared, or its own, or has been allocated."""
    if (found := by_request(inventory.words, old.words, held)) is None:
        return held
    given = {name: sum(1 << index for index in each) for name, each in zip(old.requests, found, strict=True)}
    result = held & CARDS & ~sum(given.values()) & ~old.allocated | new.allocated
    for place, name in enumerate(new.requests):
        result |= given.get(name, 0) << MAX_INDEXES * (place < new.shared_requests)
    return result


def _indexes(inventory: Inventory) -> dict[DeviceId, int]:
    return {
        x: at
        for devices, first in ((inventory.gpus, 0), (inventory.others, MAX_DEVICES))
        for at, x in enumerate(devices, first)
    }


def renumbering(old: Inventory | None, new: Inventory | None) -> Renumbering | None:
    """Null if no device has moved. Cards that are in no slice keep their indexes."""
    if old is None or new is None or (old.gpus, old.others) == (new.gpus, new.others):
        return None
    now, cards = _indexes(new), () if old.gpus and new.gpus else range(MAX_DEVICES)
    return {index: index for index in cards} | {at: now[each] for each, at in _indexes(old).items() if each in now}


def renumbered(held: int, indexes: Renumbering) -> int:
    return sum({(held >> old + at & 1) << new + at for old, new in indexes.items() for at in (0, MAX_INDEXES)})
