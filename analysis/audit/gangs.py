"""Checks that running gangs still have what they were promised."""

from collections.abc import Iterator
from functools import partial

from ...engine.cache.cache import Cache
from ...engine.gangs.flavors import flavors_of_running
from ...engine.gangs.info import GangInfo, GangStatus
from ...engine.gangs.members import Member
from ...engine.gangs.structure import Part
from ...engine.model.rows import short_kind
from ...engine.nodes.levels import Levels, Named, Question
from ...engine.plan.messages import level_title
from ...engine.plan.words import counted, some
from ..partition import Partition
from .findings import Finding, grouped

Partitions = dict[tuple[int, int], Partition]


def check_gangs(cache: Cache) -> Iterator[Finding]:
    partitions: Partitions = {}
    for _, info in sorted(cache.loader.loaded.items()):
        if gang_status := _running(info):
            subject = f"{short_kind(gang_status.row.kind)} {gang_status.row.namespace}/{gang_status.row.name}"
            for message in broken_levels(cache, info, partitions):
                yield Finding("broken-level", subject, message)
            if is_under_minimum(info):
                yield Finding("under-minimum", subject, _shortfall(gang_status.parts[0][0]))


def _running(info: GangInfo) -> GangStatus | None:
    status = info.gang_status
    return status if status and not status.row.finished and status.parts and status.parts[0][0].held() else None


def is_under_minimum(info: GangInfo) -> bool:
    status = _running(info)
    return bool(status and not status.row.independent and not status.parts[0][0].is_met(Part.held))


def broken_levels(cache: Cache, info: GangInfo, partitions: Partitions) -> list[str]:
    status = _running(info)
    return list(dict.fromkeys(_broken_levels(cache, info, status, partitions))) if status else []


def _shortfall(root: Part) -> str:
    if root.held() < root.least():
        return f"it runs {root.held()} of the {counted(root.least(), 'pod')} that it needs"
    for part, _ in root.walk():
        if part.name and part.held() < part.minimum:
            return f"it runs {part.held()} of the {counted(part.minimum, 'pod')} that pod set {part.name} needs"
    return "too few of its groups run all the pods that they need"


def _promises(gang_status: GangStatus) -> Iterator[tuple[str, Named, Part, list[Member]]]:
    """Each set of pods that must share a domain: its title, the level, and the part that it belongs to."""
    for part, parent in gang_status.parts:
        members = [member for leaf, _ in part.walk() for member in leaf.members if member.node]
        if part.locality and part.locality.required:
            title = f"pods of pod set {part.name}" if part.name and parent >= 0 else "pods"
            yield title, Named(part.locality.tree, part.locality.required, True), part, members
        for layer in part.slices:
            assert part.pod_set and part.pod_set.locality
            # Pods that state no index were ranked here, and may have been ranked otherwise when they were placed.
            slices = {each: each.ranks[0] // layer.size for each in members if each.pod and each.pod.index is not None}
            for number, run in grouped(slices, slices.get).items():
                title = f"ranks {number * layer.size} to {(number + 1) * layer.size - 1} of pod set {part.name}"
                yield title, Named(part.pod_set.locality.tree, layer.level, True), part, run


def _broken_levels(cache: Cache, info: GangInfo, gang_status: GangStatus, partitions: Partitions) -> Iterator[str]:
    nodes = cache.cluster.nodes
    for title, named, part, members in _promises(gang_status):
        slots = [nodes.slots[each.node] for each in members if each.node and nodes.exists(each.node)]
        if len(set(slots)) < 2:
            continue
        levels = cache.references.finder.resolve(Question(_topology_of(cache, info, gang_status, part), (named,)))
        if not isinstance(levels, Levels):
            yield f"its required level cannot be checked: {levels.message}"
            continue
        key = levels.tree, levels.numbers[0]
        level = partitions[key] = partitions.get(key) or Partition(cache.cluster.trees[key[0]], key[1])
        domains = dict(zip(level.of_node[slots].tolist(), slots, strict=True))
        if len(domains) > 1:
            paths = {level.path(each) if level.placed[slot] else "none" for each, slot in domains.items()}
            yield f"its {title} must share one {level_title(named.level)}, and are in {some(sorted(paths))}"


def _topology_of(cache: Cache, info: GangInfo, gang_status: GangStatus, part: Part) -> tuple[str, ...] | None:
    """That of the flavor in which the part runs."""
    pod_set, node = next((leaf.pod_set, each.node) for leaf, _ in part.walk() for each in leaf.members if each.node)
    assert pod_set
    labels = partial(cache.references.nodes.ask, node, set())
    offers = flavors_of_running(
        gang_status.admission, gang_status.row, pod_set.name, info.flavors.get(pod_set.name, ()), labels
    )
    return next((offer.levels for offer in offers if offer and offer.levels), None)
