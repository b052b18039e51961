"""Writes inventories and demands as the words that `kernels/allocator.pxd` describes. Sets of devices are ints."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate, chain
from typing import NamedTuple

import msgspec

from ..model.rows import MAX_INDEXES
from ..nodes.holdings import holding

#: The kernel's limits.
MOST_REQUESTS, MOST_CONSTRAINTS, MOST_COUNTERS, MOST_PER_CLAIM = 128, 64, 1024, 32


class Request(NamedTuple):
    key: int
    #: 0 is all.
    devices: int
    #: The place after its last alternative.
    end: int
    claim: int
    constraints: int = 0
    optional: bool = False


class Constraint(NamedTuple):
    key: int
    distinct: bool


class Counters(NamedTuple):
    sizes: tuple[int, ...] = ()
    #: By a device's index: the place of each counter that it consumes, and the amount.
    consumed: tuple[tuple[int, tuple[tuple[int, int], ...]], ...] = ()


def _digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=8).digest()


@lru_cache(maxsize=4096)
def key_of(value: object) -> int:
    return int.from_bytes(_digest(msgspec.json.encode(value)), "little")


def _words(numbers: Iterable[int]) -> bytes:
    return b"".join([each.to_bytes(8, "little") for each in numbers])


def _set(devices: int) -> bytes:
    return devices.to_bytes(MAX_INDEXES // 8, "little")


@lru_cache(maxsize=1024)
def inventory(entries: tuple[tuple[int, int], ...], taken: int, counters: Counters) -> bytes:
    """`entries` are keys with their devices."""
    consumed = dict(counters.consumed)
    body = _set(taken) + _set(sum(1 << index for index in consumed)) + _words((len(entries), len(counters.sizes)))
    body += b"".join([_words((key,)) + _set(devices) for key, devices in sorted(entries)])
    if counters.sizes:
        each = [consumed.get(index, ()) for index in range(MAX_INDEXES)]
        body += _words(chain(counters.sizes, accumulate(map(len, each), initial=0), *chain.from_iterable(each)))
    return _digest(body) + body


def demand(
    requests: Sequence[Request],
    constraints: Sequence[Constraint],
    *,
    group: str,
    allocated: int,
    gpus: int,
    affects_cards: bool,
    is_fixed: bool,
    shared_requests: int,
) -> bytes:
    head = _words((gpus, affects_cards, is_fixed, shared_requests, len(requests), len(constraints)))
    body = head + _words(chain(*requests, *constraints))
    # Pods that differ only in what they have already, or in whom they share with, get the same answers.
    return _digest(body) + _words((key_of(group) if group else 0,)) + holding(allocated) + body
