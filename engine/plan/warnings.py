"""What the user should know about the input, though it stops no gang."""

from functools import cached_property

import pyarrow as pa

from ..cache.cache import Cache
from ..model.rows import short_kind
from ..storage.store import Store
from . import schemas
from .columns import table_of
from .damage import Damage, damage_lines
from .overfull import Line, Overfull

_UNRESTRICTED = "its node group rules have no effect, because the scheduler's settings lack the nodegroup plugin"
_CONSEQUENCES = {
    "PriorityClass": "gangs that name one have priority 0",
    "WorkloadPriorityClass": "gangs that name one have priority 0",
    "ResourceFlavor": "flavors select no nodes and add no tolerations",
    "Topology": "levels come from the config or from well-known labels",
    "RuntimeClass": "pods that do not exist yet are planned without their overhead and node selection",
    "Namespace": "namespace selectors see only names",
    "PersistentVolumeClaim": "the node affinity of volumes is not checked",
    "PersistentVolume": "the node affinity of volumes is not checked",
}


def _unexported(kind: str) -> Line:
    name, dot, group = kind.partition(".")
    plural = name.lower().removesuffix("y") + ("ies" if name.endswith("y") else "es" if name.endswith("s") else "s")
    consequence = _CONSEQUENCES.get(
        name, "gangs that name one are planned without quota or flavors, and preempt by priority"
    )
    return (
        name,
        "",
        "",
        f"the input has none, so {consequence}; export them with: kubectl get {plural}{dot}{group} -A -o json",
    )


def _missing_settings(place: str | None) -> list[Line]:
    if place is None:
        return []
    namespace, _, name = place.partition("/")
    return [("ConfigMap", namespace, name, "its settings are missing or unreadable, so nothing is evicted")]


class Warnings:
    """Never changes, so that plans can share it."""

    def __init__(
        self,
        notices: frozenset[Line] = frozenset(),
        version: int = 0,
        others: tuple[Line, ...] = (),
        damaged: tuple[Damage, ...] = (),
    ) -> None:
        self._notices, self._version, self._others, self._damaged = notices, version, others, damaged

    def with_damage(self, damaged: tuple[Damage, ...]) -> "Warnings":
        return self if damaged == self._damaged else Warnings(self._notices, self._version, self._others, damaged)

    def updated(self, store: Store, cache: Cache, overfull: Overfull) -> "Warnings":
        others = (
            *(_unexported(kind) for kind, gangs in cache.loader.missing.items() if gangs),
            *((row.kind, "", row.name, message) for row, message in cache.cluster.tiers.warnings),
            *((row.kind, row.namespace, row.name, _UNRESTRICTED) for row in cache.queues.unrestricted),
            *_missing_settings(cache.queues.settings.missing),
            *overfull.lines(cache),
        )
        if (store.notices_version, others) == (self._version, self._others):
            return self
        return Warnings(frozenset(store.notices), store.notices_version, others, self._damaged)

    @cached_property
    def table(self) -> pa.Table:
        lines = sorted(
            (short_kind(kind), *rest) for kind, *rest in (*self._notices, *self._others, *damage_lines(self._damaged))
        )
        return table_of(schemas.WARNINGS, lines)
