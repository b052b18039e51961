"""Keeps a watch on every kind that the cluster serves, including those installed later."""

import asyncio
from collections.abc import Callable

from gangpack import Config

from ....engine.devices.kinds import CLAIM
from .. import logs
from ..apiserver.client import ApiError, Client
from ..apiserver.discovery import Resource, discover
from ..apiserver.reflector import Reflector, Store
from ..options import Options


class Informers:
    """Owns one Reflector for each served kind, or for each name that it is read by."""

    def __init__(
        self, client: Client, store: Store, config: Config, options: Options, notify: Callable[[], object]
    ) -> None:
        self._config = config
        self._client, self._store, self._options, self._notify = client, store, options, notify
        self._reflectors: dict[str, Reflector] = {}
        self._synced = False

    @property
    def current(self) -> bool:
        """Whether it is safe to plan: every kind has been listed once, and whatever takes room is being followed."""
        self._synced = self._synced or all(reflector.listed for reflector in self._reflectors.values())
        reflectors = [self._reflectors.get("Node"), self._reflectors.get("Pod")]
        self._synced = self._synced and None not in reflectors
        if CLAIM in self._reflectors:
            reflectors.append(self._reflectors[CLAIM])
        return self._synced and all(reflector and reflector.current for reflector in reflectors)

    def unlisted(self) -> list[str]:
        return sorted(kind for kind, reflector in self._reflectors.items() if not reflector.listed)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            failures = 0
            while True:
                try:
                    found = await discover(
                        self._client, self._config, {name.partition("/")[0] for name in self._reflectors}
                    )
                except ApiError as error:
                    logs.warning("discovery failed", error=error)
                    failures += 1
                    await error.back_off(failures)
                    continue
                failures = 0
                for resource in found:
                    reflector = Reflector(self._client, resource, self._store, self._options.page_size, self._notify)
                    self._reflectors[resource.title] = reflector
                    tasks.create_task(self._keep(resource, reflector))
                await asyncio.sleep(self._options.discovery_interval)

    async def _keep(self, resource: Resource, reflector: Reflector) -> None:
        await reflector.run()
        if reflector.listed:
            logs.info("no longer served", kind=resource.full_kind, version=resource.version)
        del self._reflectors[resource.title]
        self._notify()
