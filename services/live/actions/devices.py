"""Makes a plan's choice of cards real: claims are allocated before a binding, and annotations go with it."""

import asyncio
import time
from collections.abc import Callable, Container, Sequence
from functools import partial

from gangpack import Config
from msgspec import Struct, structs

from ....adapters.devices import vgpu
from ....engine.devices import marks, mechanisms
from ....engine.devices.demand import entry_name
from ....engine.devices.extended import answering, is_usable
from ....engine.devices.joins import Joins, Listed
from ....engine.devices.kinds import CLAIM
from ....engine.model.rows import Claim, DeviceId, Key, Pod, Row
from .. import logs
from ..apiserver.client import ApiError, Client
from ..cache.cache import InformerCache
from ..cache.indexes import OWN_ALLOCATION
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
        pod, node = self._cache.waiting[placement.key], self._cache.node(placement.node)
        if not (pod.shape.cards or node.devices or self._gpus(node.name)):
            return {}
        found = {marks.HELD: ",".join(map(str, placement.gpus))}
        if mechanisms.FOR_VGPU in pod.shape.selector:
            found |= vgpu.assignment(pod.shape, node.name, [node.devices[i] for i in placement.gpus], time.time())
        return found

    def needs_claims(self, placement: Placement) -> bool:
        pod = self._cache.waiting.get(placement.key)
        if pod is None or not (pod.shape.claims or self._cache.catalog.objects):
            return False
        return bool(pod.shape.claims or self._extended(pod, placement))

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
            allocations, extended = self._allocations(pod, placement), self._extended(pod, placement)
            named = next((use.claim for use in pod.shape.claims if use.extended and use.claim), None)
            made = self._cache.catalog.claim(pod.namespace, named) if named else None
            devices = tuple(device for each in extended.values() for device in each)
            if made and made.allocation and set(made.allocation).issuperset(devices):
                devices, extended = made.allocation, {}
            if devices:
                name = named or f"{pod.name[:200].rstrip('.-')}-gpus-{str(pod.uid)[:8]}"
                allocations.append(Allocation(name, devices))
            self._grants[key] = _Grant(placement.uid, allocations, placement)
            for wanted in allocations:
                self._cache.override(
                    Key(CLAIM, key.namespace, wanted.name), OWN_ALLOCATION, self._as_it_is(key, wanted)
                )
            if extended:
                sources = answering(self._cache.catalog)
                if not sources.keys() >= extended.keys():
                    raise Unusable("a DeviceClass that answers its resources is gone")
                classes = {resource: sources[resource].name for resource in extended}
                requests = await self._claims.make_extended(placement, allocations[-1].name, classes)
                allocations[-1] = structs.replace(allocations[-1], requests=requests)
            elif named and not devices:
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
            mine = [each for each in claims if each and f"pods/{key.name}" in each.reserved_for]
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

    def _allocations(self, pod: Pod, placement: Placement) -> list[Allocation]:
        """One for each claim that its spec names."""
        found: dict[str, Allocation] = {}
        for place, use in enumerate(pod.shape.claims):
            claim = self._cache.catalog.claim(pod.namespace, use.claim) if use.claim and not use.extended else None
            if claim is None or claim.name in found:
                continue
            given = [each for each in placement.devices if each.claim == entry_name(use, place)]
            devices, requests = tuple(each.device for each in given), tuple(each.request for each in given)
            found[claim.name] = Allocation(claim.name, devices or claim.allocation or (), requests)
        return list(found.values())

    def _extended(self, pod: Pod, placement: Placement) -> dict[str, list[DeviceId]]:
        """The devices for each of the pod's resources that a DeviceClass answers on its node."""
        found: dict[str, list[DeviceId]] = {}
        if self._gpu in dict(pod.shape.requests) and self._gpu not in dict(
            self._cache.node(placement.node).allocatable
        ):
            source, gpus = answering(self._cache.catalog).get(self._gpu), self._gpus(placement.node)
            if source and is_usable(source) and gpus:
                found[self._gpu] = [gpus[index].identity for index in placement.gpus if index < len(gpus)]
        for each in placement.devices:
            if each.claim is None:
                found.setdefault(each.request, []).append(each.device)
        return found

    def _gpus(self, node: str) -> list[Listed]:
        return Joins(self._cache.catalog).listing(node).gpus


def _with(pod: Key, wanted: Allocation, row: Row) -> Row:
    if type(row) is not Claim or row.allocation is not None:
        return row
    return structs.replace(row, allocation=wanted.devices, reserved_for=(f"pods/{pod.name}",))


def _returning(row: Row) -> Row:
    return held(row, f"the devices of pod {row.name} are being freed") if type(row) is Pod and not row.node else row
