"""Follows the nodes that are held for the later stages of workloads whose controllers make pods in stages."""

from collections.abc import Callable, Iterable, Iterator

from ..cache.cache import InformerCache
from ..cache.ownership import Name
from ..decisions import Eviction, Placement


class Stages:
    """Owns the placeholders of staged gangs. Their pods are bound as they come, since each stage waits for the last."""

    def __init__(self, cache: InformerCache, is_queued_job: Callable[[Placement], bool]) -> None:
        self._cache, self._is_queued_job = cache, is_queued_job
        self._held: dict[tuple[str, str, str, int], Placement] = {}

    def route(self, bindings: Iterable[Placement], victims: Iterable[Eviction]) -> list[Placement]:
        """Keeps the placeholders of staged gangs, and returns the other bindings."""
        if evicted := {victim.key for victim in victims if victim.uid is None}:
            self._held = {slot: hold for slot, hold in self._held.items() if hold.key not in evicted}
        others = []
        for placement in bindings:
            slot = placement.namespace, placement.gang, placement.pod_set, placement.rank
            if placement.uid is None and not self._is_queued_job(placement):
                self._held[slot] = placement
                continue
            if (hold := self._held.pop(slot, None)) and hold.node == placement.node:
                placement.planned = hold.planned
            others.append(placement)
        return others

    def holds(self) -> Iterator[Placement]:
        if self._held:
            names = set(filter(self._is_starting, {slot[:2] for slot in self._held}))
            self._held = {slot: hold for slot, hold in self._held.items() if slot[:2] in names}
        yield from self._held.values()

    def _is_starting(self, name: Name) -> bool:
        ownership = self._cache.ownership
        gangs = (key for key in ownership.gangs_under(name) if key[1:] == name)
        return any(ownership.has_begun(key) and not ownership.gangs[key].finished for key in gangs)
