"""The Flight server. Every call is a DoExchange."""

import hashlib
import hmac
import threading
from collections.abc import Sequence
from functools import partial
from typing import Any

import gangpack
import msgspec
import pyarrow as pa
from pyarrow import flight

from ...engine.plan.words import printable
from .access import Access
from .calls import perform
from .replies import OutOfStep, Replies
from .wire import Command, read_command

#: gRPC clients drop a status whose trailers pass 8 KiB. These hold the message twice, with each byte as up to three.
_MOST_ERROR_BYTES = 1200


class _TokenCheck(flight.ServerMiddlewareFactory):  # type: ignore[misc]
    """Holds the token, and refuses each call that does not show it."""

    def __init__(self, token: str) -> None:
        super().__init__()
        self._token = token.encode()

    def start_call(self, info: object, headers: dict[str, list[str]]) -> None:
        scheme, _, token = next(iter(headers.get("authorization", ())), "").partition(" ")
        if not (scheme.lower() == "bearer" and hmac.compare_digest(token.encode(), self._token)):
            raise flight.FlightUnauthenticatedError("send the token in the header authorization: Bearer TOKEN")


class Server(flight.FlightServerBase):  # type: ignore[misc]
    """Owns a Scheduler and the clients' last replies. It listens from the moment that it is made."""

    def __init__(self, scheduler: gangpack.Scheduler, access: Access) -> None:
        self._scheduler = scheduler
        self._replies = Replies()
        #: A request that comes again while it is being carried out waits here for its reply.
        self._lock = threading.Lock()
        try:
            super().__init__(
                access.uri,
                tls_certificates=[access.tls] if access.tls else None,
                middleware={"token": _TokenCheck(access.token)} if access.token else None,
            )
        except pa.ArrowException:
            raise gangpack.InputError(f"cannot listen on {access.uri}; is the port taken?") from None

    def do_exchange(self, context: object, descriptor: Any, reader: Any, writer: Any) -> None:
        try:
            command = read_command(descriptor.command)
            stream = _read_stream(reader, command.rows)
            digest, work = _digest(command, stream), partial(perform, self._scheduler, command, stream)
            with self._lock:
                reply = self._replies.once(command.client, command.sequence, digest, work)
        except gangpack.InputError as error:
            # pyarrow would append a traceback to any other type of error.
            kind = error.kind if isinstance(error, OutOfStep) else "bad-request"
            raise flight.FlightServerError(f"{kind}: {_summary(error.problems)}") from None
        if reply is not None:
            writer.begin(reply.schema)
            writer.write_table(reply)


def _read_stream(reader: Any, rows: int) -> pa.Table:
    """A stream that was cut off ends like a whole one, so only the count tells them apart."""
    try:
        batches = [chunk.data for chunk in reader if chunk.data is not None]
        stream = pa.Table.from_batches(batches) if batches else pa.table({})
        stream.validate(full=True)
    except (pa.ArrowException, OSError) as error:
        raise gangpack.InputError(f"the stream is not valid Arrow data: {error}") from None
    if stream.num_rows != rows:
        raise gangpack.InputError(f"rows: the command says {rows}, and the stream has {stream.num_rows}")
    return stream


def _digest(command: Command, stream: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, stream.schema) as writer:
        writer.write_table(stream)
    digest = hashlib.sha256(msgspec.json.encode(command))
    digest.update(sink.getvalue())
    return digest.digest()


def _summary(problems: Sequence[str]) -> str:
    text = "\n".join(map(printable, problems)).encode()
    if len(text) <= _MOST_ERROR_BYTES:
        return text.decode()
    return f"{text[:_MOST_ERROR_BYTES].decode(errors='ignore')}... ({len(problems):,} problems in all)"
