"""Makes a plan's choice of cards real: claims are allocated before a binding, and annotations go with it."""

import asyncio
import time
from collections.abc import Callable, Container, Sequence
from functools import partial
from itertools import islice

from gangpack import Config
from msgspec import Struct, structs

from ....adapters.devices import vgpu
from ....engine.devices import marks, mechanisms
from ....engine.devices.kinds import CLAIM
from ....engine.devices.supply import extended_class
from ....engine.model.rows import Claim, DeviceId, Key, Node, Pod, Row
from .. import logs
from ..apiserver.client import ApiError, Client
from ..cache.cache import OWN_ALLOCATION, InformerCache
from ..cache.policy import held
from ..decisions import Placement
from ..options import Options
from .claims import Allocation, Claims, Unusable

_POLL_INTERVAL = 0.05


class _Grant(Struct):
    """Claims that may have been written for a pod that has not been seen bound."""

    uid: str | None
    allocations: Sequence[Allocation]
    #: Null once the claims are being taken back.
    placement: Placement | None


class Devices:
    """Owns the allocations that this process has begun to write, until their pod is seen bound or they are undone.

    The scheduler must count a device exactly once, whichever of the claim and the pod the watches show first.
    So while the pod's binding is assumed, its claims look unallocated. Once the binding is given up they look
    allocated, until the server has confirmed that they are not.
    """

    def __init__(self, client: Client, cache: InformerCache, config: Config, options: Options) -> None:
        self._cache, self._gpu, self._options = cache, config.gpu_resource, options
        self._claims = Claims(client, cache)
        self._grants: dict[Key, _Grant] = {}
        self._returns: asyncio.Queue[Key] = asyncio.Queue()
        self._slots = asyncio.Semaphore(options.connections)
        #: Since when each pod has waited although it has devices.
        self._idle: dict[Key, float] = {}

    def annotations(self, placement: Placement) -> dict[str, str]:
        if not placement.gpus:
            return {}
        pod, node = self._cache.waiting[placement.key], self._node(placement.node)
        if not (pod.shape.cards or node.devices or self._cache.catalog.gpus(node.name)):
            return {}
        found = {marks.HELD: ",".join(map(str, placement.gpus))}
        if mechanisms.FOR_VGPU in pod.shape.selector:
            found |= vgpu.assignment(pod.shape, node.name, [node.devices[i] for i in placement.gpus], time.time())
        return found

    def needs_claims(self, placement: Placement) -> bool:
        pod = self._cache.waiting.get(placement.key)
        if pod is None or not (pod.shape.claims or self._cache.catalog.objects):
            return False
        return bool(pod.shape.claims) or self._extended_class(pod, placement.node) is not None

    async def claims_made(self, placement: Placement, stale: Callable[[], bool]) -> None:
        """A pod is planned from its templates, and a controller makes the claims a moment later."""
        deadline = time.monotonic() + self._options.hold_timeout
        while not stale() and None in self._own_claims(self._cache.waiting[placement.key]):
            if time.monotonic() > deadline:
                raise Unusable(f"its ResourceClaims were not made in {self._options.hold_timeout:g} s")
            await asyncio.sleep(_POLL_INTERVAL)

    async def allocate(self, placement: Placement, stale: Callable[[], bool]) -> None:
        """Whatever comes of it, either the pod must then be bound, or `unreserve` be called."""
        async with self._slots:
            if stale():
                return
            key, pod = placement.key, self._cache.waiting[placement.key]
            if key in self._grants and self._grants[key].uid == placement.uid:
                raise Unusable("its claims are still allocated for an earlier plan")
            self._drop_grant(key)
            device_class = self._extended_class(pod, placement.node)
            allocations = self._allocations(pod, placement, device_class is not None)
            self._grants[key] = _Grant(placement.uid, allocations, placement)
            for wanted in allocations:
                self._cache.override(
                    Key(CLAIM, key.namespace, wanted.name), OWN_ALLOCATION, self._as_it_is(key, wanted)
                )
            if device_class is not None:
                await self._claims.make_extended(placement, allocations[-1].name, self._gpu, device_class)
            elif any(use.extended for use in pod.shape.claims):
                await self._claims.name_extended(placement, None)
            for wanted in allocations:
                await self._claims.allocate(placement, wanted)

    def unreserve(self, placement: Placement) -> None:
        if (grant := self._grants.get(placement.key)) and grant.placement is placement:
            self._return(placement.key, grant)

    def settle(self) -> None:
        """Shows the claims of pods that no longer wait as they are. Call it before each flush."""
        for key, grant in list(self._grants.items()):
            if grant.placement is not None and not (key in self._cache.waiting and self._cache.has(key, grant.uid)):
                self._drop_grant(key)

    def sweep(self, busy: Container[Key]) -> None:
        """Frees the devices of pods that cannot start on them, as a crash or a failed undo leaves them."""
        now, idle = time.monotonic(), {}
        for key in list(self._cache.claimants):
            if key in busy or key in self._grants:
                continue
            pod = self._cache.waiting[key]
            claims = (self._cache.catalog.claim(key.namespace, use.claim) for use in pod.shape.claims if use.claim)
            mine = [each for each in claims if each and each.reserved_for == (f"pods/{key.name}",)]
            if not mine:
                self._cache.claimants.remove(key)
            elif now - (since := self._idle.get(key, now)) < self._options.refusal_timeout:
                idle[key] = since
            else:
                self._grants[key] = _Grant(
                    pod.uid, [Allocation(each.name, each.allocation or ()) for each in mine], None
                )
                self._return(key, self._grants[key])
        self._idle = idle

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                tasks.create_task(self._deallocate(await self._returns.get()))

    async def drained(self) -> None:
        await self._returns.join()

    def _return(self, key: Key, grant: _Grant) -> None:
        grant.placement = None
        for wanted in grant.allocations:
            self._cache.override(Key(CLAIM, key.namespace, wanted.name), OWN_ALLOCATION, partial(_with, key, wanted))
        if self._cache.has(key, grant.uid):
            self._cache.override(key, OWN_ALLOCATION, _returning)
        self._returns.put_nowait(key)

    async def _deallocate(self, key: Key) -> None:
        if (grant := self._grants.get(key)) and grant.placement is None:
            try:
                async with self._slots:
                    if not await self._claims.is_bound(key, grant.uid):
                        for wanted in grant.allocations:
                            await self._claims.deallocate(key.namespace, wanted.name, grant.uid)
            except ApiError as error:
                logs.warning("could not free a pod's devices", namespace=key.namespace, pod=key.name, error=error)
                # By then the watch has shown whatever was written, and `sweep` tries again.
                await asyncio.sleep(min(self._options.refusal_timeout, 5.0))
            if self._grants.get(key) is grant:
                self._drop_grant(key)
        self._returns.task_done()

    def _drop_grant(self, key: Key) -> None:
        grant = self._grants.pop(key, None)
        self._cache.restore(key, OWN_ALLOCATION)
        for wanted in grant.allocations if grant else ():
            self._cache.restore(Key(CLAIM, key.namespace, wanted.name), OWN_ALLOCATION)

    def _as_it_is(self, key: Key, wanted: Allocation) -> Callable[[Row], Row]:
        claim = self._cache.catalog.claim(key.namespace, wanted.name)
        allocation, consumers = (claim.allocation, claim.reserved_for) if claim else (None, ())
        return lambda row: (
            structs.replace(row, allocation=allocation, reserved_for=consumers) if type(row) is Claim else row
        )

    def _own_claims(self, pod: Pod) -> list[Claim | None]:
        """Those that its spec names, with null for each that does not exist yet."""
        names = dict.fromkeys(use.claim for use in pod.shape.claims if not use.extended)
        return [self._cache.catalog.claim(pod.namespace, name) if name else None for name in names]

    def _allocations(self, pod: Pod, placement: Placement, extended: bool) -> list[Allocation]:
        """All requests of a pod select the same devices, so they are dealt out in order."""
        offered = self._cache.catalog.gpus(placement.node)
        chosen: list[DeviceId] = [offered[index].identity for index in placement.gpus if index < len(offered)]
        claims = [claim for claim in self._own_claims(pod) if claim]
        allocations = [Allocation(claim.name, claim.allocation) for claim in claims if claim.allocation is not None]
        taken = {device for wanted in allocations for device in wanted.devices}
        if not taken.issubset(chosen):
            raise Unusable("its claims have been allocated other devices")
        free = (device for device in chosen if device not in taken)
        for claim in claims:
            if claim.allocation is None:
                allocations.append(
                    Allocation(claim.name, tuple(islice(free, sum(each.count for each in claim.requests))))
                )
        if extended:
            named = (use.claim for use in pod.shape.claims if use.extended and use.claim)
            allocations.append(
                Allocation(next(named, f"{pod.name[:200].rstrip('.-')}-gpus-{str(pod.uid)[:8]}"), tuple(free))
            )
        return allocations

    def _extended_class(self, pod: Pod, name: str) -> str | None:
        """The DeviceClass that answers the pod's request for the GPU resource on this node, if one does."""
        catalog = self._cache.catalog
        if self._gpu not in dict(pod.shape.requests) or self._gpu in dict(self._node(name).allocatable):
            return None
        found = extended_class(catalog, self._gpu) if catalog.gpus(name) else None
        return found.name if found else None

    def _node(self, name: str) -> Node:
        entry = self._cache.entries.get(Key("Node", "", name))
        return next((row for row in (entry.rows if entry else ()) if type(row) is Node), None) or Node(name=name)


def _with(pod: Key, wanted: Allocation, row: Row) -> Row:
    if type(row) is not Claim or row.allocation is not None:
        return row
    return structs.replace(row, allocation=wanted.devices, reserved_for=(f"pods/{pod.name}",))


def _returning(row: Row) -> Row:
    return held(row, f"the devices of pod {row.name} are being freed") if type(row) is Pod and not row.node else row
