"""Kubernetes Events. An object has one Event per reason, whose count grows, even across restarts."""

import hashlib
import time
from functools import partial

from msgspec import Struct

from ....engine.model.rows import Key
from ..apiserver.client import MERGE, ApiError, Client, decode
from ..apiserver.discovery import Resource
from ..apiserver.objects import timestamp
from ..cache.cache import Entry, InformerCache
from .outbox import Outbox

_EVENTS = Resource("", "v1", "Event", "events")
#: The shortest times between two writes of an Event, with a new message and with the same. Events last an hour.
_REWORD_INTERVAL = 60.0
_REPEAT_INTERVAL = 1800.0
MESSAGE_LIMIT = 1024


class _Counted(Struct):
    count: int = 0


class Events:
    def __init__(self, client: Client, cache: InformerCache, outbox: Outbox, component: str) -> None:
        self._client, self._cache, self._outbox, self._component = client, cache, outbox, component
        self._sent: dict[tuple[str, str], tuple[float, str]] = {}
        self._pruned = time.monotonic()

    def emit(self, key: Key, reason: str, message: str, kind: str = "Warning") -> None:
        if (entry := self._cache.entries.get(key)) is None:
            return
        now = time.monotonic()
        last = self._sent.get((entry.uid, reason))
        if last and now - last[0] < (_REPEAT_INTERVAL if last[1] == message else _REWORD_INTERVAL):
            return
        if now - self._pruned > _REWORD_INTERVAL:
            self._sent = {name: sent for name, sent in self._sent.items() if now - sent[0] < _REPEAT_INTERVAL}
            self._pruned = now
        self._sent[entry.uid, reason] = now, message
        self._outbox.add((key, reason), partial(self._write, key, entry, reason, message[:MESSAGE_LIMIT], kind))

    async def _write(self, key: Key, entry: Entry, reason: str, message: str, kind: str) -> None:
        namespace = key.namespace or "default"
        digest = hashlib.sha256(f"{entry.uid}/{reason}".encode()).hexdigest()[:16]
        name = f"{key.name[:200].rstrip('.-')}.{digest}"
        now = timestamp()
        event = {
            "metadata": {"name": name},
            "involvedObject": {
                "apiVersion": entry.resource.api_version,
                "kind": entry.resource.kind,
                "namespace": key.namespace,
                "name": key.name,
                "uid": entry.uid,
            },
            "type": kind,
            "reason": reason,
            "message": message,
            "source": {"component": self._component},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            await self._client.send_retrying("POST", _EVENTS.path(namespace), event)
        except ApiError as error:
            if error.status != 409:
                if error.transient:
                    self._sent.pop((entry.uid, reason), None)
                raise
            path = _EVENTS.path(namespace, name)
            patch = {"message": message, "lastTimestamp": now}
            # The reply to a patch has the count, which spares the role the right to read Events.
            count = decode(await self._client.send_retrying("PATCH", path, patch, content_type=MERGE), _Counted).count
            await self._client.send_retrying("PATCH", path, {"count": count + 1}, content_type=MERGE)
