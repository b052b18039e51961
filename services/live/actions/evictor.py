"""Carries out evictions. All the victims of one preemptor go, or as far as can be foreseen, none."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Iterable

from gangpack import Scheduler
from msgspec import Struct, structs

from ....engine.model.rows import Gang, Pod, Row
from .. import logs
from ..apiserver.client import ApiError, Client
from ..cache.cache import InformerCache
from ..cache.ownership import Name, key_of
from ..cache.policy import Policy
from ..decisions import Eviction, Placement, forget
from ..metrics import Metrics
from ..options import Options
from ..status.events import Events
from .backoff import Backoff
from .budgets import broken_budget
from .stopping import Stopper
from .taints import Taints

OVERFULL, UNSCHEDULABLE = "Overfull", "Unschedulable"


class _NotEvictable(Exception):
    """The victims must stay."""


class _Round(Struct):
    """The victims of one preemptor, with its nominated pods, or of one release."""

    victims: list[Eviction]
    nominees: list[Placement]


class Evictor:
    """Owns the queue of victims, and the preemptors that have evicted and not started since."""

    def __init__(
        self,
        client: Client,
        scheduler: Scheduler,
        cache: InformerCache,
        policy: Policy,
        stopper: Stopper,
        taints: Taints,
        events: Events,
        options: Options,
        metrics: Metrics,
    ) -> None:
        self._client, self._scheduler, self._cache, self._policy = client, scheduler, cache, policy
        self._stopper, self._taints = stopper, taints
        self._events, self._options, self._metrics = events, options, metrics
        self._queue: asyncio.Queue[_Round] = asyncio.Queue()
        self._backoff = Backoff(options.refusal_timeout)
        #: The pods that each such preemptor has evicted for.
        self._unstarted: dict[Name, set[str]] = {}

    def submit(self, evictions: Iterable[Eviction], nominations: Iterable[Placement] = ()) -> None:
        causes: defaultdict[str | Name, _Round] = defaultdict(lambda: _Round([], []))
        for eviction in evictions:
            causes[eviction.preemptor or (eviction.namespace, eviction.gang)].victims.append(eviction)
        for placement in nominations:
            if placement.gang in causes:
                causes[placement.gang].nominees.append(placement)
        for each in causes.values():
            self._queue.put_nowait(each)

    def started(self, gang: Name) -> None:
        if self._unstarted.pop(gang, None) is not None:
            self._backoff.reset(gang)

    async def run(self, synced: asyncio.Event) -> None:
        """One set at a time, so that each sees the budgets that the one before left."""
        await synced.wait()
        if not self._options.dry_run:
            await self._stopper.undo_unfinished_evictions()
        while True:
            each = await self._queue.get()
            try:
                if self._is_released_on_a_guess(each):
                    forget(self._scheduler, each.victims)
                elif not self._backs_off(each):
                    await self._carry_out(each)
                    self._note_preemptors(each)
            except (ApiError, _NotEvictable) as error:
                self._call_off(each, str(error))
            self._queue.task_done()

    async def drained(self) -> None:
        await self._queue.join()

    def _is_released_on_a_guess(self, each: _Round) -> bool:
        pods = (self._cache.pod(victim.key) for victim in each.victims if victim.reason == "Released")
        return any(map(self._cache.stand_ins.is_guessing, filter(None, pods)))

    def _repeats(self, each: _Round) -> set[Name]:
        """The preemptors that evict for the same pods again. One whose pods start singly may evict for further ones."""
        names = {(placement.namespace, placement.gang) for placement in each.nominees}
        return names - {
            (x.namespace, x.gang) for x in each.nominees if x.pod not in self._unstarted.get((x.namespace, x.gang), ())
        }

    def _backs_off(self, each: _Round) -> bool:
        waits = {name: left for name in self._repeats(each) if (left := self._backoff.left(name))}
        for name, left in waits.items():
            logs.warning("preemption backs off", namespace=name[0], gang=name[1], seconds=round(left))
            self._cache.override_gang(name, "no preemption", _not_preempting, left)
        if waits:
            forget(self._scheduler, [*each.victims, *each.nominees])
        return bool(waits)

    def _note_preemptors(self, each: _Round) -> None:
        repeats, ownership = self._repeats(each), self._cache.ownership
        for name in {(placement.namespace, placement.gang) for placement in each.nominees}:
            if name in repeats or name not in self._unstarted:
                self._backoff.next(name)
        self._unstarted = {name: pods for name, pods in self._unstarted.items() if ownership.knows(name)}
        for placement in each.nominees:
            self._unstarted.setdefault((placement.namespace, placement.gang), set()).add(placement.pod)

    async def _carry_out(self, each: _Round) -> None:
        cache, stopper = self._cache, self._stopper
        victims = [victim for victim in each.victims if victim.uid is None or cache.has(victim.key, victim.uid)]
        pods = [pod for x in victims if x.uid and (pod := cache.pod(x.key)) and pod.state == "active"]
        if not self._options.delete_bare_pods and (bare := [pod.name for pod in pods if not pod.controlled]):
            raise _NotEvictable(f"no controller would recreate pod {bare[0]}, and --delete-bare-pods is not set")
        if cause := await broken_budget(self._client, cache, pods, self._options.page_size):
            raise _NotEvictable(cause)
        owners = stopper.by_owner(victims)
        single = owners.pop(None, [])
        await _all(stopper.try_evicting(victim) for victim in single if len(victims) > 1 or stopper.needs_trial(victim))
        if cache.foreign or any(pod.scheduler not in self._policy.names for pod in pods):
            await self._taints.add({placement.node for placement in each.nominees})
        for owner, members in owners.items():
            assert owner
            await stopper.stop(owner, _explanation(members[0]))
            self._events.emit(owner, members[0].reason, _explanation(members[0]))
            for victim in members:
                self._record(victim)
        await _all(map(self._evict, single))

    async def _evict(self, victim: Eviction) -> None:
        if await self._stopper.evict(victim):
            self._record(victim)
            self._events.emit(victim.key, victim.reason, _explanation(victim))

    def _record(self, victim: Eviction) -> None:
        if victim.uid:
            self._metrics.evictions.labels(victim.reason).inc()
            logs.info("evicted", **structs.asdict(victim))

    def _call_off(self, each: _Round, cause: str) -> None:
        """Takes the preemptor's nominations back, and keeps the next plans from choosing the same victims."""
        first = each.victims[0]
        logs.warning("could not evict", namespace=first.namespace, gang=first.gang, reason=first.reason, cause=cause)
        self._events.emit(first.key, "FailedEviction", f"{_explanation(first)}, but {cause}")
        forget(self._scheduler, [*each.victims, *each.nominees])
        keys = {victim.key for victim in each.victims if victim.uid}
        for name in {(victim.namespace, victim.gang) for victim in each.victims if not victim.uid}:
            keys.update(map(key_of, self._cache.ownership.named(name)))
        for key in keys & self._cache.entries.keys():
            self._cache.override(key, "not evictable", _not_preemptable, self._options.refusal_timeout)


async def _all(calls: Iterable[Awaitable[None]]) -> None:
    for outcome in await asyncio.gather(*calls, return_exceptions=True):
        if outcome is not None:
            raise outcome


def _explanation(victim: Eviction) -> str:
    if victim.preemptor:
        return f"{victim.reason.lower()} for {victim.preemptor}"
    if victim.reason == OVERFULL:
        return f"evicted because another scheduler filled node {victim.node} at the same time"
    if victim.reason == UNSCHEDULABLE:
        return f"evicted because its scheduler has not bound it to node {victim.node}, to which it is pinned"
    return f"released because gang {victim.gang} is under its minimum"


def _not_preemptable(row: Row) -> Row:
    return structs.replace(row, preemptable=False) if isinstance(row, Pod | Gang) else row


def _not_preempting(row: Row) -> Row:
    return structs.replace(row, may_preempt=False) if isinstance(row, Pod | Gang) else row
