"""A dry run: logs what gangpack would do, and compares it with what another scheduler does."""

import time
from collections import Counter, OrderedDict
from typing import Any

from gangpack import Plan, Scheduler
from msgspec import structs

from ...engine.model.rows import Key
from ...engine.plan.totals import ACTUAL, totals
from . import logs
from .cache.cache import InformerCache
from .decisions import Eviction, Placement
from .metrics import Metrics

_SUMMARY_INTERVAL = 300.0
#: So many gangs are remembered, so that one does not count again when a pod of it is replaced.
_REMEMBERED = 100_000


class Shadow:
    """Owns the totals, the gangs that are counted in them, and those that run under their minimum."""

    def __init__(self, scheduler: Scheduler, cache: InformerCache, metrics: Metrics) -> None:
        self._scheduler, self._cache, self._metrics = scheduler, cache, metrics
        self._said: set[tuple[Key, str]] = set()
        self._totals: Counter[tuple[str, str]] = Counter()
        self._counted: OrderedDict[Key, None] = OrderedDict()
        self._partial: dict[Key, dict[str, Any]] = {}
        self._compared = self._summarized = time.monotonic()

    def note(self, plan: Plan, bindings: list[Placement], victims: list[Eviction]) -> None:
        """The plan is taken back, as it is not carried out."""
        said = {(each.key, "bind") for each in bindings} | {(each.key, "evict") for each in victims}
        for binding in (each for each in bindings if (each.key, "bind") not in self._said):
            logs.info("would bind", namespace=binding.namespace, pod=binding.pod, node=binding.node)
        for victim in (each for each in victims if (each.key, "evict") not in self._said):
            logs.info("would evict", **structs.asdict(victim))
        self._said = said
        if said:
            self._scheduler.forget(plan)

    def compare(self) -> None:
        """Looks at the gangs of the pods that were bound since the last call, and again at the partial ones."""
        now, cache = time.monotonic(), self._cache
        cache.flush()
        held = sum(gang["gpus"] for gang in self._partial.values())
        self._add({("partial_gpu_seconds", ACTUAL): held * (now - self._compared)})
        pods = [key[1:] for key in cache.newly_bound]
        pods += [(key.namespace, pod) for key, gang in self._partial.items() for pod in gang["pods"]]
        cache.newly_bound.clear()
        rows = [{"namespace": namespace, "pod": pod} for namespace, pod in pods]
        gangs = self._scheduler.compare(rows, now=time.time()).to_pylist() if rows else []
        before, self._partial, self._compared = self._partial, {}, now
        for gang in gangs:
            key = Key(gang["kind"], gang["namespace"], gang["name"])
            if gang["partial"]:
                self._partial[key] = gang
                self._add({("partial_gangs", ACTUAL): key not in before})
            elif key not in self._counted:
                self._count(key, gang)
        if now - self._summarized >= _SUMMARY_INTERVAL:
            self.summarize()

    def _count(self, key: Key, gang: dict[str, Any]) -> None:
        self._counted[key] = None
        if len(self._counted) > _REMEMBERED:
            self._counted.popitem(last=False)
        self._add(totals([gang]))
        spans = {name: dict(gang[name]) for name in ("domains", "planned_domains")}
        logs.info("compared", **key._asdict(), **spans, broken_levels=gang["broken_levels"], reason=gang["reason"])

    def _add(self, amounts: dict[tuple[str, str], Any]) -> None:
        self._totals.update(amounts)
        for measure, side in amounts:
            name, _, level = measure.partition("/")
            self._metrics.shadow[name].labels(side, *[level] * bool(level)).set(self._totals[measure, side])

    def summarize(self) -> None:
        self._summarized = time.monotonic()
        summary: dict[str, dict[str, float]] = {}
        for (measure, side), amount in sorted(self._totals.items()):
            summary.setdefault(side, {})[measure] = round(amount, 1)
        logs.info("shadow summary", **summary)
