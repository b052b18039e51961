"""Admits suspended workloads of any kind: holds their nodes, resumes them, and binds once all their pods exist."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from gangpack import Scheduler
from msgspec import Struct, field

from ....engine.model.rows import Gang, Key
from .. import logs
from ..apiserver.client import MERGE, ApiError, Client
from ..cache.cache import InformerCache
from ..cache.indexes import Entry
from ..cache.ownership import Name, key_of
from ..cache.policy import Policy, held
from ..decisions import Eviction, Placement, forget
from ..options import Options
from ..status.events import Events
from .backoff import Backoff
from .binder import Binder
from .checks import AdmissionCheck
from .stages import Stages
from .suspension import Patch, at_full_size, resuming, suspending


class _Start(Struct):
    """An admitted Job: the placeholders that still hold nodes, and the pods that have taken their place."""

    #: Its gang's name in plans, which is that of a group if it is in one.
    name: Name
    #: The workloads that are resumed together, and the first of them as it was then.
    members: list[Key]
    job: Entry
    #: The parts of that gang that got room.
    parts: set[str]
    held: dict[tuple[str, int], Placement] = {}
    arrived: dict[Key, Placement] = {}
    #: When the Job was resumed, or its latest pod came.
    progress: float = field(default_factory=time.monotonic)
    resuming: bool = True
    #: Kueue resumes it, once gangpack's admission check has passed for these Workloads.
    workloads: list[Key] = []

    @property
    def key(self) -> Key:
        return self.members[0]

    def includes(self, gangs: Iterable[Key]) -> bool:
        return not set(self.members).isdisjoint(gangs)


def _part_of(pod_set: str) -> str:
    """In a group, the name of a pod set starts with that of its workload."""
    return pod_set.rpartition("/")[0]


class Jobs:
    """Owns the nodes that are held for each Job, from its admission until all its pods exist."""

    def __init__(
        self,
        client: Client,
        scheduler: Scheduler,
        cache: InformerCache,
        policy: Policy,
        binder: Binder,
        check: AdmissionCheck,
        events: Events,
        options: Options,
    ) -> None:
        self._client, self._scheduler, self._cache, self._policy = client, scheduler, cache, policy
        self._binder, self._events, self._options = binder, events, options
        self._check, self._stages = check, Stages(cache)
        self._backoff = Backoff(options.refusal_timeout)
        self._starts: dict[Name, _Start] = {}
        #: Each with whether it is to be suspended.
        self._changes: asyncio.Queue[tuple[_Start, bool]] = asyncio.Queue()

    def holds(self) -> Iterator[Placement]:
        for start in self._starts.values():
            yield from (*start.held.values(), *start.arrived.values())
        yield from self._stages.holds()

    def route(self, bindings: Iterable[Placement], victims: Iterable[Eviction]) -> None:
        """Passes a plan's bindings to the binder, except placeholders and the pods of Jobs that still lack some."""
        direct, cache = [], self._cache
        self._stages.drop(victims)
        parts: defaultdict[Name, set[str]] = defaultdict(set)
        for placement in (bindings := list(bindings)):
            if placement.uid is None:
                parts[placement.namespace, placement.gang].add(_part_of(placement.pod_set))
        for placement in bindings:
            start = self._starts.get(name := (placement.namespace, placement.gang))
            if start is not None and not cache.has(start.key, start.job.uid):
                self._end(start, keep=False)
                start = None
            if placement.uid is None and (start := start or self._begin(name, parts[name])):
                if _part_of(placement.pod_set) in start.parts:
                    start.held[placement.pod_set, placement.rank] = placement
                else:  # Its workload has its turn once this start has ended.
                    forget(self._scheduler, [placement])
            elif placement.uid is None:
                self._stages.hold(placement)
            elif start is not None and start.includes(cache.ownership.ancestry(cache.waiting[placement.key])):
                placement.inherit(start.held.pop((placement.pod_set, placement.rank), None))
                start.arrived[placement.key] = placement
                start.progress = time.monotonic()
            else:
                placement.inherit(self._stages.release(placement))
                direct.append(placement)
        self._binder.submit(direct)
        for start in list(self._starts.values()):
            self._advance(start)

    async def suspend(self, gang: Gang) -> None:
        """Sends a workload back to wait. Its controller deletes its pods, and counts none as failed."""
        names = {each[1:] for each in self._cache.ownership.ancestry(gang)}
        for start in [self._starts[name] for name in names & self._starts.keys()]:
            self._end(start, keep=False)
        if (entry := self._cache.entries.get(key := key_of(gang))) and entry.details:
            patch = suspending(self._policy.switches[gang.kind], entry.details, self._policy.admits(gang))
            # Its owner can write the size too, and one that the server refuses must not keep it running.
            if sized := at_full_size(patch, gang, entry.details):
                with suppress(ApiError):
                    await self._patch(key, entry, sized)
                    return
            await self._patch(key, entry, patch)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(8):
                tasks.create_task(self._work())

    def _begin(self, name: Name, parts: set[str]) -> _Start | None:
        """Null unless the gang has workloads that wait for this to let them make their pods."""
        ownership, policy = self._cache.ownership, self._policy
        under = (ownership.gangs[key] for key in ownership.gangs_under(name) if key.name in parts)
        rows = [row for row in under if row.group and not row.source] or ownership.named(name)
        keys: list[Key] = []
        workloads: dict[Key, None] = {}
        for gang in rows:
            checked = policy.checked_workloads(gang) if gang.suspended or policy.awaits_check(gang) else []
            is_ours = checked or (gang.suspended and policy.manages(gang, self._cache.details(gang)))
            if is_ours and key_of(gang) in self._cache.entries and not (gang.policy and len(rows) > 1):
                keys.append(key_of(gang))
                workloads |= dict.fromkeys(checked)
        if not keys:
            return None
        keys = sorted(set(keys))
        start = self._starts[name] = _Start(name, keys, self._cache.entries[keys[0]], parts, workloads=list(workloads))
        # Only for now: one that has its pods, or was resumed by an earlier leader, holds no nodes in advance.
        for key in start.members:
            self._cache.override(key, "start", policy.holding)
        self._changes.put_nowait((start, False))
        return start

    def _advance(self, start: _Start) -> None:
        gang = self._cache.ownership.gangs.get(start.key)
        if gang is None or not self._cache.has(start.key, start.job.uid) or gang.finished:
            self._end(start, keep=False)
            return
        start.arrived = {pod: found for pod, found in start.arrived.items() if self._cache.has(pod, found.uid)}
        if start.arrived and self._policy.is_staged(gang):
            while start.held:
                self._stages.hold(start.held.popitem()[1])
        size = 0 if gang.template or len(start.members) > 1 else sum(pod_set.count for pod_set in gang.pod_sets)
        if not start.held or 0 < size <= len(start.arrived):
            self._end(start, keep=True)
            self._backoff.reset(start.job.uid)
            self._binder.submit(start.arrived.values(), since=gang.created)
        elif not start.resuming and time.monotonic() - start.progress > self._options.hold_timeout:
            self._give_up(start, f"{len(start.held)} of its pods did not appear in {self._options.hold_timeout:g} s")
            if not start.workloads:  # Kueue has its own timeout for pods that do not start.
                self._changes.put_nowait((start, True))

    def _end(self, start: _Start, keep: bool) -> None:
        del self._starts[start.name]
        arrived = () if keep else (found for pod, found in start.arrived.items() if self._cache.has(pod, found.uid))
        forget(self._scheduler, (*start.held.values(), *arrived))
        for key in start.members:
            self._cache.restore(key, "start")
        if start.workloads and not start.resuming:
            self._cache.checks.waiting.difference_update(start.workloads)

    def _give_up(self, start: _Start, cause: str) -> None:
        key, wait = start.key, self._backoff.next(start.job.uid)
        self._end(start, keep=False)
        message = f"its nodes were given back for {wait:g} s, because {cause}"
        for each in start.members:
            self._cache.override(each, "backoff", lambda row: held(row, message), wait)
        logs.warning("a Job did not start", namespace=key.namespace, job=key.name, cause=cause, backoff=wait)
        self._events.emit(key, "FailedStart", message)

    async def _work(self) -> None:
        while True:
            start, suspend = await self._changes.get()
            key, gangs = start.key, list(filter(None, map(self._cache.ownership.gangs.get, start.members)))
            if not gangs or not self._cache.has(key, start.job.uid):
                continue
            try:
                if suspend:
                    for gang in gangs:
                        await self.suspend(gang)
                elif self._starts.get(start.name) is start:
                    await self._resume(start, gangs)
            except ApiError as error:
                if suspend:
                    logs.warning("could not suspend a Job", namespace=key.namespace, job=key.name, error=error)
                elif self._starts.get(start.name) is start:
                    self._give_up(start, f"resuming it failed: {error}")

    async def _resume(self, start: _Start, gangs: list[Gang]) -> None:
        if start.workloads:
            await self._check.pass_all(start.workloads)
        for gang in gangs:
            key = key_of(gang)
            if not start.workloads and (entry := self._cache.entries.get(key)) and entry.details:
                pods = sum(_part_of(pod_set) in ("", gang.name) for pod_set, _ in start.held)
                await self._patch(key, entry, resuming(self._policy.switches[gang.kind], gang, entry.details, pods))
            logs.info("resumed a Job", namespace=key.namespace, job=key.name)
            self._events.emit(key, "Admitted", "the whole gang has quota and nodes", "Normal")
        start.resuming, start.progress = False, time.monotonic()

    async def _patch(self, key: Key, entry: Entry, patch: Patch) -> None:
        await self._client.send_retrying(
            "PATCH", entry.resource.path(key.namespace, key.name), patch, content_type=MERGE
        )
