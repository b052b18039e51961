"""Hands out runs of indexes, shares them by key, and takes back those that nothing refers to any more."""

from collections.abc import Hashable, Iterator
from itertools import chain
from operator import itemgetter
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from .forking import Mutable

Key = TypeVar("Key", bound=Hashable)
Indexes = NDArray[Any]


def indexes_in(firsts: Indexes, counts: Indexes) -> Indexes:
    """Every index of some runs."""
    starts: Indexes = np.repeat(firsts - (np.cumsum(counts) - counts), counts)
    return starts + np.arange(len(starts))


class Runs(Mutable):
    """Owns the indexes below `size`, and knows which runs of them are vacant."""

    def __init__(self) -> None:
        self.size = 0
        self.vacant = 0
        #: The first index of each vacant run, by its length.
        self._runs: dict[int, list[int]] = {}
        #: How many more runs must be given back to pay for merging them.
        self._until_merge = 0

    def take(self, count: int = 1) -> int:
        """The first of `count` adjacent indexes, from the shortest vacant run that is long enough."""
        if 0 < count <= self.vacant and (length := self._shortest(count)):
            first = self._runs[length].pop()
            if not self._runs[length]:
                del self._runs[length]
            self.vacant -= length
            self.give_back(first + count, length - count)
            return first
        self.size += count
        self._make_room()
        return self.size - count

    def _shortest(self, count: int) -> int:
        """The least length of a vacant run that is long enough, or 0."""
        if count in self._runs:
            return count
        if self._until_merge < 0 and max(self._runs) < count:
            self._merge()
        return min((each for each in self._runs if each >= count), default=0)

    def _make_room(self) -> None:
        """For subclasses that store something at each index."""

    def give_back(self, first: int, count: int = 1) -> None:
        if count:
            self._runs.setdefault(count, []).append(first)
            self.vacant += count
            self._until_merge -= 1

    def _merge(self) -> None:
        """Join vacant runs that touch, so that longer ones can be served."""
        firsts = np.fromiter(chain.from_iterable(self._runs.values()), np.intp)
        ends = firsts + np.repeat(list(self._runs), list(map(len, self._runs.values())))
        firsts.sort()
        ends.sort()
        apart = firsts[1:] != ends[:-1]
        firsts, ends = firsts[np.append(True, apart)], ends[np.append(apart, True)]
        self._runs, self._until_merge = {}, 16 + len(firsts) // 2
        for first, length in zip(firsts.tolist(), (ends - firsts).tolist(), strict=True):
            self._runs.setdefault(length, []).append(first)


class Sweep:
    """Owns the allowance of one round of garbage collection, which bounds its time."""

    def __init__(self, allowance: int) -> None:
        self.allowance = allowance

    def unused(self, indexes: Indexes, *used: Indexes) -> list[int]:
        """Those of the indexes that are in none of `used`, as far as the allowance goes. Negatives are no index."""
        if not len(indexes):
            return []
        top = indexes.max() + 1
        is_used = np.zeros(top + 2, np.bool_)
        for each in used:
            is_used[each.clip(-1, top)] = True
        found: list[int] = indexes[~is_used[indexes]][: self.allowance].tolist()
        self.allowance -= len(found)
        return found


class Interned(Mutable, Generic[Key]):
    """Owns runs that are written once for a key and then shared, until a sweep finds them unused."""

    def __init__(self, runs: Runs) -> None:
        #: The first index of each key's run.
        self.first: dict[Key, int] = {}
        self._runs = runs
        self._entries: dict[int, tuple[Key, int]] = {}

    def __len__(self) -> int:
        return len(self.first)

    def add(self, key: Key, count: int = 1) -> int:
        """Take a run for a new key. The caller writes it."""
        first = self.first[key] = self._runs.take(count)
        self._entries[first] = (key, count)
        return first

    def key_at(self, first: int) -> Key:
        return self._entries[first][0]

    def firsts(self) -> Indexes:
        return np.fromiter(self._entries, np.intp, len(self._entries))

    def indexes(self) -> Indexes:
        return indexes_in(self.firsts(), np.fromiter(map(itemgetter(1), self._entries.values()), np.intp))

    def sweep(self, sweep: Sweep, *used: Indexes) -> list[tuple[Key, int]]:
        """Give back the runs whose first index is not used. Returns their keys and first indexes."""
        return list(self._drop(sweep.unused(self.firsts(), *used)))

    def _drop(self, firsts: list[int]) -> Iterator[tuple[Key, int]]:
        for first in firsts:
            key, count = self._entries.pop(first)
            del self.first[key]
            self._runs.give_back(first, count)
            yield key, first
