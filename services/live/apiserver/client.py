"""HTTP calls to the API server: errors, retries, and the check that guards every write."""

import asyncio
import random
import re
import time
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import aiohttp
import msgspec
from gangpack import InputError

from .. import logs
from .credentials import Credentials

JSON = "application/json"
MERGE = "application/merge-patch+json"
STRATEGIC = "application/strategic-merge-patch+json"
JSON_PATCH = "application/json-patch+json"
APPLY = "application/apply-patch+yaml"
#: With this, the body is given as bytes, and the reply comes in the same encoding.
PROTOBUF = "application/vnd.kubernetes.protobuf"

ATTEMPTS = 5
NO_REPLY = 0
_TOKEN_CHECK_INTERVAL = 30.0
_RELOAD_INTERVAL = 1.0
_LONGEST_DELAY = 5.0
_LONGEST_RETRY_AFTER = 120.0
#: The words of authorization, and of an admission plugin that waits for its cache. No field tells these from a denial.
_WHILE_STARTING = re.compile(
    r'403: (\S+ ("[^"]*" )?is )?forbidden: (User ".*" cannot |not yet ready to handle request)'
)

Query = Mapping[str, str | int]
#: Told the method and status of each call that fails.
OnError = Callable[[str, int], object]
T = TypeVar("T")


class Status(msgspec.Struct):
    code: int = 500
    message: str = ""


class ApiError(Exception):
    """A refusal, with its HTTP status, or a call that got `NO_REPLY`."""

    def __init__(self, status: int, message: str, retry_after: float = 0.0) -> None:
        super().__init__(f"{status}: {message}" if status else message)
        self.status = status
        self.retry_after = retry_after

    @property
    def transient(self) -> bool:
        return self.status in (NO_REPLY, 401, 408, 429) or self.status >= 500

    @property
    def uncertain(self) -> bool:
        """The write may have happened all the same."""
        return self.status in (NO_REPLY, 408) or self.status >= 500

    @property
    def may_be_starting(self) -> bool:
        """A server forbids every call until it has read the roles and its admission rules."""
        return bool(_WHILE_STARTING.match(str(self)))

    async def back_off(self, attempt: int) -> None:
        """Waits as long as the server asked, or longer with each attempt."""
        delay = max(self.retry_after, min(0.1 * 2 ** min(attempt, 10), _LONGEST_DELAY))
        await asyncio.sleep(delay * random.uniform(1.0, 1.25))


class Retries:
    """Owns the failures of one call, which gets a few attempts.

    With `renewals`, which counts those of the lease, it gets more until the server has taken two between its failures.
    Only then is the fault the call's own. If the server takes none, the lease ends, and the call with it.
    """

    def __init__(self, renewals: Callable[[], int] | None) -> None:
        self._renewals, self._waits = renewals, 0
        #: The count of renewals at each.
        self._failures: list[int] = []

    async def allow(self, error: ApiError, endless: bool = False) -> bool:
        """Waits for the next attempt, if there is to be one. An `endless` error always gets one, and is not counted."""
        if not endless:
            if not (error.transient or (self._renewals and error.may_be_starting)):
                return False
            self._failures.append(self._renewals() if self._renewals else 0)
            if len(self._failures) >= ATTEMPTS and (not self._renewals or len(set(self._failures)) > 2):
                return False
        self._waits += 1
        await error.back_off(self._waits)
        return True


class WriteForbidden(Exception):
    """This process is not the leader, or only looks."""


