"""Turns plans into conditions, Events, metrics and log lines."""

import time
from collections import Counter, OrderedDict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import takewhile

import pyarrow as pa
from gangpack import Config, Plan

from ....engine.model.rows import Gang, Key, Pod, short_kind
from .. import logs
from ..actions.checks import AdmissionCheck
from ..apiserver.client import Client
from ..cache.cache import InformerCache
from ..cache.ownership import Name, key_of
from ..cache.policy import Policy
from ..decisions import Placement
from ..metrics import Metrics
from ..options import Options
from .conditions import GROUP_KINDS, VOLCANO_GROUP, Conditions
from .events import MESSAGE_LIMIT, REWORD_INTERVAL, Events
from .outbox import Outbox
from .queues import Queues
from .statuses import Status, Statuses
from .workloads import Workloads

#: Every gang is in these states for a moment, while its objects are made.
_PASSING = ("Incomplete", "Held")


class Reporter:
    """Owns what was last reported of each gang.

    A report visits only the gangs whose status, objects or nominations have changed. A new message alone is no such
    change: it waits for the resync, which visits each waiting gang once in `REWORD_INTERVAL`.
    """

    def __init__(
        self,
        client: Client,
        cache: InformerCache,
        policy: Policy,
        outbox: Outbox,
        events: Events,
        check: AdmissionCheck,
        config: Config,
        options: Options,
        metrics: Metrics,
    ) -> None:
        self._cache, self._ownership, self._policy = cache, cache.ownership, policy
        self._outbox, self._events, self._conditions = outbox, events, Conditions(client, cache, outbox, options)
        self._gpu, self._metrics = config.gpu_resource, metrics
        self._check, self._event_delay = check, options.event_delay
        self.statuses = Statuses()
        self.workloads = Workloads(client, cache, policy, self.statuses, outbox)
        self.queues = Queues(client, cache, self.workloads, outbox, metrics)
        #: The names that need a resync, oldest first, with the time of their last visit.
        self._visited: OrderedDict[Name, float] = OrderedDict()
        #: Why this scheduler's gangs wait, by name and kind, and how many wait in each queue for each reason.
        self._reasons: dict[Name, dict[str, tuple[str, str]]] = {}
        self._counts: Counter[tuple[str, str]] = Counter()
        #: The gangs whose state may be passing, oldest first, with the time at which it began.
        self._passing: dict[Name, float] = {}
        #: The GPUs of gangs that run under their minimum.
        self._stranded: dict[Name, int] = {}
        #: The pods that are about to be bound, and those that wait for victims, with their nodes.
        self._busy: set[Key] = set()
        self._nominated: dict[Key, str] = {}
        #: The uids of pods that are bound, though the watch has not shown it yet. A name may be used again.
        self._just_bound: dict[Key, str | None] = {}
        self._warnings: pa.Table | None = None

    def bound(self, members: list[Placement], since: float | None) -> None:
        pods = [pod for placement in members if (pod := self._cache.pod(placement.key))]
        if not pods:
            return
        self._just_bound.update((placement.key, placement.uid) for placement in members)
        first = members[0]
        nodes = sorted({placement.node for placement in members})
        is_pinned = first.key in self._cache.gates.served
        where = ", ".join(nodes[:8]) + ", ..." * (len(nodes) > 8)
        message = f"{'pinned' if is_pinned else 'bound'} {len(members)} pod(s) to {where}"
        logs.info("bound", namespace=first.namespace, gang=first.gang, pods=len(members), nodes=len(nodes))
        if created := [moment for moment in (since, *(pod.created for pod in pods)) if moment is not None]:
            self._metrics.admission.observe(max(time.time() - min(created), 0.0))
        related = dict.fromkeys(key for pod in pods for key in self._ownership.ancestry(pod))
        named = (key for key in related if key.name == first.gang and key in self._cache.entries)
        if (gang := next(named, first.key)).kind != "Pod":
            self._events.emit(gang, "Scheduled", message, "Normal")
        for each in () if is_pinned else members:  # A pinned pod gets this from its scheduler.
            self._events.emit_once(
                each.key, "Scheduled", f"Successfully assigned {each.namespace}/{each.pod} to {each.node}"
            )
        for key in related:
            if key.kind in GROUP_KINDS:
                self._conditions.group(key, None, message)

    def report(
        self, plan: Plan, nominations: Sequence[Placement], holds: Sequence[Placement], busy: set[Key]
    ) -> set[Name]:
        """`busy` are the pods that are about to be bound. Returns the names of the gangs that it has visited."""
        self._conditions.prune()
        names = self.statuses.update(plan.gangs) | self._changed_pods(nominations, busy) | self._due()
        failed = set(self._outbox.failed)
        self.queues.retry(failed)
        for pending in (self._ownership.changed, self._outbox.failed):
            names |= pending
            pending.clear()
        rows: list[Pod | Gang] = [pod for name in names if (pod := self._cache.waiting.get(Key("Pod", *name)))]
        for key in {key for name in names for key in self._ownership.gangs_under(name)}:
            rows.append(self._ownership.gangs[key])
            self._report_workload(key, self._ownership.gangs[key])
        names.update(status.gang[1:] for row in rows if (status := self._status_of(row)))
        for name in names:
            self._report_gangs(name)
        self.workloads.report(names, failed)
        self._report_endangered()
        self._report_input(plan.warnings)
        self._measure(nominations, holds)
        return names

    def _changed_pods(self, nominations: Sequence[Placement], busy: set[Key]) -> set[Name]:
        waiting = self._cache.waiting
        self._just_bound = {
            key: uid for key, uid in self._just_bound.items() if key in waiting and waiting[key].uid == uid
        }
        busy, nominated = busy | self._just_bound.keys(), {each.key: each.node for each in nominations}
        changed = (busy ^ self._busy).union(key for key, _ in nominated.items() ^ self._nominated.items())
        self._busy, self._nominated = busy, nominated
        return {key[1:] for key in changed}

    def _due(self) -> set[Name]:
        limit = time.monotonic() - REWORD_INTERVAL
        names = set(takewhile(lambda name: self._visited[name] < limit, self._visited))
        for name in names:
            del self._visited[name]
        limit = time.monotonic() - self._event_delay
        lasting = set(takewhile(lambda name: self._passing[name] < limit, self._passing))
        for name in lasting:
            del self._passing[name]
        return names | lasting

    def _resync_later(self, name: Name) -> None:
        self._visited[name] = time.monotonic()
        self._visited.move_to_end(name)

    def _status_of(self, row: Pod | Gang) -> Status | None:
        return self.statuses.nearest(self._ownership.ancestry(row))

    def _report_workload(self, key: Key, row: Gang) -> None:
        """What needs saying of one that no plan lists."""
        if cause := self._unmanaged(row):
            self._events.emit(key, "NotManaged", f"gangpack will not resume it: {cause}")
            self._resync_later(key[1:])
        elif key.kind == VOLCANO_GROUP and self._is_ours(row) and not self._status_of(row):
            begun = any(map(self._ownership.has_begun, self._ownership.ancestry(row)))
            if not begun and key in self._cache.entries:
                self._conditions.enqueue(key)

    def _report_gangs(self, name: Name) -> None:
        """Gangs of different kinds may share a name."""
        before, reasons = self._reasons.pop(name, {}), {}
        self._stranded.pop(name, None)
        for status in self.statuses.named(name):
            self._resync_later(name)
            pods = [pod for pod in self._ownership.pods_under(name) if self._status_of(pod) is status]
            if 0 < status.running < status.minimum:
                self._stranded[name] = self._stranded.get(name, 0) + sum(self._gpus(pod) for pod in pods if pod.node)
            is_new = before.get(status.gang.kind, ("", ""))[1] != status.reason
            if is_new:
                self._passing.pop(name, None)
                if status.reason in _PASSING:
                    self._passing[name] = time.monotonic()
            if self._report_waiting(status, self.statuses.message(status), pods):
                # Only queues that exist, since any user can name others.
                reasons[status.gang.kind] = (status.reason != "Invalid" and status.queue) or "", status.reason
                if is_new:
                    logs.info("waiting", **status.gang._asdict(), reason=status.reason, detail=status.message)
        if before or reasons:
            self._counts.subtract(before.values())
            self._counts.update(reasons.values())
        if reasons:
            self._reasons[name] = reasons

    def _report_waiting(self, status: Status, message: str, pods: list[Pod]) -> bool:
        """Whether the gang has a pod or a workload that waits for this scheduler."""
        waiting = {key: pod for pod in pods if not pod.node and (key := key_of(pod)) not in self._busy}
        for key in sorted(waiting):
            self._conditions.pod_waits(key, status.reason, message, self._nominated.get(key))
        if waiting:
            self._tell(min(waiting), status, message)
        parents = {parent for key, pod in waiting.items() for parent in self._ownership.ancestry(pod) if parent != key}
        parents.update(self._workloads_of(status))
        for key in self._cache.checks.waiting.intersection(self._ownership.gangs_under(status.gang[1:])):
            text = f"{status.reason}: {message}"[:MESSAGE_LIMIT]
            self._outbox.add(key, "check", partial(self._check.answer, key, "Pending", text))
        for key in parents:
            if key.kind in GROUP_KINDS and status.running < status.minimum:
                self._conditions.group(key, status.reason, message)
            if (short_kind(key.kind), key.name) == (status.gang.kind, status.gang.name):
                self._tell(key, status, message)
        return bool(waiting or parents)

    def _tell(self, key: Key, status: Status, message: str) -> None:
        if status.gang[1:] not in self._passing:
            self._events.emit(key, status.reason, message, "Normal" if status.reason == "Preempting" else "Warning")

    def _report_endangered(self) -> None:
        endangered, self._cache.members.endangered = self._cache.members.endangered, {}
        for key, cause in endangered.items():
            if pod := self._cache.pod(key):
                known = [each for each in self._ownership.ancestry(pod) if each in self._cache.entries]
                for each in {known[0], known[-1]}:
                    self._events.emit(each, "NodeFailed", f"pod {pod.name} is on node {pod.node}, which {cause}")

    def _workloads_of(self, status: Status) -> Iterator[Key]:
        """Those that wait for this scheduler, though they may have no pods yet."""
        for key in self._ownership.gangs_under(status.gang[1:]):
            row = self._ownership.gangs[key]
            if self._is_ours(row) and self._status_of(row) is status and not self._unmanaged(row):
                yield key

    def _unmanaged(self, row: Gang) -> str | None:
        """Why nobody will resume it, unless that is said of its owner."""
        entry = self._cache.entries.get(key_of(row))
        if cause := self._policy.why_unmanaged(row, entry.details if entry else None):
            _, *parents = map(self._ownership.gangs.get, self._ownership.ancestry(row))
            return None if any(parent and not parent.policy for parent in parents) else cause
        return None

    def _is_ours(self, row: Gang) -> bool:
        gangs = map(self._ownership.gangs.get, self._ownership.ancestry(row)) if row.kind == VOLCANO_GROUP else [row]
        return any(self._policy.schedulers(gang) & self._policy.names for gang in gangs if gang)

    def _gpus(self, pod: Pod) -> int:
        return len(pod.devices) or dict(pod.shape.requests).get(self._gpu, 0)

    def _report_input(self, warnings: pa.Table) -> None:
        if self._warnings is None or not warnings.equals(self._warnings):
            known = {tuple(row.values()) for row in self._warnings.to_pylist()} if self._warnings else ()
            for row in warnings.to_pylist():
                if tuple(row.values()) not in known:
                    fields = {name: row[name] for name in ("kind", "namespace", "name")}
                    logs.warning("warning", **fields, detail=row["message"])
            self._warnings = warnings
        for key, node in self._cache.unreadable.items():
            effect = f"nothing is placed on {node}" if node else "it is set aside"
            self._events.emit(key, "Unreadable", f"gangpack cannot read this object, so {effect}; its log says why")

    def _measure(self, nominations: Sequence[Placement], holds: Sequence[Placement]) -> None:
        totals: Counter[str] = Counter()
        for (queue, reason), count in self._counts.items():
            totals[reason] += count
            self._metrics.queue_waiting.labels(queue, reason).set(count)
        for reason, count in totals.items():
            self._metrics.waiting.labels(reason).set(count)
        idle = {
            "starting": sum(len(placement.gpus) for placement in holds),
            "nominated": sum(len(placement.gpus) for placement in nominations),
            "under_minimum": sum(self._stranded.values()),
        }
        for cause, gpus in idle.items():
            self._metrics.idle.labels(cause).set(gpus)
        self._metrics.unreadable.set(len(self._cache.unreadable))
