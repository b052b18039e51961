"""Writes that only inform. They give way to bindings, and a newer one replaces an older one that has not left."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from contextlib import suppress

from ....engine.model.rows import Key
from .. import logs
from ..apiserver.client import ApiError
from ..cache.ownership import Name

Write = Callable[[], Awaitable[object]]

_WORKERS = 8
_CAPACITY = 100_000
#: However busy the binder is, each worker sends a write this often.
_LONGEST_WAIT = 0.5


class Outbox:
    """Owns the writes that have not left, at most one per object and topic."""

    def __init__(self, discard: bool) -> None:
        self._discard = discard
        self._writes: OrderedDict[tuple[Key, str], Write] = OrderedDict()
        self._turns: asyncio.Queue[None] = asyncio.Queue()
        #: The names of the objects whose write failed or found no room. The reporter empties it.
        self.failed: set[Name] = set()

    def add(self, key: Key, topic: str, write: Write) -> None:
        if self._discard:
            return
        if (key, topic) not in self._writes:
            if len(self._writes) < _CAPACITY:
                self._turns.put_nowait(None)
            else:
                (dropped, _), _ = self._writes.popitem(last=False)
                self.failed.add(dropped[1:])
        self._writes[key, topic] = write

    async def run(self, quiet: Callable[[], Awaitable[None]]) -> None:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(_WORKERS):
                tasks.create_task(self._work(quiet))

    async def drained(self) -> None:
        await self._turns.join()

    async def _work(self, quiet: Callable[[], Awaitable[None]]) -> None:
        while True:
            await self._turns.get()
            with suppress(TimeoutError):
                async with asyncio.timeout(_LONGEST_WAIT):
                    await quiet()
            (key, _), write = self._writes.popitem(last=False)
            try:
                await write()
            except ApiError as error:
                # The object has gone or changed, and the next report starts from what it has become.
                if error.status not in (404, 409):
                    logs.warning("could not report", about=key, error=error)
                    self.failed.add(key[1:])
            self._turns.task_done()
