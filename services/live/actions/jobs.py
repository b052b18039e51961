"""Admits suspended Jobs: holds their nodes, resumes them, and binds once all their pods exist."""

import asyncio
import time
from collections.abc import Iterable, Iterator

from gangpack import Scheduler
from msgspec import Struct, field, structs

from ....engine.model.rows import Gang, Key, Row
from .. import logs
from ..apiserver.client import MERGE, ApiError, Client
from ..cache.cache import Entry, InformerCache
from ..cache.policy import JOB, Policy, held
from ..decisions import Placement, forget
from ..options import Options
from ..status.events import Events
from .binder import Binder


class _Start(Struct):
    """An admitted Job: the placeholders that still hold nodes, and the pods that have taken their place."""

    job: Entry
    held: dict[tuple[str, int], Placement] = {}
    arrived: dict[Key, Placement] = {}
    #: When the Job was resumed, or its latest pod came.
    progress: float = field(default_factory=time.monotonic)
    resuming: bool = True


class Jobs:
    """Owns the nodes that are held for each Job, from its admission until all its pods exist."""

    def __init__(
        self,
        client: Client,
        scheduler: Scheduler,
        cache: InformerCache,
        policy: Policy,
        binder: Binder,
        events: Events,
        options: Options,
    ) -> None:
        self._client, self._scheduler, self._cache, self._policy = client, scheduler, cache, policy
        self._binder, self._events, self._options = binder, events, options
        self._starts: dict[Key, _Start] = {}
        self._changes: asyncio.Queue[tuple[Key, _Start, bool]] = asyncio.Queue()

    def holds(self) -> Iterator[Placement]:
        for start in self._starts.values():
            yield from (*start.held.values(), *start.arrived.values())

    def route(self, bindings: Iterable[Placement]) -> None:
        """Passes a plan's bindings to the binder, except those of Jobs that still lack some pods."""
        direct = []
        for placement in bindings:
            key = Key(JOB, placement.namespace, placement.gang)
            start = self._starts.get(key)
            if start is not None and not self._cache.has(key, start.job.uid):
                start = None
            if placement.uid is None:
                (start or self._begin(key)).held[placement.pod_set, placement.rank] = placement
            elif start is not None and key in self._cache.ownership.ancestry(self._cache.waiting[placement.key]):
                hold = start.held.pop((placement.pod_set, placement.rank), None)
                if hold is not None and hold.node == placement.node:
                    placement.planned = hold.planned
                start.arrived[placement.key] = placement
                start.progress = time.monotonic()
            else:
                direct.append(placement)
        self._binder.submit(direct)
        for key, start in list(self._starts.items()):
            self._advance(key, start)

    def starts(self, placement: Placement) -> bool:
        """Whether a placeholder is that of a Job which this admits."""
        key = Key(JOB, placement.namespace, placement.gang)
        return key in self._starts or self.manages(key)

    def manages(self, key: Key) -> bool:
        gang = self._cache.ownership.gangs.get(key)
        return key.kind == JOB and gang is not None and self._policy.manages(gang, self._cache.entries[key].details)

    async def suspend(self, key: Key) -> None:
        """Sends a Job back to its queue. The Job controller deletes its pods, and counts none as failed."""
        if key in self._starts:
            self._end(key, keep=False)
        if key in self._cache.entries:
            await self._set_suspend(key, self._cache.entries[key], True)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(8):
                tasks.create_task(self._work())

    def _begin(self, key: Key) -> _Start:
        start = self._starts[key] = _Start(self._cache.entries[key])
        # Only for now: a Job that has its pods, or was resumed by an earlier leader, holds no nodes in advance.
        self._cache.override(key, "start", _with_placeholders)
        self._changes.put_nowait((key, start, False))
        return start

    def _advance(self, key: Key, start: _Start) -> None:
        gang = self._cache.ownership.gangs.get(key)
        if gang is None or not self._cache.has(key, start.job.uid) or gang.finished:
            self._end(key, keep=False)
            return
        start.arrived = {pod: found for pod, found in start.arrived.items() if self._cache.has(pod, found.uid)}
        if not start.held or len(start.arrived) >= sum(pod_set.count for pod_set in gang.pod_sets):
            self._end(key, keep=True)
            self._binder.submit(start.arrived.values(), since=gang.created)
        elif not start.resuming and time.monotonic() - start.progress > self._options.hold_timeout:
            self._give_up(key, f"{len(start.held)} of its pods did not appear in {self._options.hold_timeout:g} s")
            self._changes.put_nowait((key, start, True))

    def _end(self, key: Key, keep: bool) -> None:
        start = self._starts.pop(key)
        arrived = () if keep else (found for pod, found in start.arrived.items() if self._cache.has(pod, found.uid))
        forget(self._scheduler, (*start.held.values(), *arrived))
        self._cache.restore(key, "start")

    def _give_up(self, key: Key, cause: str) -> None:
        self._end(key, keep=False)
        message = f"its nodes were given back, because {cause}"
        self._cache.override(key, "backoff", lambda row: held(row, message), self._options.refusal_timeout)
        logs.warning("a Job did not start", namespace=key.namespace, job=key.name, cause=cause)
        self._events.emit(key, "FailedStart", message)

    async def _work(self) -> None:
        while True:
            key, start, suspend = await self._changes.get()
            if not suspend and self._starts.get(key) is not start:
                continue
            try:
                await self._set_suspend(key, start.job, suspend)
            except ApiError as error:
                if suspend:
                    logs.warning("could not suspend a Job", namespace=key.namespace, job=key.name, error=error)
                elif self._starts.get(key) is start:
                    self._give_up(key, f"resuming it failed: {error}")
                continue
            if not suspend:
                start.resuming, start.progress = False, time.monotonic()
                logs.info("resumed a Job", namespace=key.namespace, job=key.name)
                self._events.emit(key, "Admitted", "the whole gang has quota and nodes", "Normal")

    async def _set_suspend(self, key: Key, job: Entry, suspend: bool) -> None:
        body = {"metadata": {"uid": job.uid}, "spec": {"suspend": suspend}}
        await self._client.send_retrying("PATCH", job.resource.path(key.namespace, key.name), body, content_type=MERGE)


def _with_placeholders(row: Row) -> Row:
    return structs.replace(row, placeholders=True) if type(row) is Gang else row