class Client:
    """Owns the right to write, and the decision to renew the credentials. The connections belong to `connect`."""

    def __init__(self, credentials: Credentials, session: aiohttp.ClientSession, on_error: OnError) -> None:
        self._credentials = credentials
        self._session, self._on_error = session, on_error
        self._signing_in = asyncio.Lock()
        self._checked = time.monotonic()
        self._rejected = False
        #: Asked just before each write is sent.
        self.may_write: Callable[[], bool] = lambda: False
        self._renewals: Callable[[], int] | None = None

    @property
    def server(self) -> str:
        return self._credentials.access.server

    def guarded_by(self, may_write: Callable[[], bool]) -> "Client":
        """A client on the same connections, with its own right to write."""
        client = Client(self._credentials, self._session, self._on_error)
        client.may_write = may_write
        return client

    def outlasting_outages(self, renewals: Callable[[], int] | None) -> "Client":
        """A client like this one, whose calls are retried as `Retries` says."""
        client = self.guarded_by(self.may_write)
        client._renewals = renewals
        return client

    def retries(self) -> Retries:
        return Retries(self._renewals)

    async def send(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Query | None = None,
        content_type: str = JSON,
        patience: float = 70.0,
    ) -> bytes:
        """One attempt. The server gives up on a request after 60 s, so by default none outlives the wait."""
        async with self._open(method, path, body, query, content_type, patience) as response:
            return await response.read()

    async def send_retrying(
        self, method: str, path: str, body: object = None, *, query: Query | None = None, content_type: str = JSON
    ) -> bytes:
        """Several attempts, for requests that are safe to repeat."""
        retries = self.retries()
        while True:
            try:
                return await self.send(method, path, body, query=query, content_type=content_type)
            except ApiError as error:
                if not await retries.allow(error):
                    raise

    async def update(self, path: str, change: Callable[[dict[str, Any]], dict[str, Any] | None]) -> None:
        """Reads an object, and sends the merge patch that `change` makes for it, if any. A conflict starts it anew."""
        for attempt in range(1, ATTEMPTS + 1):
            found = decode(await self.send_retrying("GET", path), dict[str, Any])
            if (patch := change(found)) is None:
                return
            patch["metadata"] = {"resourceVersion": found["metadata"]["resourceVersion"]}
            try:
                await self.send_retrying("PATCH", path, patch, content_type=MERGE)
                return
            except ApiError as error:
                if error.status != 409 or attempt == ATTEMPTS:
                    raise

    async def lines(self, path: str, query: Query, patience: float) -> AsyncGenerator[list[bytes], None]:
        """The lines of a streamed reply, as they come. The first list is empty, and means that it is open."""
        async with self._open("GET", path, None, query, JSON, patience) as response:
            yield []
            rest = b""
            async for chunk in response.content.iter_any():
                *whole, rest = (rest + chunk).split(b"\n")
                yield whole

    @asynccontextmanager
    async def _open(
        self, method: str, path: str, body: object, query: Query | None, content_type: str, patience: float
    ) -> AsyncGenerator[aiohttp.ClientResponse, None]:
        if self._sign_in_due():
            await self._sign_in()
        if method != "GET" and not self.may_write():
            raise WriteForbidden
        access = self._credentials.access
        headers = [("Content-Type", content_type), *access.authorization, *access.impersonation]
        if content_type == PROTOBUF:
            headers.append(("Accept", PROTOBUF))
        elif body is not None:
            body = msgspec.json.encode(body)
        try:
            async with self._session.request(
                method,
                access.server + path,
                params=query,
                data=body,
                headers=headers,
                ssl=access.tls,
                server_hostname=access.tls_name,
                proxy=access.proxy,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(connect=min(patience, 10.0), sock_read=patience),
            ) as response:
                if response.status >= 300:
                    self._rejected |= response.status == 401
                    self._on_error(method, response.status)
                    raise _refusal(response.status, await response.read(), response.headers.get("Retry-After", ""))
                yield response
        except (aiohttp.ClientError, OSError) as error:
            self._rejected |= isinstance(error, aiohttp.ClientSSLError)
            self._on_error(method, NO_REPLY)
            raise ApiError(NO_REPLY, str(error) or type(error).__name__) from None

    def _sign_in_due(self) -> bool:
        return time.monotonic() - self._checked > (_RELOAD_INTERVAL if self._rejected else _TOKEN_CHECK_INTERVAL)

    async def _sign_in(self) -> None:
        async with self._signing_in:
            if not self._sign_in_due():
                return
            try:
                await asyncio.to_thread(self._credentials.reload if self._rejected else self._credentials.refresh)
            except InputError as error:
                logs.warning("keeping the old credentials", error=error)
            self._checked, self._rejected = time.monotonic(), False


@asynccontextmanager
async def connect(credentials: Credentials, on_error: OnError = lambda *_: None) -> AsyncGenerator[Client, None]:
    """A client that may not write."""
    # Compressing lists costs the server more time than it saves inside a cluster.
    headers = {"Accept": JSON, "Accept-Encoding": "identity", "User-Agent": "gangpack"}
    # Callers bound their own concurrency: a request that queued here would have passed the write check too early.
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(
        connector=connector, headers=headers, cookie_jar=aiohttp.DummyCookieJar(), read_bufsize=2**22
    ) as session:
        yield Client(credentials, session, on_error)


def decode(data: bytes | msgspec.Raw, shape: type[T]) -> T:
    """A garbled reply counts as none."""
    try:
        return msgspec.json.decode(data, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ApiError(NO_REPLY, f"unreadable reply: {error}") from None


def _refusal(status: int, body: bytes, retry_after: str) -> ApiError:
    try:
        message = decode(body, Status).message
    except ApiError:
        message = body[:200].decode(errors="replace").strip()
    return ApiError(status, message, min(float(retry_after), _LONGEST_RETRY_AFTER) if retry_after.isdecimal() else 0.0)
