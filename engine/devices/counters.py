"""The counters that partitionable devices consume, such as the memory slices of a GPU."""

import math
from collections import Counter as Tally
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from ..model.rows import MAX_DEVICES, Counter, DeviceSlice
from ..storage.resources import LARGEST
from .encoding import MOST_COUNTERS, Counters

#: A device's index, the place of its pool, and what it consumes.
Consumer = tuple[int, int, tuple[Counter, ...]]


class PoolCounters(NamedTuple):
    driver: str
    pool: str
    counters: tuple[Counter, ...]


def fault_in_counters(slices: Sequence[DeviceSlice], own: Sequence[DeviceSlice]) -> str | None:
    """Why a node cannot use its own slices of a pool."""
    wanted = _consumed(own)
    if not wanted:
        return None
    offered = [(counter.counter_set, counter.name) for each in slices for counter in each.counters]
    if len(set(offered)) < len(offered) or not wanted.issubset(offered):
        return "lacks a counter that a device consumes, or lists it twice"
    if not wanted.isdisjoint(_consumed([each for each in slices if each.node != own[0].node])):
        return "shares counters between nodes"
    return None


def _consumed(slices: Sequence[DeviceSlice]) -> set[tuple[str, str]]:
    kinds = {offer.consumes for each in slices for offer in each.devices}
    return {(counter.counter_set, counter.name) for each in kinds for counter in each}


@lru_cache(maxsize=256)
def numbered(pools: tuple[tuple[Counter, ...], ...], consumers: tuple[Consumer, ...]) -> Counters | None:
    """Null if the counters are too many, or too large to add up exactly."""
    offered = {(pool, x.counter_set, x.name): x.thousandths for pool, each in enumerate(pools) for x in each}
    amounts: dict[tuple[int, str, str], Tally[int]] = {}
    for index, pool, counters in consumers:
        for each in counters:
            if (key := (pool, each.counter_set, each.name)) in offered:
                amounts.setdefault(key, Tally())[index] += each.thousandths
    sizes: list[int] = []
    consumed: dict[int, list[tuple[int, int]]] = {}
    for key, by_device in amounts.items():
        unit = math.gcd(*by_device.values()) or 1
        for index, amount in by_device.items():
            consumed.setdefault(index, []).append((len(sizes), min(amount // unit, LARGEST)))
        sizes.append(offered[key] // unit)
    if len(sizes) > MOST_COUNTERS or max(sizes, default=0) >= LARGEST:
        return None
    return Counters(tuple(sizes), tuple((index, tuple(each)) for index, each in consumed.items()))


@lru_cache(maxsize=256)
def rival_gpus(counters: Counters) -> frozenset[int]:
    """The GPUs that cannot all be used at once, or not at all, which plain requests could not allow for."""
    gpus = [(index, each) for index, each in counters.consumed if index < MAX_DEVICES]
    total: Tally[int] = Tally()
    for _, each in gpus:
        total.update(dict(each))
    return frozenset(index for index, each in gpus if any(total[place] > counters.sizes[place] for place, _ in each))


@lru_cache(maxsize=256)
def least_contended_first(devices: tuple[tuple[Counter, ...], ...]) -> list[int]:
    """The places of some devices, by counter set and then by how many devices consume the same counters."""
    users = Tally((each.counter_set, each.name) for consumed in devices for each in consumed)
    sets = {name: place for place, name in enumerate(dict.fromkeys(consumed[0].counter_set for consumed in devices))}
    keys = [(sets[each[0].counter_set], sum(users[x.counter_set, x.name] for x in each)) for each in devices]
    return sorted(range(len(devices)), key=keys.__getitem__)
