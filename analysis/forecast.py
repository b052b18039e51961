"""When each waiting gang will start: the present, run forward in a fork under the real policies."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from ..engine.admission.resource_quotas import resource_of
from ..engine.cache.cache import Cache
from ..engine.engine import Engine
from ..engine.model.rows import Key, Pod, source_key
from ..engine.plan import schemas
from ..engine.plan.columns import rows, table_of
from ..engine.plan.gang_rows import gang_table
from ..engine.plan.snapshot import take_snapshot
from ..engine.plan.words import counted, moment, qualified
from ..engine.storage.arrays import Array, Arrays
from ..engine.storage.store import Id
from ..kernels import passing_time, records

#: Past so many cycles, ends are taken together, in steps of this share of the time that has passed.
_EXACT_CYCLES, _STEP, _SHORTEST_STEP = 30, 0.05, 60.0
#: Up to this many pods, cycles are so cheap that no ends are taken together.
_FEW_PODS = 5000
_MOST_CYCLES_AT_ONCE = 20
_MOST_BEHIND = 5
#: Seconds by which two sums of the same times may differ.
_ROUNDING = 1e-3

#: What a cycle returns.
_Lists = tuple[Array, Array, Array, Array]


class Forecast(NamedTuple):
    #: Each waiting gang, by its expected start.
    gangs: pa.Table
    #: What was assumed.
    notes: pa.Table


@dataclass(slots=True)
class _Waiter:
    #: Its namespace, name, kind and queue.
    title: tuple[Any, ...]
    position: int
    gpus: float
    #: Why it waits: now, and for one that never starts, in the end.
    reason: str | None
    message: str | None
    start: float = math.nan
    end: float = math.nan
    behind: list[str] = field(default_factory=list)


def forecast(fork: Engine, now: float | None, run_time: float, exact: bool = False) -> Forecast:
    """`run_time` is assumed for pods with GPUs that state none. It may be infinite."""
    notes = ["No new work arrives, no node fails, and every pod runs for its whole run time."]
    if now is None and math.isnan(fork.now):
        now = _latest_time(fork)
        notes.append(f"No time was given, so this starts from the latest one in the input, {moment(now)}.")
    fork.advance(now)
    notes += _assumptions(fork, run_time)
    future = _Future(fork, run_time)
    future.run(math.inf if exact or fork.cache.arrays.pods.size <= _FEW_PODS else _EXACT_CYCLES)
    if future.is_rounded:
        notes.append(
            f"Later ends are taken together, in steps of {_STEP:.0%} of the time until then. "
            "That delays small gangs and favours large ones, which an exact forecast does not."
        )
    waiters = sorted(future.waiters.values(), key=lambda x: (math.inf if math.isnan(x.start) else x.start, x.position))
    lines = [
        (*x.title, x.position, x.gpus, _known(x.start), _known(x.end), x.behind, x.reason, x.message) for x in waiters
    ]
    return Forecast(table_of(schemas.FORECAST, lines), table_of(schemas.NOTES, [(note,) for note in notes]))


def _known(time: float) -> float | None:
    return time if math.isfinite(time) else None


def _latest_time(engine: Engine) -> float:
    arrays = engine.cache.arrays
    pods = arrays.pods.rows[: arrays.pods.size]
    started = pods["started"][pods["state"] >= records.LEAVING]
    times = np.append(started, arrays.gangs.rows["created"][engine.cache.loader.waiting.gangs()])
    return float(times.max(where=np.isfinite(times), initial=0))


def _has_gpus(arrays: Arrays, pods: Array) -> Array:
    has_gpus: Array = arrays.requests.rows["thousandths"][pods["request"]] > 0
    return has_gpus


def _assumptions(engine: Engine, run_time: float) -> Iterator[str]:
    arrays = engine.cache.arrays
    pods = arrays.pods.rows[: arrays.pods.size]
    is_running = (pods["state"] == records.BOUND) | (pods["state"] == records.ASSUMED)
    is_member = (pods["state"] == records.WAITING) | (pods["state"] >= records.BOUND)
    is_unknown = is_member & _has_gpus(arrays, pods) & (pods["run_time"] == math.inf)
    if unknown := int(is_unknown.sum()):
        guess = "to run for ever" if run_time == math.inf else f"to end {run_time:,.0f} s after their start"
        yield f"{counted(unknown, 'pod')} with GPUs state no run time, and are assumed {guess}."
    ends = pods["started"] + np.where(is_unknown, run_time, pods["run_time"])
    if overdue := int((is_running & (ends < engine.now)).sum()):
        yield f"The run time of {counted(overdue, 'pod')} is over already, so that they are taken to end at once."


def _release_hard_limits(cache: Cache, ended: Array) -> None:
    """The ResourceQuotas of their namespaces get back what real pods requested, whatever the scopes and limits."""
    arrays, freed = cache.arrays, Counter[tuple[str, str]]()
    if not (names := cache.sources.hard_limits.names):
        return
    real = ended[arrays.pods.rows["flags"][ended] & records.UNCREATED == 0]
    requests = arrays.requests.rows[arrays.pods.rows["request"][real]]
    for namespace, request in zip(arrays.texts.namespace[real], requests, strict=True):
        for need in arrays.needs.rows[request["first"] : request["first"] + request["count"]]:
            freed[namespace, cache.resources.names[need["index"]]] += int(need["amount"])
    used = arrays.hard_limits.rows["used"]
    for index, (namespace, _, limit) in enumerate(names):
        used[index] = max(0, used[index] - freed[namespace, resource_of(limit).removeprefix("count/")])


class _Future:
    """Owns the fork while time passes in it, the gangs that waited at the start, and who last left each node."""

    def __init__(self, fork: Engine, run_time: float) -> None:
        self._engine, self._cache, self._arrays = fork, fork.cache, fork.cache.arrays
        self._began, self._run_time = fork.now, run_time
        fork.compacts = False
        self.waiters: dict[Id, _Waiter] = {}
        self.is_rounded = False
        self._unstarted: dict[Id, _Waiter] = {}
        #: By node, the pod that last ended there and when; and the pods of the latest ends.
        self._left_by = np.full(len(fork.cache.cluster.nodes), None, object)
        self._left_at = np.full(len(fork.cache.cluster.nodes), -math.inf)
        self._just_ended: list[tuple[int, str]] = []

    def run(self, exact_cycles: float) -> None:
        engine = self._engine
        order = engine.in_order()
        lists = engine.cycle(None)
        self._list_waiters(order, lists)
        self._follow(lists)
        now, cycles, timers = self._began, 0, self._timers()
        while self._unstarted:
            following = self._settle(now)
            following = min([following, *(each for each in (*timers, self._next_evictable(now)) if each > now)])
            if following == math.inf or not self._unstarted:
                break
            cycles += 1
            if cycles > exact_cycles:
                following = max(following, now + max(_SHORTEST_STEP, _STEP * (now - self._began)))
                self.is_rounded = True
            now = following
        if self._unstarted:
            self._explain_the_rest()

    def _list_waiters(self, order: Array, lists: _Lists) -> None:
        arrays, places = self._arrays, Counter[str | None]()
        table = gang_table(take_snapshot(self._cache, *lists, self._began))
        columns = ("namespace", "name", "kind", "queue", "running", "minimum", "reason", "message")
        by_gang = dict(zip(lists[0].tolist(), rows(table, *columns), strict=True))
        thousandths = arrays.requests.rows["thousandths"][arrays.pods.rows["request"]]
        for gang in (each for each in order.tolist() if each in by_gang):
            *title, running, minimum, reason, message = by_gang[gang]
            if not running or running < minimum:
                places[title[3]] += 1
                root = arrays.parts.rows[arrays.gangs.rows["root"][gang]]
                gpus = thousandths[root["first_pod"] : root["end_pod"]].sum() / 1000
                self.waiters[arrays.gang_statuses[gang].id] = _Waiter(
                    tuple(title), places[title[3]], gpus, reason, message
                )
        self._unstarted = dict(self.waiters)

    def _timers(self) -> list[float]:
        """The times at which a gang can start though nothing ends."""
        hold, gangs = self._engine.config.hold_preferred, self._cache.loader.waiting.gangs()
        held_until = np.unique(self._arrays.gangs.rows["waiting_since"][gangs]) + hold if hold else ()
        windows = self._cache.sources.maintenance.windows.values()
        return [*(math.nextafter(each, math.inf) for each in held_until), *(end for _, end in windows)]

    def _next_evictable(self, now: float) -> float:
        if not (least := self._engine.config.minimum_run_time):
            return math.inf
        pods = self._arrays.pods.rows[: self._arrays.pods.size]
        times = np.nextafter(pods["started"][pods["state"] >= records.BOUND] + least, math.inf)
        return float(times.min(where=times > now, initial=math.inf))

    def _settle(self, now: float) -> float:
        """Ends pods and runs cycles until nothing more happens at this time. Returns when the next pod ends."""
        self._just_ended = []
        for turn in range(_MOST_CYCLES_AT_ONCE):
            pods, nodes, following = passing_time.end_pods(self._cache.kernel, now, self._began, self._run_time)
            self._note_ends(pods, nodes, now)
            lists = self._engine.cycle(now)
            following = min(following, self._follow(lists))
            if not (len(lists[3]) or (len(lists[2]) and not turn) or following <= now):
                break
        return max(following, math.nextafter(now, math.inf))

    def _note_ends(self, pods: Array, nodes: Array, now: float) -> None:
        arrays, cache = self._arrays, self._cache
        if not len(pods):
            return
        names = np.array(list(map(qualified, arrays.texts.namespace[pods], arrays.texts.gang[pods])), object)
        self._left_by[nodes], self._left_at[nodes] = names, now
        gangs, firsts = np.unique(arrays.pods.rows["gang"][pods], return_index=True)
        for gang, name in zip(gangs.tolist(), names[firsts].tolist(), strict=True):
            record = arrays.gangs.rows[gang]
            self._just_ended.append((int(record["queue"]) if gang >= 0 else -1, name))
            if gang >= 0 and self._is_over(gang, now):
                self._retire(gang)
        _release_hard_limits(cache, pods)
        cache.loader.waiting.sync()
        cache.sync()

    def _is_over(self, gang: int, now: float) -> bool:
        """A gang also ends at its own deadline, and a launcher that states no run time ends with the workers."""
        arrays = self._arrays
        root, row = arrays.parts.rows[arrays.gangs.rows["root"][gang]], arrays.gang_statuses[gang].row
        if not root["have"] + root["waiting"]:
            return True
        pods = arrays.pods.rows[root["first_pod"] : root["end_pod"]]
        began = np.fmin.reduce(pods["started"], initial=math.inf) if row.started is None else row.started
        if row.run_time is not None and now >= began + row.run_time - _ROUNDING:
            return True
        has_gpus, is_left = _has_gpus(arrays, pods), pods["state"] != records.UNUSED
        return bool(has_gpus.any() and not (is_left & (has_gpus | (pods["run_time"] < math.inf))).any())

    def _retire(self, gang: int) -> None:
        """Its rows stay, so it must not be compiled again."""
        root = self._arrays.parts.rows[self._arrays.gangs.rows["root"][gang]]
        states = self._arrays.pods.rows["state"][root["first_pod"] : root["end_pod"]]
        if len(left := np.flatnonzero(states != records.UNUSED)):
            _release_hard_limits(self._cache, left + root["first_pod"])
            passing_time.end_gang(self._cache.kernel, gang)
        info = self._cache.loader.loaded[self._arrays.gang_statuses[gang].id]
        if info.order:
            self._cache.loader.waiting.put(info.order, None)
        if info.demand and info.gang_status and info.gang_status.admission.queue:
            self._cache.quota_nodes.add_demand(info.gang_status.admission.queue, info.demand, -1)
            info.demand = ()

    def _follow(self, lists: _Lists) -> float:
        """Notes the starts of a cycle, and sends its victims back. Returns when the first new pod ends."""
        arrays, now = self._arrays, self._engine.now
        pods = arrays.pods.rows[lists[1]]
        is_assumed = (pods["run_time"] == math.inf) & _has_gpus(arrays, pods)
        ends = now + np.where(is_assumed, self._run_time, pods["run_time"])
        gangs, firsts = np.unique(pods["gang"], return_index=True)
        for gang, first in zip(gangs.tolist(), firsts.tolist(), strict=True):
            if waiter := self._unstarted.pop(arrays.gang_statuses[gang].id, None):
                waiter.start, waiter.end = now, float(ends[first])
                waiter.behind = self._behind(
                    pods["node"][pods["gang"] == gang], int(arrays.gangs.rows["queue"][gang]), waiter.reason == "Quota"
                )
        if len(lists[3]):
            self._requeue(lists[3])
        return float(ends.min(initial=math.inf))

    def _behind(self, nodes: Array, queue: int, lacked_quota: bool) -> list[str]:
        """Those that last held its nodes, the latest first. Others go before them if it lacked quota or a turn."""
        nodes = nodes[np.argsort(-self._left_at[nodes], kind="stable")]
        names = [name for name in self._left_by[nodes].tolist() if name]
        same_queue = [name for each, name in self._just_ended if each == queue]
        if self._left_at[nodes[0]] < self._engine.now:
            names = [*(same_queue or (name for _, name in self._just_ended)), *names]
        elif lacked_quota:
            names = [*same_queue, *names]
        return list(dict.fromkeys(names))[:_MOST_BEHIND]

    def _requeue(self, evictions: Array) -> None:
        """A victim's controller makes it again."""
        engine, texts = self._engine, self._arrays.texts
        victims = evictions["pod"]
        names = np.array(list(map(qualified, texts.namespace[victims], texts.gang[victims])), object)
        self._left_by[evictions["node"]], self._left_at[evictions["node"]] = names, engine.now
        real = victims[self._arrays.pods.rows["flags"][victims] & records.PLACEHOLDER == 0].tolist()
        keys = [Key("Pod", texts.namespace[pod], texts.name[pod]) for pod in real]
        pods = [row for key in keys for row in engine.store.objects.get(key, ()) if type(row) is Pod]
        again = [replace(pod, uid=f"{pod.uid}+", node=None, devices=(), started=None) for pod in pods if pod.controlled]
        engine.change(again, [source_key(pod) for pod in pods if not pod.controlled])

    def _explain_the_rest(self) -> None:
        engine = self._engine
        self._cache.kernel.wake_all()
        lists = engine.cycle(None)
        table = gang_table(take_snapshot(self._cache, *lists, engine.now))
        for gang, (reason, message) in zip(lists[0].tolist(), rows(table, "reason", "message"), strict=True):
            if (waiter := self._unstarted.get(self._arrays.gang_statuses[gang].id)) and reason:
                waiter.reason, waiter.message = reason, f"once all that has a run time has ended: {message}"
