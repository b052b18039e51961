"""Keeps a watch on every kind that the cluster serves, including those installed later."""

import asyncio
from collections.abc import Callable

from ....adapters.devices.claims import CLAIM
from .. import logs
from ..apiserver.client import ApiError, Client
from ..apiserver.discovery import Resource, discover
from ..apiserver.reflector import Sink, Watch
from ..options import Options


class Informers:
    def __init__(self, client: Client, sink: Sink, options: Options, notify: Callable[[], object]) -> None:
        self._client, self._sink, self._options, self._notify = client, sink, options, notify
        self._watches: dict[str, Watch] = {}
        self._synced = False

    @property
    def current(self) -> bool:
        """Whether it is safe to plan: every kind has been listed once, and whatever takes room is being followed."""
        self._synced = self._synced or all(watch.listed for watch in self._watches.values())
        watches = [self._watches.get("Node"), self._watches.get("Pod")]
        self._synced = self._synced and None not in watches
        if CLAIM in self._watches:
            watches.append(self._watches[CLAIM])
        return self._synced and all(watch and watch.current for watch in watches)

    def unlisted(self) -> list[str]:
        return sorted(kind for kind, watch in self._watches.items() if not watch.listed)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            failures = 0
            while True:
                try:
                    found = await discover(self._client, self._watches)
                except ApiError as error:
                    logs.warning("discovery failed", error=error)
                    failures += 1
                    await error.back_off(failures)
                    continue
                failures = 0
                for resource in found:
                    watch = Watch(self._client, resource, self._sink, self._options.page_size, self._notify)
                    self._watches[resource.full_kind] = watch
                    tasks.create_task(self._keep(resource, watch))
                await asyncio.sleep(self._options.discovery_interval)

    async def _keep(self, resource: Resource, watch: Watch) -> None:
        await watch.run()
        if watch.listed:
            logs.info("no longer served", kind=resource.full_kind, version=resource.version)
        del self._watches[resource.full_kind]
        self._notify()
