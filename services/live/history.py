"""Keeps the fair-share history in a ConfigMap, so that it outlives a leader."""

import base64
import binascii

from gangpack import InputError, Scheduler

from . import logs
from .apiserver.client import APPLY, ApiError, Client, decode
from .apiserver.discovery import Resource
from .apiserver.objects import Part

_CONFIG_MAPS = Resource("", "v1", "ConfigMap", "configmaps")


class _ConfigMap(Part):
    binary_data: dict[str, str] | None = None


class HistoryStore:
    """Owns the ConfigMap, and knows what was last saved in it."""

    def __init__(self, client: Client, scheduler: Scheduler, namespace: str, name: str) -> None:
        self._client, self._scheduler, self._name = client, scheduler, name
        self._path = _CONFIG_MAPS.path(namespace, name)
        self._stored: dict[str, str] = {}
        self._saved = b""
        self.loaded = False

    async def load(self) -> None:
        failures = 0
        while not self.loaded:
            try:
                self._stored = decode(await self._client.send("GET", self._path), _ConfigMap).binary_data or {}
                self.loaded = True
            except ApiError as error:
                self.loaded = error.status == 404
                if not self.loaded:
                    logs.warning("could not read the history", configmap=self._path, error=error)
                    failures += 1
                    await error.back_off(failures)
        if "history" in self._stored:
            try:
                self._scheduler.restore_history(base64.b64decode(self._stored["history"]))
            except (InputError, binascii.Error) as error:
                logs.warning("starting a new history; the old one is kept under the key `unreadable`", error=error)
                self._stored["unreadable"] = self._stored["history"]
        self._saved = self._scheduler.history()

    async def save(self) -> None:
        if not self.loaded or (history := self._scheduler.history()) == self._saved:
            return
        self._stored["history"] = base64.b64encode(history).decode()
        body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": self._name}, "binaryData": self._stored}
        try:
            # Server-side apply creates by name, which lets a role allow just this name.
            query = {"fieldManager": "gangpack", "force": "true"}
            await self._client.send_retrying("PATCH", self._path, body, query=query, content_type=APPLY)
            self._saved = history
        except ApiError as error:
            logs.warning("could not save the history", configmap=self._path, error=error)
