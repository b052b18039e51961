"""Carries out evictions. All the victims of one preemptor go, or as far as can be foreseen, none."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Iterable
from contextlib import aclosing

import pyarrow as pa
from gangpack import Scheduler
from msgspec import structs

from ....engine.model.rows import Budget, Gang, Key, Pod, Row
from ....engine.model.selectors import matches
from .. import logs
from ..apiserver.client import ATTEMPTS, ApiError, Client
from ..apiserver.discovery import PODS, Resource
from ..apiserver.reflector import pages
from ..cache.cache import InformerCache
from ..cache.ownership import key_of
from ..cache.policy import JOB
from ..decisions import Eviction, forget, placements
from ..metrics import Metrics
from ..options import Options
from ..status.events import Events
from .jobs import Jobs


class _NotEvictable(Exception):
    """The victims must stay."""


class Evictor:
    """Owns the queue of victims, grouped by preemptor, and the newest plan's nominations, to take back on failure."""

    def __init__(
        self,
        client: Client,
        scheduler: Scheduler,
        cache: InformerCache,
        jobs: Jobs,
        events: Events,
        options: Options,
        metrics: Metrics,
    ) -> None:
        self._client, self._scheduler, self._cache, self._jobs = client, scheduler, cache, jobs
        self._events, self._options, self._metrics = events, options, metrics
        self._queue: asyncio.Queue[list[Eviction]] = asyncio.Queue()
        self._slots = asyncio.Semaphore(options.connections)
        self._nominations: pa.Table | None = None

    def submit(self, evictions: Iterable[Eviction], nominations: pa.Table) -> None:
        self._nominations = nominations
        causes: defaultdict[object, list[Eviction]] = defaultdict(list)
        for eviction in evictions:
            causes[eviction.preemptor or (eviction.namespace, eviction.gang)].append(eviction)
        for victims in causes.values():
            self._queue.put_nowait(victims)

    async def run(self) -> None:
        """One set at a time, so that each sees the budgets that the one before left."""
        while True:
            victims = await self._queue.get()
            try:
                await self._carry_out(victims)
            except (ApiError, _NotEvictable) as error:
                self._call_off(victims, str(error))
            self._queue.task_done()

    async def drained(self) -> None:
        await self._queue.join()

    async def _carry_out(self, victims: list[Eviction]) -> None:
        present = [victim for victim in victims if self._cache.has(victim.key, victim.uid)]
        pods = [pod for victim in present if (pod := self._cache.pod(victim.key)) and pod.state == "active"]
        if not self._options.delete_bare_pods and (bare := [pod.name for pod in pods if not pod.controlled]):
            raise _NotEvictable(f"no controller would recreate pod {bare[0]}, and --delete-bare-pods is not set")
        await self._check_budgets(pods)
        jobs = self._whole_jobs(victims)
        single = [victim for victim in present if _job(victim) not in jobs]
        if len(victims) > 1:
            await self._all(self._evict(victim, dry_run=True) for victim in single)
        for job in jobs:
            await self._jobs.suspend(job)
            for victim in present:
                if _job(victim) == job:
                    self._record(victim)
            self._events.emit(job, victims[0].reason, _explanation(victims[0]))
        await self._all(self._evict(victim, dry_run=False) for victim in single)

    def _whole_jobs(self, victims: list[Eviction]) -> set[Key]:
        """Jobs that lose every pod go back to their queue, instead of making new pods that would wait."""
        ownership, doomed = self._cache.ownership, {victim.key for victim in victims}

        def keeps_pods(job: Key) -> bool:
            pods = ownership.pods_under(job[1:])
            return any(pod.node and key_of(pod) not in doomed and job in ownership.ancestry(pod) for pod in pods)

        return {job for job in set(map(_job, victims)) if self._jobs.manages(job) and not keeps_pods(job)}

    async def _check_budgets(self, pods: list[Pod]) -> None:
        """The server checks each eviction alone, even in a dry run, so the sums are checked here on fresh copies."""
        for namespace in {pod.namespace for pod in pods}:
            resource = Resource("policy", "v1", "PodDisruptionBudget", "poddisruptionbudgets", namespace=namespace)
            async with aclosing(pages(self._client, resource, self._options.page_size)) as listing:
                bodies = [body async for page in listing for body in page.items or ()]
            for body in bodies:
                for budget in self._cache.rows_of(resource, body):
                    if type(budget) is Budget and (count := _charge(budget, pods)) > budget.allowed:
                        raise _NotEvictable(
                            f"PodDisruptionBudget {budget.name} allows {budget.allowed} of {count} evictions"
                        )

    async def _all(self, calls: Iterable[Awaitable[None]]) -> None:
        for outcome in await asyncio.gather(*calls, return_exceptions=True):
            if outcome is not None:
                raise outcome

    async def _evict(self, victim: Eviction, dry_run: bool) -> None:
        body = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": victim.pod},
            "deleteOptions": {"preconditions": {"uid": victim.uid}},
        }
        path = PODS.path(victim.namespace, victim.pod, "eviction")
        async with self._slots:
            for attempt in range(1, ATTEMPTS + 1):
                try:
                    await self._client.send("POST", path, body, query={"dryRun": "All"} if dry_run else None)
                    break
                except ApiError as error:
                    if error.status == 404 or (error.status == 409 and "UID" in str(error)):
                        return
                    retry = error.status == 409 or (error.transient and "budget" not in str(error).lower())
                    if not retry or attempt == ATTEMPTS:
                        raise
                    await error.back_off(attempt)
        if not dry_run:
            self._record(victim)
            self._events.emit(victim.key, victim.reason, _explanation(victim))

    def _record(self, victim: Eviction) -> None:
        self._metrics.evictions.labels(victim.reason).inc()
        logs.info("evicted", **structs.asdict(victim))

    def _call_off(self, victims: list[Eviction], cause: str) -> None:
        """Takes the preemptor's nominations back, and keeps the next plans from choosing the same victims."""
        first = victims[0]
        logs.warning("could not evict", namespace=first.namespace, gang=first.gang, reason=first.reason, cause=cause)
        self._events.emit(first.key, "FailedEviction", f"{_explanation(first)}, but {cause}")
        forget(
            self._scheduler, [*victims, *(row for row in placements(self._nominations) if row.gang == first.preemptor)]
        )
        for victim in victims:
            key = victim.key if victim.uid else _job(victim)
            if key in self._cache.entries:
                self._cache.override(key, "not evictable", _not_preemptable, self._options.refusal_timeout)


def _job(victim: Eviction) -> Key:
    return Key(JOB, victim.namespace, victim.gang)


def _charge(budget: Budget, pods: list[Pod]) -> int:
    return sum(
        pod.namespace == budget.namespace
        and pod.node is not None
        and pod.name not in budget.disrupted
        and matches(budget.selector, pod.labels)
        for pod in pods
    )


def _explanation(victim: Eviction) -> str:
    if victim.preemptor:
        return f"{victim.reason.lower()} for {victim.preemptor}"
    return f"released because gang {victim.gang} stayed under its minimum"


def _not_preemptable(row: Row) -> Row:
    return structs.replace(row, preemptable=False) if isinstance(row, Pod | Gang) else row
