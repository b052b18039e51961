"""Binds or pins pods concurrently, gang after gang, and gives back to the scheduler whatever it could not."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from gangpack import Scheduler
from msgspec import Struct

from ....engine.model.rows import (
    HOSTNAME,
    NODE_NAME,
    Key,
    Pod,
    PodSetUpdate,
    Requirement,
    Row,
    Toleration,
    source_key,
)
from .. import logs
from ..apiserver.client import JSON_PATCH, STRATEGIC, ApiError, Client, decode
from ..apiserver.discovery import PODS
from ..apiserver.objects import Details
from ..cache.cache import InformerCache
from ..cache.gates import NOMINATED
from ..cache.overrides import updated
from ..cache.policy import Policy, held
from ..decisions import Placement, forget
from ..metrics import Metrics
from ..options import Options
from . import tolerations
from .backoff import LONGEST, Backoff
from .checks import AdmissionCheck
from .claims import Unusable
from .devices import Devices
from .volumes import Volumes

#: A refused pod backs off, so that the watch can bring the cause before it is planned again. Each refusal doubles the
#: time, so a pod that no node takes leaves its gang under its minimum for long enough to be released.
_INITIAL_BACKOFF = 0.5
_POLL_INTERVAL = 0.05


class _Gang(Struct):
    """The placements that one plan made for one gang, and how far their binding has come."""

    members: list[Placement]
    unfinished: int
    since: float | None
    begun: bool = False
    whole: bool = True


class Binder:
    """Owns the placements between a plan and the server's answer. Each ends bound, or forgotten by the Scheduler."""

    def __init__(
        self,
        client: Client,
        scheduler: Scheduler,
        cache: InformerCache,
        policy: Policy,
        devices: Devices,
        check: AdmissionCheck,
        options: Options,
        metrics: Metrics,
        on_bound: Callable[[list[Placement], float | None], None],
        notify: Callable[[], object],
    ) -> None:
        self._client, self._scheduler, self._cache, self._devices = client, scheduler, cache, devices
        self._options, self._metrics, self._on_bound, self._notify = options, metrics, on_bound, notify
        self._policy, self._check, self._gates = policy, check, cache.gates
        self._volumes = Volumes(client, cache, options)
        self._queue: asyncio.Queue[tuple[_Gang, Placement]] = asyncio.Queue()
        #: Gangs that need more than bindings, such as claims. They join the queue once that is done for all.
        self._unallocated: asyncio.Queue[_Gang] = asyncio.Queue()
        #: Each unfinished pod's newest placement. An older one is neither sent nor forgotten.
        self.pending: dict[Key, Placement] = {}
        #: Until when each node that has refused a binding gets a dry run first.
        self._doubted: dict[str, float] = {}
        self._avoidance = Backoff(options.refusal_timeout)
        self._slots = asyncio.Semaphore(options.connections)
        self._closing = False

    def submit(self, placements: Iterable[Placement], since: float | None = None) -> None:
        """`since` is when they began to wait, if that was before their pods existed."""
        gangs: defaultdict[tuple[str, str], list[Placement]] = defaultdict(list)
        for placement in placements:
            gangs[placement.namespace, placement.gang].append(placement)
            self.pending[placement.key] = placement
        for members in gangs.values():
            gang = _Gang(members, len(members), since)
            needs = (self._devices.needs_claims, self._volumes.has_claims)
            if any(map(self._needs_preparing, members)) or any(any(map(x, self._to_bind(members))) for x in needs):
                self._unallocated.put_nowait(gang)
            else:
                self._enqueue(gang)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(self._options.connections):
                tasks.create_task(self._work())
            while True:
                tasks.create_task(self._allocate(await self._unallocated.get()))

    async def drained(self) -> None:
        await self._unallocated.join()
        await self._queue.join()

    def close(self) -> None:
        """Finishes the gangs that have begun, and begins no other."""
        self._closing = True

    def _to_bind(self, members: list[Placement]) -> list[Placement]:
        """The scheduler of a pinned pod sees to its claims and volumes."""
        return [each for each in members if each.key not in self._gates.served] if self._gates.served else members

    def _enqueue(self, gang: _Gang) -> None:
        for placement in gang.members:
            self._queue.put_nowait((gang, placement))

    async def _allocate(self, gang: _Gang) -> None:
        """Unlike a binding, an allocation can be undone, so all of a gang's come first."""
        given_up = False

        async def attempt(step: Callable[[Placement, Callable[[], bool]], Awaitable[None]], member: Placement) -> None:
            nonlocal given_up
            try:
                await step(member, lambda: given_up or self._closing or self._stale(member))
                given_up |= self._closing or self._stale(member)
            except (ApiError, Unusable) as error:
                given_up = True
                self._metrics.bindings.labels("refused").inc()
                self._back_off(member, error)

        claimants = list(filter(self._devices.needs_claims, self._to_bind(gang.members)))
        unadmitted = [each for each in gang.members if each.key in self._gates.unadmitted]
        by_workload = {tuple(self._checked_workloads(each)): each for each in unadmitted}
        for step, members in (
            (self._pass_check, list(by_workload.values())),
            (self._wait_for_admission, unadmitted),
            (self._prepare, list(filter(self._needs_preparing, gang.members))),
            (self._devices.claims_made, claimants),
            (self._devices.allocate, claimants),
        ):
            async with asyncio.TaskGroup() as tasks:
                for member in members:
                    tasks.create_task(attempt(step, member))
        if given_up or not await self._volumes_are_ready(gang.members):
            self._unreserve(gang.members)
        else:
            self._enqueue(gang)
        self._unallocated.task_done()

    def _checked_workloads(self, placement: Placement) -> list[Key]:
        pod = self._cache.waiting.get(placement.key)
        return self._policy.checked_workloads(pod) if pod else []

    async def _pass_check(self, placement: Placement, is_off: Callable[[], bool]) -> None:
        if not is_off():
            await self._check.pass_all(self._checked_workloads(placement))

    async def _wait_for_admission(self, placement: Placement, is_off: Callable[[], bool]) -> None:
        deadline = time.monotonic() + self._options.hold_timeout
        while placement.key in self._gates.unadmitted and not is_off():
            if time.monotonic() > deadline:
                raise Unusable(f"Kueue has not lifted its gate in {self._options.hold_timeout:g} s")
            await asyncio.sleep(_POLL_INTERVAL)

    def _lacking_tolerations(self, placement: Placement) -> list[Toleration]:
        if (pod := self._cache.waiting.get(placement.key)) is None:
            return []
        found = tolerations.lacking(self._cache, pod, placement.node) if self._cache.queueing else []
        if found and not self._policy.is_queued(pod):
            found = []
        if placement.node in self._cache.tainted and placement.key in self._gates.served:
            found.append(Toleration(NOMINATED))
        return found

    def _needs_preparing(self, placement: Placement) -> bool:
        if self._doubted and self._doubted.get(placement.node, 0.0) > time.monotonic():
            return True
        key, gates = placement.key, self._gates
        return key in gates.unadmitted or key in gates.own or bool(self._lacking_tolerations(placement))

    async def _prepare(self, placement: Placement, is_off: Callable[[], bool]) -> None:
        path = PODS.path(*placement.key[1:])
        async with self._slots:
            if not is_off() and placement.key in self._gates.own:
                lifting = self._gates.lifting(placement.key, placement.uid)
                await self._client.send_retrying("PATCH", path, lifting, content_type=STRATEGIC)
            if not is_off() and (found := self._lacking_tolerations(placement)):
                patch = tolerations.adding(self._cache.waiting[placement.key], found)
                await self._client.send_retrying("PATCH", path, patch, content_type=JSON_PATCH)
            if not is_off() and placement.node in self._doubted:
                await self._send(self._client.send_retrying, placement, query={"dryRun": "All"})
                self._doubted.pop(placement.node, None)

    async def _volumes_are_ready(self, members: list[Placement]) -> bool:
        def stale() -> bool:
            return self._closing or any(map(self._stale, members))

        failures = await self._volumes.prepare(self._to_bind(members), stale)
        for failure in failures:
            self._metrics.bindings.labels("refused").inc()
            self._back_off(failure.placement, Unusable(failure.cause), failure.blames_node)
        return not (failures or stale())

    async def _work(self) -> None:
        while True:
            gang, placement = await self._queue.get()
            if not gang.begun:
                gang.begun = True
                if self._closing or any(map(self._stale, gang.members)):
                    self._unreserve(gang.members)
            result = await self._bind(placement)
            self._metrics.bindings.labels(result).inc()
            if result != "bound":
                gang.whole = False
                self._unreserve([placement])
            elif self.pending.get(placement.key) is placement:
                del self.pending[placement.key]
            gang.unfinished -= 1
            if gang.whole and not gang.unfinished:
                self._on_bound(gang.members, gang.since)
            self._queue.task_done()

    def _stale(self, placement: Placement) -> bool:
        return (
            self.pending.get(key := placement.key) is not placement
            or key not in self._cache.waiting
            or not self._cache.has(key, placement.uid)
            or self._cache.node_changes.since(placement.node, placement.planned)
        )

    def _unreserve(self, placements: list[Placement]) -> None:
        newest = [placement for placement in placements if self.pending.get(placement.key) is placement]
        for placement in newest:
            del self.pending[placement.key]
        forget(self._scheduler, newest)
        for placement in placements:
            self._devices.unreserve(placement)
        self._notify()

    async def _send(self, send: Callable[..., Awaitable[bytes]], placement: Placement, **options: object) -> None:
        key, node, devices = placement.key, placement.node, self._devices
        if key in self._gates.served:
            annotations = {} if devices.needs_claims(placement) else devices.annotations(placement)
            hostname = self._cache.node(node).labels.get(HOSTNAME, node)
            patch = self._gates.pin(key, placement.uid, node, hostname, annotations)
            await send("PATCH", PODS.path(*key[1:]), patch, content_type=STRATEGIC, **options)
            return
        metadata = {"name": placement.pod, "uid": placement.uid, "annotations": devices.annotations(placement)}
        body = {"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": {"kind": "Node", "name": node}}
        await send("POST", PODS.path(*key[1:], "binding"), body, **options)

    async def _bind(self, placement: Placement) -> str:
        retries = self._client.retries()
        while not self._stale(placement):
            try:
                await self._send(self._client.send, placement)
                return "bound"
            except ApiError as error:
                again = await retries.allow(error, endless=error.status == 429)
                if (error.uncertain or error.status == 409) and await self._read_back(placement):
                    return "bound"
                if not again:
                    self._back_off(placement, error)
                    self._doubted[placement.node] = time.monotonic() + LONGEST
                    return "refused"
        pod = self._cache.pod(placement.key)
        return "bound" if pod and pod.uid == placement.uid and pod.node == placement.node else "stale"

    async def _read_back(self, placement: Placement) -> bool:
        """Whether the pod is on its node. Its room stays assumed for as long as the server cannot say."""
        retries = self._client.retries()
        while True:
            try:
                pod = decode(await self._client.send("GET", PODS.path(placement.namespace, placement.pod)), Details)
                pinned = None if pod.spec.scheduling_gates else pod.metadata.annotations.node
                return pod.metadata.uid == placement.uid and (pod.spec.node_name or pinned) == placement.node
            except ApiError as error:
                if not await retries.allow(error, endless=error.transient):
                    return False

    def _back_off(self, placement: Placement, error: ApiError | Unusable, blames_node: bool = False) -> None:
        key, node, cause = placement.key, placement.node, str(error)
        logs.warning("binding refused", namespace=key.namespace, pod=key.name, node=node, error=cause)
        if not self._cache.has(key, placement.uid):
            return

        def backing_off(row: Row) -> Row:
            waits = type(row) is Pod and row.node is None
            return held(row, f"binding pod {key.name} to {node} was refused: {cause}") if waits else row

        entry = self._cache.entries[key]
        self._cache.override(key, "backoff", backing_off, _INITIAL_BACKOFF * 2**entry.refusals)
        entry.refusals += 1
        if blames_node or (isinstance(error, ApiError) and error.status not in (404, 409)):
            self.avoid(key, placement.gang, node)

    def avoid(self, pod: Key, gang: str, node: str) -> None:
        """Only for this gang, as the refusal may be the pod's own fault. Its workload outlives its pods."""
        seconds = self._avoidance.next((pod.namespace, gang, node))
        elsewhere = partial(updated, PodSetUpdate("", (Requirement(NODE_NAME, "NotIn", (node,)),)))
        for each in (pod, *map(source_key, self._cache.ownership.named((pod.namespace, gang)))):
            self._cache.override(each, f"avoid {node}", elsewhere, seconds)
