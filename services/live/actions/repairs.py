"""Mends what gangpack's own actions have left: gangs that they broke, and nodes that two schedulers filled at once."""

import time
from collections import OrderedDict
from collections.abc import Iterable, Iterator

import pyarrow as pa

from ....engine.plan.overfull import OVERFULL as OVERFULL_WARNING
from ..cache.cache import InformerCache
from ..cache.ownership import Name
from ..decisions import Eviction, Placement
from ..options import Options
from ..status.statuses import Statuses
from .evictor import OVERFULL

#: How long after a binding or eviction a gang's state counts as our doing.
_RECENT = 60.0
_NO_ROOM = frozenset(("Capacity", "Fragmentation", "Constraints", "Topology", "Quota", "Queued", "SearchLimit"))


class Repairs:
    """Owns the gangs that were recently placed or preempted, and the pods that were recently bound, oldest first."""

    def __init__(self, cache: InformerCache, statuses: Statuses, options: Options) -> None:
        self._cache, self._statuses, self._delay = cache, statuses, options.overfull_delay
        self._gangs: OrderedDict[Name, float] = OrderedDict()
        self._nodes: OrderedDict[str, list[tuple[float, Placement]]] = OrderedDict()
        self._overfull_since: dict[str, float] = {}

    def note(self, bindings: Iterable[Placement], victims: Iterable[Eviction]) -> None:
        now = time.monotonic()
        names = {(each.namespace, each.gang) for each in victims if each.preemptor}
        for placement in bindings:
            names.add((placement.namespace, placement.gang))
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
        return [*self._of_broken_gangs(), *self._of_overfull_nodes(warnings, now)]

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
        for node in (node for node, since in self._overfull_since.items() if now - since >= self._delay):
            for _, each in self._nodes.pop(node):
                pod = self._cache.pod(each.key)
                if pod and (pod.uid, pod.node, pod.state) == (each.uid, node, "active"):
                    yield Eviction(each.namespace, each.pod, each.uid, each.gang, node, None, OVERFULL)
