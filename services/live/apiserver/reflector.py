"""Lists one kind and then follows its changes."""

import asyncio
import random
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Protocol

from msgspec import Raw, Struct, field

from .. import logs
from .client import NO_REPLY, ApiError, Client, Status, decode
from .discovery import Resource
from .objects import Head, Identity, Part

#: The server ends a watch after about this long, so that a dead connection is noticed well before `hold_timeout`.
WATCH_SECONDS = 24
#: Between so many objects of a list, the next page is asked for and read, and the lease renewed.
_OBJECTS_PER_TURN = 100


class Store(Protocol):
    """Where a Reflector puts objects. After a whole list, `retain` drops those that it did not name."""

    def put(self, resource: Resource, identity: Identity, body: Raw) -> None: ...

    def remove(self, resource: Resource, identity: Identity) -> None: ...

    def retain(self, resource: Resource, names: set[tuple[str, str]]) -> None: ...


class _Position(Part):
    resource_version: str = ""
    token: str = field(default="", name="continue")


class Page(Struct):
    metadata: _Position
    items: list[Raw] | None = None


class _Change(Struct, gc=False):
    type: str
    object: Raw


async def pages(client: Client, resource: Resource, size: int) -> AsyncGenerator[Page, None]:
    """A consistent list. The server prepares each page while the caller works on the one before."""

    def fetch(token: str) -> asyncio.Task[bytes]:
        query = resource.selection | {"limit": size} | ({"continue": token} if token else {})
        return asyncio.create_task(client.send_retrying("GET", resource.path(resource.namespace), query=query))

    request = fetch("")
    try:
        while True:
            page = decode(await request, Page)
            if not page.metadata.token:
                yield page
                return
            request = fetch(page.metadata.token)
            yield page
    finally:
        request.cancel()


class Reflector:
    """Owns one kind's list and watch, and the resource version to resume from. It passes the objects to a Store."""

    def __init__(
        self, client: Client, resource: Resource, store: Store, page_size: int, notify: Callable[[], object]
    ) -> None:
        self._client, self._resource, self._store = client, resource, store
        self._page_size, self._notify = page_size, notify
        #: Where to resume. Empty means that a list is due.
        self._version = ""
        #: The store has seen one whole list.
        self.listed = False
        #: And nothing has gone wrong since the last one.
        self.current = False

    async def run(self) -> None:
        """Returns only when the kind is not served. Discovery can list kinds that are not."""
        failures = 0
        while True:
            began = time.monotonic()
            try:
                if not self._version:
                    await self._list()
                await self._follow()
                failures = 0
                await asyncio.sleep(began + 0.2 - time.monotonic())  # In case a proxy ends every watch at once.
            except ApiError as error:
                self.current = False
                if error.status == 404 and self._resource.group:
                    self._store.retain(self._resource, set())
                    return
                failures = 1 if time.monotonic() - began > WATCH_SECONDS / 2 else failures + 1
                # After an outage the server may have been restored, and a watch from its future would stay silent.
                if error.status == 410 or (error.status != 429 and failures > 1):
                    self._version = ""
                logs.warning("watch failed", kind=self._resource.full_kind, error=error, relist=not self._version)
                await error.back_off(failures - 1)

    async def _list(self) -> None:
        resource, put = self._resource, self._store.put
        names = set()
        async with aclosing(pages(self._client, resource, self._page_size)) as listing:
            async for page in listing:
                for place, body in enumerate(page.items or ()):
                    if not place % _OBJECTS_PER_TURN:
                        await asyncio.sleep(0)
                    if identity := self._identify(body):
                        names.add((identity.namespace, identity.name))
                        put(resource, identity, body)
                self._notify()
        self._store.retain(resource, names)
        self._version = page.metadata.resource_version
        self.listed = self.current = True
        self._notify()

    async def _follow(self) -> None:
        resource = self._resource
        seconds = random.randint(WATCH_SECONDS, WATCH_SECONDS * 3 // 2)
        query: dict[str, str | int] = {
            **resource.selection,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": seconds,
        }
        async with aclosing(self._client.lines(resource.path(resource.namespace), query, seconds + 10)) as stream:
            async for lines in stream:
                for line in filter(None, lines):
                    self._take(decode(line, _Change))
                if not self.current:
                    self.current = True
                    self._notify()

    def _take(self, change: _Change) -> None:
        if change.type == "ERROR":
            status = decode(change.object, Status)
            raise ApiError(status.code or NO_REPLY, status.message)
        if identity := self._identify(change.object):
            self._version = identity.resource_version
            if change.type == "DELETED":
                self._store.remove(self._resource, identity)
            elif change.type != "BOOKMARK":
                self._store.put(self._resource, identity, change.object)

    def _identify(self, body: Raw) -> Identity | None:
        try:
            return decode(body, Head).metadata
        except ApiError as error:
            logs.warning("skipped an object without a readable name", kind=self._resource.full_kind, error=error)
            return None
