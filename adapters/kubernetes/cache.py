"""Clusters repeat a few values many times, so each distinct one is converted once."""

from typing import TypeVar

import msgspec

K = TypeVar("K")
V = TypeVar("V")

_ENTRIES = 4096

#: A hashable stand-in for decoded JSON. Unlike a tuple, it tells `true` from `1`.
fingerprint = msgspec.json.Encoder().encode


def remember(cache: dict[K, V], key: K, value: V) -> V:
    """Stores a value. A full cache starts afresh, which keeps a hit as cheap as a plain lookup."""
    if len(cache) >= _ENTRIES:
        cache.clear()
    cache[key] = value
    return value
