"""The domains that come closest to holding a gang, and what each lacks."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...engine.gangs.info import GangInfo
from ...engine.model.quantity import quantity
from ...engine.nodes.tree import Tree
from ...engine.plan.words import counted
from ...engine.storage.arrays import Array
from ...engine.storage.resources import with_pod
from ...kernels import records
from ..partition import Partition
from ..sandbox import Sandbox
from .funnel import Funnel

_MOST_DOMAINS, _MOST_PARTS = 5, 4


class Candidate(NamedTuple):
    #: Null for the whole gang.
    pod_set: str | None
    tree: Tree
    level: Partition
    domain: int
    nodes: int
    needed: int
    room: int
    capacity: int
    lacks: str | None
    #: For the pods that are shortest of room here.
    funnel: Funnel


class _Leaf(NamedTuple):
    funnel: Funnel
    needed: int
    waiting: int


def closest_domains(box: Sandbox, info: GangInfo, option: int, leaves: dict[int, Funnel]) -> list[Candidate]:
    """For each part of the gang that requires a level, or else for all of it in the whole cluster."""
    gang_status, arrays = info.gang_status, box.arrays
    if not gang_status or not leaves or not box.cache.cluster.nodes.present.any():
        return []
    first = arrays.options.rows["first_fit"][gang_status.options.first + option]
    fits = arrays.fits.rows[first : first + len(gang_status.parts)]
    levels = fits["required"]
    if box.engine.config.hold_preferred:
        levels = np.where(levels > 0, levels, fits["preferred"])
    tree = box.cache.cluster.trees[gang_status.options.options[option].tree]
    ends = arrays.parts.rows["end"][info.first_part : info.first_part + len(levels)] - info.first_part
    distinct: dict[object, int] = {}
    for place in np.flatnonzero(levels).tolist():
        if under := frozenset(id(leaves[each]) for each in range(place, ends[place]) if each in leaves):
            distinct.setdefault((levels[place], under), place)
    places = list(distinct.values())[:_MOST_PARTS] or [0]
    return [each for place in places for each in _closest(box, info, tree, int(levels[place]), place, leaves)]


def _leaves_under(box: Sandbox, info: GangInfo, top: int, funnels: dict[int, Funnel]) -> list[_Leaf]:
    assert info.gang_status
    parts, rows = info.gang_status.parts, box.arrays.parts.rows[info.first_part :]
    forced, found = {top}, dict[int, _Leaf]()
    for place in range(top, rows["end"][top] - info.first_part):
        part, parent = parts[place]
        if parent in forced and parts[parent][0].min_parts is None:
            forced.add(place)
        if funnel := funnels.get(place):
            _, needed, waiting = found.get(id(funnel), (None, 0, 0))
            needed += max(0, part.minimum - int(rows["have"][place])) * (place in forced)
            found[id(funnel)] = _Leaf(funnel, needed, waiting + int(rows["waiting"][place]))
    return list(found.values())


def _in_slices(tree: Tree, level: Partition, funnel: Funnel, counts: Array) -> Array:
    """Pods per domain, counting only whole slices."""
    for layer in reversed(range(funnel.fit["slices"])):
        inner = Partition(tree, max(level.number, int(funnel.fit["slice_level"][layer])))
        sums = inner.sums(counts)
        counts = np.zeros_like(counts)
        counts[inner.first_nodes] = sums - sums % funnel.fit["slice_size"][layer]
    return level.sums(counts)


def _closest(
    box: Sandbox, info: GangInfo, tree: Tree, number: int, place: int, funnels: dict[int, Funnel]
) -> Iterator[Candidate]:
    assert info.gang_status
    part, record = info.gang_status.parts[place][0], box.arrays.parts.rows[info.first_part + place]
    level, leaves = Partition(tree, number), _leaves_under(box, info, place, funnels)
    needed = max(part.least() - int(record["have"]), sum(leaf.needed for leaf in leaves)) or part.step
    wanted, waiting = np.array([leaf[1:] for leaf in leaves]).T[:, :, None]

    def room_in(counts: Array) -> Array:
        """Room for pods of one set does not make up for those that another set needs."""
        total = np.minimum(counts, waiting).sum(axis=0)
        room: Array = np.minimum(total, needed - np.maximum(0, wanted - counts).sum(axis=0))
        return room

    counts = np.array([_in_slices(tree, level, leaf.funnel, leaf.funnel.room) for leaf in leaves])
    room = room_in(counts)
    capacity = room_in(np.array([_in_slices(tree, level, leaf.funnel, leaf.funnel.capacity) for leaf in leaves]))
    usable = np.any([leaf.funnel.usable for leaf in leaves], axis=0)
    nodes, pods = level.sums(usable), box.pods[record["first_pod"] : record["end_pod"]]
    homes = np.unique(level.of_node[pods["node"][pods["state"] >= records.BOUND]])
    eligible = homes if len(homes) else np.flatnonzero((nodes > 0) | (number == 0))
    free = np.maximum(box.arrays.free[:, : len(usable)], 0) * usable
    order = np.lexsort((-level.sums(free[records.GPU])[eligible], -capacity[eligible], -room[eligible]))
    for domain in eligible[order[:_MOST_DOMAINS]].tolist():
        lacks = _lacks(box, leaves, needed, free[:, level.of_node == domain])
        if not lacks and not any(leaf.funnel.capacity[level.of_node == domain].any() for leaf in leaves):
            lacks = "a node that could take one of its pods"
        elif not lacks and room[domain] < needed:
            lacks = f"room for {counted(needed - room[domain], 'pod')}: enough is free, but not where they can use it"
        shortest = leaves[int(np.argmax(wanted[:, 0] - counts[:, domain]))].funnel
        figures = int(nodes[domain]), needed, int(room[domain]), int(capacity[domain])
        name = next(each.name for each, _ in part.walk() if each.name) if place and len(leaves) == 1 else None
        yield Candidate(name, tree, level, domain, *figures, lacks or None, shortest)


def _lacks(box: Sandbox, leaves: list[_Leaf], needed: int, free: Array) -> str:
    """Where it is open which pods make up the minimum, the least that any of them asks for is counted."""
    requests = [Counter(dict(with_pod(leaf.funnel.part.shape.requests))) for leaf in leaves if leaf.funnel.part.shape]
    rest, texts = needed - sum(leaf.needed for leaf in leaves), []
    for index, name in enumerate(box.cache.resources.names):
        demand = sum(each[name] * leaf.needed for each, leaf in zip(requests, leaves, strict=True))
        short = demand + rest * min(each[name] for each in requests) - sum(free[index].tolist())
        if short > 0:
            texts.append(f"{quantity(name, short)} {name}")
    return ", ".join(texts)
