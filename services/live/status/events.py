"""Kubernetes Events. An object has one Event per reason, whose count grows, even across restarts."""

import hashlib
import time
from functools import partial

from msgspec import Struct

from ....engine.model.rows import Key
from ..apiserver.client import JSON, MERGE, ApiError, Client, decode
from ..apiserver.discovery import Resource
from ..apiserver.objects import timestamp
from ..cache.cache import InformerCache
from ..cache.indexes import Entry
from .outbox import Outbox

_EVENTS = Resource("", "v1", "Event", "events")
#: The shortest times between two writes of an Event, with a new message and with the same. Events last an hour.
REWORD_INTERVAL = 60.0
_REPEAT_INTERVAL = 1800.0
MESSAGE_LIMIT = 1024


class _Counted(Struct):
    count: int = 0


class _Sent(Struct, gc=False):
    time: float
    message: str
    #: The Event's count on the server. 0 means unknown.
    count: int = 0


class Events:
    """Owns what was last said of each object and reason, so that it is not said again too soon."""

    def __init__(self, client: Client, cache: InformerCache, outbox: Outbox, component: str) -> None:
        self._client, self._cache, self._outbox, self._component = client, cache, outbox, component
        self._sent: dict[tuple[str, str], _Sent] = {}
        self._pruned = time.monotonic()

    def emit(self, key: Key, reason: str, message: str, kind: str = "Warning") -> None:
        if (entry := self._cache.entries.get(key)) is None:
            return
        now = time.monotonic()
        last = self._sent.get((entry.uid, reason))
        if last and now - last.time < (_REPEAT_INTERVAL if last.message == message else REWORD_INTERVAL):
            return
        if now - self._pruned > REWORD_INTERVAL:
            self._sent = {name: sent for name, sent in self._sent.items() if now - sent.time < _REPEAT_INTERVAL}
            self._pruned = now
        sent = self._sent.setdefault((entry.uid, reason), _Sent(now, message))
        sent.time, sent.message = now, message
        self._outbox.add(key, f"Event {reason}", partial(self._write, key, entry, reason, kind, sent))

    def emit_once(self, key: Key, reason: str, message: str) -> None:
        """For what happens only once to an object, and so need not be remembered."""
        if entry := self._cache.entries.get(key):
            write = partial(self._write, key, entry, reason, "Normal", _Sent(time.monotonic(), message))
            self._outbox.add(key, f"Event {reason}", write)

    async def _write(self, key: Key, entry: Entry, reason: str, kind: str, sent: _Sent) -> None:
        namespace = key.namespace or "default"
        digest = hashlib.sha256(f"{entry.uid}/{reason}".encode()).hexdigest()[:16]
        name = f"{key.name[:200].rstrip('.-')}.{digest}"
        now = timestamp()
        patch = {"message": sent.message[:MESSAGE_LIMIT], "lastTimestamp": now}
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
            "source": {"component": self._component},
            "firstTimestamp": now,
            "count": 1,
        }
        path = _EVENTS.path(namespace, name)
        try:
            if sent.count and await self._attempt("PATCH", path, patch | {"count": sent.count + 1}, unless=404):
                sent.count += 1
            elif await self._attempt("POST", _EVENTS.path(namespace), event | patch, unless=409):
                sent.count = 1
            else:
                # The reply to a patch has the count, which spares the role the right to read Events.
                count = decode(await self._attempt("PATCH", path, patch), _Counted).count + 1
                await self._attempt("PATCH", path, {"count": count})
                sent.count = count
        except ApiError as error:
            if error.transient:
                self._sent.pop((entry.uid, reason), None)
            raise

    async def _attempt(self, method: str, path: str, body: object, unless: int | None = None) -> bytes:
        """The reply, which is empty if the server answers with the status `unless`."""
        try:
            content_type = MERGE if method == "PATCH" else JSON
            return await self._client.send_retrying(method, path, body, content_type=content_type)
        except ApiError as error:
            if error.status != unless:
                raise
            return b""
