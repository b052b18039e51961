"""Leader election on a Lease. Only this process's own monotonic clock is trusted."""

import asyncio
import math
import socket
import time
import uuid
from contextlib import suppress
from typing import Any

from msgspec import Raw, Struct, field, structs

from . import logs
from .apiserver.client import ApiError, Client, decode
from .apiserver.discovery import Resource
from .apiserver.objects import Identity, Part, timestamp
from .apiserver.reflector import Reflector


class _LeaseSpec(Part):
    holder_identity: str | None = None
    lease_duration_seconds: int | None = None
    acquire_time: str | None = None
    renew_time: str | None = None
    lease_transitions: int | None = None


class _Lease(Struct):
    metadata: dict[str, Any]
    spec: _LeaseSpec = field(default_factory=_LeaseSpec)


class LeaderElector:
    """Owns the Lease as last seen, and the time until which this process may lead. It is the Store of its own watch."""

    def __init__(self, client: Client, namespace: str, name: str, duration: float) -> None:
        self._client = client.guarded_by(lambda: True)
        self._resource = Resource("coordination.k8s.io", "v1", "Lease", "leases", name, namespace)
        self._path = self._resource.path(namespace, name)
        self._duration = duration
        self._interval = duration / 7.5
        self._lease = _Lease({"name": name})
        self._changed = 0.0
        self._valid_until = 0.0
        self._wrote = False
        self._renewals = 0
        self._deposed = asyncio.Event()
        self.identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        #: The last look at the Lease succeeded.
        self.in_touch = False

    def leading(self) -> bool:
        """Turns false a third of the lease before anybody else may take it, even if this process was frozen."""
        return time.monotonic() < self._valid_until and not self._deposed.is_set()

    def renewals(self) -> int:
        """Rises only while the server takes writes."""
        return self._renewals

    async def acquire(self) -> None:
        self._deposed.clear()
        while not await self._claim():
            await asyncio.sleep(self._interval)

    async def hold(self) -> None:
        """Renews the lease, and returns as soon as it is lost."""
        watch = Reflector(self._client, self._resource, self, 1, lambda: None)
        async with asyncio.TaskGroup() as tasks:
            work = tasks.create_task(watch.run()), tasks.create_task(self._renew())
            while self.leading():
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._deposed.wait(), self._valid_until - time.monotonic())
            self._deposed.set()
            for task in work:
                task.cancel()

    async def release(self) -> None:
        """Lets a standby take over without waiting."""
        self._deposed.set()
        try:
            await self._read()
            if self._lease.spec.holder_identity == self.identity:
                await self._write(structs.replace(self._lease.spec, holder_identity="", lease_duration_seconds=1))
        except ApiError as error:
            logs.warning("could not release the lease", error=error)

    def put(self, resource: Resource, identity: Identity, body: Raw) -> None:
        if decode(body, _Lease).spec.holder_identity != self.identity:
            self._deposed.set()

    def remove(self, resource: Resource, identity: Identity) -> None:
        self._deposed.set()

    def retain(self, resource: Resource, names: set[tuple[str, str]]) -> None:
        if not names:
            self._deposed.set()

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(self._interval)
            await self._claim(renewing=True)

    async def _claim(self, renewing: bool = False) -> bool:
        began = time.monotonic()
        try:
            # A renewal needs no read while the last write's version holds: if that is stale, the write is refused.
            is_known, self._wrote = renewing and self._wrote, False
            if not is_known:
                await self._read()
            self.in_touch = True
            spec = self._lease.spec
            now = timestamp("microseconds")
            if spec.holder_identity != self.identity:
                if renewing:
                    self._deposed.set()
                    return False
                if spec.holder_identity and time.monotonic() - self._changed < (spec.lease_duration_seconds or 0):
                    return False
                spec = _LeaseSpec(self.identity, acquire_time=now, lease_transitions=(spec.lease_transitions or 0) + 1)
            await self._write(structs.replace(spec, renew_time=now, lease_duration_seconds=math.ceil(self._duration)))
        except ApiError as error:
            if error.status != 409:
                self.in_touch = False
                logs.warning("could not update the lease", lease=self._path, error=error)
                await asyncio.sleep(error.retry_after)
            return False
        if renewing and not self.leading():
            return False
        self._valid_until = began + self._duration * 2 / 3
        self._renewals += 1
        return True

    async def _read(self) -> None:
        try:
            lease = decode(await self._client.send("GET", self._path, patience=self._duration / 3), _Lease)
        except ApiError as error:
            if error.status != 404:
                raise
            # Whoever held a deleted Lease may not have heard yet, so its time still runs out first.
            lease = _Lease({"name": self._resource.name}, self._lease.spec)
        if lease.spec != self._lease.spec:
            self._changed = time.monotonic()
        self._lease = lease

    async def _write(self, spec: _LeaseSpec) -> None:
        """A PUT also creates a Lease, which lets a role allow just this name."""
        body = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": self._lease.metadata}
        reply = await self._client.send("PUT", self._path, body | {"spec": spec}, patience=self._duration / 3)
        self._lease, self._wrote = decode(reply, _Lease), True
