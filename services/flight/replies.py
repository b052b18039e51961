"""Remembers each client's last reply, so that a request which comes again is answered but not carried out."""

from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple

import pyarrow as pa
from gangpack import InputError


class OutOfStep(InputError):
    """A request that is not new, and cannot be answered as before."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class _Done(NamedTuple):
    """A client's last request that was carried out."""

    sequence: int = 0
    digest: bytes = b""
    has_reply: bool = False


class Replies:
    """Owns each client's last sequence number and reply. Not safe for threads.

    Both limits drop the client that has been silent longest first.
    """

    def __init__(self, most_clients: int = 10_000, most_bytes: int = 256 << 20) -> None:
        self._most_clients, self._most_bytes = most_clients, most_bytes
        self._last: OrderedDict[str, _Done] = OrderedDict()
        self._kept: OrderedDict[str, pa.Table] = OrderedDict()
        self._bytes = 0

    def once(
        self, client: str, sequence: int, digest: bytes, perform: Callable[[], pa.Table | None]
    ) -> pa.Table | None:
        """If `perform` raises, it has changed nothing, and the sequence number is not used up."""
        if client not in self._last and sequence != 1:
            raise OutOfStep(
                "unknown-client", f"{client} did not begin with sequence 1 here; the server may have restarted"
            )
        last = self._last.setdefault(client, _Done())
        self._last.move_to_end(client)
        if len(self._last) > self._most_clients:
            self._drop(self._last.popitem(last=False)[0])
        if sequence < last.sequence:
            raise OutOfStep("stale-sequence", f"{client} has gone on from {sequence} to {last.sequence}")
        if sequence == last.sequence:
            return self._again(client, last, digest)
        reply = perform()
        self._drop(client)
        self._last[client] = _Done(sequence, digest, reply is not None)
        if reply is not None:
            self._keep(client, reply)
        return reply

    def _again(self, client: str, last: _Done, digest: bytes) -> pa.Table | None:
        request = f"request {last.sequence} of {client}"
        if digest != last.digest:
            raise OutOfStep("reused-sequence", f"{request} was a different one")
        if not last.has_reply:
            return None
        if client not in self._kept:
            raise OutOfStep("reply-dropped", f"{request} was carried out, but its reply is no longer kept")
        self._kept.move_to_end(client)
        return self._kept[client]

    def _keep(self, client: str, reply: pa.Table) -> None:
        """The newest reply stays, however large it is."""
        self._kept[client] = reply
        self._bytes += reply.get_total_buffer_size()
        while self._bytes > self._most_bytes and len(self._kept) > 1:
            self._drop(next(iter(self._kept)))

    def _drop(self, client: str) -> None:
        if (reply := self._kept.pop(client, None)) is not None:
            self._bytes -= reply.get_total_buffer_size()
