"""A topology as arrays, laid out as the kernels' Tree is. A tree never changes once built."""

from array import array
from bisect import insort
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..storage.arrays import Array


class Level(NamedTuple):
    name: str
    #: Per node, an index into `values`, or -1.
    codes: Array
    values: Sequence[str]
    #: The indexes of `values` in alphabetical order, if they are known.
    in_order: Array | None = None


def _ranks(level: Level) -> Array:
    """Each node's value as its place in alphabetical order."""
    ranks = np.full(len(level.values) + 1, -1, np.int32)
    order = sorted(range(len(level.values)), key=level.values.__getitem__) if level.in_order is None else level.in_order
    ranks[order] = np.arange(len(level.values))
    return ranks.take(level.codes)


def _sort_keys(levels: Sequence[Level], names: Level) -> list[Array]:
    """A node without a value at some level is grouped there by what lies under it, apart from unrelated nodes."""
    keys = [_ranks(names)]
    for level in reversed(levels):
        ranks = _ranks(level)
        keys.append(np.where(ranks >= 0, ranks, len(level.values) + keys[-1]))
    return keys[::-1]


def _reordered(order: Array, moved: Array, keys: list[Array]) -> Array:
    """An earlier order of the nodes, with a few put where their keys now say."""
    stays = np.ones(len(keys[0]), np.bool_)
    stays[moved] = False
    nodes = array("i", order[stays[order]].tobytes())
    for node in moved.tolist():
        insort(nodes, node, key=lambda each: [key[each] for key in keys])
    return np.array(nodes, np.int32)


class Tree:
    """Owns the order of the nodes, and the domains that they form at each level."""

    def __init__(self, levels: Sequence[Level], names: Level, earlier: "tuple[Tree, Array] | None" = None) -> None:
        """`earlier` saves sorting: a tree of the same levels, and the few nodes that are new or changed since."""
        self.levels = tuple(levels)
        self.names = names
        keys = _sort_keys(levels, names)
        size = len(names.codes)
        self.order: Array = (
            _reordered(earlier[0].order, earlier[1], keys) if earlier else np.lexsort(keys[::-1]).astype(np.int32)
        )
        self.position = np.empty(size + 1, np.int32)
        self.position[self.order] = np.arange(size)
        #: For the root and each kept level, the position at which each of its domains starts.
        self.firsts = [np.zeros(1, np.intp)]
        #: A named level's kept level. Named levels count from 1, and the one after the last is that of nodes.
        self.level_of = [0]
        opens = np.arange(size) == 0
        for key in keys:
            ordered = key.take(self.order)
            opens[1:] |= ordered[1:] != ordered[:-1]
            if len(self.firsts) == 1 or np.count_nonzero(opens) > len(self.firsts[-1]):
                self.firsts.append(np.flatnonzero(opens))
            self.level_of.append(len(self.firsts) - 1)
        self.starts = [0, *np.cumsum([len(firsts) for firsts in self.firsts]).tolist()]
        self._link()

    def _link(self) -> None:
        total = self.starts[-1]
        self.parent = np.full(total, -1, np.int32)
        self.first_child = np.full(total + 1, total, np.int32)
        for level in range(1, len(self.firsts)):
            upper, lower = self.firsts[level - 1], self.firsts[level]
            above, first, end = self.starts[level - 1 : level + 2]
            children = np.searchsorted(lower, upper)
            self.first_child[above:first] = first + children
            self.parent[first:end] = np.repeat(np.arange(above, first), np.diff(children, append=len(lower)))

    def domain_at(self, named: int, positions: Array) -> Array:
        """For each position, its domain's number within a named level."""
        return np.searchsorted(self.firsts[self.level_of[named]], positions, "right") - 1

    def path(self, position: int, named: int) -> list[str]:
        """The values that the node at a position has, down to a named level."""
        node = self.order[position]
        levels = (*self.levels, self.names)[:named]
        return [level.values[code] for level in levels if (code := level.codes[node]) >= 0]
