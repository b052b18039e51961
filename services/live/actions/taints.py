"""Keeps other schedulers' pods off the nodes that are being cleared. They do not see our nominations."""

import asyncio
from collections.abc import Iterable, Set
from typing import Any

from .. import logs
from ..apiserver.client import ApiError, Client
from ..apiserver.discovery import Resource
from ..cache.cache import InformerCache
from ..cache.gates import NOMINATED
from ..options import Options

_NODES = Resource("", "v1", "Node", "nodes")


class Taints:
    """Owns the nodes that still need the taint. Any other that has it, also from an earlier leader, loses it."""

    def __init__(self, client: Client, cache: InformerCache, options: Options) -> None:
        self._client, self._cache, self._is_on = client, cache, options.taints
        self._wanted: Set[str] = frozenset()
        self._needed: Set[str] = frozenset()
        self._changed = asyncio.Event()
        self._slots = asyncio.Semaphore(options.connections)

    async def add(self, nodes: Set[str]) -> None:
        if self._is_on:
            self._wanted |= nodes
            await self._write_all(nodes, True)

    def keep_only(self, nodes: Set[str], needed: Set[str]) -> None:
        """The nodes that are `needed` also get it, if they lack it."""
        self._wanted, self._needed = nodes | needed, needed if self._is_on else frozenset()
        if self._cache.tainted - self._wanted or self._needed - self._cache.tainted:
            self._changed.set()

    async def run(self) -> None:
        while await self._changed.wait():
            self._changed.clear()
            await self._write_all(self._cache.tainted - self._wanted, False)
            await self._write_all(self._needed - self._cache.tainted, True)

    async def remove_all(self) -> None:
        await self._write_all(set(self._cache.tainted), False)

    async def _write_all(self, nodes: Iterable[str], present: bool) -> None:
        await asyncio.gather(*(self._write(node, present) for node in nodes))

    async def _write(self, name: str, present: bool) -> None:
        def tainted(node: dict[str, Any]) -> dict[str, Any] | None:
            before = (node.get("spec") or {}).get("taints") or []
            taints = [each for each in before if each.get("key") != NOMINATED]
            taints += [{"key": NOMINATED, "effect": "NoSchedule"}] * present
            return None if taints == before else {"spec": {"taints": taints}}

        async with self._slots:
            try:
                await self._client.update(_NODES.path(name=name), tainted)
            except ApiError as error:
                if error.status != 404:
                    logs.warning("could not change a node's taints", node=name, error=error)
