"""The gangs that take part in a cycle, kept in their order."""

from array import array
from bisect import bisect_left

import numpy as np

from ..storage.arrays import Array
from ..storage.forking import Mutable
from .info import OrderKey

_SORT_ALL_FROM = 256


class Waiting(Mutable):
    """Owns the sorted keys of the waiting gangs, and their record indexes."""

    def __init__(self) -> None:
        self._keys: list[OrderKey] = []
        self._gangs = array("i")
        self._changes: dict[OrderKey, int | None] = {}

    def put(self, key: OrderKey, gang: int | None) -> None:
        """Null removes. Changes take effect at `sync`."""
        self._changes[key] = gang

    def sync(self) -> None:
        if len(self._changes) >= _SORT_ALL_FROM:
            merged = dict(zip(self._keys, self._gangs, strict=True)) | self._changes
            staying = {key: gang for key, gang in merged.items() if gang is not None}
            self._keys = sorted(staying)
            self._gangs = array("i", map(staying.__getitem__, self._keys))
            self._changes.clear()
        for key, gang in self._changes.items():
            at = bisect_left(self._keys, key)
            if at < len(self._keys) and self._keys[at] == key:
                del self._keys[at], self._gangs[at]
            if gang is not None:
                self._keys.insert(at, key)
                self._gangs.insert(at, gang)
        self._changes.clear()

    def gangs(self) -> Array:
        return np.frombuffer(self._gangs[:], np.int32)

    def bands(self) -> Array:
        """For each gang, a number that is equal for gangs of one priority and state of repair, and rises."""
        keys = self._keys
        bands, at = np.zeros(len(keys), np.int32), 0
        while at < len(keys):
            bands[at] = 1
            at = bisect_left(keys, (keys[at][0], keys[at][1] + 0.5), at)
        return np.cumsum(bands)
