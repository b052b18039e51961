"""Mends what gangpack's own actions have left: broken gangs, overfull nodes, and pins that nobody binds."""

import time
from collections import OrderedDict
from collections.abc import Iterable, Iterator

import pyarrow as pa
from msgspec import structs

from ....engine.model.rows import Pod, Row
from ....engine.plan.overfull import OVERFULL as OVERFULL_WARNING
from .. import logs
from ..cache.cache import InformerCache
from ..cache.ownership import Name
from ..decisions import Eviction, Placement
from ..options import Options
from ..status.statuses import Statuses
from .binder import Binder
from .evictor import OVERFULL, UNSCHEDULABLE

#: How long after a binding or eviction a gang's state counts as our doing.
_RECENT = 60.0
_NO_ROOM = frozenset(("Capacity", "Fragmentation", "Constraints", "Topology", "Quota", "Queued", "SearchLimit"))


class Repairs:
    """Owns the gangs that were recently placed or preempted, and the pods that were recently bound, oldest first."""

    def __init__(self, cache: InformerCache, statuses: Statuses, binder: Binder, options: Options) -> None:
        self._cache, self._statuses, self._binder, self._options = cache, statuses, binder, options
        self._gangs: OrderedDict[Name, float] = OrderedDict()
        self._nodes: OrderedDict[str, list[tuple[float, Placement]]] = OrderedDict()
        self._overfull_since: dict[str, float] = {}

    def note(self, bindings: Iterable[Placement], victims: Iterable[Eviction]) -> None:
        now = time.monotonic()
        names = {(each.namespace, each.gang) for each in victims if each.preemptor}
        for placement in bindings:
            names.add((placement.namespace, placement.gang))
            if placement.key in self._cache.gates.served:  # Its scheduler overfills no node.
                continue
            earlier = [each for each in self._nodes.pop(placement.node, ()) if each[0] > now - _RECENT]
            self._nodes[placement.node] = [*earlier, (now, placement)]
        for name in names:
            self._gangs[name] = now
            self._gangs.move_to_end(name)

    def evictions(self, warnings: pa.Table) -> list[Eviction]:
        """Call this once the statuses are those of the newest plan."""
        now = time.monotonic()
        while self._gangs and next(iter(self._gangs.values())) < now - _RECENT:
            self._gangs.popitem(last=False)
        while self._nodes and next(iter(self._nodes.values()))[-1][0] < now - _RECENT:
            self._nodes.popitem(last=False)
        self._doubt_inherited_pins(now)
        return [*self._of_broken_gangs(), *self._of_overfull_nodes(warnings, now), *self._of_refused_pins(now)]

    def _of_broken_gangs(self) -> Iterator[Eviction]:
        """Without room for its lost pods, the rest of such a gang does not wait for `repair_timeout`."""
        ownership = self._cache.ownership
        for name in self._statuses.short & self._gangs.keys():
            for status in self._statuses.named(name):
                if status.reason in _NO_ROOM and name in self._gangs:
                    del self._gangs[name]
                    for pod in ownership.pods_under(name):
                        if pod.node and self._statuses.nearest(ownership.ancestry(pod)) is status:
                            yield Eviction(pod.namespace, pod.name, pod.uid, name[1], pod.node, None, "Released")

    def _of_overfull_nodes(self, warnings: pa.Table, now: float) -> Iterator[Eviction]:
        """The kubelet gets the first word, as it may reject the other scheduler's pod."""
        rows = warnings.to_pylist() if self._nodes else ()
        nodes = {row["name"] for row in rows if row["kind"] == "Node" and row["message"].startswith(OVERFULL_WARNING)}
        if nodes := nodes & self._nodes.keys():
            nodes -= set(self._cache.foreign.values())  # a nominee is counted beside its victims
        self._overfull_since = {node: self._overfull_since.get(node, now) for node in nodes}
        for node in (
            node for node, since in self._overfull_since.items() if now - since >= self._options.overfull_delay
        ):
            for _, each in self._nodes.pop(node):
                pod = self._cache.pod(each.key)
                if pod and (pod.uid, pod.node, pod.state) == (each.uid, node, "active"):
                    yield Eviction(each.namespace, each.pod, each.uid, each.gang, node, None, OVERFULL)

    def _of_refused_pins(self, now: float) -> Iterator[Eviction]:
        """A pin cannot be changed, and nobody collects an unbound pod whose node has gone."""
        cache = self._cache
        for key, refusal in cache.gates.pinned.items():
            if refusal is None or (pod := cache.pod(key)) is None or pod.node is None:
                continue
            if now - refusal.since >= self._options.pin_timeout:
                # If it cannot be evicted, that is tried again later.
                cache.gates.pinned[key] = refusal._replace(since=now + self._options.refusal_timeout)
                logs.warning("a pinned pod is not bound", **key._asdict(), node=pod.node, cause=refusal.message)
                gang = [each for each in cache.ownership.ancestry(pod) if each in cache.entries][-1].name
                self._gangs[key.namespace, gang] = now
                self._gangs.move_to_end((key.namespace, gang))
                self._binder.avoid(key, gang, pod.node)
                yield Eviction(key.namespace, key.name, pod.uid, gang, pod.node, None, UNSCHEDULABLE)

    def _doubt_inherited_pins(self, now: float) -> None:
        """One that no scheduler takes up holds no room for long."""
        gates = self._cache.gates
        for key in list(gates.inherited):
            if key not in gates.pinned:
                gates.inherited.remove(key)
                self._cache.restore(key, "unbound")
            elif now - (gates.synced_at or now) > self._options.hold_timeout:
                self._cache.override(key, "unbound", _holding_nothing)


def _holding_nothing(row: Row) -> Row:
    return structs.replace(row, state="failed") if type(row) is Pod else row
