"""Stands between gangpack and a test's API server, records the requests, and injects faults."""

import asyncio
import json
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import aiohttp
from aiohttp import web

from .server import Server, status

#: What a fault may return instead of a response. The server acts on the request, but the reply never arrives.
LOSE_REPLY = object()


class Call(NamedTuple):
    method: str
    path: str
    query: dict
    body: dict | None
    token: str
    headers: Mapping

    @property
    def binds(self):
        return self.path.endswith("/binding")


class Proxy(Server):
    def __init__(self, upstream):
        self.upstream, self.calls, self.forbidden = upstream, [], []
        #: Takes a Call, and returns None to pass it on. It may be a coroutine function.
        self.fault = lambda call: None
        self._session = None

    def bindings(self):
        return [call for call in self.calls if call.binds]

    def writes(self):
        return [call for call in self.calls if call.method != "GET"]

    def stall_bindings(self, after):
        """Lets some bindings through and holds the others, until the returned event is set."""
        release, passed = threading.Event(), []

        async def stall(call):
            if call.binds:
                passed.append(call)
                if len(passed) > after:
                    while not release.is_set():
                        await asyncio.sleep(0.02)

        self.fault = stall
        return release

    async def close(self):
        if self._session:
            await self._session.close()

    async def handle(self, request):
        data = await request.read()
        token = request.headers.get("Authorization", "").rpartition(" ")[2]
        body = json.loads(data) if data.startswith(b"{") else None
        call = Call(request.method, request.path, dict(request.query), body, token, request.headers)
        self.calls.append(call)
        outcome = self.fault(call)
        if asyncio.iscoroutine(outcome):
            outcome = await outcome
        if isinstance(outcome, web.Response):
            return outcome
        with suppress(aiohttp.ClientError, ConnectionError):
            if reply := await self._forward(request, data, call, outcome is LOSE_REPLY):
                return reply
        if request.transport:
            request.transport.abort()
        return status(502)

    async def _forward(self, request, data, call, lose):
        if self._session is None:
            connector = aiohttp.TCPConnector(limit=0, ssl=self.upstream.tls or False)
            self._session = aiohttp.ClientSession(connector=connector)
        passed = ("Accept", "Authorization", "Content-Type")
        headers = {name: request.headers[name] for name in passed if name in request.headers}
        url = self.upstream.server + request.raw_path
        async with self._session.request(request.method, url, data=data or None, headers=headers) as answer:
            if lose:
                return None
            if answer.status == 403:
                self.forbidden.append(call)
            kept = {name: answer.headers[name] for name in ("Content-Type", "Retry-After") if name in answer.headers}
            reply = web.StreamResponse(status=answer.status, headers=kept)
            await reply.prepare(request)
            async for chunk in answer.content.iter_any():
                await reply.write(chunk)
            await reply.write_eof()
            return reply
