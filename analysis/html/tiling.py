"""Lays a tree of domains out on a grid, one cell per node, with gaps that widen with the level."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

#: The proportions of the whole map.
_ASPECT = 1.8
#: More domains than this are too narrow for their names.
_MOST_NAMED = 200


class Tile(NamedTuple):
    width: int
    height: int
    #: Each node's number, column and row.
    cells: list[tuple[int, int, int]]
    #: The name, column, row and width of each of the widest domains in it.
    labels: Sequence[tuple[str, int, int, int]] = ()
    #: The name, column, row and height of the strip that is kept free beside each of the narrowest.
    racks: Sequence[tuple[str, int, int, int]] = ()


def _rack(nodes: Sequence[int], name: str | None, aspect: float) -> Tile:
    """Up to 18 nodes stand in one column, as in a rack."""
    columns = 1 if len(nodes) <= 18 and aspect < _ASPECT else math.ceil(math.sqrt(len(nodes) * aspect))
    height = math.ceil(len(nodes) / columns)
    strip = name is not None
    cells = [(node, strip + place // height, place % height) for place, node in enumerate(nodes)]
    return Tile(cells[-1][1] + 1, height, cells, racks=[(name, 0, 0, height)] if name else [])


def _shelve(children: list[tuple[str, Tile]], gap: int, row_gap: int, aspect: float) -> Tile:
    """Left to right and then down, in rows that give about the wanted proportions."""
    area = sum((child.width + gap) * (child.height + row_gap) for _, child in children)
    length = sum(child.width + gap for _, child in children)
    rows = max(1, round(length / math.sqrt(area * aspect)))
    limit = length / rows
    cells, labels, racks = [], [], []
    x = y = width = height = 0
    for name, child in children:
        if x >= limit:
            x, y = 0, height + row_gap
        cells += [(node, x + column, y + row) for node, column, row in child.cells]
        racks += [(rack, x + column, y + row, size) for rack, column, row, size in child.racks]
        labels.append((name, x, y, child.width))
        width, height = max(width, x + child.width), max(height, y + child.height)
        x += child.width + gap
    return Tile(width, height, cells, labels, racks)


def _tile(nodes: Sequence[int], paths: Sequence[Sequence[str]], depth: int, aspect: float) -> Tile:
    below = len(paths[nodes[0]]) - depth
    if not below:
        return _rack(nodes, paths[nodes[0]][-1] if depth else None, aspect)
    groups = [(name, list(members)) for name, members in groupby(nodes, lambda node: paths[node][depth])]
    if len(groups) == 1 and below > 1:
        return _tile(nodes, paths, depth + 1, aspect)
    children = [
        (name, _tile(members, paths, depth + 1, aspect if len(groups) == 1 else 1.5)) for name, members in groups
    ]
    if below == 1:  # Racks have their names beside them, which also parts them.
        return _shelve(children, 0, 1, aspect)._replace(labels=())
    gap = min(2 * below - 2, 4)
    # The widest domains have their names above them.
    headroom = math.ceil(math.sqrt(len(nodes)) / 30) if aspect == _ASPECT and len(groups) <= _MOST_NAMED else 0
    return _shelve(children, gap, max(gap, headroom) + 1, aspect)


def tiling(paths: Sequence[Sequence[str]]) -> Tile:
    """The paths are equally long, and in tree order."""
    return _tile(range(len(paths)), paths, 0, _ASPECT)
