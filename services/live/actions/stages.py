"""Follows the nodes that are held for pods that come later: a workload's next stage, or a member's replacement."""

from collections.abc import Iterable, Iterator

from ....engine.model.rows import Gang, source_key
from ..cache.cache import InformerCache
from ..cache.ownership import Name
from ..decisions import Eviction, Placement


class Stages:
    """Owns the placeholders of gangs that have begun. Their pods are bound as they come."""

    def __init__(self, cache: InformerCache) -> None:
        self._cache = cache
        self._held: dict[tuple[str, str, str, int], Placement] = {}

    def hold(self, placeholder: Placement) -> None:
        self._held[_slot(placeholder)] = placeholder

    def release(self, pod: Placement) -> Placement | None:
        return self._held.pop(_slot(pod), None) if self._held else None

    def drop(self, victims: Iterable[Eviction]) -> None:
        if evicted := {victim.key for victim in victims if victim.uid is None}:
            self._held = {slot: hold for slot, hold in self._held.items() if hold.key not in evicted}

    def holds(self) -> Iterator[Placement]:
        if self._held:
            names = set(filter(self._has_placeholders, {slot[:2] for slot in self._held}))
            stand_ins = {each.pod.name for listed in self._cache.stand_ins.by_group.values() for each in listed}
            self._held = {slot: hold for slot, hold in self._held.items() if slot[:2] in names or hold.pod in stand_ins}
        yield from self._held.values()

    def _has_placeholders(self, name: Name) -> bool:
        entries = filter(None, (self._cache.entries.get(source_key(row)) for row in self._cache.ownership.named(name)))
        return any(type(row) is Gang and row.placeholders and not row.finished for x in entries for row in x.applied)


def _slot(placement: Placement) -> tuple[str, str, str, int]:
    return placement.namespace, placement.gang, placement.pod_set, placement.rank
