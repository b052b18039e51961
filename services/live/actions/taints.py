"""Keeps other schedulers' pods off the nodes that are being cleared. They do not see our nominations."""

import asyncio
from collections.abc import Iterable, Set
from typing import Any

from msgspec import Struct, field

from .. import logs
from ..apiserver.client import ATTEMPTS, MERGE, ApiError, Client, decode
from ..apiserver.discovery import Resource
from ..apiserver.objects import Identity
from ..cache.cache import NOMINATED, InformerCache
from ..options import Options

_NODES = Resource("", "v1", "Node", "nodes")


class _Spec(Struct):
    taints: list[dict[str, Any]] | None = None


class _Node(Struct):
    metadata: Identity
    spec: _Spec = field(default_factory=_Spec)


class Taints:
    """Owns the nodes that still need the taint. Any other that has it, also from an earlier leader, loses it."""

    def __init__(self, client: Client, cache: InformerCache, options: Options) -> None:
        self._client, self._cache, self._is_on = client, cache, options.taints
        self._wanted: Set[str] = frozenset()
        self._changed = asyncio.Event()
        self._slots = asyncio.Semaphore(options.connections)

    async def add(self, nodes: Set[str]) -> None:
        if self._is_on:
            self._wanted |= nodes
            await self._write_all(nodes, True)

    def keep_only(self, nodes: Set[str]) -> None:
        self._wanted = nodes
        if self._cache.tainted - nodes:
            self._changed.set()

    async def run(self) -> None:
        while await self._changed.wait():
            self._changed.clear()
            await self._write_all(self._cache.tainted - self._wanted, False)

    async def remove_all(self) -> None:
        await self._write_all(set(self._cache.tainted), False)

    async def _write_all(self, nodes: Iterable[str], present: bool) -> None:
        await asyncio.gather(*(self._write(node, present) for node in nodes))

    async def _write(self, name: str, present: bool) -> None:
        """The list is replaced as a whole, so this starts from a fresh copy."""
        path = _NODES.path(name=name)
        async with self._slots:
            for _ in range(ATTEMPTS):
                try:
                    node = decode(await self._client.send_retrying("GET", path), _Node)
                    taints = [each for each in node.spec.taints or () if each.get("key") != NOMINATED]
                    taints += [{"key": NOMINATED, "effect": "NoSchedule"}] * present
                    if taints != (node.spec.taints or []):
                        patch = {
                            "metadata": {"resourceVersion": node.metadata.resource_version},
                            "spec": {"taints": taints},
                        }
                        await self._client.send_retrying("PATCH", path, patch, content_type=MERGE)
                    return
                except ApiError as error:
                    if error.status != 409:
                        if error.status != 404:
                            logs.warning("could not change a node's taints", node=name, error=error)
                        return
