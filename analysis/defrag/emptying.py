"""Frees the GPUs of whole domains, cheapest first, by moving their pods into domains that stay in use."""

from collections import Counter, deque
from typing import NamedTuple

import numpy as np

from ...engine.nodes.cluster import NodeRule
from ...engine.plan.words import counted
from ...engine.storage.arrays import Array
from ...engine.storage.store import id_of
from ...kernels import records
from ..partition import Partition
from ..sandbox import Sandbox, records_of
from .moving import Movables, relocate

_LARGEST_BATCH = 256


class Proposal(NamedTuple):
    goal: str
    gain: str
    #: By pod record.
    targets: dict[int, str]


def empty_domains(movables: Movables, level: Partition) -> list[Proposal]:
    """Domains are tried in batches that grow while they succeed, as one cycle per domain is slow in a large cluster."""
    work = _Work(movables, level)
    pending, size = deque(work.cheapest_first()), 1
    while pending:
        batch, doubtful = work.next_batch(pending, size), []
        while batch and (failed := work.attempt(batch)):
            doubtful += failed if len(batch) > 1 else []
            batch = [domain for domain in batch if domain not in failed]
        for domain in doubtful:
            if work.next_batch(deque([domain]), 1):
                work.attempt([domain])
        size = max(1, size // 2) if doubtful or not batch else min(2 * size, _LARGEST_BATCH)
    return [each for each in work.proposals.values() if each.targets]


def _using_gpus(movables: Movables) -> Array:
    box = movables.box
    using = movables.gpus > 0
    for info in {
        each.id: each for pod in box.engine.store.pods.values() if pod.shape.cards and (each := box.gang_of(pod))
    }.values():
        if info.pod_count == 1:
            using[info.first_pod] = True
        using[[index for index, _, member in records_of(info) if member.shape.cards]] = True
    result: Array = using & (box.pods["state"] >= records.BOUND)
    return result


class _Work:
    """Owns the proposals so far, and a second fork in which they have been carried out."""

    def __init__(self, movables: Movables, level: Partition) -> None:
        self.proposals: dict[int, Proposal] = {}
        self._movables, self._level = movables, level
        self._base, self._box = movables.box, Sandbox(movables.box.engine.fork())
        self._ready = self._base.cache.cluster.nodes.ready
        using = np.flatnonzero(_using_gpus(movables))
        self._using = using[self._ready[self._base.pods["node"][using]]]
        self._homes = level.of_node[self._base.pods["node"][self._using]]
        self._requests = self._base.pods["request"]
        self._pods: dict[int, list[int]] = {}
        for domain, index in zip(self._homes.tolist(), self._using.tolist(), strict=True):
            self._pods.setdefault(domain, []).append(index)
        #: Domains that take no pods, as they are free already or have been freed.
        self._closed = np.bincount(self._homes, minlength=level.size) == 0
        gpus = self._base.arrays.allocatable[records.GPU, : len(self._ready)] * self._ready
        self._gpus, self._nodes = level.sums(gpus), level.sums(gpus > 0)
        self._closed &= self._gpus > 0
        self._gpus_of_request: list[int] = self._base.arrays.requests.rows["gpus"].tolist()
        self._filled: set[int] = set()
        #: The domain for whose sake each pod has moved.
        self._moved: dict[int, int] = {}
        self._spent: Counter[int] = Counter()
        #: By request, the pods that each open domain has room for, and their sum.
        self._room: dict[tuple[int, NodeRule | None], tuple[Array, int]] = {}
        self._allowed: dict[NodeRule | None, Array] = {None: self._ready}

    def cheapest_first(self) -> list[int]:
        movables, level, pods = self._movables, self._level, self._base.pods
        fixed = np.zeros(level.size, np.bool_)
        fixed[self._homes[~movables.mask[self._using]]] = True
        fixed[level.of_node[~level.placed]] = True
        costs = np.bincount(self._homes, movables.gpus[self._using], level.size)
        gangs, arrays = pods["gang"][self._using], self._base.arrays
        tied = (gangs >= 0) & (arrays.gangs.rows["traits"][gangs] & records.INDEPENDENT == 0)
        # A gang that falls under its minimum stops with all of its GPUs.
        pairs, rows, counts = np.unique(
            self._homes[tied].astype(np.int64) << 32 | gangs[tied], return_inverse=True, return_counts=True
        )
        worth = np.bincount(gangs[tied], movables.gpus[self._using][tied])[pairs & 0xFFFFFFFF]
        roots = arrays.parts.rows[arrays.gangs.rows["root"][pairs & 0xFFFFFFFF]]
        others = worth - np.bincount(rows, movables.gpus[self._using][tied])
        costs += np.bincount(pairs >> 32, others * (roots["have"] - counts < roots["minimum"]), level.size)
        order = np.lexsort((np.bincount(self._homes, minlength=level.size), costs))
        return [domain for domain in order.tolist() if domain in self._pods and not fixed[domain]]

    def _staying(self, domain: int) -> list[int]:
        return [index for index in self._pods[domain] if index not in self._moved]

    def _room_for(self, request: int, rule: NodeRule | None = None) -> tuple[Array, int]:
        if (request, rule) not in self._room:
            if rule and rule not in self._allowed:
                self._allowed[rule] = self._base.cache.cluster.allowed(rule, slice(None))
            counts = self._level.sums(self._box.room(request) * self._allowed[rule]) * ~self._closed
            self._room[request, rule] = counts, int(counts.sum())
        return self._room[request, rule]

    def _is_hopeless(self, domain: int) -> bool:
        """Whether its pods and their gangs are all alike, and the other nodes that they select lack room for them."""
        movables, staying = self._movables, self._staying(domain)
        if not staying:
            return False
        shape = movables.row(staying[0]).shape
        rule = NodeRule.of(shape)._replace(tolerations=None)
        counts, total = self._room_for(int(self._requests[staying[0]]), rule)
        if shape.cards or total - counts[domain] >= len(staying):
            return False
        return all(movables.row(index).shape == shape for index in movables.with_gangs(staying, staying))

    def next_batch(self, pending: deque[int], size: int) -> list[int]:
        """Takes domains that might be freed together. Those that plainly cannot be freed are passed over."""
        batch: list[int] = []
        wanted: Counter[int] = Counter()
        while pending and len(batch) < size:
            domain = pending.popleft()
            mine = Counter(self._requests[self._staying(domain)].tolist())
            if domain in self._filled or not self._has_room(mine, [domain]):
                continue
            if batch and not self._has_room(wanted + mine, [*batch, domain]):
                pending.appendleft(domain)
                break
            batch.append(domain)
            wanted += mine
        return batch

    def _has_room(self, wanted: Counter[int], leaving: list[int]) -> bool:
        gpus = sum(self._gpus_of_request[request] * count for request, count in wanted.items())
        needs = {**wanted, records.ONE_GPU: wanted[records.ONE_GPU] + gpus}
        rooms = ((self._room_for(request), count) for request, count in needs.items())
        return all(total >= count and total - counts[leaving].sum() >= count for (counts, total), count in rooms)

    def attempt(self, batch: list[int]) -> list[int]:
        """Free all of the domains, or none. Returns those that stood in the way."""
        if len(batch) == 1 and self._is_hopeless(batch[0]):
            return batch
        movables, gangs = self._movables, self._base.pods["gang"]
        reasons = {index: domain for domain in reversed(batch) for index in movables.with_gangs(self._staying(domain))}
        stuck = self._move(batch, reasons)
        if stuck and len(batch) == 1 and all(map(movables.could_go_whole, stuck)):
            more = movables.with_gangs(reasons, {gangs[index]: index for index in stuck}.values())
            if len(more) > len(reasons) and not self._move(batch, dict.fromkeys(more, batch[0])):
                return []
        blamed = {reasons[index] for index in stuck}
        return [domain for domain in batch if domain in blamed]

    def _move(self, batch: list[int], reasons: dict[int, int]) -> list[int]:
        """Returns the pods that cannot move. If there are none, all have."""
        movables, level, box = self._movables, self._level, self._box
        new = [index for index in reasons if index not in self._moved]
        if stuck := movables.over_budget(new, self._spent):
            return stuck
        rows = {index: box.engine.store.pods[self._base.pod_id(index)] for index in reasons}
        closed = self._closed.copy()
        closed[batch] = True
        targets = relocate(box, {id_of(pod): pod for pod in rows.values()}, closed=closed[level.of_node])
        if len(targets) < len(rows):
            return [index for index, pod in rows.items() if id_of(pod) not in targets]
        self._closed, self._spent, self._room = closed, self._spent + movables.budgets(new), {}
        for domain in batch:
            name = f"{level.title} {level.path(domain)}"
            size = "" if level.title == "node" else f" on {counted(self._nodes[domain], 'node')}"
            self.proposals[domain] = Proposal(f"free {name}", f"{counted(self._gpus[domain], 'free GPU')}{size}", {})
        for index, pod in sorted(rows.items()):
            target = targets[id_of(pod)]
            if target != pod.node or movables.whole[index]:
                self.proposals[self._moved.setdefault(index, reasons[index])].targets[index] = target
                self._filled.add(int(level.of_node[self._base.cache.cluster.nodes.slots[target]]))
        return []
